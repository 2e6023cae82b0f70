//! Marks a host pod for as long as a resize of it may be unrecorded.
//!
//! A resize cannot carry its own record, since its subresource drops annotations. Without the mark,
//! the host would keep a resize that the tenant reverted before we had recorded it.
//!
//! The mark is a condition, because a kubelet begins to sync a pod whose annotations change. A resize
//! that arrives just then is taken as finished by that sync, and reported with the old values.

use std::collections::BTreeSet;

use super::Edits;
use crate::{
    Action, Purpose,
    api::*,
    controllers::pod::{conditions::RESIZING, sent::Sent},
};

/// Stands for the pod's own resources among the names of containers, none of which can have it.
const WHOLE_POD: &str = "(pod)";

/// The names of the containers whose resources on the host may differ from their record.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Resizing(BTreeSet<String>);

impl Resizing {
    pub fn read(host_pod: &Pod) -> Self {
        let mark = (host_pod.status().conditions()).find(PodCondition::TYPE, RESIZING);
        let names = mark.map_or("", PodCondition::message).split_whitespace();
        Self(names.map(String::from).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds what this resize changes.
    pub fn with(mut self, resize: &PodSpec) -> Self {
        let containers = REGULAR_AND_INIT.iter().flat_map(|it| resize[*it].iter());
        let whole_pod = resize.has(PodSpec::RESOURCES).then_some(WHOLE_POD);
        (self.0).extend(
            containers
                .map(Container::name)
                .chain(whole_pod)
                .map(String::from),
        );
        self
    }

    /// Returns the record without the digests that are in doubt, so that those resources are due.
    pub fn doubt(&self, sent: &Sent) -> Sent {
        let mut sent = sent.clone();
        sent.resources.retain(|name, _| !self.0.contains(name));
        if self.0.contains(WHOLE_POD) {
            sent.pod_resources.clear();
        }
        sent
    }
}

impl Edits<'_> {
    /// Plans the write of this mark, or its removal if it is empty. What is planned next waits for it.
    pub(super) fn mark(&mut self, Resizing(names): Resizing) {
        let mut marked = self.host_pod.clone();
        let conditions = marked.status_mut().conditions_mut();
        conditions.retain(|condition| condition.r#type() != RESIZING);
        if !names.is_empty() {
            conditions.push(build!(PodCondition {
                r#type: RESIZING,
                status: "True",
                message: Vec::from_iter(names).join(" "),
            }));
        }
        let (address, current) = (self.snapshot.host_address(), self.host_pod.json());
        let write = Action::patch(
            Purpose::Record,
            address,
            Some("status"),
            current,
            marked.json(),
        );
        self.plan.actions.extend(write.map(Action::blocking));
    }
}
