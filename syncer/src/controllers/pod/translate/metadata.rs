//! A host pod's name, labels, annotations and owner.

use serde_json::{Map, Value, json};

use super::downward;
use crate::object::{
    address::{Key, Resource},
    json::Json,
    marks::{
        Names, {self},
    },
};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DAEMONSET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
pub(super) const FOR_AUTOSCALER: [&str; 2] = [SAFE_TO_EVICT, DAEMONSET_POD];

/// Marks that are written at creation, and that no edit changes or removes.
pub(in crate::controllers::pod) fn is_fixed_mark(key: &str) -> bool {
    key.starts_with(marks::OBJECT_PREFIX)
        || [
            marks::MANAGED_BY,
            marks::NAMESPACE,
            marks::NAME,
            marks::UID,
            marks::SERVICE_ACCOUNT,
            marks::SENT,
        ]
        .contains(&key)
}

/// The tenant's annotations, less those that would pass for ours.
pub(super) fn own_annotations(tenant: &Value) -> impl Iterator<Item = (&String, &Value)> {
    tenant["metadata"]["annotations"]
        .entries()
        .filter(|(key, _)| {
            let ours = key.starts_with(marks::PREFIX) && *key != marks::ANNOTATIONS;
            !ours
                && !key.starts_with(marks::OBJECT_PREFIX)
                && ![marks::MANAGED_ANNOTATIONS, marks::MANAGED_LABELS].contains(&key.as_str())
        })
}

/// A host pod with no spec yet.
pub(super) fn host_metadata(
    names: &Names,
    tenant: &Value,
    namespace_labels: &Value,
    api_service: Option<&Value>,
) -> Value {
    let own_labels = tenant["metadata"]["labels"]
        .entries()
        .filter(|(key, _)| !names.is_forged_label(key));
    let labels: Map<_, _> = own_labels
        .map(|(key, value)| (names.host_label(key).to_owned(), value.clone()))
        .chain(
            namespace_labels
                .entries()
                .map(|(key, value)| (names.namespace_label(key), value.clone())),
        )
        .collect();

    let owners = &tenant["metadata"]["ownerReferences"];
    let controller = owners
        .items()
        .iter()
        .find(|owner| owner["controller"] == true);
    let mut annotations: Map<_, _> = own_annotations(tenant)
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    let managed = annotations
        .keys()
        .map(String::as_str)
        .collect::<Vec<_>>()
        .join("\n");
    let workload_set = owners.items().iter().find(|owner| {
        owner["apiVersion"] == "apps/v1"
            && ["DaemonSet", "ReplicaSet", "StatefulSet"].contains(&owner["kind"].text())
    });
    // The tenant's own value wins for these, which is how a vcluster inside a vcluster works.
    for (key, value) in [
        (marks::NAME, Some(tenant.name().to_owned())),
        (marks::NAMESPACE, Some(tenant.namespace().to_owned())),
        (marks::UID, Some(tenant.uid().to_owned())),
        (
            marks::SERVICE_ACCOUNT,
            Some(tenant["spec"]["serviceAccountName"].text().to_owned()),
        ),
        (
            marks::LABELS,
            Some(downward::as_file(tenant["metadata"]["labels"].entries())),
        ),
        (
            marks::MANAGED_ANNOTATIONS,
            Some(managed).filter(|managed| !managed.is_empty()),
        ),
        (
            marks::OWNER_REFERENCES,
            owners.is_array().then(|| owners.to_string()),
        ),
        (
            marks::OWNER_SET_KIND,
            workload_set.map(|owner| owner["kind"].text().to_owned()),
        ),
        (SAFE_TO_EVICT, Some(controller.is_some().to_string())),
        (
            DAEMONSET_POD,
            controller
                .filter(|owner| owner["kind"] == "DaemonSet")
                .map(|_| "true".to_owned()),
        ),
    ] {
        if let Some(value) = value {
            annotations.entry(key).or_insert(value.into());
        }
    }

    let mut pod = Resource::POD.named("");
    let metadata = pod.at("metadata");
    metadata.put("labels", labels);
    metadata.put("annotations", annotations);
    // `kubectl drain` evicts only pods that have a controller, and an uninstall removes the Service.
    let owner = |service: &Value| json!([{"apiVersion": "v1", "kind": "Service", "name": service.name(), "uid": service.uid(), "controller": controller.is_some()}]);
    metadata.put("ownerReferences", api_service.map(owner));
    identify(names, tenant, &mut pod);
    pod
}

/// Writes the name and the marks that say which virtual pod this is.
pub(super) fn identify(names: &Names, tenant: &Value, pod: &mut Value) {
    let host_name = names.host_name(&Key::of(tenant));
    let metadata = pod.at("metadata");
    metadata.put("name", host_name.as_str());
    metadata.put("namespace", names.host_namespace.as_str());
    metadata
        .at("labels")
        .put(marks::MANAGED_BY, names.cluster.as_str());
    metadata
        .at("labels")
        .put(marks::NAMESPACE, tenant.namespace());
    for (key, value) in [
        (marks::OBJECT_NAME, tenant.name()),
        (marks::OBJECT_NAMESPACE, tenant.namespace()),
        (marks::OBJECT_UID, tenant.uid()),
        (marks::OBJECT_KIND, "/v1, Kind=Pod"),
        (marks::OBJECT_HOST_NAME, &host_name),
        (marks::OBJECT_HOST_NAMESPACE, &names.host_namespace),
    ] {
        metadata.at("annotations").put(key, value);
    }
}
