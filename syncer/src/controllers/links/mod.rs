//! Gives host pods their [service links](crate::cluster::service_links).
//!
//! The host's kubelet would derive them from the host's Services. So each virtual namespace has one
//! ConfigMap of them on the host, which is every container's first `envFrom`. As with a kubelet, they
//! are then read when the container starts, and any variable of the container's own beats them.

mod config_map;
mod controller;

pub(super) use self::controller::register;
