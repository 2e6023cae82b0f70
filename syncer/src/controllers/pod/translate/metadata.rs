//! Builds a host pod's name, labels, annotations and owner.

use std::collections::BTreeSet;

use super::downward;
use crate::{Planner, api::*, object::marks};

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const DAEMONSET_POD: &str = "cluster-autoscaler.kubernetes.io/daemonset-pod";
pub(super) const FOR_AUTOSCALER: [&str; 2] = [SAFE_TO_EVICT, DAEMONSET_POD];

/// Says whether this mark is written at creation, and never changed or removed by an edit.
pub(in crate::controllers::pod) fn is_fixed_mark(key: &str) -> bool {
    key.starts_with(marks::OBJECT_PREFIX)
        || [
            marks::MANAGED_BY,
            marks::NAMESPACE,
            marks::NAME,
            marks::UID,
            marks::SERVICE_ACCOUNT,
            marks::SENT,
            marks::STEERING,
            marks::RESOURCE_CLAIMS,
        ]
        .contains(&key)
}

/// Returns the tenant's annotations, without those that would pass for ours.
pub(super) fn own_annotations(virtual_pod: &Pod) -> impl Iterator<Item = (&str, &Text)> {
    virtual_pod
        .metadata()
        .annotations()
        .iter()
        .filter(|(key, _)| {
            let ours = key.starts_with(marks::PREFIX) && *key != marks::ANNOTATIONS;
            !ours
                && !key.starts_with(marks::OBJECT_PREFIX)
                && ![marks::MANAGED_ANNOTATIONS, marks::MANAGED_LABELS].contains(key)
        })
}

/// Says whether the cluster autoscaler would refuse to evict the pod for its data on the node's disk.
fn has_local_data(pod: &Pod) -> bool {
    let safe_volumes = pod.annotation(SAFE_VOLUMES).unwrap_or_default();
    let safe_volumes = BTreeSet::from_iter(safe_volumes.split(','));
    pod.spec().volumes().iter().any(|volume| {
        let is_on_disk = volume.has(Volume::EMPTY_DIR) && volume.empty_dir().medium() != "Memory";
        (is_on_disk || volume.has(Volume::HOST_PATH)) && !safe_volumes.contains(volume.name())
    })
}

/// Returns a host pod that has metadata and no spec yet.
pub(super) fn host_metadata(
    Planner { names, options, .. }: &Planner,
    virtual_pod: &Pod,
    namespace_labels: &Map<Text>,
    api_service: Option<&Service>,
) -> Pod {
    let mut labels: Map<Text> = (virtual_pod.metadata().labels().iter())
        .filter(|(key, _)| !names.is_forged_label(key))
        .map(|(key, value)| (names.host_label(key), value))
        .collect();
    for (key, value) in namespace_labels.iter() {
        labels.insert(&names.namespace_label(key), value);
    }

    let owners = virtual_pod.metadata().owner_references();
    let controller = owners.iter().find(|owner| owner.controller() == Some(true));
    let is_daemon = controller.is_some_and(|owner| owner.kind() == "DaemonSet");
    let is_safe_to_evict = is_daemon || (controller.is_some() && !has_local_data(virtual_pod));
    let mut annotations: Map<Text> = own_annotations(virtual_pod).collect();
    for key in &options.host_annotation {
        annotations.remove(key);
    }
    let managed = Vec::from_iter(annotations.field_names()).join("\n");
    let workload_set = owners.iter().find(|owner| {
        owner.api_version() == "apps/v1"
            && ["DaemonSet", "ReplicaSet", "StatefulSet"].contains(&owner.kind())
    });
    // The tenant's own value wins for these keys, which is how a vcluster inside a vcluster works.
    for (key, value) in [
        (marks::NAME, Some(virtual_pod.name().to_owned())),
        (marks::NAMESPACE, Some(virtual_pod.namespace().to_owned())),
        (marks::UID, Some(virtual_pod.uid().to_owned())),
        (
            marks::SERVICE_ACCOUNT,
            Some(virtual_pod.spec().service_account_name().to_owned()),
        ),
        (
            marks::LABELS,
            Some(downward::as_file(virtual_pod.metadata().labels().iter())),
        ),
        (
            marks::MANAGED_ANNOTATIONS,
            Some(managed).filter(|managed| !managed.is_empty()),
        ),
        (
            marks::OWNER_REFERENCES,
            (!owners.is_absent()).then(|| owners.json().to_string()),
        ),
        (
            marks::OWNER_SET_KIND,
            workload_set.map(|owner| owner.kind().to_owned()),
        ),
        (SAFE_TO_EVICT, Some(is_safe_to_evict.to_string())),
        (DAEMONSET_POD, is_daemon.then(|| "true".to_owned())),
    ] {
        if annotations.get(key).is_none() {
            annotations.insert(key, value);
        }
    }

    let mut pod = Pod::from_json(Resource::POD.named(""));
    let metadata = pod.metadata_mut();
    metadata.set_labels(labels);
    metadata.set_annotations(annotations);
    // vcluster's Service owns the pod, so that an uninstall removes the pod. The Service counts as a
    // controller if the virtual pod has a controller, since `kubectl drain` evicts only such pods.
    let owner = api_service.filter(|_| !options.no_owner);
    metadata.set_owner_references(owner.map(|service| {
        [build!(OwnerReference {
            api_version: Resource::SERVICE.api_version(),
            kind: Resource::SERVICE.kind(),
            name: service.name(),
            uid: service.uid(),
            controller: controller.is_some(),
        })]
    }));
    names.mark_as_copy(Resource::POD, virtual_pod.json(), pod.json_mut());
    pod
}
