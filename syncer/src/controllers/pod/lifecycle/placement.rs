//! The writes for a pod that is, or would be, in the wrong place.

use std::time::Duration;

use super::Lifecycle;
use crate::{
    Action, Purpose,
    api::*,
    controllers::pod::{scheduling, status::StatusUpdate},
    object::marks,
};

impl Lifecycle<'_> {
    /// The first step in replacing a host pod that has no node. Without this mark, its deletion would
    /// end the virtual pod.
    pub(super) fn release(&mut self, virtual_pod: &Pod, host_pod: &Pod) {
        self.plan.again_after = scheduling::replacement_delay(self.snapshot, virtual_pod, host_pod);
        if self.plan.again_after.is_some() {
            return;
        }
        let mut marked = virtual_pod.clone();
        marked.annotate(marks::MIRRORED, None::<&str>);
        marked.annotate(marks::REPLACING, host_pod.uid());
        let (address, current) = (self.snapshot.virtual_address(), virtual_pod.json());
        let mark = Action::patch(
            Purpose::Record,
            address,
            Some("status"),
            current,
            marked.json(),
        );
        self.plan.actions.extend(mark);
    }

    /// The second. The host refuses it if its scheduler has been quicker, and the pod then stays.
    pub(super) fn remove_replaced(&mut self, host_pod: &Pod) {
        if !host_pod.is_terminating() {
            let address = self.snapshot.host_address();
            let delete = Action::delete(Purpose::Delete, address, host_pod.json(), Some(0));
            self.plan.actions.push(delete.only_if_unchanged());
        }
    }

    /// In time, fails a pod that its node is closed to, so that its controller makes another.
    pub(super) fn preempt(&mut self, virtual_pod: &Pod, why: &str) {
        let patience = scheduling::patience(self.snapshot, virtual_pod);
        match patience.map(|left| left.max(self.late_create_for(virtual_pod).unwrap_or_default())) {
            Some(Duration::ZERO) if self.may_end(virtual_pod) => {
                let update = StatusUpdate::unchanged(self.snapshot, virtual_pod);
                update.disrupted(why).failed(why).send(None, self.plan);
            }
            left => self.plan.again_after = left,
        }
    }
}
