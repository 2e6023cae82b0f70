//! Describes what a store must know about one kind in order to keep its objects.

use super::raw::{Fields, Raw};

#[derive(Debug)]
pub(crate) struct Strategy {
    /// The cluster fills in this field of the spec once, as it does a pod's `nodeName`. Setting the field
    /// does not count as an edit, and it can be read without parsing the spec.
    pub assigned_field: Option<&'static str>,
    /// An [abridged](super::abridged) object keeps these fields of its spec.
    pub abridged_spec: &'static [&'static str],
    /// An edit can make these fields of the spec longer, so they are the first to be [cut](super::cut).
    pub growing_spec: &'static [&'static str],
    /// Says whether the object has reached a state that it can never leave.
    pub has_ended: fn(&Raw) -> bool,
    /// Returns facts about the object's definition, one in each bit. The second argument is the spec.
    pub definition_flags: fn(&Raw, &Fields) -> u8,
    /// Returns facts about the object's status, one in each bit.
    pub status_flags: fn(&Raw) -> u8,
    /// Compression refers to this text, so it should hold what most objects of the kind contain.
    pub vocabulary: &'static str,
}

impl Strategy {
    /// This strategy suits a kind that needs no special handling.
    pub const PLAIN: &Self = &Self {
        assigned_field: None,
        abridged_spec: &[],
        growing_spec: &[],
        has_ended: |_| false,
        definition_flags: |_, _| 0,
        status_flags: |_| 0,
        vocabulary: "",
    };
}
