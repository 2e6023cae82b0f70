//! What the controllers share: every watch and store, and the facts that several of them need.
//!
//! It is what shared informers and listers are to Kubernetes' own controllers. Each controller tells
//! the [`Setup`] what it needs of a kind, and gets one watch and one store with all that any of them
//! has asked for. A controller that must wait for another reads the [`Indexes`], and never calls it.

pub(crate) mod copies;
mod indexes;
pub(crate) mod mounts;
pub(crate) mod nodes;
mod pairing;
pub(crate) mod pods;
pub(crate) mod service_links;
mod setup;
pub(crate) mod watches;

pub(crate) use self::{indexes::Indexes, setup::Setup};
