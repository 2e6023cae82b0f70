//! Turns a policy's selectors into selectors of host pods.
//!
//! All of the tenant's pods share one host namespace. Their labels there say which virtual cluster and
//! namespace they belong to, and which labels that namespace has.

use crate::{
    api::*,
    object::{Names, marks},
};

/// The API server gives every namespace this label, with the namespace's name as its value.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Selects the host pods of those virtual pods that match `pods`, in the namespaces that match `namespaces`.
/// Without `namespaces`, it selects only in the policy's own `namespace`.
pub(super) fn of_pods(
    names: &Names,
    namespace: &str,
    pods: &LabelSelector,
    namespaces: Option<&LabelSelector>,
) -> Result<LabelSelector, String> {
    let mut all = requirements(pods);
    for requirement in &mut all {
        let key = requirement.key().to_owned();
        // A virtual pod's label of this key never reaches the host, where the key may mean something else.
        if names.is_forged_label(&key) {
            return Err(format!("selects by {key}, which host pods do not keep"));
        }
        requirement.set_key(names.host_label(&key));
    }
    match namespaces {
        None => all.push(one_of(marks::NAMESPACE, [namespace])),
        Some(namespaces) => {
            for mut requirement in requirements(namespaces) {
                requirement.set_key(match requirement.key() {
                    NAMESPACE_NAME => marks::NAMESPACE.into(),
                    key => names.namespace_label(key),
                });
                all.push(requirement);
            }
        }
    }
    Ok(in_cluster(names, all))
}

pub(super) fn of_namespace(names: &Names, namespace: &str) -> LabelSelector {
    in_cluster(names, vec![one_of(marks::NAMESPACE, [namespace])])
}

pub(super) fn of_cluster(names: &Names) -> LabelSelector {
    in_cluster(names, Vec::new())
}

fn in_cluster(names: &Names, mut all: Vec<Requirement>) -> LabelSelector {
    all.push(one_of(marks::MANAGED_BY, [names.cluster.as_str()]));
    build!(LabelSelector {
        match_expressions: all
    })
}
