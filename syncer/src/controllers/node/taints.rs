//! Hides the host's taints that do not affect the tenant, because a rule makes every host pod tolerate them.
//!
//! If they were shown, the tenant's controllers would evict pods from the node, or keep DaemonSets off it.

use patch_rules::Kind;

use crate::{Planner, api::*};

pub(super) fn hide_tolerated(planner: &Planner, node: &mut Node) {
    if node.spec().taints().is_empty() {
        return;
    }
    let target = planner.target(Kind::Pod, Side::Host);
    let every_pod = Pod::from_json(planner.rules.forced(&target));
    let tolerations = every_pod.spec().tolerations();
    let mut taints = node.spec_mut().take(NodeSpec::TAINTS);
    taints.retain(|taint| !tolerations.iter().any(|it| tolerates_for_ever(it, taint)));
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
