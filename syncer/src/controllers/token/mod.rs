//! Issues and renews the service account tokens that pods mount.

pub(crate) mod secret;
