//! Works out what would happen to a running pod, or its replacement, if this syncer took over from another.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    Harm, Options, Planner, api::*, cluster::pods::is_virtually_scheduled,
    inspect::explain::unscheduled,
};

/// A finding consists of a harm, its cause and its remedy.
pub(super) type Finding = (Harm, String, String);

/// Holds each virtual node as it is now, and as it would be after the takeover.
pub(super) type Nodes = BTreeMap<String, [Option<Node>; 2]>;

/// Names the pod's workload as the tenant would, such as `Deployment shop/web`.
pub(crate) fn workload(pod: &Pod) -> String {
    let mut owners = pod.metadata().owner_references().iter();
    let owner = owners.find(|owner| owner.controller() == Some(true));
    let (kind, name) = owner.map_or(("Pod", pod.name()), |owner| (owner.kind(), owner.name()));
    let deployment = (pod.label("pod-template-hash"))
        .and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'))
        .filter(|_| kind == "ReplicaSet");
    let (kind, name) = deployment.map_or((kind, name), |name| ("Deployment", name));
    format!("{kind} {}/{name}", pod.namespace())
}

/// Finds harm from changes to the pod's node. `template` has a DaemonSet pod's original node affinity.
pub(super) fn from_nodes(
    options: &Options,
    pod: &Pod,
    template: Option<&PodSpec>,
    nodes: &Nodes,
) -> Option<Finding> {
    let (name, spec) = (node_name(pod)?, pod.spec());
    let [before, after] = nodes.get(name)?;
    let before = before.as_ref()?;
    let Some(after) = after else {
        let remedy = "Give --node-mode all, or a --node-selector that has the node.";
        return Some((
            Harm::Evicted,
            format!("node {name} would no longer be shown"),
            remedy.into(),
        ));
    };
    let new_taint = |effect| {
        untolerated(spec, after, effect)
            .find(|taint| !untolerated(spec, before, effect).any(|it| it.key() == taint.key()))
    };
    if let Some(taint) = new_taint("NoExecute") {
        return Some(for_taint(Harm::Evicted, name, taint));
    }
    // The host's scheduler reads the host's labels, which do not change.
    let reads_labels = template.is_some() || is_virtually_scheduled(options, spec);
    let selects = |node: &Node| !reads_labels || is_selected(template.unwrap_or(spec), node);
    let fits = |node: &Node| {
        selects(node)
            && ["NoSchedule", "NoExecute"]
                .iter()
                .all(|it| untolerated(spec, node, it).next().is_none())
    };
    if template.is_none()
        && nodes
            .values()
            .any(|[_, after]| after.as_ref().is_some_and(fits))
    {
        return None;
    }
    if selects(before) && !selects(after) {
        let cause =
            format!("node {name} would have other labels, which the workload does not select");
        let remedy = "Keep those labels by a rule or --node-mode, or have the tenant change the selector first.";
        return Some((Harm::Unscheduled, cause, remedy.into()));
    }
    new_taint("NoSchedule").map(|taint| for_taint(Harm::Unscheduled, name, taint))
}

/// The remedy hides the taint, since a toleration would let all of the tenant's pods onto such nodes.
fn for_taint(harm: Harm, node: &str, taint: &Taint) -> Finding {
    let (key, effect) = (taint.key(), taint.effect());
    let name = key.replace('/', ".");
    (
        harm,
        format!("node {node} would show the taint {key}:{effect}"),
        format!(
            "Add the rule {{name: hide-taint.{name}, kind: Node, to: virtual, remove: ['spec.taints[key=\"{key}\"]']}}"
        ),
    )
}

fn untolerated<'a>(
    spec: &'a PodSpec,
    node: &'a Node,
    effect: &'a str,
) -> impl Iterator<Item = &'a Taint> {
    node.spec().taints().iter().filter(move |taint| {
        let mut tolerations = spec.tolerations().iter();
        taint.effect() == effect && !tolerations.any(|it| tolerates(it, taint))
    })
}

fn is_selected(spec: &PodSpec, node: &Node) -> bool {
    let holds = |it: &Requirement| match node.label(it.key()) {
        Some(value) => meets(value, it),
        None => ["NotIn", "DoesNotExist"].contains(&it.operator()),
    };
    let matches = |term: &NodeSelectorTerm| {
        term.match_expressions().iter().all(holds)
            && term.match_fields().iter().all(|it| meets(node.name(), it))
    };
    let terms = spec
        .affinity()
        .node_affinity()
        .required()
        .node_selector_terms();
    (spec.node_selector().iter()).all(|(key, value)| node.label(key) == Some(value.read()))
        && (terms.is_empty() || terms.iter().any(matches))
}

/// Returns the host pod that the pod's replacement would get, or each reason why it would get none.
pub(super) fn successor(
    planner: &Planner,
    pod: &Pod,
    namespace: Option<&Value>,
) -> Result<Pod, Vec<Finding>> {
    let refused = |why: String, remedy: &str| {
        let remedy = format!("{remedy}, or have the tenant change the workload first.");
        (Harm::Refused, why, remedy)
    };
    let preview = planner
        .preview(unscheduled(pod).json(), namespace)
        .map_err(|why| vec![refused(why.to_string(), "Allow it")])?;
    let by_rule = preview.trace.refusal().map(|why| {
        let remedy = "Put that rule under `disable` in a rule file, lower --pod-security if it is one of its checks";
        refused(why.to_string(), remedy)
    });
    let by_syncer = preview.refusal.map(|why| refused(why, "Allow it"));
    let findings = Vec::from_iter(by_syncer.into_iter().chain(by_rule));
    match findings.is_empty() {
        true => Ok(Pod::from_json(preview.host_pod)),
        false => Err(findings),
    }
}

/// Checks whether the quota allows `more` objects of `plural`, which is `secrets` or `configmaps`.
pub(super) fn from_quota(quota: &ResourceQuota, plural: &str, more: usize) -> Option<Finding> {
    let count = |amounts: &Map<Any>, name: &str| {
        let billionths = patch_rules::parse_quantity(amounts.get(name)?.json().as_str()?)?;
        usize::try_from(billionths / 1_000_000_000).ok()
    };
    [format!("count/{plural}"), plural.into()].iter().find_map(|name| {
        let (hard, used) = (count(quota.status().hard(), name)?, count(quota.status().used(), name)?);
        (used + more > hard).then(|| {
            let quota = quota.metadata().name();
            (
                Harm::OverQuota,
                format!("the quota {quota} allows {hard} {plural}; {used} are used, and new pods would need {more} more"),
                format!("Raise {name} in that quota to {} or more, with room for a rollout's extra pods.", used + more),
            )
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Scheduler;

    #[test]
    fn a_change_of_its_node_harms_only_a_pod_that_it_drives_away() {
        let tainted = |effect| json!({"spec": {"taints": [{"key": "a", "effect": effect}]}});
        let labelled = json!({"metadata": {"labels": {"disk": "ssd"}}});
        let (plain, selects) = (json!({}), json!({"nodeSelector": {"disk": "ssd"}}));
        let tolerant = json!({"tolerations": [{"key": "a", "operator": "Exists"}]});
        let term = json!({"matchExpressions": [{"key": "disk", "operator": "Exists"}]});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        let requires = json!({"affinity": {"nodeAffinity": required}});
        let (evicted, unscheduled) = (Some(Harm::Evicted), Some(Harm::Unscheduled));
        // A row has the pod's spec, who places it, its node before and after, and whether another node fits.
        for (spec, placer, before, after, has_other, expected) in [
            (&plain, "host", &plain, plain.clone(), false, None),
            (&plain, "daemon", &plain, Value::Null, true, evicted),
            (&plain, "host", &plain, tainted("NoExecute"), true, evicted),
            (&tolerant, "host", &plain, tainted("NoExecute"), false, None),
            (
                &plain,
                "host",
                &tainted("NoSchedule"),
                tainted("NoSchedule"),
                false,
                None,
            ),
            (&plain, "host", &plain, tainted("NoSchedule"), true, None),
            (
                &plain,
                "host",
                &plain,
                tainted("NoSchedule"),
                false,
                unscheduled,
            ),
            (
                &plain,
                "daemon",
                &plain,
                tainted("NoSchedule"),
                true,
                unscheduled,
            ),
            (
                &selects,
                "daemon",
                &labelled,
                plain.clone(),
                true,
                unscheduled,
            ),
            (
                &requires,
                "daemon",
                &labelled,
                plain.clone(),
                true,
                unscheduled,
            ),
            (
                &requires,
                "daemon",
                &labelled,
                labelled.clone(),
                false,
                None,
            ),
            (&selects, "host", &labelled, plain.clone(), false, None),
            (
                &selects,
                "virtual",
                &labelled,
                plain.clone(),
                false,
                unscheduled,
            ),
            (&selects, "virtual", &labelled, plain.clone(), true, None),
        ] {
            let mut options = Options::default();
            if placer == "virtual" {
                options.scheduler = Scheduler::Virtual;
            }
            let node = |json: &Value| (!json.is_null()).then(|| Node::from_json(json.clone()));
            let mut nodes = Nodes::from([("n".into(), [node(before), node(&after)])]);
            nodes.extend(has_other.then(|| ("other".into(), [None, node(&labelled)])));
            let mut pod = Pod::from_json(json!({"spec": spec}));
            pod.spec_mut().set_node_name("n");
            let template = (placer == "daemon").then(|| PodSpec::of(spec));

            let found = from_nodes(&options, &pod, template, &nodes).map(|it| it.0);

            assert_eq!(
                found, expected,
                "{spec} by {placer}, from {before} to {after}"
            );
        }
    }

    #[test]
    fn a_quota_is_exceeded_only_past_its_limit() {
        for (name, hard, more, expected) in [
            ("count/secrets", "10", 2, false),
            ("count/secrets", "10", 3, true),
            ("secrets", "10", 3, true),
            ("secrets", "1k", 993, true),
            ("secrets", "1k", 992, false),
            ("configmaps", "10", 3, false),
        ] {
            let quota = json!({"status": {"hard": {name: hard}, "used": {name: "8"}}});
            let found = from_quota(ResourceQuota::of(&quota), "secrets", more);
            assert_eq!(found.is_some(), expected, "{quota} and {more}");
        }
    }
}
