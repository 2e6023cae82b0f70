//! The node selector and node affinity of a pod that is still gated.

use serde_json::Value;

use crate::object::json::Json;

/// Adds the wanted node selector and node affinity to the host's. A gated pod can only gain them.
pub(super) fn narrow(spec: &mut Value, wanted: &Value) {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
    for (key, value) in wanted["nodeSelector"].entries() {
        if spec["nodeSelector"][key].is_null() {
            spec.at("nodeSelector").put(key, value.clone());
        }
    }
    let wanted = &wanted["affinity"]["nodeAffinity"];
    if wanted.is_null() {
        return;
    }
    let affinity = spec.at("affinity").at("nodeAffinity");
    affinity.put(PREFERRED, wanted[PREFERRED].clone());
    let wanted_terms = wanted[REQUIRED]["nodeSelectorTerms"].items();
    if affinity[REQUIRED]["nodeSelectorTerms"].items().is_empty() {
        return affinity.put(REQUIRED, wanted[REQUIRED].clone());
    }
    let terms = affinity.at(REQUIRED).at("nodeSelectorTerms").items_mut();
    for (term, wanted) in terms.iter_mut().zip(wanted_terms) {
        for list in ["matchExpressions", "matchFields"] {
            for requirement in wanted[list].items() {
                if !term[list].items().contains(requirement) {
                    term.at(list).list().push(requirement.clone());
                }
            }
        }
    }
}
