//! Gives each of the tenant's PersistentVolumeClaims a claim on the host.
//!
//! To the virtual cluster the syncer is a provisioner: it shows the allowed StorageClasses, and creates a
//! PersistentVolume once the host claim is bound. The virtual cluster's own controller then binds the two.
//!
//! A host claim holds data, so it differs from other copies. It has no owner, it is never created twice, and it
//! is deleted only while a finalizer keeps the tenant's deleted claim there to be read.

mod classes;
mod controller;
mod events;
mod plan;
mod released;
mod status;
mod stored;
mod translate;
mod volume;

use patch_rules::Kind;

use crate::{
    SyncedKind,
    api::{ApiResource, Resource, resources},
    cluster::Setup,
    copied::Copies,
};

resources! {
    VOLUME = cluster_wide("v1", "PersistentVolume", "persistentvolumes");
    CLASS = cluster_wide("storage.k8s.io/v1", "StorageClass", "storageclasses");
}

const CLAIMS: Copies = Copies {
    resource: Resource::CLAIM,
    rules: Kind::PersistentVolumeClaim,
};

/// The tenant's classes and volumes name this as their provisioner, so that no other acts on them.
const PROVISIONER: &str = "pod-syncer/host";

pub(super) fn register(setup: &mut Setup) {
    if setup.planner.options.sync.contains(&SyncedKind::Claims) {
        controller::register(setup);
        classes::register(setup);
        released::register(setup);
    }
}

#[cfg(test)]
mod tests;
