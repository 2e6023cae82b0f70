//! Issues and renews the service account tokens that pods mount.

mod controller;
pub(crate) mod secret;

pub(crate) use self::controller::TokenController;
