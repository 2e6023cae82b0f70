//! Makes the host's scheduler honour the cordons, taints and labels that the tenant has put on nodes.
//!
//! The host knows none of them, so they become node affinity that names the nodes.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    NodeMode,
    api::{json::digest, *},
    cluster::{
        nodes::additions::{Additions, Steering},
        pods::is_virtually_scheduled,
    },
    controllers::pod::{Snapshot, limits},
};

/// Holds a pod's node selector and node affinity, rewritten for the tenant's additions to nodes.
pub(in crate::controllers::pod) struct Placement {
    selector: Map<Text>,
    affinity: NodeAffinity,
}

impl Placement {
    /// Returns `None` if nothing that the tenant has added affects the pod. An error names a limit.
    pub fn of(snapshot: &Snapshot, virtual_pod: &Pod) -> Result<Option<Self>, String> {
        let (nodes, spec) = (snapshot.cluster.steering(), virtual_pod.spec());
        let (options, is_bound) = (&snapshot.planner.options, node_name(virtual_pod).is_some());
        let steered = |nodes: &Steering| match nodes.is_empty() {
            true => Ok(None),
            false => Self::steered(nodes, spec, is_bound),
        };
        match options.node_mode {
            _ if is_virtually_scheduled(options, spec) => Ok(None),
            // A pod that mentions too many hostnames to name each node is left to the host's labels.
            NodeMode::Placeholder => {
                steered(&with_hostnames(nodes.clone(), spec)).or_else(|_| steered(&nodes))
            }
            _ => steered(&nodes),
        }
    }

    /// Returns the value of the host pod's steering annotation.
    pub fn digest(&self) -> String {
        digest(
            &format!("{}{}", self.selector.json(), self.affinity.json()),
            12,
        )
    }

    pub fn put_into(self, spec: &mut PodSpec) {
        spec.set_node_selector(self.selector);
        spec.affinity_mut().set_node_affinity(self.affinity);
    }

    /// Taints and cordons do not apply to a pod that names its node, as on any cluster.
    fn steered(nodes: &Steering, spec: &PodSpec, is_bound: bool) -> Result<Option<Self>, String> {
        let own = spec.affinity().node_affinity();
        let keys: BTreeSet<&str> = requirements(spec)
            .map(Requirement::key)
            .chain(spec.node_selector().field_names())
            .collect();
        let has_untolerated_taint = |node: &Additions, is_hard: bool| {
            let mut taints = node.taints.iter();
            !is_bound
                && taints.any(|taint| {
                    is_hard == (taint.effect() != "PreferNoSchedule")
                        && !spec.tolerations().iter().any(|it| tolerates(it, taint))
                })
        };
        let nodes_where = |matches: &dyn Fn(&Additions) -> bool| {
            let found = nodes.iter().filter(|(_, node)| matches(node));
            Vec::from_iter(found.map(|(name, node)| (name.as_str(), &**node)))
        };
        let labelled = nodes_where(&|node| node.labels.field_names().any(|key| keys.contains(key)));
        let [excluded, avoided] =
            [true, false].map(|is_hard| nodes_where(&|node| has_untolerated_taint(node, is_hard)));
        if labelled.is_empty() && excluded.is_empty() && avoided.is_empty() {
            return Ok(None);
        }
        limits::check_steering(spec, labelled.len() + excluded.len() + avoided.len())?;

        let is_tenants = |key: &str| (labelled.iter()).any(|(_, it)| it.labels.get(key).is_some());
        let (moved, kept): (Vec<_>, Vec<_>) =
            (spec.node_selector().iter()).partition(|(key, _)| is_tenants(key));
        let mut affinity = own.clone();
        if !moved.is_empty() || !excluded.is_empty() || !own.required().is_absent() {
            let mut terms = Vec::from_iter(own.required().node_selector_terms().iter().cloned());
            // An empty term matches no node, but would match some if we added requirements to it.
            terms.retain(|term| term.field_names().next().is_some());
            if own.required().is_absent() {
                terms.push(NodeSelectorTerm::default());
            }
            let terms = terms.into_iter().flat_map(|mut term| {
                for (key, value) in &moved {
                    term.match_expressions_mut()
                        .push(one_of(key, [value.read()]));
                }
                by_name(term, &labelled, &excluded)
            });
            let terms = Vec::from_iter(terms);
            if !terms.is_empty() {
                affinity.required_mut().set_node_selector_terms(terms);
            }
        }
        let weighted = |weight: Option<i64>, term: NodeSelectorTerm| {
            build!(PreferredTerm {
                weight: weight,
                preference: term
            })
        };
        let mut preferred = Vec::new();
        for own in own.preferred().iter() {
            let terms = by_name(own.preference().clone(), &labelled, &[]).into_iter();
            preferred.extend(terms.map(|term| weighted(own.weight(), term)));
        }
        if !avoided.is_empty() {
            let others = by_name(NodeSelectorTerm::default(), &[], &avoided).into_iter();
            preferred.extend(others.map(|term| weighted(Some(100), term)));
        }
        affinity.set_preferred(preferred);
        Ok(Some(Self {
            selector: kept.into_iter().collect(),
            affinity,
        }))
    }
}

/// Yields the requirements on labels in a pod's node affinity, both required and preferred.
fn requirements(spec: &PodSpec) -> impl Iterator<Item = &Requirement> {
    let own = spec.affinity().node_affinity();
    let preferences = own.preferred().iter().map(PreferredTerm::preference);
    let terms = own
        .required()
        .node_selector_terms()
        .iter()
        .chain(preferences);
    terms.flat_map(|term| term.match_expressions().iter())
}

/// A placeholder's hostname label is its name, whatever the host's label is. So for each hostname that the
/// pod mentions, the label counts as one that the tenant has added to the node of that name.
fn with_hostnames(mut nodes: Arc<Steering>, spec: &PodSpec) -> Arc<Steering> {
    let required = requirements(spec).filter(|it| it.key() == HOSTNAME);
    let names = (required.flat_map(|it| it.values().iter()))
        .chain(spec.node_selector().get(HOSTNAME))
        .map(Text::read);
    // The host would refuse a term that names a node with any other text.
    let is_node_name = |name: &&str| name.split('.').all(is_dns_label);
    for name in names.filter(is_node_name) {
        let node = Arc::make_mut(&mut nodes)
            .entry(Key::named(name))
            .or_default();
        Arc::make_mut(node).labels.insert(HOSTNAME, name);
    }
    nodes
}

type Nodes<'a> = [(&'a str, &'a Additions)];

/// Returns terms that select on the host what `term` selects in the virtual cluster, minus `excluded`.
///
/// The first term covers the nodes on which the host's labels decide. Each further term names one node whose
/// tenant's labels meet their requirements, and leaves the other requirements to the host.
fn by_name(term: NodeSelectorTerm, labelled: &Nodes, excluded: &Nodes) -> Vec<NodeSelectorTerm> {
    // A requirement on a field can have only one value.
    let name = |operator: &str, node: &str| {
        build!(Requirement {
            key: "metadata.name",
            operator: operator,
            values: [node]
        })
    };
    let mut left_out: BTreeSet<&str> = excluded.iter().map(|(node, _)| *node).collect();
    let mut terms = Vec::new();
    for (node, Additions { labels, .. }) in labelled {
        let (tenants, hosts): (Vec<_>, Vec<_>) =
            (term.match_expressions().iter()).partition(|it| labels.get(it.key()).is_some());
        let is_met = |it: &&Requirement| labels.get(it.key()).is_some_and(|v| meets(v.read(), it));
        if !tenants.is_empty() && left_out.insert(node) && tenants.iter().all(is_met) {
            let mut single = term.clone();
            single.set_match_expressions(hosts);
            single.match_fields_mut().push(name("In", node));
            terms.push(single);
        }
    }
    let mut others = term;
    for node in left_out {
        others.match_fields_mut().push(name("NotIn", node));
    }
    terms.insert(0, others);
    terms
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// Returns the nodes among a to e that the host's scheduler would allow. All but b have `zone=x`.
    fn allowed(spec: Value, is_bound: bool) -> String {
        let additions = |labels, taints: Value| {
            let taints = taints.as_array().unwrap().iter().cloned();
            Arc::new(Additions {
                labels: Map::from_json(labels),
                taints: taints.map(Taint::from_json).collect(),
            })
        };
        let nodes = [
            (
                "a",
                additions(json!({"disk": "ssd", "size": "5"}), json!([])),
            ),
            ("b", additions(json!({"disk": "ssd"}), json!([]))),
            (
                "c",
                additions(
                    json!({"disk": "ssd"}),
                    json!([{"key": "mine", "effect": "NoExecute"}]),
                ),
            ),
            (
                "d",
                additions(
                    json!({}),
                    json!([{"key": "slow", "effect": "PreferNoSchedule"}]),
                ),
            ),
        ];
        let nodes = nodes.map(|(name, node)| (Key::named(name), node)).into();
        let mut spec = PodSpec::from_json(spec);
        if let Some(placement) = Placement::steered(&nodes, &spec, is_bound).unwrap() {
            placement.put_into(&mut spec);
        }
        let fits = |node: &&str| {
            let zone = Some("x").filter(|_| *node != "b");
            let holds = |it: &Requirement| match (it.key(), zone) {
                ("metadata.name", _) => meets(node, it),
                ("zone", Some(zone)) => meets(zone, it),
                _ => ["NotIn", "DoesNotExist"].contains(&it.operator()),
            };
            let terms = spec
                .affinity()
                .node_affinity()
                .required()
                .node_selector_terms();
            let matches = |term: &NodeSelectorTerm| {
                let mut all = term
                    .match_expressions()
                    .iter()
                    .chain(term.match_fields().iter());
                term.field_names().next().is_some() && all.all(holds)
            };
            (spec.node_selector().iter()).all(|(key, value)| holds(&one_of(key, [value.read()])))
                && (terms.is_empty() || terms.iter().any(matches))
        };
        ["a", "b", "c", "d", "e"].into_iter().filter(fits).collect()
    }

    #[test]
    fn the_host_allows_just_the_nodes_that_the_tenants_scheduler_would() {
        let requires = |terms: Value| {
            let required = json!({"nodeSelectorTerms": terms});
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
        };
        let term = |key, operator, values: Value| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        let ssd = json!({"nodeSelector": {"disk": "ssd"}});
        for (spec, is_bound, expected) in [
            (json!({}), false, "abde"),
            (json!({}), true, "abcde"),
            (
                json!({"tolerations": [{"key": "mine", "operator": "Exists"}]}),
                false,
                "abcde",
            ),
            (ssd.clone(), false, "ab"),
            (ssd, true, "abc"),
            (
                json!({"nodeSelector": {"disk": "ssd", "zone": "x"}}),
                false,
                "a",
            ),
            (json!({"nodeSelector": {"disk": "tape"}}), false, ""),
            (
                requires(json!([term("disk", "DoesNotExist", json!([]))])),
                false,
                "de",
            ),
            (
                requires(json!([term("disk", "NotIn", json!(["tape"]))])),
                false,
                "abde",
            ),
            (
                requires(json!([term("size", "Gt", json!(["4"]))])),
                false,
                "a",
            ),
            (
                requires(json!([
                    term("size", "Lt", json!(["4"])),
                    term("zone", "In", json!(["x"]))
                ])),
                false,
                "ade",
            ),
            (requires(json!([{}])), false, ""),
        ] {
            assert_eq!(allowed(spec.clone(), is_bound), expected, "{spec}");
        }
    }
}
