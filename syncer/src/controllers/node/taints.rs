//! Hides the host's taints that do not affect the tenant, because a rule or the host's admission gives host
//! pods a toleration.
//!
//! If they were shown, the tenant's controllers would evict pods from the node, or keep DaemonSets off it.

use std::collections::BTreeSet;

use patch_rules::Kind;

use crate::{
    Planner,
    api::*,
    cluster::{
        nodes::{
            record::{recorded_keys, taint_key},
            taints::{TOLERATED, evicts_early, may_evict},
        },
        pods::{StoredPod, stands_for},
    },
    object::Object,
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

/// Hides each taint that would evict one of these virtual pods before its host pod, and returns their keys.
/// A taint stays hidden for as long as the host has it, so that the next such pod finds it hidden.
pub(super) fn hide_early_evictions(
    source: &mut Node,
    virtual_node: &Node,
    pods: &[[Pod; 2]],
) -> BTreeSet<String> {
    let mut hidden = BTreeSet::new();
    if source.spec().taints().is_empty() {
        return hidden;
    }
    let known = recorded_keys(virtual_node, TOLERATED);
    hide(source, |taint| {
        let key = taint_key(taint);
        let is_hidden = known.contains(&key)
            || pods
                .iter()
                .any(|[tenants, hosts]| evicts_early(taint, tenants, hosts));
        hidden.extend(is_hidden.then_some(key));
        is_hidden
    });
    hidden
}

/// Returns each virtual pod that is on this node with its host pod, if a taint could evict any. The pods
/// have their tolerations, and nothing else.
pub(super) fn pods_at_risk(node: &str, context: &Context) -> Vec<[Pod; 2]> {
    let nodes =
        [Side::Host, Side::Virtual].map(|side| context.stores.get(side, Resource::NODE, node));
    if !nodes.into_iter().flatten().any(|node| may_evict(node)) {
        return Vec::new();
    }
    // A pod that has ended counts too, since it may still have to be bound, and the taint manager deletes it.
    let is_there = |pod: &Object| pod.node_name().is_some_and(|it| it.as_str() == node);
    let pairs = context
        .stores
        .all(Side::Host, Resource::POD)
        .filter_map(|host| {
            let key = host.source.as_ref().filter(|_| is_there(host))?;
            let pod = context.in_virtual(Resource::POD, key)?;
            stands_for(host, pod).then_some([pod, host])
        });
    let mut pods = Vec::new();
    for pair in pairs {
        let pair = pair.map(|pod| {
            let mut value = serde_json::Value::Null;
            pod.definition
                .add_spec(&mut value, Some(&[PodSpec::TOLERATIONS.name()]));
            Pod::from_json(value)
        });
        // Replicas have the same tolerations.
        if pair[0] != pair[1] && !pods.contains(&pair) {
            pods.push(pair);
        }
    }
    pods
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
}
