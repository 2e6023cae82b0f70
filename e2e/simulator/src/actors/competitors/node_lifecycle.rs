//! This module does what Kubernetes' node lifecycle controller does, except that it never finds a
//! node dead, since the nodes' Leases are not simulated.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    actors::set_condition,
    object::{Object, timestamp},
    server::Resource,
    taints::{NOT_READY, UNREACHABLE},
    world::{
        Side::{self, Virtual},
        World,
    },
};

const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";

/// While a condition has this status, the node has a `NoSchedule` taint with this key.
const BY_CONDITION: [(&str, &str, &str); 3] = [
    ("Ready", "False", NOT_READY),
    ("Ready", "Unknown", UNREACHABLE),
    (
        "MemoryPressure",
        "True",
        "node.kubernetes.io/memory-pressure",
    ),
];

#[derive(Default)]
pub(super) struct NodeLifecycle {
    /// This is true while no node is ready. The controller then blames itself, and evicts nothing.
    is_fully_disrupted: bool,
    /// These are the UIDs of the pods that were on an unready node at the last pass.
    on_unready_nodes: BTreeSet<String>,
}

impl NodeLifecycle {
    pub fn act(&mut self, world: &mut World) {
        let mut nodes = world.all(Virtual, Resource::Node).to_vec();
        nodes.retain(|node| !node.condition("Ready").is_null());
        let is_ready = |node: &Value| node.condition("Ready")["status"] == "True";
        let was_fully_disrupted = self.is_fully_disrupted;
        self.is_fully_disrupted = !nodes.is_empty() && !nodes.iter().any(|node| is_ready(node));
        let evictions = match (was_fully_disrupted, self.is_fully_disrupted) {
            (_, false) => Evictions::Run,
            (false, true) => Evictions::Cancel,
            (true, true) => Evictions::Pause,
        };
        for node in &nodes {
            taint(world, Virtual, node, evictions);
        }

        // A pod is marked unready once: when its node turns unready, or when it is bound to one.
        let marked = std::mem::take(&mut self.on_unready_nodes);
        for pod in world.all(Virtual, Resource::Pod).to_vec() {
            if (nodes.iter()).any(|node| pod.node() == Some(node.name()) && !is_ready(node)) {
                self.on_unready_nodes.insert(pod.uid().into());
                if !marked.contains(pod.uid()) && !pod.condition("Ready").is_null() {
                    let unready = json!({"type": "Ready", "status": "False"});
                    set_condition(world, Virtual, &pod, unready);
                }
            }
        }
    }
}

/// This says what happens to the `NoExecute` taint of a node that is not ready.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Evictions {
    /// The taint is added.
    Run,
    /// The taint is removed.
    Cancel,
    /// The taint is not added, but one that is there stays and follows the condition.
    Pause,
}

/// Gives a node just those of the controller's taints that its conditions and its cordon call for.
pub(crate) fn taint(world: &mut World, side: Side, node: &Value, evictions: Evictions) {
    let taints = node["spec"]["taints"].items();
    let is_derived = |taint: &Value| {
        taint["key"] == UNSCHEDULABLE || BY_CONDITION.iter().any(|(.., key)| taint["key"] == *key)
    };
    let is_evicting = (taints.iter()).any(|it| is_derived(it) && it["effect"] == "NoExecute");
    let evicts = evictions == Evictions::Run || evictions == Evictions::Pause && is_evicting;
    let mut wanted = Vec::new();
    for (kind, status, key) in BY_CONDITION {
        if node.condition(kind)["status"] == status {
            wanted.push((key, "NoSchedule"));
            wanted.extend((kind == "Ready" && evicts).then_some((key, "NoExecute")));
        }
    }
    wanted.extend((node["spec"]["unschedulable"] == true).then_some((UNSCHEDULABLE, "NoSchedule")));

    let is = |taint: &Value, (key, effect): (&str, &str)| {
        taint["key"] == key && taint["effect"] == effect
    };
    let mut new = taints.to_vec();
    new.retain(|taint| !is_derived(taint) || wanted.iter().any(|it| is(taint, *it)));
    for (key, effect) in wanted {
        if !new.iter().any(|taint| is(taint, (key, effect))) {
            let now = timestamp(world.host.now);
            new.push(json!({"key": key, "effect": effect, "timeAdded": now}));
        }
    }
    if new != taints {
        world.patch(side, Resource::Node, node, json!({"spec": {"taints": new}}));
    }
}
