//! Plans the writes for a pod that is on the wrong node, or would get the wrong node.

use std::time::Duration;

use super::Lifecycle;
use crate::{
    Action, Purpose,
    api::*,
    controllers::pod::{scheduling, status::StatusUpdate},
    object::marks,
};

impl Lifecycle<'_> {
    /// Starts to replace a host pod that has no node, by marking the virtual pod. Without this mark, the host
    /// pod's deletion would end the virtual pod.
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

    /// Deletes a released host pod. If the host has scheduled it since, the delete fails and the pod stays.
    pub(super) fn remove_replaced(&mut self, host_pod: &Pod) {
        if !host_pod.is_terminating() {
            let address = self.snapshot.host_address();
            let delete = Action::delete(address, host_pod.json()).with_grace(Some(0));
            self.plan.push(delete.only_if_unchanged());
        }
    }

    /// Fails a pod that may not run on its node, after a timeout, so that its controller creates another.
    pub(super) fn preempt(&mut self, virtual_pod: &Pod, why: &str) {
        let timeout = scheduling::time_left_on_closed_node(self.snapshot, virtual_pod);
        match timeout.map(|left| left.max(self.late_create_for(virtual_pod).unwrap_or_default())) {
            Some(Duration::ZERO) if self.may_end(virtual_pod) => {
                let update = StatusUpdate::unchanged(self.snapshot, virtual_pod);
                update.disrupted(why).failed(why).send(None, self.plan);
            }
            left => self.plan.again_after = left,
        }
    }
}
