//! Issues and renews the service account tokens that pods mount.

mod controller;
pub(crate) mod secret;

pub(super) use self::controller::register;
