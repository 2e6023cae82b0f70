//! The conditions that a pod's readiness gates name, which the host's kubelet must see.

use serde_json::Value;

use super::Edits;
use crate::{Purpose, controllers::pod::conditions, object::json::Json};

impl Edits<'_> {
    pub(super) fn readiness(&mut self) {
        let mut sent = self.sent.clone();
        let mut list = self.host["status"]["conditions"].items().to_vec();
        let own: Vec<&Value> = conditions::for_readiness_gates(self.tenant).collect();
        list.retain(|known| {
            !sent.conditions.contains(known["type"].text())
                || own.iter().any(|own| own["type"] == known["type"])
        });
        sent.conditions = own.iter().map(|own| own["type"].text().into()).collect();
        for condition in own {
            let mut condition = condition.clone();
            condition.unset("observedGeneration");
            match list
                .iter_mut()
                .find(|known| known["type"] == condition["type"])
            {
                Some(known) => *known = condition,
                None => list.push(condition),
            }
        }
        if sent != self.sent || list != self.host["status"]["conditions"].items() {
            let mut desired = self.host.clone();
            desired.at("status").put("conditions", list);
            self.enforce(Some("status"), &mut desired);
            let mut edited = self.host.clone();
            edited.put("status", desired.unset("status"));
            self.patch(Purpose::Readiness, Some("status"), edited, &sent);
        }
    }
}
