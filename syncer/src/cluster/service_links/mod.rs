//! Service links are the variables that a kubelet derives from a namespace's Services. This module knows
//! which pods have them, and whether the host has all the links that each pod must see.

mod index;
pub(crate) mod variables;

pub(crate) use self::index::ServiceLinks;
use crate::api::*;

/// Returns the links controller's key for a virtual namespace, which stands for all its Services.
pub(crate) fn key_of(namespace: &str) -> Address {
    Address::in_virtual(Resource::SERVICE, Key::new(namespace, "*"))
}

pub(crate) fn are_enabled(spec: &PodSpec) -> bool {
    spec.enable_service_links() != Some(false)
}
