//! Gives host pods their [service links](crate::cluster::service_links).
//!
//! The host's kubelet would derive the links from the host's Services. So each virtual namespace has one
//! ConfigMap of links on the host, which is every container's first `envFrom`. As with a kubelet, the links
//! are then read when the container starts, and the container's own variables override them.

mod config_map;
mod controller;

pub(super) use self::controller::register;
