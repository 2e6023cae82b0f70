//! Service links: the variables that a kubelet derives from a namespace's Services.
//!
//! The host's kubelet would derive them from the host's Services. So each virtual namespace has one
//! ConfigMap of them on the host, which is every container's first `envFrom`. As with a kubelet, they
//! are then read when the container starts, and any variable of the container's own beats them.

mod config_map;
mod controller;
mod index;
pub(crate) mod variables;

pub(crate) use self::{controller::LinksController, index::LinksView};
use crate::object::{
    address::{Address, Key, Resource},
    api::*,
};

/// The controller's key for a virtual namespace: all of its Services.
pub(crate) fn key_of(namespace: &str) -> Address {
    Address::in_virtual(Resource::SERVICE, Key::new(namespace, "*"))
}

pub(crate) fn are_enabled(spec: &PodSpec) -> bool {
    spec.enable_service_links() != Some(false)
}
