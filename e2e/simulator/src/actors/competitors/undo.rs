//! This module undoes one kind of the syncer's writes each time, as a controller that is set up to
//! own the same field would.

use serde_json::{Value, json};

use super::is_mirrored;
use crate::{
    actors::{HOST_PREFIX, MANAGED_BY, MIRRORED, OWNER, POOL_LABEL, TENANT_KEY, set_condition},
    object::{Object, upsert},
    schedule::Undo,
    server::Resource,
    world::{CLUSTER, World},
};

pub(super) fn act(world: &mut World) {
    let Some(undo) = world.undo.filter(|_| !world.gives_way) else {
        return;
    };
    let (side, resources) = undo.target();
    for resource in resources {
        for object in world.all(side, *resource).to_vec() {
            act_on(world, undo, *resource, &object);
        }
    }
}

fn act_on(world: &mut World, undo: Undo, resource: Resource, object: &Value) {
    let (side, _) = undo.target();
    let (labels, annotations) = (object.meta("labels"), object.meta("annotations"));
    let is_copy = !annotations["pod-syncer/source"].is_null();
    let is_hosts = |taint: &Value| taint["key"].text().starts_with(HOST_PREFIX);
    let taints = object["spec"]["taints"].items();
    let mut patch = |patch| world.patch(side, resource, object, patch);
    match undo {
        Undo::NodeLabel if !labels[POOL_LABEL].is_null() => {
            patch(json!({"metadata": {"labels": {POOL_LABEL: null}}}))
        }
        Undo::NodeTaint if taints.iter().any(is_hosts) => {
            let others = Vec::from_iter(taints.iter().filter(|taint| !is_hosts(taint)));
            patch(json!({"spec": {"taints": others}}))
        }
        Undo::NodeCondition
            if is_mirrored(object) && object.condition("Ready")["reason"] != "Overruled" =>
        {
            let mut ready = object.condition("Ready").clone();
            ready["reason"] = "Overruled".into();
            let mut conditions = object["status"]["conditions"].clone();
            upsert(&mut conditions, "type", ready);
            world.patch_status(side, resource, object, json!({"conditions": conditions}));
        }
        Undo::Node if is_mirrored(object) => world.delete(side, resource, object, None),
        Undo::CsiNode | Undo::Event => world.delete(side, resource, object, None),
        Undo::PodReadiness if object.condition("Ready")["status"] == "True" => {
            let unready = json!({"type": "Ready", "status": "False"});
            set_condition(world, side, object, unready)
        }
        // Before a pod has started, nothing but the mark shows that it was mirrored.
        Undo::PodMark
            if !annotations[MIRRORED].is_null() && !object["status"]["startTime"].is_null() =>
        {
            patch(json!({"metadata": {"annotations": {MIRRORED: null}}}))
        }
        Undo::CopyData if is_copy && object["data"].get("key").is_some_and(|it| it != "AAAA") => {
            patch(json!({"data": {"key": "AAAA"}}))
        }
        Undo::Copy if is_copy => world.delete(side, resource, object, None),

        Undo::CopyMark if is_copy && labels[OWNER] == CLUSTER => {
            patch(json!({"metadata": {"labels": {OWNER: null}}}))
        }
        Undo::HostPodMark if labels[MANAGED_BY] == CLUSTER => {
            patch(json!({"metadata": {"labels": {MANAGED_BY: null}}}))
        }
        Undo::HostPodLabel if !labels[TENANT_KEY].is_null() => {
            patch(json!({"metadata": {"labels": {TENANT_KEY: null}}}))
        }
        Undo::HostPodGate if object.condition(TENANT_KEY)["status"] == "True" => {
            let closed = json!({"type": TENANT_KEY, "status": "False"});
            set_condition(world, side, object, closed)
        }
        Undo::HostPod if labels[MANAGED_BY] == CLUSTER && !object.is_terminating() => {
            world.delete(side, resource, object, None)
        }
        _ => {}
    }
}
