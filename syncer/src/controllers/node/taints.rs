//! Hides the host's taints that do not affect the tenant, because a rule or the host's admission gives host
//! pods a toleration.
//!
//! If they were shown, the tenant's controllers would evict pods from the node, or keep DaemonSets off it.

use std::{collections::BTreeSet, sync::Arc};

use patch_rules::Kind;
use serde_json::Value;

use crate::{
    Planner,
    api::*,
    cluster::{
        nodes::{
            record::{recorded_keys, taint_key},
            taints::{TOLERATED, evicts_early, may_evict, may_evict_early},
        },
        pods::{StoredPod, has_had_host_pod, own_host_pod, stands_for},
    },
    object::Object,
    plan::Plan,
    runtime::Context,
};

pub(super) fn hide_tolerated(planner: &Planner, node: &mut Node) {
    if node.spec().taints().is_empty() {
        return;
    }
    let target = planner.target(Kind::Pod, Side::Host);
    let every_pod = Pod::from_json(planner.rules.forced(&target));
    let tolerations = every_pod.spec().tolerations();
    hide(node, |taint| {
        tolerations.iter().any(|it| tolerates_for_ever(it, taint))
    });
}

/// Holds the virtual pods that a taint of one node could evict. The pods have their tolerations, and nothing else.
#[derive(Default)]
pub(super) struct PodsAtRisk {
    /// Each of these comes with its host pod.
    pairs: Vec<[Pod; 2]>,
    /// The watch does not show the host pods of these, as when one is new or has lost our label.
    pub unpaired: Vec<(Key, Pod)>,
}

impl PodsAtRisk {
    pub fn on(node: &str, context: &Context) -> Self {
        let mut found = Self::default();
        let nodes =
            [Side::Host, Side::Virtual].map(|side| context.stores.get(side, Resource::NODE, node));
        if !nodes.into_iter().flatten().any(|node| may_evict(node)) {
            return found;
        }
        let is_there = |pod: &&Arc<Object>| pod.node_name().is_some_and(|it| it.as_str() == node);
        let there = |side| context.stores.all(side, Resource::POD).filter(is_there);
        // A pod that has ended counts too, since it may still have to be bound, and the taint manager deletes it.
        for host in there(Side::Host) {
            let pod = (host.source.as_ref()).and_then(|key| context.in_virtual(Resource::POD, key));
            if let Some(pod) = pod.filter(|pod| stands_for(host, pod)) {
                found.add_pair([pod, host]);
            }
        }
        for pod in there(Side::Virtual) {
            match own_host_pod(pod, context) {
                // A live read has shown the host pod's node before the watch has.
                Some(host) if host.node_name().is_none() => found.add_pair([pod, host]),
                None if has_had_host_pod(pod) && !pod.has_ended && !pod.is_terminating => {
                    found.unpaired.push((pod.key.clone(), tolerations_of(pod)));
                }
                _ => {}
            }
        }
        found
    }

    fn add_pair(&mut self, pair: [&Object; 2]) {
        let pair = pair.map(tolerations_of);
        // Replicas have the same tolerations.
        if pair[0] != pair[1] && !self.pairs.contains(&pair) {
            self.pairs.push(pair);
        }
    }

    /// Hides each taint that would evict a virtual pod before its host pod, and returns their keys. A taint stays
    /// hidden for as long as the host has it, so that the next such pod finds it hidden.
    ///
    /// A new taint is also held back while it would evict a pod whose host pod may tolerate it.
    pub fn hide_taints(&self, source: &mut Node, virtual_node: &Node) -> BTreeSet<String> {
        let mut hidden = BTreeSet::new();
        if source.spec().taints().is_empty() {
            return hidden;
        }
        let known = recorded_keys(virtual_node, TOLERATED);
        let shown = BTreeSet::from_iter(virtual_node.spec().taints().iter().map(taint_key));
        hide(source, |taint| {
            let key = taint_key(taint);
            let is_early = |[tenants, hosts]: &[Pod; 2]| evicts_early(taint, tenants, hosts);
            let is_hidden = known.contains(&key) || self.pairs.iter().any(is_early);
            let is_held_back = !shown.contains(&key)
                && (self.unpaired.iter()).any(|(_, pod)| may_evict_early(taint, pod));
            hidden.extend(is_hidden.then_some(key));
            is_hidden || is_held_back
        });
        hidden
    }
}

/// Returns the taints that the plan writes, and that the node does not have yet.
pub(super) fn added_by(plan: &Plan, virtual_node: Option<&Value>) -> Vec<Taint> {
    let shown = virtual_node
        .map_or(Node::absent(), Node::of)
        .spec()
        .taints();
    let written = (plan.actions.iter()).flat_map(|it| Node::of(&it.body).spec().taints().iter());
    Vec::from_iter(
        written
            .filter(|taint| shown.iter().all(|it| taint_key(it) != taint_key(taint)))
            .cloned(),
    )
}

fn tolerations_of(pod: &Object) -> Pod {
    let mut value = Value::Null;
    (pod.definition).add_spec(&mut value, Some(&[PodSpec::TOLERATIONS.name()]));
    Pod::from_json(value)
}

fn hide(node: &mut Node, mut is_hidden: impl FnMut(&Taint) -> bool) {
    let mut taints = node.spec_mut().take(NodeSpec::TAINTS);
    taints.retain(|taint| !is_hidden(taint));
    if !taints.is_empty() {
        node.spec_mut().set_taints(taints);
    }
}

fn tolerates_for_ever(toleration: &Toleration, taint: &Taint) -> bool {
    tolerates(toleration, taint) && toleration.toleration_seconds().is_none()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::planner;

    #[test]
    fn a_taint_is_hidden_only_if_every_pod_tolerates_it_for_ever() {
        let always = |toleration| format!("set: {{path: spec.tolerations, value: [{toleration}]}}");
        for (rule, is_hidden) in [
            (always("{key: pool, operator: Exists}"), true),
            (always("{key: pool, value: a, effect: NoExecute}"), true),
            (always("{operator: Exists}"), true),
            (
                "set: {path: 'spec.tolerations[key=pool]', value: {key: pool, value: a}}".into(),
                true,
            ),
            (always("{key: pool, value: b}"), false),
            (always("{key: pool}"), false),
            (always("{key: other, operator: Exists}"), false),
            (always("{operator: Exists, effect: NoSchedule}"), false),
            (
                always("{operator: Exists, effect: NoExecute, tolerationSeconds: 60}"),
                false,
            ),
            (
                always("{operator: Exists}") + ", when: {path: metadata.labels.a, exists: false}",
                false,
            ),
            (always("{operator: Exists}") + ", server: '<1.20'", false),
        ] {
            let file = format!("{{version: 1, rules: [{{name: a, kind: Pod, to: host, {rule}}}]}}");
            let planner = planner().rules(crate::builtin_rules().with("a", &file).unwrap());
            let taint = json!({"key": "pool", "value": "a", "effect": "NoExecute"});
            let mut node = Node::from_json(json!({"spec": {"taints": [taint]}}));

            hide_tolerated(&planner, &mut node);

            assert_eq!(node.spec().taints().is_empty(), is_hidden, "{rule}");
        }
    }

    #[test]
    fn a_new_taint_waits_while_it_would_evict_a_pod_whose_host_pod_is_unseen() {
        let node = |taints| Node::from_json(json!({"spec": {"taints": taints}}));
        let taint = |key, effect| json!([{"key": key, "effect": effect}]);
        let (none, all) = (json!([]), json!([{"operator": "Exists"}]));
        let evicting = taint("pool", "NoExecute");
        for (on_host, shown, tolerations, is_shown) in [
            (&evicting, &none, &none, false),
            (&evicting, &evicting, &none, true),
            (&evicting, &none, &all, true),
            (&taint("pool", "NoSchedule"), &none, &none, true),
            (
                &taint("node.kubernetes.io/unreachable", "NoExecute"),
                &none,
                &none,
                true,
            ),
        ] {
            let pod = Pod::from_json(json!({"spec": {"tolerations": tolerations}}));
            let pods = PodsAtRisk {
                unpaired: vec![(Key::named("shop/web"), pod)],
                ..PodsAtRisk::default()
            };
            let mut source = node(on_host);
            assert!(pods.hide_taints(&mut source, &node(shown)).is_empty());
            assert_eq!(
                !source.spec().taints().is_empty(),
                is_shown,
                "{on_host} {shown} {tolerations}"
            );
        }
    }
}
