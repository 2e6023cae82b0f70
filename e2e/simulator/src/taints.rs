//! This module matches taints and tolerations as Kubernetes' taint manager does.

use serde_json::Value;

use crate::object::Object;

/// The host's operator gives nodes a `NoExecute` taint with this key.
pub(crate) const DEDICATED: &str = "dedicated.example/tenants";
pub(crate) const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub(crate) const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

/// A toleration without `tolerationSeconds` lasts this long.
pub(crate) const FOR_EVER: i64 = i64::MAX;

pub(crate) fn no_execute(node: &Value) -> impl Iterator<Item = &Value> {
    let taints = node["spec"]["taints"].items().iter();
    taints.filter(|taint| taint["effect"] == "NoExecute")
}

/// Returns how many seconds a pod may stay on a node with this taint. Only the first toleration
/// that matches counts. Every simulated toleration has a key and the operator `Exists`.
pub(crate) fn tolerated_for(pod: &Value, taint: &Value) -> i64 {
    let mut tolerations = pod["spec"]["tolerations"].items().iter();
    let first = tolerations.find(|toleration| {
        toleration["key"] == taint["key"]
            && (toleration["effect"].is_null() || toleration["effect"] == taint["effect"])
    });
    first.map_or(0, |it| it["tolerationSeconds"].as_i64().unwrap_or(FOR_EVER))
}

/// Returns whether a scheduler may put the pod on the node, as far as `NoExecute` taints go.
pub(crate) fn admits(node: &Value, pod: &Value) -> bool {
    no_execute(node).all(|taint| tolerated_for(pod, taint) > 0)
}
