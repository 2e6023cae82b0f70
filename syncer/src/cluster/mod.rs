//! Holds what the controllers share: every watch and store, and the facts that several controllers need.
//!
//! This layer plays the part of Kubernetes' shared informers and listers. Each controller tells the [`Setup`]
//! what it needs of a kind, and all get one watch and one store that cover every request. A controller that
//! must wait for another reads the [`Indexes`], and never calls the other controller.

pub(crate) mod claims;
pub(crate) mod copies;
mod indexes;
pub(crate) mod mounts;
pub(crate) mod nodes;
mod pairing;
pub(crate) mod pods;
pub(crate) mod resource_claims;
pub(crate) mod service_links;
mod setup;
pub(crate) mod watches;

pub(crate) use self::{indexes::Indexes, setup::Setup};
