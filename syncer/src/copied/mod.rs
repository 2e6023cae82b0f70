//! Implements the life cycle that most synced kinds share.
//!
//! Each namespaced virtual object, the source, gets one copy on the host, with vcluster's name and marks.
//! Edits go down to the copy, and its status may come up. The copy is recreated if it is deleted, and is
//! deleted after its source. A host object that lacks the marks is never touched.
//!
//! A [`CopiedKind`] needs only a translation. A kind that depends on other objects has a controller of its
//! own, which leaves the rest to [`Copies`].

mod controller;
mod kind;
mod merge;
mod plan;

use patch_rules::Kind;

pub(crate) use self::{
    kind::{CopiedKind, Translation},
    merge::was_sent,
    plan::Snapshot,
};
use crate::api::Resource;

/// Keeps the copies of one kind. In its methods, a key is the source's address.
#[derive(Clone, Copy)]
pub(crate) struct Copies {
    pub resource: Resource,
    /// The rules for this kind act on the copies.
    pub rules: Kind,
}

#[cfg(test)]
mod tests;
