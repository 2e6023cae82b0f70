//! The downward API: containers read the virtual pod's fields, from annotations on the host pod.

use serde_json::Value;

use super::{each_in_containers, metadata::own_annotations};
use crate::object::{
    api::*,
    json::Json,
    marks::{
        Names, {self},
    },
};

/// Where a pod names one of its own fields.
pub(super) const IN_CONTAINER: &str = "env/*/valueFrom/fieldRef/fieldPath";
pub(super) const IN_SPEC: [&str; 2] = [
    "volumes/*/downwardAPI/items/*/fieldRef/fieldPath",
    "volumes/*/projected/sources/*/downwardAPI/items/*/fieldRef/fieldPath",
];

pub(super) fn redirect(names: &Names, virtual_pod: &Pod, spec: &mut PodSpec, pod: &mut Pod) {
    let mut reads_all_annotations = false;
    let mut redirect = |path: &mut Value| {
        let annotation = match path.text() {
            "metadata.name" => marks::NAME,
            "metadata.namespace" => marks::NAMESPACE,
            "metadata.uid" => marks::UID,
            "spec.serviceAccountName" => marks::SERVICE_ACCOUNT,
            "metadata.labels" => marks::LABELS,
            "metadata.annotations" => {
                reads_all_annotations = true;
                marks::ANNOTATIONS
            }
            other => {
                if let Some(key) = other
                    .strip_prefix("metadata.labels['")
                    .and_then(|rest| rest.strip_suffix("']"))
                {
                    *path = format!("metadata.labels['{}']", names.host_label(key)).into();
                }
                return;
            }
        };
        *path = path_of(annotation).into();
    };
    each_in_containers(spec, IN_CONTAINER, &mut redirect);
    for path in IN_SPEC {
        spec.json_mut().each(path, &mut redirect);
    }
    // Only on demand: it doubles the annotations, which may hold 256 KiB in all.
    if reads_all_annotations && pod.annotation(marks::ANNOTATIONS).is_none() {
        pod.annotate(marks::ANNOTATIONS, as_file(own_annotations(virtual_pod)));
    }
}

fn path_of(annotation: &str) -> String {
    format!("metadata.annotations['{annotation}']")
}

/// Whether a container of this host pod may read this annotation.
pub(super) fn reads(spec: &PodSpec, annotation: &str) -> bool {
    spec.json().to_string().contains(&path_of(annotation))
}

/// Has the containers read the host pod's annotations, marks and all, in place of the tenant's alone.
pub(super) fn read_host_annotations(spec: &mut PodSpec) {
    let of_tenants = path_of(marks::ANNOTATIONS);
    for place in IN_SPEC {
        spec.json_mut().each(place, &mut |path| {
            if *path == of_tenants {
                *path = "metadata.annotations".into();
            }
        });
    }
}

/// Labels or annotations as a kubelet writes them to a file.
pub(super) fn as_file<'a>(entries: impl Iterator<Item = (&'a str, &'a Text)>) -> String {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|(key, _)| *key);
    entries
        .iter()
        .map(|(key, value)| format!("{key}={}", value.json()))
        .collect::<Vec<_>>()
        .join("\n")
}
