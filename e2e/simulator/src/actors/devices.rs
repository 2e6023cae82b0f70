//! This module does to resource claims what the tenant, the host's scheduler and each side's
//! resourceclaim controller do.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    object::Object,
    schedule::{DeviceAct, Name},
    server::Resource::{DeviceClass, Pod, ResourceClaim},
    world::{
        HOST_NAMESPACE,
        Side::{self, Host, Virtual},
        World, host_name,
    },
};

/// The operator allows only this class.
pub(crate) const DEVICE_CLASS: &str = "gpu";
const FORBIDDEN_CLASS: &str = "tpu";
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// Each node has this many devices.
const DEVICES: usize = 2;

/// The pods of `shop` share one claim. The others' claims collide on the host, as the pods do.
pub(super) fn shared_claim(name: Name) -> &'static str {
    if name.namespace == "shop" {
        "gpu"
    } else {
        name.name
    }
}

/// Returns the claim that a pod of this side uses, if it has one and that exists.
pub(crate) fn claim_of(world: &World, side: Side, pod: &Value) -> Option<Arc<Value>> {
    let lists = [
        &pod["spec"]["resourceClaims"],
        &pod["status"]["resourceClaimStatuses"],
    ];
    let name = (lists.iter()).find_map(|list| list[0]["resourceClaimName"].as_str())?;
    world.get(side, ResourceClaim, pod.namespace(), name)
}

pub(crate) fn uses_devices(pod: &Value) -> bool {
    !pod["spec"]["resourceClaims"].is_null()
}

pub(crate) fn is_reserved_for(claim: &Value, pod: &Value) -> bool {
    !claim["status"]["reservedFor"]
        .item("uid", pod.uid())
        .is_null()
}

pub(crate) fn add_device_classes(world: &mut World) {
    for class in [DEVICE_CLASS, FORBIDDEN_CLASS] {
        world.create(
            Host,
            DeviceClass,
            json!({"metadata": {"name": class}, "spec": {}}),
        );
    }
}

fn new_claim(namespace: &str, name: &str, class: &str) -> Value {
    let exactly = json!({"deviceClassName": class, "allocationMode": "ExactCount", "count": 1});
    json!({
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"devices": {"requests": [{"name": "device", "exactly": exactly}]}},
    })
}

pub(super) fn act(world: &mut World, name: Name, act: DeviceAct) {
    let used = (world.virtual_pod(name)).and_then(|pod| claim_of(world, Virtual, &pod));
    let called = used.as_ref().map_or(shared_claim(name), |it| it.name());
    let on_host = host_name(name.namespace, called);
    let source = world.get(Virtual, ResourceClaim, name.namespace, called);
    let namesake = world.get(Host, ResourceClaim, HOST_NAMESPACE, &on_host);
    let is_copy = (namesake.as_ref()).is_some_and(|it| !it.meta("labels").is_null());
    match (act, source, namesake) {
        (DeviceAct::Create { is_allowed }, None, _) => {
            let class = if is_allowed {
                DEVICE_CLASS
            } else {
                FORBIDDEN_CLASS
            };
            world.create(
                Virtual,
                ResourceClaim,
                new_claim(name.namespace, called, class),
            );
        }
        (DeviceAct::Delete | DeviceAct::ForceDelete, Some(source), _) => {
            world.delete(Virtual, ResourceClaim, &source, None);
            if act == DeviceAct::ForceDelete {
                set_finalizer(world, Virtual, &source, false);
            }
        }
        (DeviceAct::DeleteCopy | DeviceAct::TakeName(false), _, Some(namesake))
            if is_copy == (act == DeviceAct::DeleteCopy) =>
        {
            world.delete(Host, ResourceClaim, &namesake, None)
        }
        (DeviceAct::TakeName(true), _, None) => {
            let strangers = new_claim(HOST_NAMESPACE, &on_host, FORBIDDEN_CLASS);
            world.create(Host, ResourceClaim, strangers);
        }
        (DeviceAct::Control(side), ..) => control(world, side),
        (DeviceAct::ToggleClass(side), ..) => {
            match world.get(side, DeviceClass, "", DEVICE_CLASS) {
                Some(class) => world.delete(side, DeviceClass, &class, None),
                None if side == Host => add_device_classes(world),
                None => {}
            }
        }
        _ => {}
    }
}

fn set_finalizer(world: &mut World, side: Side, claim: &Value, is_on: bool) {
    let patch = json!({"metadata": {"finalizers": is_on.then_some([FINALIZER])}});
    world.patch(side, ResourceClaim, claim, patch);
}

fn reserve(world: &mut World, side: Side, claim: &Value, pod: &Value, allocation: &Value) {
    let mut users = claim["status"]["reservedFor"].clone();
    (users.list()).push(json!({"resource": "pods", "name": pod.name(), "uid": pod.uid()}));
    let status = json!({"allocation": allocation, "reservedFor": users});
    world.patch_status(side, ResourceClaim, claim, status);
}

/// Does what the host's scheduler does before it binds a pod, and returns whether it may bind it.
pub(super) fn allocate(world: &mut World, pod: &Value, node: &str) -> bool {
    if !uses_devices(pod) {
        return true;
    }
    let can_be_bound =
        pod.node().is_none() && !pod.is_terminating() && pod["spec"]["schedulingGates"].is_null();
    let Some(claim) = claim_of(world, Host, pod).filter(|it| can_be_bound && !it.is_terminating())
    else {
        return false;
    };
    let on_node = |number| {
        let result = json!({"request": "device", "driver": "gpu.example.com", "pool": node, "device": format!("gpu-{number}")});
        let selector = json!({"key": "metadata.name", "operator": "In", "values": [node]});
        json!({"devices": {"results": [result]}, "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [selector]}]}})
    };
    let (claims, own) = (
        world.all(Host, ResourceClaim),
        &claim["status"]["allocation"],
    );
    let fits = |allocation: &Value| match own {
        Value::Null => (claims.iter()).all(|it| it["status"]["allocation"] != *allocation),
        own => own == allocation,
    };
    let Some(allocation) = (0..DEVICES).map(on_node).find(fits) else {
        return false;
    };
    set_finalizer(world, Host, &claim, true);
    reserve(world, Host, &claim, pod, &allocation);
    true
}

fn is_done(pod: &Value) -> bool {
    pod.is_terminal() || pod.is_terminating() && pod.node().is_none()
}

pub(super) fn control(world: &mut World, side: Side) {
    for pod in world.all(side, Pod).to_vec() {
        if uses_devices(&pod) && !pod.is_terminating() && !is_done(&pod) {
            control_pod(world, side, &pod);
        }
    }
    for claim in world.all(side, ResourceClaim).to_vec() {
        control_claim(world, side, &claim);
    }
}

/// Makes the pod's claim from its template, and reserves an allocated claim for a pod that is bound.
fn control_pod(world: &mut World, side: Side, pod: &Value) {
    match claim_of(world, side, pod) {
        None if !pod["spec"]["resourceClaims"][0]["resourceClaimTemplateName"].is_null() => {
            let name = format!("{}-device-{}", pod.name(), world.revision());
            let mut claim = new_claim(pod.namespace(), &name, DEVICE_CLASS);
            claim["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()}]);
            world.create(side, ResourceClaim, claim);
            let made = json!([{"name": "device", "resourceClaimName": name}]);
            world.patch_status(side, Pod, pod, json!({"resourceClaimStatuses": made}));
        }
        Some(claim) if pod.node().is_some() && !is_reserved_for(&claim, pod) => {
            let allocation = &claim["status"]["allocation"];
            if !allocation.is_null() && !claim.is_terminating() {
                reserve(world, side, &claim, pod, allocation);
            }
        }
        _ => {}
    }
}

/// Removes the reservations of pods that are done, and after the last one the allocation and the finalizer.
fn control_claim(world: &mut World, side: Side, claim: &Value) {
    let may_run = |pod: &Value| {
        let found = world.get(side, Pod, claim.namespace(), pod["name"].text());
        found.is_some_and(|it| pod["uid"] == it.uid() && !is_done(&it))
    };
    let users = claim["status"]["reservedFor"].items();
    let valid = Vec::from_iter(users.iter().filter(|user| may_run(user)));
    let is_orphan = claim
        .meta("ownerReferences")
        .items()
        .iter()
        .any(|it| it["kind"] == "Pod" && !may_run(it));
    let is_protected = !claim.meta("finalizers").is_null();
    if is_protected && valid.is_empty() && (!users.is_empty() || claim.is_terminating()) {
        let free = json!({"allocation": null, "reservedFor": null});
        world.patch_status(side, ResourceClaim, claim, free);
        set_finalizer(world, side, claim, false);
    } else if valid.len() < users.len() {
        world.patch_status(side, ResourceClaim, claim, json!({"reservedFor": valid}));
    }
    if is_orphan && valid.is_empty() {
        world.delete(side, ResourceClaim, claim, None);
    }
}
