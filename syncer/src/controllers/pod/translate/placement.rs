//! Where a pod may run: its selectors see only the tenant's pods and the tenant's nodes.

use serde_json::{Value, json};

use crate::{
    NodeSelector,
    controllers::pod::Snapshot,
    object::{address::Resource, json::Json, marks},
    selector::{holds, one_of, requirements},
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub(super) fn confine(snapshot: &Snapshot, tenant: &Value, spec: &mut Value) {
    for kind in ["podAffinity", "podAntiAffinity"] {
        if let Some(affinity) = spec
            .get_mut("affinity")
            .and_then(|affinity| affinity.get_mut(kind))
        {
            for path in [
                &format!("{REQUIRED}/*"),
                "preferredDuringSchedulingIgnoredDuringExecution/*/podAffinityTerm",
            ] {
                affinity.each(path, &mut |term| confine_term(snapshot, tenant, term));
            }
        }
    }
    spec.each("topologySpreadConstraints/*", &mut |constraint| {
        confine_term(snapshot, tenant, constraint)
    });
    if let Some(selector) = &snapshot.planner.options.node_selector {
        confine_to_nodes(selector, spec);
    }
}

/// All pods share one host namespace, so a term's namespaces become requirements on their marks.
fn confine_term(snapshot: &Snapshot, tenant: &Value, term: &mut Value) {
    let names = &snapshot.planner.names;
    let (listed, namespace_selector) = (term.unset("namespaces"), term.unset("namespaceSelector"));
    let (matched, mismatched) = (
        term.unset("matchLabelKeys"),
        term.unset("mismatchLabelKeys"),
    );
    // With no selector a term matches no pod, there as here.
    if term["labelSelector"].is_null() {
        return;
    }
    let mut all = requirements(&term["labelSelector"]);
    // Newer servers have folded these into the selector already, and refuse to see both.
    for (keys, operator) in [(matched, "In"), (mismatched, "NotIn")] {
        for key in keys.items() {
            let folded = tenant
                .label(key.text())
                .map(|value| json!({"key": key, "operator": operator, "values": [value]}));
            if !all
                .iter()
                .any(|known| known["key"] == *key && known["operator"] == operator)
            {
                all.extend(folded);
            }
        }
    }
    for requirement in &mut all {
        let key = names.host_label(requirement["key"].text()).to_owned();
        requirement.put("key", key);
    }

    let by_label = requirements(&namespace_selector);
    let listed = listed.items().iter().map(Json::text);
    match (listed.len(), namespace_selector.is_null()) {
        (0, true) => all.push(one_of(marks::NAMESPACE, [tenant.namespace()])),
        (_, true) => all.push(one_of(marks::NAMESPACE, listed)),
        // An empty selector matches every namespace.
        _ if by_label.is_empty() => {}
        (0, false) => all.extend(by_label.into_iter().map(|mut requirement| {
            requirement.put("key", names.namespace_label(requirement["key"].text()));
            requirement
        })),
        // Both mean their union, which a selector cannot say. List the namespaces that match now.
        (_, false) => {
            let namespaces = snapshot.around.virtual_objects(Resource::NAMESPACE, "");
            let selected = namespaces.iter().filter(|namespace| {
                by_label
                    .iter()
                    .all(|requirement| holds(requirement, &namespace["metadata"]["labels"]))
            });
            all.push(one_of(
                marks::NAMESPACE,
                listed.chain(selected.map(Json::name)),
            ));
        }
    }
    all.push(one_of(marks::MANAGED_BY, [names.cluster.as_str()]));
    term.put("labelSelector", json!({"matchExpressions": all}));
}

fn confine_to_nodes(selector: &NodeSelector, spec: &mut Value) {
    for (key, value) in selector.labels() {
        spec.at("nodeSelector").put(key, value.clone());
    }
    let expressions = selector.expressions();
    if expressions.is_empty() {
        return;
    }
    let terms = spec
        .at("affinity")
        .at("nodeAffinity")
        .at(REQUIRED)
        .at("nodeSelectorTerms")
        .list();
    if terms.is_empty() {
        return terms.push(json!({"matchExpressions": expressions}));
    }
    // Terms are alternatives, so each needs them. An empty term matches no node, and stays so.
    for term in terms
        .iter_mut()
        .filter(|term| term.entries().next().is_some())
    {
        term.at("matchExpressions")
            .list()
            .extend(expressions.iter().cloned());
    }
}
