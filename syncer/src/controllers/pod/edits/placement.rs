//! Merges the node selector and node affinity of a pod that still has scheduling gates.

use std::collections::HashSet;

use crate::api::*;

/// Adds the wanted node selector and node affinity to `spec`. The API server allows only additions.
pub(super) fn narrow(spec: &mut PodSpec, wanted: &PodSpec) {
    for (key, value) in wanted.node_selector().iter() {
        if spec.node_selector().get(key).is_none() {
            spec.node_selector_mut().insert(key, value);
        }
    }
    let wanted = wanted.affinity().node_affinity();
    if wanted.is_absent() {
        return;
    }
    let affinity = spec.affinity_mut().node_affinity_mut();
    affinity.copy(NodeAffinity::PREFERRED, wanted);
    if affinity.required().node_selector_terms().is_empty() {
        return affinity.copy(NodeAffinity::REQUIRED, wanted);
    }
    let terms = affinity.required_mut().node_selector_terms_mut().iter_mut();
    for (term, wanted) in terms.zip(wanted.required().node_selector_terms().iter()) {
        for list in [
            NodeSelectorTerm::MATCH_EXPRESSIONS,
            NodeSelectorTerm::MATCH_FIELDS,
        ] {
            let mut known: HashSet<&Requirement> = term[list].iter().collect();
            let new: Vec<_> = wanted[list].iter().filter(|it| known.insert(it)).collect();
            for requirement in new {
                term.at(list).push(requirement);
            }
        }
    }
}
