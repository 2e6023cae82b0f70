//! Implements the life cycle that most synced kinds share.
//!
//! Each namespaced virtual object, the source, gets one copy on the host, with vcluster's name and marks.
//! Edits go down to the copy, and its status may come up. The copy is recreated if it is deleted, and is
//! deleted after its source. A host object that lacks the marks is never touched.

mod controller;
mod plan;

use crate::{Planner, api::Resource};

/// Holds all that is specific to one kind. `V` is the [view](crate::api::view) of its objects.
pub(crate) struct CopiedKind<V> {
    /// Metrics use this name in their label `controller`.
    pub name: &'static str,
    pub resource: Resource,
    /// Takes the source, and edits the copy to match it. The copy is the host's current object or a new,
    /// empty one, so any field that this function leaves alone stays as the host has set it.
    ///
    /// An error becomes a Warning event on the source, and the host's copy stays as it is.
    pub translate: fn(&Planner, &V, &mut V) -> Result<(), String>,
    /// Takes the copy, and edits the source's status to match it. This is `None` for a kind whose status is
    /// written by a controller in the virtual cluster.
    pub status: Option<fn(&V, &mut V)>,
}

#[cfg(test)]
mod tests;
