//! Restricts a pod's selectors, so that they match only the tenant's pods and the tenant's nodes.

use std::collections::BTreeSet;

use super::batch;
use crate::{NodeSelector, api::*, controllers::pod::Snapshot, object::marks};

pub(super) fn confine(snapshot: &Snapshot, virtual_pod: &Pod, spec: &mut PodSpec) {
    let terms = Terms {
        snapshot,
        virtual_pod,
    };
    for kind in [Affinity::POD_AFFINITY, Affinity::POD_ANTI_AFFINITY] {
        let Some(affinity) = (spec.existing(PodSpec::AFFINITY)).and_then(|it| it.existing(kind))
        else {
            continue;
        };
        (affinity.each(PodAffinity::REQUIRED)).for_each(|term| terms.confine(term));
        (affinity.each(PodAffinity::PREFERRED))
            .filter_map(|weighted| weighted.existing(WeightedPodAffinityTerm::POD_AFFINITY_TERM))
            .for_each(|term| terms.confine(term));
    }
    for constraint in spec.each(PodSpec::TOPOLOGY_SPREAD_CONSTRAINTS) {
        // A spread constraint selects pods as an affinity term without namespaces does.
        let mut term = build!(PodAffinityTerm {
            label_selector: constraint.take(TopologySpreadConstraint::LABEL_SELECTOR),
            match_label_keys: constraint.take(TopologySpreadConstraint::MATCH_LABEL_KEYS),
        });
        terms.confine(&mut term);
        constraint.set_label_selector(term.take(PodAffinityTerm::LABEL_SELECTOR));
    }
    if let Some(selector) = &snapshot.planner.options.node_selector {
        confine_to_nodes(selector, spec);
    }
}

struct Terms<'a> {
    snapshot: &'a Snapshot<'a>,
    virtual_pod: &'a Pod,
}

impl Terms<'_> {
    fn confine(&self, term: &mut PodAffinityTerm) {
        let names = &self.snapshot.planner.names;
        let listed = term.take(PodAffinityTerm::NAMESPACES);
        let namespace_selector = term.take(PodAffinityTerm::NAMESPACE_SELECTOR);
        let matched = term.take(PodAffinityTerm::MATCH_LABEL_KEYS);
        let mismatched = term.take(PodAffinityTerm::MISMATCH_LABEL_KEYS);
        // With no selector a term matches no pod, on the host too.
        if term.label_selector().is_absent() {
            return;
        }
        let mut all = requirements(term.label_selector());
        self.add_label_keys(&matched, "In", &mut all);
        self.add_label_keys(&mismatched, "NotIn", &mut all);
        for requirement in &mut all {
            batch::follow_groups(
                self.snapshot.planner,
                self.virtual_pod.namespace(),
                requirement,
            );
            requirement.set_key(names.host_label(requirement.key()).to_owned());
        }
        all.extend(self.in_namespaces(&listed, &namespace_selector));
        all.push(one_of(marks::MANAGED_BY, [names.cluster.as_str()]));
        term.set_label_selector(build!(LabelSelector {
            match_expressions: all
        }));
    }

    /// Turns `matchLabelKeys` or `mismatchLabelKeys` into requirements. Newer servers have done so already,
    /// and refuse a term that has both forms.
    fn add_label_keys(&self, keys: &List<Text>, operator: &str, all: &mut Vec<Requirement>) {
        let mut known: BTreeSet<&str> = (all.iter())
            .filter(|requirement| requirement.operator() == operator)
            .map(Requirement::key)
            .collect();
        let new = keys.iter().map(Text::read).filter(|key| known.insert(key));
        let new: Vec<Requirement> = new
            .filter_map(|key| {
                let value = self.virtual_pod.label(key)?;
                Some(build!(Requirement {
                    key: key,
                    operator: operator,
                    values: [value]
                }))
            })
            .collect();
        all.extend(new);
    }

    /// All pods share one host namespace, so a term's namespaces become requirements on their marks.
    fn in_namespaces(&self, listed: &List<Text>, selector: &LabelSelector) -> Vec<Requirement> {
        let names = &self.snapshot.planner.names;
        let mut by_label = requirements(selector);
        let listed = listed.iter().map(Text::read);
        match (listed.len(), selector.is_absent()) {
            (0, true) => vec![one_of(marks::NAMESPACE, [self.virtual_pod.namespace()])],
            (_, true) => vec![one_of(marks::NAMESPACE, listed)],
            // An empty selector matches every namespace.
            _ if by_label.is_empty() => Vec::new(),
            (0, false) => {
                for requirement in &mut by_label {
                    requirement.set_key(names.namespace_label(requirement.key()));
                }
                by_label
            }
            // A list and a selector mean their union, which one selector cannot express. So the
            // namespaces that match at this moment are added to the list.
            (_, false) => {
                let matcher = Matcher::new(&by_label);
                let selected = (self.snapshot.cluster.namespaces().map(AnyObject::from_json))
                    .filter(|namespace| matcher.matches(namespace.metadata().labels()))
                    .map(|namespace| namespace.name().to_owned());
                let selected = Vec::from_iter(selected);
                vec![one_of(
                    marks::NAMESPACE,
                    listed.chain(selected.iter().map(String::as_str)),
                )]
            }
        }
    }
}

fn confine_to_nodes(selector: &NodeSelector, spec: &mut PodSpec) {
    for (key, value) in selector.labels() {
        spec.node_selector_mut().insert(key, value);
    }
    let expressions = selector.expressions();
    if expressions.is_empty() {
        return;
    }
    let terms = (spec.affinity_mut().node_affinity_mut().required_mut()).node_selector_terms_mut();
    if terms.is_empty() {
        return terms.push(build!(NodeSelectorTerm {
            match_expressions: expressions
        }));
    }
    // Terms are alternatives, so each term needs the expressions. An empty term must still match no node.
    for term in (terms.iter_mut()).filter(|term| term.field_names().next().is_some()) {
        for expression in &expressions {
            term.match_expressions_mut().push(*expression);
        }
    }
}
