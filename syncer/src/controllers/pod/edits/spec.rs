//! The fields of a pod's spec that can change, but for its containers.

use serde_json::Value;

use super::{Edits, placement};
use crate::{
    Purpose,
    controllers::pod::sent::{Sent, gate_names},
    object::json::Json,
};

impl Edits<'_> {
    pub(super) fn scheduling(&mut self) {
        let gated = !gate_names(self.host).is_empty();
        let moved = gated && self.current.placement != self.sent.placement;
        // A gate can never be added, so one that a new rule asks for is not owed.
        let gates = &self.sent.gates & &self.current.gates;
        if !moved && gates == self.sent.gates {
            return;
        }
        let mut spec = self.host["spec"].clone();
        let mut kept = spec.unset("schedulingGates");
        kept.list().retain(|gate| {
            gates.contains(gate["name"].text()) || !self.sent.gates.contains(gate["name"].text())
        });
        spec.put("schedulingGates", kept);
        if moved {
            placement::narrow(&mut spec, &self.wanted["spec"]);
        }
        let sent = Sent {
            gates,
            placement: self.current.placement.clone(),
            ..self.sent.clone()
        };
        self.patch_spec(
            Purpose::Scheduling,
            spec,
            &["schedulingGates", "nodeSelector", "affinity"],
            &sent,
        );
    }

    pub(super) fn tolerations(&mut self) {
        if self.current.tolerations == self.sent.tolerations {
            return;
        }
        let mut spec = self.host["spec"].clone();
        let mut list = spec.unset("tolerations");
        for wanted in self.wanted["spec"]["tolerations"].items() {
            if list.items().contains(wanted) {
                continue;
            }
            // Only `tolerationSeconds` of an existing toleration can change.
            let same = |known: &&mut Value| {
                ["key", "operator", "value", "effect"]
                    .iter()
                    .all(|field| known[field] == wanted[field])
            };
            match list.items_mut().iter_mut().find(same) {
                Some(known) => *known = wanted.clone(),
                None => list.list().push(wanted.clone()),
            }
        }
        spec.put("tolerations", list);
        let sent = Sent {
            tolerations: self.current.tolerations.clone(),
            ..self.sent.clone()
        };
        self.patch_spec(Purpose::Tolerations, spec, &["tolerations"], &sent);
    }

    pub(super) fn deadline(&mut self) {
        const FIELD: &str = "activeDeadlineSeconds";
        if self.current.deadline == self.sent.deadline {
            return;
        }
        // It can only fall, and the host may have set a lower one.
        let deadlines = [&self.wanted, self.host].map(|pod| pod["spec"][FIELD].as_i64());
        let mut spec = self.host["spec"].clone();
        spec.put(FIELD, deadlines.into_iter().flatten().min());
        let sent = Sent {
            deadline: self.current.deadline.clone(),
            ..self.sent.clone()
        };
        self.patch_spec(Purpose::Deadline, spec, &[FIELD], &sent);
    }

    /// Sends only `fields` of `spec`: a rule may ask for more than a running pod can take.
    fn patch_spec(&mut self, purpose: Purpose, spec: Value, fields: &[&str], sent: &Sent) {
        let (mut desired, mut edited) = (self.host.clone(), self.host.clone());
        desired.put("spec", spec);
        let mut changed = fields.to_vec();
        changed.retain(|field| desired["spec"][field] != self.host["spec"][field]);
        self.enforce(None, &mut desired);
        for field in changed {
            edited.at("spec").put(field, desired["spec"][field].clone());
        }
        self.patch(purpose, None, edited, sent);
    }
}
