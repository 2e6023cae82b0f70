//! The actors are everyone but the syncer. They send their requests to the same servers as it does.

pub(crate) mod admission;
mod competitors;
mod copies;
mod data;
mod devices;
mod host;
mod kubelet;
mod node_or_mount;
mod tenant;
mod vcluster;

use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use self::{
    competitors::{Competitors, Eviction},
    copies::{LISTED_IP, LISTED_RANGE, SERVICE_NAME},
    data::{CLASS, LEFT_OVER, add_class, volume_of},
    devices::{DEVICE_CLASS, add_device_classes, claim_of, is_reserved_for, uses_devices},
    node_or_mount::{TEST_NODE, add_host_node},
    vcluster::{DNS_SERVICE, act_on_service, has_claim},
};
use crate::{
    object::{Object, timestamp, upsert},
    schedule::{ClaimAct, DataAct, DeviceAct, HostAct, NAMES, Name, ServiceAct, Step, TenantAct},
    server::{Resource, Verb},
    world::{HOST_NAMESPACE, Side, World},
};

/// Each key and name that the host's admission and controllers add starts with this prefix.
pub(crate) const HOST_PREFIX: &str = "host.example/";
/// In a schedule with competitors, each host node has this label.
pub(crate) const POOL_LABEL: &str = "host.example/pool";
/// The tenant uses this key or name for all that it adds: labels, taints, tolerations, gates and
/// conditions.
pub(crate) const TENANT_KEY: &str = "tenant.example/own";
/// The host's admission injects a container of this name.
pub(crate) const SIDECAR: &str = "mesh";
/// Pods mount a ConfigMap and a Secret of this name.
pub(crate) const MOUNTED: &str = "settings";
pub(crate) const MANAGED_BY: &str = "vcluster.loft.sh/managed-by";
/// The syncer watches its copies by this label.
pub(crate) const OWNER: &str = "pod-syncer/owner";
pub(crate) const REPLACING: &str = "pod-syncer/replacing";
pub(crate) const MIRRORED: &str = "pod-syncer/mirrored";

/// Takes a step if it is possible, and returns whether it changed anything.
pub(crate) fn act(world: &mut World, step: &Step) -> bool {
    let before = world.revision();
    match *step {
        Step::Create(name, ref features) => tenant::create(world, name, features),
        Step::Tenant(name, act) => tenant::act(world, name, act),
        Step::Host(name, act) => host::act(world, name, act),
        Step::NodeOrMount(act) => node_or_mount::act(world, act),
        Step::Service(act) => act_on_service(world, act),
        Step::Copy(kind, name, act) => copies::act(world, kind, name, act),
        Step::Data(name, act) => data::act(world, name, act),
        Step::Device(name, act) => devices::act(world, name, act),
        Step::Claim(name, act) => vcluster::act_on_claim(world, name, act),
        Step::Admission(policy, true) => return world.policies.insert(policy),
        Step::Admission(policy, false) => return world.policies.remove(&policy),
        Step::Undo(undo) if world.undo.is_none() => {
            world.undo = Some(undo);
            return true;
        }
        Step::Undo(_) => {}
        Step::Fault(_)
        | Step::Replica(..)
        | Step::Resume
        | Step::Deliver { .. }
        | Step::Run { .. } => {
            unreachable!("{step} is the network's")
        }
    }
    world.revision() > before || !world.reviews.is_empty()
}

/// Returns the steps that controllers and kubelets are certain to take for this pod sooner or
/// later.
pub(crate) fn due(world: &World, name: Name) -> Vec<Step> {
    let mut steps = Vec::new();
    if world
        .virtual_pod(name)
        .is_some_and(|pod| pod.is_terminal() && !pod.meta("finalizers").is_null())
    {
        steps.push(Step::Tenant(name, TenantAct::ReleaseFinalizer));
    }
    if let Some(pod) = world.host_pod(name).filter(|pod| pod.is_terminating()) {
        let act = match (pod.grace(), pod.is_terminal()) {
            (Some(0), _) => HostAct::Finalizer(false),
            (_, true) => HostAct::Remove,
            (_, false) => HostAct::End(143),
        };
        steps.push(Step::Host(name, act));
    }
    steps
}

/// Returns whether a virtual pod is still waiting for the virtual cluster's own scheduler.
pub(crate) fn awaits_scheduler(world: &World, pod: &Value) -> bool {
    world.setting.virtual_scheduler && pod.node().is_none() && !uses_devices(pod)
}

/// Returns the steps that may come next in this pod's ordinary life. Unlike those that are [`due`],
/// they may never happen.
pub(crate) fn possible(world: &World, name: Name, node: &'static str, exit_code: i64) -> Vec<Step> {
    if world
        .virtual_pod(name)
        .is_some_and(|pod| awaits_scheduler(world, &pod))
    {
        return [TenantAct::Ungate, TenantAct::Bind]
            .map(|act| Step::Tenant(name, act))
            .into();
    }
    let Some(pod) = world.host_pod(name).filter(|pod| !pod.is_terminal()) else {
        let claim = world
            .virtual_pod(name)
            .filter(|pod| has_claim(pod))
            .map(|_| match world.setting.syncs_claims {
                true => Step::Data(name, DataAct::Create),
                false => Step::Claim(name, ClaimAct::Copy),
            });
        let services = [ServiceAct::AddApi, ServiceAct::AddDns].map(Step::Service);
        let services = services.into_iter().filter(|_| world.setting.wait_for_dns);
        let devices = [
            DeviceAct::Create { is_allowed: true },
            DeviceAct::Control(Side::Virtual),
        ];
        let devices = (devices.map(|act| Step::Device(name, act)).into_iter())
            .filter(|_| world.setting.syncs_resource_claims);
        return claim.into_iter().chain(services).chain(devices).collect();
    };
    let acts = match (pod.node(), pod.phase()) {
        _ if !pod["spec"]["schedulingGates"].is_null() => {
            return vec![
                Step::Tenant(name, TenantAct::Ungate),
                Step::Host(name, HostAct::Ungate),
            ];
        }
        (None, _) => vec![HostAct::Schedule(node)],
        (_, "Pending") => vec![
            HostAct::Pull,
            HostAct::Run { ready: true },
            HostAct::Run { ready: true },
        ],
        _ => vec![
            HostAct::Run { ready: true },
            HostAct::Exit(exit_code),
            HostAct::End(exit_code),
        ],
    };
    acts.into_iter().map(|act| Step::Host(name, act)).collect()
}

/// Takes every step that is [`due`] and runs garbage collection, once. Returns whether anything
/// changed.
pub(crate) fn catch_up(world: &mut World) -> bool {
    let before = world.revision();
    for name in NAMES {
        for step in due(world, name) {
            act(world, &step);
        }
    }
    for pod in NAMES
        .into_iter()
        .filter_map(|name| orphaned(world, name))
        .collect::<Vec<_>>()
    {
        patch_pod(
            world,
            Side::Virtual,
            &pod,
            json!({"metadata": {"finalizers": null}}),
        );
        world.delete(Side::Virtual, Resource::Pod, &pod, Some(0));
    }
    copies::release(world);
    devices::control(world, Side::Host);
    devices::control(world, Side::Virtual);
    if world.setting.syncs_claims {
        data::run_controllers(world);
    }
    for secret in world.all(Side::Host, Resource::Secret).to_vec() {
        let owner = &secret.meta("ownerReferences")[0];
        let pod = world.get(
            Side::Host,
            Resource::Pod,
            HOST_NAMESPACE,
            owner["name"].text(),
        );
        if owner["kind"] == "Pod" && pod.is_none_or(|pod| owner["uid"] != pod.uid()) {
            world.delete(Side::Host, Resource::Secret, &secret, None);
        }
    }
    world.revision() > before
}

/// Returns the pod if it ran and has lost its host pod, its mark and its mirrored node. Nothing
/// then shows that it was the syncer's, so the pod garbage collector or the tenant must delete it.
fn orphaned(world: &World, name: Name) -> Option<Arc<Value>> {
    let pod = world.virtual_pod(name)?;
    let node = world.node(Side::Virtual, pod.node()?);
    let is_mirrored = node.is_some_and(|node| competitors::is_mirrored(&node));
    let is_its =
        |host: Arc<Value>| host.meta("annotations")["vcluster.loft.sh/object-uid"] == pod.uid();
    let is_lost = !pod["status"]["startTime"].is_null()
        && pod.meta("annotations")[MIRRORED].is_null()
        && !is_mirrored
        && !world.host_pod(name).is_some_and(is_its);
    is_lost.then_some(pod)
}

fn patch_pod(world: &mut World, side: Side, pod: &Value, patch: Value) {
    world.patch(side, Resource::Pod, pod, patch);
}

/// Adds or replaces one of a pod's conditions, unless it has that status already.
fn set_condition(world: &mut World, side: Side, pod: &Value, mut condition: Value) {
    if pod.condition(condition["type"].text())["status"] != condition["status"] {
        condition["lastTransitionTime"] = timestamp(world.host.now);
        let mut conditions = pod["status"]["conditions"].clone();
        upsert(&mut conditions, "type", condition);
        world.patch_status(side, Resource::Pod, pod, json!({"conditions": conditions}));
    }
}

/// Does what the Eviction API does.
fn evict(world: &mut World, side: Side, pod: &Value) {
    disrupt(world, side, pod, "EvictionByEvictionAPI");
}

/// Sets `DisruptionTarget` with this reason, and then deletes the pod.
fn disrupt(world: &mut World, side: Side, pod: &Value, reason: &str) {
    if !pod.is_terminating() {
        set_condition(
            world,
            side,
            pod,
            json!({"type": "DisruptionTarget", "status": "True", "reason": reason}),
        );
        world.delete(side, Resource::Pod, pod, None);
    }
}

fn bind(world: &mut World, side: Side, pod: &Value, node: &str) {
    let binding = json!({
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name()},
        "target": {"kind": "Node", "name": node},
    });
    world.write(side, Verb::Post, Resource::Pod, pod, "/binding", binding);
}

/// Removes the scheduling gates whose names begin with `prefix`.
fn ungate(world: &mut World, side: Side, pod: &Value, prefix: &str) {
    let mut gates = pod["spec"]["schedulingGates"].clone();
    gates
        .list()
        .retain(|gate| !gate["name"].text().starts_with(prefix));
    patch_pod(
        world,
        side,
        pod,
        json!({"spec": {"schedulingGates": gates}}),
    );
}
