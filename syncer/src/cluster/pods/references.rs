//! Finds the fields in which a pod names a ConfigMap, a Secret or a claim.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    api::{json::Json, *},
    object::Names,
};

pub(crate) const IN_SPEC: [(&str, Resource); 15] = [
    ("imagePullSecrets/*/name", Resource::SECRET),
    ("volumes/*/configMap/name", Resource::CONFIG_MAP),
    ("volumes/*/secret/secretName", Resource::SECRET),
    ("volumes/*/persistentVolumeClaim/claimName", Resource::CLAIM),
    (
        "volumes/*/projected/sources/*/configMap/name",
        Resource::CONFIG_MAP,
    ),
    (
        "volumes/*/projected/sources/*/secret/name",
        Resource::SECRET,
    ),
    ("volumes/*/azureFile/secretName", Resource::SECRET),
    ("volumes/*/cephfs/secretRef/name", Resource::SECRET),
    ("volumes/*/cinder/secretRef/name", Resource::SECRET),
    ("volumes/*/csi/nodePublishSecretRef/name", Resource::SECRET),
    ("volumes/*/flexVolume/secretRef/name", Resource::SECRET),
    ("volumes/*/iscsi/secretRef/name", Resource::SECRET),
    ("volumes/*/rbd/secretRef/name", Resource::SECRET),
    ("volumes/*/scaleIO/secretRef/name", Resource::SECRET),
    ("volumes/*/storageos/secretRef/name", Resource::SECRET),
];

pub(crate) const IN_CONTAINER: [(&str, Resource); 4] = [
    ("env/*/valueFrom/configMapKeyRef/name", Resource::CONFIG_MAP),
    ("env/*/valueFrom/secretKeyRef/name", Resource::SECRET),
    ("envFrom/*/configMapRef/name", Resource::CONFIG_MAP),
    ("envFrom/*/secretRef/name", Resource::SECRET),
];

pub(crate) fn references(pod: &Pod) -> BTreeSet<(Resource, Key)> {
    references_in(&pod.key(), pod.spec().json().clone())
}

pub(crate) fn references_in(pod: &Key, mut spec: Value) -> BTreeSet<(Resource, Key)> {
    let mut found = BTreeSet::new();
    each_reference(pod, PodSpec::of_mut(&mut spec), &mut |resource, key, _| {
        found.extend([(resource, key)])
    });
    found
}

pub(crate) fn rename(names: &Names, virtual_pod: &Pod, spec: &mut PodSpec) {
    each_reference(&virtual_pod.key(), spec, &mut |resource, key, name| {
        *name = host_name_of(names, resource, &key).into()
    });
}

/// Returns a reference's name on the host. vcluster copies the claims, so they have vcluster's names.
pub(crate) fn host_name_of(names: &Names, resource: Resource, key: &Key) -> String {
    match resource {
        Resource::CLAIM => names.host_name(key),
        _ => names.copy_name(key),
    }
}

fn each_reference(pod: &Key, spec: &mut PodSpec, visit: &mut dyn FnMut(Resource, Key, &mut Value)) {
    // The virtual cluster's own controller creates an ephemeral volume's claim, under this name.
    for volume in spec.each(PodSpec::VOLUMES) {
        if !volume.take(Volume::EPHEMERAL).is_absent() {
            let claim = format!("{}-{}", pod.name(), volume.name());
            volume.set_persistent_volume_claim(build!(ClaimVolumeSource { claim_name: claim }));
        }
    }
    let mut named = |resource, name: &mut Value| {
        if !name.text().is_empty() {
            visit(resource, Key::new(pod.namespace(), name.text()), name);
        }
    };
    for (path, resource) in IN_SPEC {
        spec.json_mut()
            .each(path, &mut |name| named(resource, name));
    }
    for (path, resource) in IN_CONTAINER {
        each_in_containers(spec, path, &mut |name| named(resource, name));
    }
}

/// Calls `visit` on each value at `path` in each init, regular and ephemeral container. The paths come from
/// tables, which `schema_tests` checks.
pub(crate) fn each_in_containers(
    spec: &mut PodSpec,
    path: &str,
    visit: &mut dyn FnMut(&mut Value),
) {
    for (list, _) in CONTAINER_LISTS {
        for container in spec.each(list) {
            container.json_mut().each(path, visit);
        }
    }
}
