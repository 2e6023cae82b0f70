//! Sends edits of a pod's scheduling gates, placement, tolerations and deadline.

use std::collections::{BTreeMap, HashSet};

use super::{Edits, placement};
use crate::{
    Purpose,
    api::*,
    controllers::pod::{sent::Sent, translate::batch},
    object::marks,
};

impl Edits<'_> {
    pub(super) fn scheduling(&mut self) {
        let gated = !self.host_pod.spec().scheduling_gates().is_empty();
        // The host pod is about to be replaced, and must not be scheduled before that happens.
        if gated
            && self.wanted.annotation(marks::STEERING) != self.host_pod.annotation(marks::STEERING)
            && !batch::is_held_in_group(self.host_pod)
        {
            return;
        }
        let moved = gated && self.current.placement != self.sent.placement;
        // A gate cannot be added to a pod that exists, even if a new rule asks for one.
        let gates = &self.sent.gates & &self.current.gates;
        if !moved && gates == self.sent.gates {
            return;
        }
        let mut spec = self.host_pod.spec().clone();
        let mut kept = spec.take(PodSpec::SCHEDULING_GATES);
        kept.retain(|gate| gates.contains(gate.name()) || !self.sent.gates.contains(gate.name()));
        spec.set_scheduling_gates(kept);
        if moved {
            placement::narrow(&mut spec, self.wanted.spec());
        }
        let sent = Sent {
            gates,
            placement: self.current.placement.clone(),
            ..self.sent.clone()
        };
        let fields = [
            PodSpec::SCHEDULING_GATES.any(),
            PodSpec::NODE_SELECTOR.any(),
            PodSpec::AFFINITY.any(),
        ];
        self.patch_spec(Purpose::Scheduling, spec, &fields, &sent);
    }

    pub(super) fn tolerations(&mut self) {
        if self.current.tolerations == self.sent.tolerations {
            return;
        }
        let mut spec = self.host_pod.spec().clone();
        spec.set_tolerations(merge_tolerations(
            self.host_pod.spec().tolerations(),
            self.wanted.spec().tolerations(),
        ));
        let sent = Sent {
            tolerations: self.current.tolerations.clone(),
            ..self.sent.clone()
        };
        self.patch_spec(
            Purpose::Tolerations,
            spec,
            &[PodSpec::TOLERATIONS.any()],
            &sent,
        );
    }

    pub(super) fn deadline(&mut self) {
        if self.current.deadline == self.sent.deadline {
            return;
        }
        // The deadline can only be lowered, and the host may have set a lower deadline of its own.
        let deadlines =
            [&self.wanted, self.host_pod].map(|pod| pod.spec().active_deadline_seconds());
        let mut spec = self.host_pod.spec().clone();
        spec.set_active_deadline_seconds(deadlines.into_iter().flatten().min());
        let sent = Sent {
            deadline: self.current.deadline.clone(),
            ..self.sent.clone()
        };
        self.patch_spec(
            Purpose::Deadline,
            spec,
            &[PodSpec::ACTIVE_DEADLINE_SECONDS.any()],
            &sent,
        );
    }

    /// Sends only `fields` of `spec`: a rule may ask for more than a running pod can take.
    fn patch_spec(
        &mut self,
        purpose: Purpose,
        spec: PodSpec,
        fields: &[Field<PodSpec, Any>],
        sent: &Sent,
    ) {
        let mut changed = fields.to_vec();
        changed.retain(|field| spec[*field] != self.host_pod.spec()[*field]);
        let (mut desired, mut edited) = (self.host_pod.clone(), self.host_pod.clone());
        desired.set_spec(spec);
        let enforced = self.enforce(None, &mut desired);
        for field in changed {
            edited.spec_mut().copy(field, desired.spec());
        }
        self.patch(purpose, None, edited, sent, enforced);
    }
}

/// Tolerations can be added, and only the `tolerationSeconds` of an existing one can change.
fn merge_tolerations<'a>(
    on_host: &'a List<Toleration>,
    wanted: &'a List<Toleration>,
) -> Vec<&'a Toleration> {
    let identity = |it: &'a Toleration| [it.key(), it.operator(), it.value(), it.effect()];
    let mut merged: Vec<&Toleration> = on_host.iter().collect();
    let unchanged: HashSet<&Toleration> = on_host.iter().collect();
    let mut positions = BTreeMap::new();
    for (position, toleration) in on_host.iter().enumerate() {
        positions.entry(identity(toleration)).or_insert(position);
    }
    for toleration in wanted.iter().filter(|it| !unchanged.contains(it)) {
        let position = *positions
            .entry(identity(toleration))
            .or_insert(merged.len());
        match merged.get_mut(position) {
            Some(known) => *known = toleration,
            None => merged.push(toleration),
        }
    }
    merged
}
