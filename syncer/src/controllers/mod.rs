//! One controller for each kind of work.

pub(crate) mod event;
pub(crate) mod mount;
pub(crate) mod node;
pub(crate) mod pod;
pub(crate) mod token;
