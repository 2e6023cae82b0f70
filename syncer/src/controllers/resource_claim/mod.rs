//! Gives the tenant's pods the host's devices, by a copy of each resource claim on the host.
//!
//! Kubernetes does most of the work. The virtual cluster's controller makes claims from templates, so no
//! template is copied. The host's scheduler allocates a copy, and the host's controller gives its devices
//! back when the last host pod ends, whether or not the syncer runs then.

mod classes;
mod controller;
mod plan;
mod status;

use patch_rules::Kind;

use crate::{SyncedKind, api::Resource, cluster::Setup, copied::Copies};

const CLAIMS: Copies = Copies {
    resource: Resource::RESOURCE_CLAIM,
    rules: Kind::ResourceClaim,
};

pub(super) fn register(setup: &mut Setup) {
    let synced = &setup.planner.options.sync;
    if synced.contains(&SyncedKind::ResourceClaims) {
        controller::register(setup);
        classes::register(setup);
    }
}

#[cfg(test)]
mod tests;
