//! This module plays the tenant and both clusters' volume controllers, for claims that the syncer syncs.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    object::Object,
    schedule::{DataAct, Name},
    server::Resource::{self, Claim, Volume},
    world::{
        HOST_NAMESPACE,
        Side::{self, Host, Virtual},
        World, host_name,
    },
};

pub(crate) const CLASS: &str = "disk";
pub(crate) const LEFT_OVER: &str = "pod-syncer/left-over";
/// A server's admission gives every claim this finalizer, which stays while a pod uses the claim.
pub(super) const PROTECTION: &str = "kubernetes.io/pvc-protection";

pub(crate) fn add_class(world: &mut World) {
    let class = json!({
        "metadata": {"name": CLASS},
        "provisioner": "host.example/disk",
        "reclaimPolicy": "Delete",
        "volumeBindingMode": "Immediate",
    });
    world.create(Host, Resource::Class, class);
}

pub(super) fn act(world: &mut World, name: Name, act: DataAct) {
    let claim = world.get(Virtual, Claim, name.namespace, name.name);
    let no_finalizers = json!({"metadata": {"finalizers": null}});
    match (act, claim) {
        (DataAct::Create, None) => create(world, name, &Value::Null),
        (DataAct::CreateFromBackup, None) => {
            let saved = past(world, name).pop().unwrap_or_default();
            create(world, name, saved.meta("annotations"));
        }
        (DataAct::Delete, Some(claim)) => world.delete(Virtual, Claim, &claim, None),
        (DataAct::StripFinalizers, Some(claim)) => {
            world.patch(Virtual, Claim, &claim, no_finalizers)
        }
        (DataAct::Forget, Some(claim)) => {
            world.patch(Virtual, Claim, &claim, no_finalizers);
            world.delete(Virtual, Claim, &claim, None);
        }
        (DataAct::Restore(changes), claim) => {
            let Some(earlier) = past(world, name).into_iter().nth_back(changes.into()) else {
                return;
            };
            // No request can bring a UID back, so this goes straight to the store.
            let store = &mut world.tenant.store;
            if let Some(other) = claim.filter(|it| it.uid() != earlier.uid()) {
                store.remove(Claim, &other);
            }
            store.put(Claim, Value::clone(&earlier));
            world.restored.insert(earlier.uid().into());
        }
        (DataAct::Retain, Some(claim)) => {
            if let Some(volume) = volume_of(world, Virtual, &claim) {
                world.patch(
                    Virtual,
                    Volume,
                    &volume,
                    json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
                );
            }
        }
        (DataAct::Adopt, _) => {
            let on_host = world.get(
                Host,
                Claim,
                HOST_NAMESPACE,
                &host_name(name.namespace, name.name),
            );
            if let Some(left_over) = on_host.filter(|it| !it.meta("labels")[LEFT_OVER].is_null()) {
                world.patch(
                    Host,
                    Claim,
                    &left_over,
                    json!({"metadata": {"labels": {LEFT_OVER: "adopt"}}}),
                );
            }
        }
        (DataAct::Controllers, _) => run_controllers(world),
        _ => {}
    }
}

fn create(world: &mut World, name: Name, annotations: &Value) {
    let mut claim = json!({
        "metadata": {"namespace": name.namespace, "name": name.name, "finalizers": [PROTECTION]},
        "spec": {"storageClassName": CLASS, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    claim["metadata"].put("annotations", annotations.clone());
    world.create(Virtual, Claim, claim);
}

/// Returns every state that a claim of this name has had, oldest first.
fn past(world: &World, name: Name) -> Vec<Arc<Value>> {
    let changes = world.tenant.store.since(0).iter();
    let states = changes
        .filter(|it| it.resource == Claim && !it.removed)
        .map(|it| it.after.clone());
    states
        .filter(|it| (it.namespace(), it.name()) == (name.namespace, name.name))
        .collect()
}

pub(crate) fn volume_of(world: &World, side: Side, claim: &Value) -> Option<Arc<Value>> {
    let mut volumes = world.all(side, Volume).iter();
    volumes
        .find(|it| it["spec"]["claimRef"]["uid"] == claim.uid())
        .cloned()
}

pub(super) fn run_controllers(world: &mut World) {
    for side in [Host, Virtual] {
        for claim in world.all(side, Claim).to_vec() {
            match volume_of(world, side, &claim) {
                _ if claim.is_terminating() => release_if_unused(world, side, &claim),
                Some(volume) => bind(world, side, &claim, &volume),
                None if side == Host && claim["spec"]["storageClassName"] == CLASS => {
                    provision(world, &claim)
                }
                None => {}
            }
        }
        for volume in world.all(side, Volume).to_vec() {
            let mut claims = world.all(side, Claim).iter();
            if !claims.any(|it| volume["spec"]["claimRef"]["uid"] == it.uid()) {
                world.patch_status(side, Volume, &volume, json!({"phase": "Released"}));
            }
        }
    }
}

fn provision(world: &mut World, claim: &Value) {
    let volume = json!({
        "metadata": {"name": format!("pvc-{}", claim.uid())},
        "spec": {
            "accessModes": claim["spec"]["accessModes"],
            "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()},
            "csi": {"driver": "host.example", "volumeHandle": claim.uid()},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": CLASS,
        },
    });
    world.create(Host, Volume, volume);
}

fn bind(world: &mut World, side: Side, claim: &Value, volume: &Value) {
    if claim.phase() != "Bound" {
        world.patch_status(side, Volume, volume, json!({"phase": "Bound"}));
        world.patch(
            side,
            Claim,
            claim,
            json!({"spec": {"volumeName": volume.name()}}),
        );
        let status = json!({"phase": "Bound", "capacity": volume["spec"]["capacity"]});
        world.patch_status(side, Claim, claim, status);
    }
}

fn release_if_unused(world: &mut World, side: Side, claim: &Value) {
    let uses_it = |pod: &Arc<Value>| {
        let volume = pod["spec"]["volumes"].item("name", "claim");
        pod.namespace() == claim.namespace()
            && pod.node().is_some()
            && volume["persistentVolumeClaim"]["claimName"] == claim.name()
    };
    let mut finalizers = claim.meta("finalizers").clone();
    finalizers.list().retain(|it| it != PROTECTION);
    if finalizers != *claim.meta("finalizers")
        && !world.all(side, Resource::Pod).iter().any(uses_it)
    {
        world.patch(
            side,
            Claim,
            claim,
            json!({"metadata": {"finalizers": finalizers}}),
        );
    }
}
