//! Makes the tenant's Services lead to its pods, by a copy of each on the host.
//!
//! Only the host's kube-proxies route traffic, so a Service must have its copy's cluster IP and node ports.
//! Those cannot change once the Service is stored. So an admission webhook makes the copy first, and puts
//! what the host has allocated into the tenant's request.

mod addresses;
mod admission;
mod api_service;
mod controller;
mod plan;
mod ranges;
mod reservation;
mod slices;
mod translate;

use patch_rules::Kind;

pub(crate) use self::{
    admission::{admit, knows_token, trusts},
    ranges::check_ranges,
};
use crate::{
    SyncedKind,
    api::{Key, Resource, Side},
    cluster::Setup,
    copied::Copies,
};

const SERVICES: Copies = Copies {
    resource: Resource::SERVICE,
    rules: Kind::Service,
};

const SLICES: Copies = Copies {
    resource: Resource::ENDPOINT_SLICE,
    rules: Kind::EndpointSlice,
};

/// Returns the key of the Service by which pods find the API server. It has [a life of its own](api_service).
fn api_service_key() -> Key {
    Key::new("default", "kubernetes")
}

pub(super) fn register(setup: &mut Setup) {
    if setup.planner.options.sync.contains(&SyncedKind::Services) {
        controller::register(setup);
        slices::register(setup);
        api_service::register(setup);
        admission::register(setup);
        setup.allow(Side::Virtual, ranges::SERVICE_CIDR, &["list"]);
    }
}

#[cfg(test)]
mod tests;
