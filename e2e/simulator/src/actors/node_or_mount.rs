//! This module changes nodes, and the ConfigMap and Secret that pods mount.

use serde_json::{Value, json};

use super::{
    HOST_PREFIX, MOUNTED, POOL_LABEL, TENANT_KEY,
    competitors::node_lifecycle::{self, Evictions},
};
use crate::{
    object::{Object, timestamp, upsert},
    schedule::{NAMES, NodeOrMountAct},
    server::Resource,
    taints::DEDICATED,
    world::{
        Side::{self, Host, Virtual},
        World,
    },
};

/// The built-in `expire` rule matches this node name.
pub(crate) const TEST_NODE: &str = "e2e-fake-node-abcde";

pub(super) fn act(world: &mut World, act: NodeOrMountAct) {
    match act {
        NodeOrMountAct::Mounted(resource, value) => write_mounted(world, resource, value),
        NodeOrMountAct::MakeNode(name) => {
            world.create(Virtual, Resource::Node, json!({"metadata": {"name": name}}))
        }
        NodeOrMountAct::MakeTestNode => world.create(
            Virtual,
            Resource::Node,
            json!({"metadata": {"name": TEST_NODE}, "spec": {"unschedulable": true}}),
        ),
        NodeOrMountAct::LabelVirtualNode(name) => {
            label_and_taint(world, Virtual, name, TENANT_KEY, true)
        }
        NodeOrMountAct::CordonVirtualNode(name, on) => cordon(world, Virtual, name, on),
        NodeOrMountAct::CordonHostNode(name, on) => cordon(world, Host, name, on),
        NodeOrMountAct::DeleteVirtualNode(name) => delete(world, Virtual, Resource::Node, name),
        NodeOrMountAct::TaintHostNode(name, on) => {
            label_and_taint(world, Host, name, &format!("{HOST_PREFIX}drain"), on)
        }
        NodeOrMountAct::DedicateHostNode(name, on) => {
            if let Some(node) = world.node(Host, name) {
                let taints = with_taint(&node, DEDICATED, "NoExecute", on);
                world.patch(
                    Host,
                    Resource::Node,
                    &node,
                    json!({"spec": {"taints": taints}}),
                );
            }
        }
        NodeOrMountAct::HostNodeCondition(name, kind, status) => {
            if let Some(node) = world.node(Host, name) {
                set_node_condition(world, Host, &node, json!({"type": kind, "status": status}));
            }
        }
        NodeOrMountAct::TaintByCondition(name) => {
            if let Some(node) = world.node(Host, name) {
                node_lifecycle::taint(world, Host, &node, Evictions::Run);
            }
        }
        NodeOrMountAct::Heartbeat(name) => {
            if let Some(node) = world.node(Host, name) {
                let mut conditions = node["status"]["conditions"].clone();
                conditions[0]["lastHeartbeatTime"] = timestamp(world.host.now);
                world.patch_status(
                    Host,
                    Resource::Node,
                    &node,
                    json!({"conditions": conditions}),
                );
            }
        }
        NodeOrMountAct::RemoveHostNode(name) => {
            delete(world, Host, Resource::Node, name);
            delete(world, Host, Resource::CsiNode, name);
        }
        NodeOrMountAct::AddHostNode(name) => add_host_node(world, name),
        NodeOrMountAct::ChangeDriver(name) => {
            if let Some(node) = world.get(Host, Resource::CsiNode, "", name) {
                for drivers in [json!([]), drivers(world)] {
                    world.patch(
                        Host,
                        Resource::CsiNode,
                        &node,
                        json!({"spec": {"drivers": drivers}}),
                    );
                }
            }
        }
    }
}

pub(crate) fn add_host_node(world: &mut World, name: &str) {
    if world.node(Host, name).is_some() {
        return;
    }
    let now = timestamp(world.host.now);
    let mut node = json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "spec": {"providerID": format!("machine://{}", world.revision())},
        "status": {
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "lastHeartbeatTime": now,
                "lastTransitionTime": now,
            }],
        },
    });
    if world.setting.competition.is_some() {
        node["metadata"]["labels"][POOL_LABEL] = "shared".into();
    }
    world.create(Host, Resource::Node, node.clone());
    let is_dedicated = world.setting.has(|it| it.dedicated_nodes);
    let taints = is_dedicated.then(|| with_taint(&node, DEDICATED, "NoExecute", true));
    // This does what the node lifecycle controller does: it removes the not-ready taint that
    // admission gave the node.
    world.patch(
        Host,
        Resource::Node,
        &node,
        json!({"spec": {"taints": taints}}),
    );
    world.create(
        Host,
        Resource::CsiNode,
        json!({"metadata": {"name": name}, "spec": {"drivers": drivers(world)}}),
    );
}

fn drivers(world: &World) -> Value {
    json!([{"name": "disk.example", "nodeID": world.revision().to_string(), "topologyKeys": null}])
}

fn delete(world: &mut World, side: Side, resource: Resource, name: &str) {
    if let Some(object) = world.get(side, resource, "", name) {
        world.delete(side, resource, &object, None);
    }
}

fn cordon(world: &mut World, side: Side, name: &'static str, on: bool) {
    if let Some(node) = world.node(side, name) {
        let before = world.revision();
        let patch = json!({"spec": {"unschedulable": on.then_some(true)}});
        world.patch(side, Resource::Node, &node, patch);
        if on && world.revision() > before {
            world.cordons.insert((side, name));
        }
    }
}

fn label_and_taint(world: &mut World, side: Side, name: &str, key: &str, on: bool) {
    let Some(node) = world.node(side, name) else {
        return;
    };
    let taints = with_taint(&node, key, "NoSchedule", on);
    let patch =
        json!({"metadata": {"labels": {key: on.then_some("yes")}}, "spec": {"taints": taints}});
    world.patch(side, Resource::Node, &node, patch);
}

/// Returns the node's taints, with or without this one.
fn with_taint(node: &Value, key: &str, effect: &str, on: bool) -> Value {
    let mut taints = node["spec"]["taints"].clone();
    if on {
        upsert(&mut taints, "key", json!({"key": key, "effect": effect}));
    } else {
        taints.list().retain(|taint| taint["key"] != key);
    }
    taints
}

/// Adds or replaces one of a node's conditions, unless it has that status already.
pub(super) fn set_node_condition(
    world: &mut World,
    side: Side,
    node: &Value,
    mut condition: Value,
) {
    if node.condition(condition["type"].text())["status"] != condition["status"] {
        for time in ["lastHeartbeatTime", "lastTransitionTime"] {
            condition[time] = timestamp(world.host.now);
        }
        let mut conditions = node["status"]["conditions"].clone();
        upsert(&mut conditions, "type", condition);
        world.patch_status(
            side,
            Resource::Node,
            node,
            json!({"conditions": conditions}),
        );
    }
}

fn write_mounted(world: &mut World, resource: Resource, value: Option<u8>) {
    let namespace = NAMES[0].namespace;
    // Four digits are valid base64, as a Secret's data must be.
    let data = value.map(|value| json!({"key": format!("{value:04}")}));
    match (world.get(Virtual, resource, namespace, MOUNTED), data) {
        (None, None) => {}
        (None, Some(data)) => world.create(
            Virtual,
            resource,
            json!({"metadata": {"namespace": namespace, "name": MOUNTED}, "data": data}),
        ),
        (Some(object), None) => world.delete(Virtual, resource, &object, None),
        (Some(object), Some(data)) => {
            world.patch(Virtual, resource, &object, json!({"data": data}))
        }
    }
}
