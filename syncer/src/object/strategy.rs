//! What a store must know about one kind in order to keep its objects.

use super::raw::{Fields, Raw};

/// The parts of storing an object that differ from kind to kind.
#[derive(Debug)]
pub(crate) struct Strategy {
    /// The field of the spec that the cluster fills in once, such as a pod's `nodeName`. Setting it
    /// does not count as an edit, and it can be read without parsing the spec.
    pub assigned_field: Option<&'static str>,
    /// The fields of the spec that an [abridged](super::abridged) object keeps.
    pub abridged_spec: &'static [&'static str],
    /// The fields of the spec that an edit can make longer. They are the first to be [cut](super::cut).
    pub growing_spec: &'static [&'static str],
    /// Says whether the object has reached a state that it can never leave.
    pub has_ended: fn(&Raw) -> bool,
    /// Gives facts about the object's definition, one for each bit. It also gets the spec's fields.
    pub definition_flags: fn(&Raw, &Fields) -> u8,
    /// Gives facts about the object's status, one for each bit.
    pub status_flags: fn(&Raw) -> u8,
}

impl Strategy {
    /// This suits a kind that needs none of the above.
    pub const PLAIN: &Self = &Self {
        assigned_field: None,
        abridged_spec: &[],
        growing_spec: &[],
        has_ended: |_| false,
        definition_flags: |_, _| 0,
        status_flags: |_| 0,
    };
}
