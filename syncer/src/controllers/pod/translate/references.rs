//! Where a pod names a ConfigMap, a Secret or a claim.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::each_container;
use crate::object::{
    address::{Key, Resource},
    json::Json,
    marks::Names,
};

pub(super) const IN_SPEC: [(&str, Resource); 15] = [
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

pub(super) const IN_CONTAINER: [(&str, Resource); 4] = [
    ("env/*/valueFrom/configMapKeyRef/name", Resource::CONFIG_MAP),
    ("env/*/valueFrom/secretKeyRef/name", Resource::SECRET),
    ("envFrom/*/configMapRef/name", Resource::CONFIG_MAP),
    ("envFrom/*/secretRef/name", Resource::SECRET),
];

/// The virtual objects that a virtual pod refers to.
pub(crate) fn references(pod: &Value) -> BTreeSet<(Resource, Key)> {
    references_in(&Key::of(pod), pod["spec"].clone())
}

pub(crate) fn references_in(pod: &Key, mut spec: Value) -> BTreeSet<(Resource, Key)> {
    let mut found = BTreeSet::new();
    each_reference(pod, &mut spec, &mut |resource, key, _| {
        found.extend([(resource, key)])
    });
    found
}

pub(super) fn rename(names: &Names, tenant: &Value, spec: &mut Value) {
    each_reference(&Key::of(tenant), spec, &mut |resource, key, name| {
        *name = host_name_of(names, resource, &key).into()
    });
}

/// Claims are vcluster's to copy, and so have its names.
pub(crate) fn host_name_of(names: &Names, resource: Resource, key: &Key) -> String {
    match resource {
        Resource::CLAIM => names.host_name(key),
        _ => names.copy_name(key),
    }
}

fn each_reference(pod: &Key, spec: &mut Value, visit: &mut dyn FnMut(Resource, Key, &mut Value)) {
    // The virtual cluster's own controller makes an ephemeral volume's claim, under this name.
    spec.each("volumes/*", &mut |volume| {
        if !volume.unset("ephemeral").is_null() {
            let claim = format!("{}-{}", pod.name(), volume["name"].text());
            volume.put("persistentVolumeClaim", json!({"claimName": claim}));
        }
    });
    let mut named = |resource, name: &mut Value| {
        if !name.text().is_empty() {
            visit(resource, Key::new(pod.namespace(), name.text()), name);
        }
    };
    for (path, resource) in IN_SPEC {
        spec.each(path, &mut |name| named(resource, name));
    }
    for (path, resource) in IN_CONTAINER {
        each_container(spec, path, &mut |name| named(resource, name));
    }
}
