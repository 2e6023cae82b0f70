//! Reading and making Kubernetes objects as JSON.

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A string, or `""` if it is absent.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list's items, or none if it is absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// `metadata.name`.
pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// `metadata.uid`.
pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

/// `metadata.creationTimestamp`.
pub fn created_at(object: &Value) -> Timestamp {
    let time = text(&object["metadata"]["creationTimestamp"]);
    time.parse().expect("a stored object has a creation time")
}

/// `status.phase`.
pub fn phase(pod: &Value) -> &str {
    text(&pod["status"]["phase"])
}

/// Whether the pod has succeeded or failed.
pub fn is_terminal(pod: &Value) -> bool {
    matches!(phase(pod), "Succeeded" | "Failed")
}

/// Whether the object has a `deletionTimestamp`.
pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

/// The condition of that type, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let conditions = items(&object["status"]["conditions"]);
    let found = conditions.iter().find(|each| each["type"] == kind);
    found.unwrap_or(&Value::Null)
}

/// Whether the condition of that type is `True`.
pub fn holds(object: &Value, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

/// The exit code of the pod's first container, once it has ended.
pub fn exit_code(pod: &Value) -> Option<i64> {
    pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"].as_i64()
}

/// `base` with a JSON merge patch applied.
pub fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// A pod with the one container `app`, which is not restarted.
pub fn pod(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app:1"}]},
    })
}

/// A Node and a CSINode as Kubernetes' conformance suite makes them.
pub fn conformance_objects(suffix: &str) -> [Value; 2] {
    [
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": format!("e2e-fake-node-{suffix}")},
            "spec": {"unschedulable": true},
        }),
        json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "CSINode",
            "metadata": {"name": format!("e2e-csinode-{suffix}")},
            "spec": {"drivers": []},
        }),
    ]
}

/// The name that vcluster gives a virtual object on the host.
///
/// It is worked out here again, so that a fault in the syncer's own formula shows.
pub fn host_name(name: &str, namespace: &str, vcluster: &str) -> String {
    let whole = format!("{name}-x-{namespace}-x-{vcluster}");
    if whole.len() <= 63 {
        return whole;
    }
    let hash = hex::encode(Sha256::digest(&whole));
    format!("{}-{}", &whole[..52], &hash[..10]).replace(".-", "-")
}

/// The path of the collection that an object belongs to.
pub fn collection_path(object: &Value) -> String {
    let root = match text(&object["apiVersion"]) {
        "v1" => "/api/v1".to_owned(),
        group => format!("/apis/{group}"),
    };
    let kind = text(&object["kind"]).to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with("ss") => format!("{kind}es"),
        None if kind.ends_with('s') => kind,
        None => format!("{kind}s"),
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{root}/namespaces/{namespace}/{plural}"),
        None => format!("{root}/{plural}"),
    }
}

/// The path of an object.
pub fn path(object: &Value) -> String {
    format!("{}/{}", collection_path(object), name(object))
}

/// An annotation's value that is long enough to make its pod's host pod compact.
pub fn filler() -> String {
    "x".repeat(254_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_names_are_vclusters() {
        assert_eq!(host_name("web", "shop", "vc"), "web-x-shop-x-vc");
        assert_eq!(
            host_name(
                "coredns-5d78c9869d-abcde",
                "kube-system",
                "my-production-vcluster-01"
            ),
            "coredns-5d78c9869d-abcde-x-kube-system-x-my-producti-2477e7e3d6"
        );
    }
}
