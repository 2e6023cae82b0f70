//! Copies to the host the ConfigMaps and Secrets that pods refer to.

mod controller;
pub(crate) mod copies;

pub(super) use self::controller::register;
