//! Finds the host pods of ours that have lost the label by which the watch of host pods selects them.

use patch_rules::Side;

use crate::{
    object::{
        address::{ApiResource, Resource},
        marks,
    },
    runtime::{Selector, Watch},
};

/// The pods of the host namespace that have no such label. Those of other virtual clusters all have one.
pub(crate) const UNLABELLED: Resource =
    Resource(&ApiResource::namespaced("v1", "Pod", "pods").labelled("unlabelled pods"));

pub(super) fn watch() -> Watch {
    Watch {
        selector: Some(Selector::NoLabel(marks::MANAGED_BY)),
        is_stored: false,
        trim: |planner, pod| planner.names.may_be_host_name(pod.name()),
        source: |planner, pod| planner.names.was_made_for(&pod.without_spec()),
        ..Watch::of_metadata(Side::Host, UNLABELLED)
    }
}
