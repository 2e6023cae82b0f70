//! Finds the host pods of ours that have lost the label by which the watch of host pods selects them.

use patch_rules::Side;

use crate::{
    Planner,
    object::{
        address::{ApiResource, Key, Resource},
        api::{Pod, View},
        marks,
        stored::Object,
    },
    runtime::{Selector, Watch},
};

/// The pods of the host namespace that have no such label. Those of other virtual clusters all have one.
pub(super) const UNLABELLED: Resource =
    Resource(&ApiResource::namespaced("v1", "Pod", "pods").labelled("unlabelled pods"));

pub(super) fn watch() -> Watch {
    Watch {
        selector: Some(Selector::NoLabel(marks::MANAGED_BY)),
        is_stored: false,
        trim: |planner, pod| planner.names.may_be_host_name(pod.name()),
        source: virtual_pod_of,
        ..Watch::of_metadata(Side::Host, UNLABELLED)
    }
}

/// The virtual pod that a host pod stands for, whether or not it still has our label.
pub(super) fn virtual_pod_of(Planner { names, .. }: &Planner, host: &Object) -> Option<Key> {
    let mut host = Pod::from_json(host.without_spec());
    let labels = host.metadata_mut().labels_mut();
    if labels.get(marks::MANAGED_BY).is_none() {
        labels.insert(marks::MANAGED_BY, names.cluster.as_str());
    }
    names.stands_for(host.json())
}
