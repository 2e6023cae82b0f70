//! The life that most synced kinds share, written once.
//!
//! Each namespaced virtual object gets one copy on the host, under vcluster's name and with its marks.
//! Edits go down to the copy, and its status may come up. The copy is made again if it is deleted, and is
//! deleted after its source. A host object that lacks the marks is never touched.

mod controller;
mod plan;

use crate::{Planner, api::address::Resource};

/// All that is particular to one kind. `V` is the [view](crate::api::view) of its objects.
pub(crate) struct CopiedKind<V> {
    /// Metrics have this as their label `controller`.
    pub name: &'static str,
    pub resource: Resource,
    /// Gets the source, and edits the copy to match it. The copy is the host's current one, or a new one
    /// with only its marks, so whatever this leaves alone stays as the host has set it.
    ///
    /// An error becomes a Warning event on the source, and the host's copy stays as it is.
    pub translate: fn(&Planner, &V, &mut V) -> Result<(), String>,
    /// Gets the copy, and edits the source's status to match it. It is `None` for a kind whose status is
    /// written by a controller in the virtual cluster.
    pub status: Option<fn(&V, &mut V)>,
}

#[cfg(test)]
mod tests;
