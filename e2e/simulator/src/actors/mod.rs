//! Everyone but the syncer. They go through the same servers as it does.

pub(crate) mod admission;
mod around;
mod host;
mod kubelet;
mod tenant;
mod vcluster;

use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use self::{
    around::{TEST_NODE, add_host_node},
    vcluster::{DNS_SERVICE, act_on_service, has_claim},
};
use crate::{
    object::{Object, stamp, upsert},
    server::{Resource, Verb},
    story::{ClaimAct, HostAct, NAMES, Name, ServiceAct, Step, TenantAct},
    world::{HOST_NAMESPACE, Side, World},
};

/// Begins each key and name that the host's admission and controllers add.
pub(crate) const HOSTS: &str = "host.example/";
/// The key or name of whatever the tenant adds: labels, taints, tolerations, gates and conditions.
pub(crate) const TENANTS: &str = "tenant.example/own";
/// The container that the host's admission injects.
pub(crate) const SIDECAR: &str = "mesh";
/// The name of the ConfigMap and the Secret that pods mount.
pub(crate) const MOUNTED: &str = "settings";
pub(crate) const MANAGED_BY: &str = "vcluster.loft.sh/managed-by";
pub(crate) const REPLACING: &str = "pod-syncer/replacing";
pub(crate) const MIRRORED: &str = "pod-syncer/mirrored";

/// Takes a step if it is possible, and returns whether it changed anything.
pub(crate) fn act(world: &mut World, step: &Step) -> bool {
    let before = world.revision();
    match *step {
        Step::Create(name, ref features) => tenant::create(world, name, features),
        Step::Tenant(name, act) => tenant::act(world, name, act),
        Step::Host(name, act) => host::act(world, name, act),
        Step::Around(act) => around::act(world, act),
        Step::Service(act) => act_on_service(world, act),
        Step::Claim(name, act) => vcluster::act_on_claim(world, name, act),
        Step::Admission(policy, true) => return world.policies.insert(policy),
        Step::Admission(policy, false) => return world.policies.remove(&policy),
        Step::Fault(_)
        | Step::Replica(..)
        | Step::Resume
        | Step::Deliver { .. }
        | Step::Run { .. } => {
            unreachable!("{step} is the network's")
        }
    }
    world.revision() > before
}

/// What controllers and kubelets owe this pod, and will do sooner or later.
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

/// Whether a virtual pod is still its own cluster's to place.
pub(crate) fn awaits_scheduler(world: &World, pod: &Value) -> bool {
    world.setting.virtual_scheduler && pod.node().is_none()
}

/// The next thing in this pod's ordinary life, which may also never come.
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
            .map(|_| Step::Claim(name, ClaimAct::Copy));
        let services = [ServiceAct::AddApi, ServiceAct::AddDns].map(Step::Service);
        let services = services.into_iter().filter(|_| world.setting.wait_for_dns);
        return claim.into_iter().chain(services).collect();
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

/// Does one round of all that is [`due`], and of garbage collection. Returns whether there was any.
pub(crate) fn catch_up(world: &mut World) -> bool {
    let before = world.revision();
    for name in NAMES {
        for step in due(world, name) {
            act(world, &step);
        }
    }
    for pod in NAMES
        .into_iter()
        .filter_map(|name| abandoned(world, name))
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

/// A pod that ran, and has lost its host pod, its mark and its mirrored node. Nothing says that it was
/// the syncer's, so it is left to the pod garbage collector or to the tenant.
fn abandoned(world: &World, name: Name) -> Option<Arc<Value>> {
    let pod = world.virtual_pod(name)?;
    let node = world.node(Side::Virtual, pod.node()?);
    let is_mirrored =
        node.is_some_and(|node| !node.meta("annotations")["pod-syncer/sent"].is_null());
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
        condition["lastTransitionTime"] = stamp(world.host.now);
        let mut conditions = pod["status"]["conditions"].clone();
        upsert(&mut conditions, "type", condition);
        world.patch_status(side, Resource::Pod, pod, json!({"conditions": conditions}));
    }
}

/// What the Eviction API does.
fn evict(world: &mut World, side: Side, pod: &Value) {
    if !pod.is_terminating() {
        set_condition(
            world,
            side,
            pod,
            json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}),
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
