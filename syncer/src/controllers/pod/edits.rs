//! Sends the tenant's edits of a pod to the host.
//!
//! Each kind of edit is a separate write, so that a refused edit holds back no other kind.

mod containers;
mod fitting;
mod metadata;
mod placement;
mod readiness;
mod resizing;
mod spec;

use super::{Snapshot, limits, rule_inputs, sent::Sent, translate};
use crate::{
    Action, Purpose,
    api::*,
    cluster::pods::are_running_pair,
    object::cut::Cut,
    plan::{
        Notice, Plan,
        admission::{Admission, Enforced},
    },
};

pub(crate) fn plan(snapshot: &Snapshot, plan: &mut Plan) {
    let Some((virtual_pod, host_pod)) = snapshot
        .virtual_pod
        .zip(snapshot.host_pod)
        .filter(|(virtual_pod, host_pod)| snapshot.belong_together(virtual_pod, host_pod))
    else {
        // The host pod may be about to appear, made from an older state of the virtual pod.
        return plan
            .waits
            .extend(snapshot.virtual_pod.map(|_| snapshot.host_address()));
    };
    let Some(mut edits) = Edits::new(snapshot, virtual_pod, host_pod, plan) else {
        return;
    };
    if !edits.is_cut(&[ObjectMeta::LABELS.name()]) {
        edits.metadata();
    }
    if are_running_pair(&snapshot.planner.names, virtual_pod, host_pod) {
        edits.readiness();
        edits.spec();
    }
}

/// Says whether the host pod lacks an edit of the virtual pod's spec.
pub(super) fn is_spec_behind(snapshot: &Snapshot, virtual_pod: &Pod, host_pod: &Pod) -> bool {
    let mut plan = Plan::default();
    if let Some(mut edits) = Edits::new(snapshot, virtual_pod, host_pod, &mut plan) {
        edits.spec();
    }
    plan.actions
        .iter()
        .any(|action| action.purpose != Purpose::Record)
        || !plan.warnings.is_empty()
        || !plan.waits.is_empty()
        || !plan.needs.is_empty()
}

/// A kind of edit consists of the spec fields that it reads, and the function that plans it.
type Kind<'f, 'a> = (&'f [&'static str], fn(&mut Edits<'a>));

struct Edits<'a> {
    snapshot: &'a Snapshot<'a>,
    virtual_pod: &'a Pod,
    host_pod: &'a Pod,
    admission: Admission<'a>,
    /// This is the host pod as it would be created now.
    wanted: Pod,
    /// These are the translated ephemeral containers, before the rules. A create cannot carry them.
    ephemeral: List<Container>,
    /// This is what the record would be if every edit had been sent.
    current: Sent,
    sent: Sent,
    /// These fields of either pod are over a size limit, so only a part of each is known.
    cuts: Vec<Cut>,
    plan: &'a mut Plan,
}

impl<'a> Edits<'a> {
    fn new(
        snapshot: &'a Snapshot<'a>,
        virtual_pod: &'a Pod,
        host_pod: &'a Pod,
        plan: &'a mut Plan,
    ) -> Option<Self> {
        let (mut admission, namespace) =
            rule_inputs::to_host(snapshot, virtual_pod, host_pod, plan)?;
        let without_debug = limits::check_containers(virtual_pod.spec())
            .err()
            .map(|why| {
                plan.warn(
                    Notice::EDIT_REFUSED,
                    format!("No debug container reaches the host. {why}"),
                );
                let mut pod = virtual_pod.clone();
                pod.spec_mut().take(PodSpec::EPHEMERAL_CONTAINERS);
                pod
            });
        let translated = without_debug.as_ref().unwrap_or(virtual_pod);
        let mut wanted = translate::to_host(snapshot, translated, &namespace);
        let ephemeral = wanted.spec_mut().take(PodSpec::EPHEMERAL_CONTAINERS);
        admission.mutate(wanted.json_mut(), plan);
        let stored = Sent::read(host_pod);
        if stored.as_ref().is_some_and(|sent| sent.packed.is_some()) {
            let annotations = wanted.metadata_mut().annotations_mut();
            translate::compact::remove_optional_marks(virtual_pod, host_pod.spec(), annotations);
        }
        let current = Sent::of(snapshot.planner, virtual_pod, &wanted);
        let mut sent = match stored {
            Some(stored) => stored.unpacked(&current, host_pod),
            None => Sent::adopt(&current, host_pod),
        };
        // Older records lack `pod_resources`. A pod that was never edited has had no resize to send.
        if sent.pod_resources.is_empty() && virtual_pod.metadata().generation() <= Some(1) {
            sent.pod_resources.clone_from(&current.pod_resources);
        }
        let cuts = Vec::from_iter(limits::cuts(virtual_pod).chain(limits::cuts(host_pod)));
        for cut @ Cut { part, field, .. } in &cuts {
            let why = limits::why_cut(cut);
            let message = format!("Edits of {part}.{field} do not reach the host. {why}");
            plan.warn(Notice::EDIT_REFUSED, message);
        }
        Some(Self {
            cuts,
            snapshot,
            virtual_pod,
            host_pod,
            wanted,
            admission,
            ephemeral,
            current,
            sent,
            plan,
        })
    }

    fn spec(&mut self) {
        let placement = [
            PodSpec::SCHEDULING_GATES.name(),
            PodSpec::NODE_SELECTOR.name(),
            PodSpec::AFFINITY.name(),
        ];
        let containers = [PodSpec::CONTAINERS.name(), PodSpec::INIT_CONTAINERS.name()];
        let kinds: [Kind<'_, 'a>; _] = [
            (&placement, Self::scheduling),
            (&[PodSpec::TOLERATIONS.name()], Self::tolerations),
            (&[], Self::deadline),
            (&containers, Self::images),
            (
                &[PodSpec::EPHEMERAL_CONTAINERS.name()],
                Self::ephemeral_containers,
            ),
            (&containers, Self::resources),
        ];
        for (fields, send) in kinds {
            if !self.is_cut(fields) {
                send(self);
            }
        }
    }

    fn is_cut(&self, fields: &[&str]) -> bool {
        self.cuts.iter().any(|cut| fields.contains(&&*cut.field))
    }

    fn enforce(&mut self, subresource: Option<&'static str>, desired: &mut Pod) -> Enforced {
        let current = self.host_pod.json();
        (self.admission).enforce(subresource, current, desired.json_mut(), self.plan)
    }

    fn allows(
        &mut self,
        subresource: Option<&'static str>,
        edited: &Pod,
        enforced: Enforced,
    ) -> bool {
        let current = self.host_pod.json();
        (self.admission).allows(subresource, current, edited.json(), enforced, self.plan)
    }

    fn patch(
        &mut self,
        purpose: Purpose,
        subresource: Option<&'static str>,
        mut edited: Pod,
        sent: &Sent,
        enforced: Enforced,
    ) {
        let is_changed = edited != *self.host_pod || *sent != self.sent;
        if is_changed && !self.allows(subresource, &edited, enforced) {
            return;
        }
        sent.write(&mut edited);
        self.plan.actions.extend(Action::patch(
            purpose,
            self.snapshot.host_address(),
            subresource,
            self.host_pod.json(),
            edited.json(),
        ));
    }
}

#[cfg(test)]
mod tests;
