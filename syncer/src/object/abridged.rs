//! Abridges an object to its identity and the few facts that are read at each change, in order to save
//! memory. A plan that needs more has the object [read again](crate::runtime::Step).

use super::{
    marks,
    raw::{Fields, Raw},
    strategy::Strategy,
};

const METADATA: [&str; 8] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "name",
    "namespace",
    "resourceVersion",
    "uid",
];
/// These labels and annotations say who manages an object, and which object is its counterpart.
const MARKS: [&str; 10] = [
    marks::CONTROLLED_BY,
    marks::MANAGED_BY,
    marks::MIRRORED,
    marks::OBJECT_NAME,
    marks::OBJECT_NAMESPACE,
    marks::OBJECT_UID,
    marks::ON_HOST,
    marks::OWNER,
    marks::REPLACING,
    marks::STAND_IN_FOR,
];
/// No longer value is kept. Any name fits in this many bytes.
const SHORT: usize = 512;

/// Says what else to keep of a deleted object, which cannot be read again.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extras<'a> {
    /// The status is kept if its text has at most this many bytes.
    pub status: usize,
    pub annotations: &'a [String],
}

/// Calls `read` with the abridged object, and with whether the status was kept.
pub(super) fn of<T>(
    mut raw: Raw,
    strategy: &Strategy,
    extras: Extras,
    read: impl FnOnce(&Raw, bool) -> T,
) -> T {
    raw.metadata.keep(&METADATA);
    raw.rest.0.retain(|_, json| json.len() <= SHORT);

    let mut spec = Fields::of(raw.spec.as_deref());
    (spec.0).retain(|name, json| strategy.abridged_spec.contains(name) && json.len() <= SHORT);
    raw.spec = Some(spec.to_json().into());

    let labels = match raw.user_metadata.inside("labels") {
        labels if labels.text_len() <= SHORT => labels,
        labels => marks_of(labels, &[]),
    };
    let annotations = marks_of(raw.user_metadata.inside("annotations"), extras.annotations);
    let [labels, annotations] = [labels, annotations].map(|map| map.to_json());

    let mut has_status = true;
    if let Some(status) = &mut raw.status {
        // A tenant's conditions can be of any length, so they are dropped to make room for the exit codes.
        if status.text_len() > extras.status {
            status.0.remove("conditions");
        }
        has_status = extras.status > 0 && status.text_len() <= extras.status;
        (status.0).retain(|name, json| has_status || *name == "phase" && json.len() <= SHORT);
    }
    let user_metadata = Fields([("labels", &*labels), ("annotations", &*annotations)].into());
    let raw = Raw {
        user_metadata,
        ..raw
    };
    read(&raw, has_status)
}

/// Keeps only the labels or annotations that are in [`MARKS`] or in `others`.
pub(super) fn marks_of<'a>(mut map: Fields<'a>, others: &[String]) -> Fields<'a> {
    map.0.retain(|key, json| {
        MARKS.contains(key) && json.len() <= SHORT || others.iter().any(|other| other == key)
    });
    map
}
