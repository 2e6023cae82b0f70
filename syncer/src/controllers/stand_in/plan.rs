//! Decides which stand-ins a host pod has, and builds them.

use serde_json::json;

use crate::{
    Action, Planner,
    api::{json::digest, *},
    object::marks,
    plan::{Notice, Plan},
};

/// A pod has at most this many stand-ins, since each takes room and quota.
pub(super) const MOST_STAND_INS: usize = 8;
/// A stand-in mounts a Secret of this name. There is none, and no tenant's Secret can get this name.
const NEVER: &str = "pod-syncer-stand-in-never-starts";

/// Returns what the names of a host pod's stand-ins begin with. An index follows it.
pub(super) fn name_prefix(host_pod: &str) -> String {
    format!("stand-in-{}-", digest(host_pod, 24))
}

/// Recognises Karpenter's event. Its component is not checked, since EKS Auto Mode has a name of its own.
pub(super) fn says_ignored(event: &Event) -> bool {
    event.reason() == "FailedScheduling" && event.message().contains("matchFields is not supported")
}

pub(super) fn warn(plan: &mut Plan, why: &str) {
    let cause = "The host's autoscaler adds no node for this pod, because the pod must avoid nodes that this cluster has cordoned, tainted or labelled.";
    plan.warn(Notice::NO_NEW_NODE, format!("{cause} {why}"));
}

/// `pod` is the host pod, while it waits for a node and Karpenter ignores it.
pub(super) fn plan(planner: &Planner, pod: Option<&Pod>, stand_ins: &[Pod]) -> Plan {
    let mut plan = Plan::default();
    // A pod whose own affinity names nodes is ignored on any cluster.
    let pod = pod.filter(|pod| pod.annotation(marks::STEERING).is_some());
    let is_useful = |stand_in: &Pod| {
        let mut owners = stand_in.metadata().owner_references().iter();
        pod.is_some_and(|pod| {
            owners.any(|it| it.uid() == pod.uid())
                && node_name(stand_in).is_none_or(|node| avoids(pod, node))
        })
    };
    for stand_in in stand_ins.iter().filter(|it| !is_useful(it)) {
        let delete = Action::delete(
            Address::on_host(Resource::POD, stand_in.name()),
            stand_in.json(),
        );
        let is_deleted = stand_in.metadata().deletion_grace_period_seconds() == Some(0);
        plan.actions
            .extend((!is_deleted).then(|| delete.with_grace(Some(0))));
    }
    let all_are_placed = stand_ins
        .iter()
        .all(|it| is_useful(it) && node_name(it).is_some());
    let Some((pod, terms)) = pod
        .filter(|_| all_are_placed)
        .and_then(|pod| Some((pod, terms_for_new_nodes(pod)?)))
    else {
        return plan;
    };
    let prefix = name_prefix(pod.name());
    let mut names = (0..MOST_STAND_INS).map(|index| format!("{prefix}{index}"));
    match names.find(|name| stand_ins.iter().all(|it| it.name() != name)) {
        // A stand-in could have the pod's disk or device attached to a node that the pod must avoid.
        _ if has_claims(pod.spec()) => warn(
            &mut plan,
            "The syncer does not ask in place of a pod that has claims.",
        ),
        None => warn(&mut plan, "Too many of those nodes have room for it."),
        Some(name) => {
            let stand_in = stand_in(planner, pod, &name, terms);
            plan.push(Action::create(
                Address::on_host(Resource::POD, &name),
                stand_in.into_json(),
            ));
        }
    }
    plan
}

fn terms(pod: &Pod) -> impl Iterator<Item = &NodeSelectorTerm> {
    (pod.spec()
        .affinity()
        .node_affinity()
        .required()
        .node_selector_terms())
    .iter()
}

fn avoids(pod: &Pod, node: &str) -> bool {
    (terms(pod).flat_map(|term| term.match_fields().iter()))
        .any(|it| it.operator() == "NotIn" && !meets(node, it))
}

/// Returns the pod's terms that a new node could meet, without the names of the nodes to avoid.
fn terms_for_new_nodes(pod: &Pod) -> Option<Vec<NodeSelectorTerm>> {
    let names_no_node = |term: &&NodeSelectorTerm| {
        term.match_fields()
            .iter()
            .all(|it| it.operator() == "NotIn")
            && term
                .match_expressions()
                .iter()
                .all(|it| it.key() != HOSTNAME)
    };
    let terms = terms(pod).filter(names_no_node).map(|term| {
        let mut term = term.clone();
        term.take(NodeSelectorTerm::MATCH_FIELDS);
        term
    });
    Some(Vec::from_iter(terms))
        .filter(|terms| !terms.is_empty() && pod.spec().node_selector().get(HOSTNAME).is_none())
}

fn has_claims(spec: &PodSpec) -> bool {
    spec.has(PodSpec::RESOURCE_CLAIMS)
        || (spec.volumes().iter())
            .any(|it| it.has(Volume::PERSISTENT_VOLUME_CLAIM) || it.has(Volume::EPHEMERAL))
}

/// Builds a stand-in from the host pod's own spec, so that it passes the same policies. It has none of the
/// pod's labels, so no Service or budget selects it, and it has no priority, so it preempts nothing.
fn stand_in(planner: &Planner, pod: &Pod, name: &str, terms: Vec<NodeSelectorTerm>) -> Pod {
    let mut spec = pod.spec().clone();
    for field in [
        PodSpec::ACTIVE_DEADLINE_SECONDS.any(),
        PodSpec::EPHEMERAL_CONTAINERS.any(),
        PodSpec::PREEMPTION_POLICY.any(),
        PodSpec::PRIORITY.any(),
        PodSpec::PRIORITY_CLASS_NAME.any(),
        PodSpec::SCHEDULING_GROUP.any(),
        PodSpec::WORKLOAD_REF.any(),
    ] {
        spec.take(field);
    }
    spec.set_volumes([Volume::from_json(
        json!({"name": NEVER, "secret": {"secretName": NEVER}}),
    )]);
    for list in [PodSpec::INIT_CONTAINERS, PodSpec::CONTAINERS] {
        for container in spec.each(list) {
            container.take(Container::ENV);
            container.take(Container::VOLUME_DEVICES);
            container.set_volume_mounts([build!(VolumeMount {
                name: NEVER,
                mount_path: "/never"
            })]);
        }
    }
    let affinity = spec.affinity_mut();
    affinity.take(Affinity::NODE_AFFINITY);
    // A term with nothing left in it allows every node.
    if terms
        .iter()
        .all(|term| !term.match_expressions().is_empty())
    {
        (affinity.node_affinity_mut().required_mut()).set_node_selector_terms(terms);
    }
    let family = digest(pod.uid(), 24);
    (affinity.pod_anti_affinity_mut().required_mut()).push(build!(PodAffinityTerm {
        label_selector: LabelSelector::from_json(json!({"matchLabels": {marks::STAND_IN: family}})),
        topology_key: HOSTNAME,
    }));

    let mut stand_in = Pod::from_json(Resource::POD.named(name));
    let metadata = stand_in.metadata_mut();
    (metadata.labels_mut()).insert(marks::MANAGED_BY, planner.names.cluster.as_str());
    metadata.labels_mut().insert(marks::STAND_IN, family);
    metadata.set_owner_references([build!(OwnerReference {
        api_version: "v1",
        kind: "Pod",
        name: pod.name(),
        uid: pod.uid()
    })]);
    stand_in.annotate(marks::STAND_IN_FOR, pod.name());
    stand_in.set_spec(spec);
    stand_in
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{
        fixtures::{planner, with},
        plan::Write,
    };

    fn requiring(terms: Value) -> Value {
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        json!({"spec": {"affinity": {"nodeAffinity": required}}})
    }

    fn by_name(operator: &str) -> Value {
        json!([{"key": "metadata.name", "operator": operator, "values": ["cordoned"]}])
    }

    fn steered() -> Value {
        let metadata = json!({"name": "web", "uid": "u", "annotations": {marks::STEERING: "d"}});
        let pod =
            json!({"metadata": metadata, "spec": {"containers": [{"name": "app"}], "priority": 9}});
        with(pod, requiring(json!([{"matchFields": by_name("NotIn")}])))
    }

    /// Plans for a pod whose stand-ins are on these nodes. An empty name stands for no node.
    fn planned(pod: Option<Value>, nodes: &[&str]) -> Plan {
        let stand_ins = nodes.iter().enumerate().map(|(index, node)| {
            let name = format!("{}{index}", name_prefix("web"));
            let stand_in = stand_in(&planner(), Pod::of(&steered()), &name, Vec::new());
            let node = Some(node).filter(|node| !node.is_empty());
            Pod::from_json(with(
                stand_in.into_json(),
                json!({"spec": {"nodeName": node}}),
            ))
        });
        plan(
            &planner(),
            pod.as_ref().map(Pod::of),
            &Vec::from_iter(stand_ins),
        )
    }

    #[test]
    fn stand_ins_fill_the_avoided_nodes_and_make_way_everywhere_else() {
        let changed = |patch| Some(with(steered(), patch));
        let claim = json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "a"}}]}});
        for (pod, nodes, expected) in [
            (Some(steered()), &[][..], "+0"),
            (Some(steered()), &[""], ""),
            (Some(steered()), &["cordoned"], "+1"),
            (Some(steered()), &["cordoned", ""], ""),
            (Some(steered()), &["cordoned", "new"], "-1"),
            (Some(steered()), &["cordoned"; MOST_STAND_INS], "NoNewNode"),
            (None, &["cordoned", ""], "-0-1"),
            (
                changed(json!({"metadata": {"uid": "next"}})),
                &["cordoned"],
                "-0",
            ),
            (changed(json!({"metadata": {"annotations": null}})), &[], ""),
            (
                changed(requiring(json!([{"matchFields": by_name("In")}]))),
                &[],
                "",
            ),
            (changed(claim), &[], "NoNewNode"),
        ] {
            let plan = planned(pod.clone(), nodes);
            let writes = plan.actions.iter().map(|action| {
                let sign = if action.verb == Write::Create {
                    "+"
                } else {
                    "-"
                };
                action.name().replace(&name_prefix("web"), sign)
            });
            let all =
                String::from_iter(writes.chain(plan.warnings.iter().map(|it| it.reason.into())));
            assert_eq!(all, expected, "{nodes:?} {pod:?}");
        }
    }

    #[test]
    fn a_stand_in_keeps_the_pods_pool_names_no_node_and_cannot_start() {
        let pool = json!([{"key": "pool", "operator": "In", "values": ["a"]}]);
        let terms = json!([{"matchExpressions": pool, "matchFields": by_name("NotIn")}, {"matchFields": by_name("In")}]);

        let plan = planned(Some(with(steered(), requiring(terms))), &[]);

        let spec = &plan.actions[0].body["spec"];
        let wanted = requiring(json!([{"matchExpressions": pool}]));
        assert_eq!(
            spec["affinity"]["nodeAffinity"],
            wanted["spec"]["affinity"]["nodeAffinity"]
        );
        assert_eq!(spec["volumes"][0]["secret"], json!({"secretName": NEVER}));
        assert_eq!(
            spec["containers"][0]["volumeMounts"][0]["name"],
            spec["volumes"][0]["name"]
        );
        assert!(spec["priority"].is_null());
    }
}
