//! Sends the conditions that a pod's readiness gates name, since the host's kubelet must see them.

use std::collections::BTreeMap;

use super::Edits;
use crate::{Purpose, api::*, controllers::pod::conditions};

impl Edits<'_> {
    pub(super) fn readiness(&mut self) {
        let mut unsent = BTreeMap::new();
        for condition in conditions::for_readiness_gates(self.virtual_pod) {
            let mut for_host = condition.clone();
            for_host.take(PodCondition::OBSERVED_GENERATION);
            unsent.insert(condition.r#type(), for_host);
        }
        let mut sent = self.sent.clone();
        sent.conditions = unsent.keys().map(|kind| (*kind).into()).collect();

        let on_host = self.host_pod.status().conditions();
        let kept = on_host.iter().filter_map(|known| {
            let was_ours = self.sent.conditions.contains(known.r#type());
            (unsent.remove(known.r#type())).or_else(|| (!was_ours).then(|| known.clone()))
        });
        let mut list: Vec<PodCondition> = kept.collect();
        list.extend(unsent.into_values());
        if sent != self.sent || !list.iter().eq(on_host.iter()) {
            let mut desired = self.host_pod.clone();
            desired.status_mut().set_conditions(list);
            let enforced = self.enforce(Some("status"), &mut desired);
            let mut edited = self.host_pod.clone();
            edited.set_status(desired.take(Pod::STATUS));
            self.patch(Purpose::Readiness, Some("status"), edited, &sent, enforced);
        }
    }
}
