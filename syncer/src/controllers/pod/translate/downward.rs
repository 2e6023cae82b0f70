//! The downward API: containers read the virtual pod's fields, from annotations on the host pod.

use serde_json::Value;

use super::{each_container, metadata::own_annotations};
use crate::object::{
    json::Json,
    marks::{
        Names, {self},
    },
};

pub(super) fn redirect(names: &Names, tenant: &Value, spec: &mut Value, pod: &mut Value) {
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
        *path = format!("metadata.annotations['{annotation}']").into();
    };
    each_container(spec, "env/*/valueFrom/fieldRef/fieldPath", &mut redirect);
    spec.each(
        "volumes/*/downwardAPI/items/*/fieldRef/fieldPath",
        &mut redirect,
    );
    spec.each(
        "volumes/*/projected/sources/*/downwardAPI/items/*/fieldRef/fieldPath",
        &mut redirect,
    );
    // Only on demand: it doubles the annotations, which may hold 256 KiB in all.
    if reads_all_annotations && pod.annotation(marks::ANNOTATIONS).is_none() {
        pod.annotate(marks::ANNOTATIONS, as_file(own_annotations(tenant)));
    }
}

/// Labels or annotations as a kubelet writes them to a file.
pub(super) fn as_file<'a>(entries: impl Iterator<Item = (&'a String, &'a Value)>) -> String {
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|(key, _)| *key);
    entries
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect::<Vec<_>>()
        .join("\n")
}
