//! What is left of an object that is not kept whole: which object it is, and the few facts that are
//! read at each change. A plan that needs more has the object [read again](crate::runtime::Step).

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
/// The labels and annotations that say whose an object is, and which other it belongs with.
const MARKS: [&str; 8] = [
    marks::CONTROLLED_BY,
    marks::MANAGED_BY,
    marks::MIRRORED,
    marks::OBJECT_NAME,
    marks::OBJECT_NAMESPACE,
    marks::OBJECT_UID,
    marks::OWNER,
    marks::REPLACING,
];
/// The longest value that is kept. It has room for any name.
const SHORT: usize = 512;

/// What is kept besides, for the last state of an object that no server has any more.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extras<'a> {
    /// The status, if its text has no more than this many bytes.
    pub status: usize,
    pub annotations: &'a [String],
}

/// Calls `read` with the abridged object, and with whether that has its status.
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
        // A tenant's conditions can be of any length, and must not cost its pod the exit codes.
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

/// Those of an object's labels or annotations that are [`MARKS`], or are among `others`.
pub(super) fn marks_of<'a>(mut map: Fields<'a>, others: &[String]) -> Fields<'a> {
    map.0.retain(|key, json| {
        MARKS.contains(key) && json.len() <= SHORT || others.iter().any(|other| other == key)
    });
    map
}
