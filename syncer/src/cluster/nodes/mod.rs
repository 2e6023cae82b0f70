//! Tracks which nodes the tenant uses and may see, and what the tenant has added to them.

pub(crate) mod additions;
mod index;
pub(crate) mod record;
pub(crate) mod taints;

use std::time::Duration;

use serde_json::Value;

pub(crate) use self::index::{Nodes, Pending};
use crate::{NodeMode, Options, api::*};

/// Describes how the tenant uses a node. DaemonSet pods do not count, since they only follow the node.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// The node runs one of the syncer's host pods, or did so within `--node-linger`.
    pub hosts_pods: bool,
    /// A virtual pod is bound to the node.
    pub has_bound_pods: bool,
    /// A node that has no pods stays for this much longer.
    pub lingers_for: Option<Duration>,
}

/// Says whether the tenant may see this host node. The answer depends on nothing that a tenant can forge.
pub(crate) fn is_shown(options: &Options, host: Option<&Value>, usage: Usage) -> bool {
    match options.node_mode {
        NodeMode::Placeholder => usage.hosts_pods,
        _ => host.is_some_and(|host| usage.hosts_pods || is_selected(options, host)),
    }
}

/// Says whether a pod may name this node in `spec.nodeName`, which bypasses the host's scheduler.
pub(crate) fn may_be_named(options: &Options, host: Option<&Value>, usage: Usage) -> bool {
    match host {
        Some(host) if options.node_selector.is_some() => is_selected(options, host),
        _ => is_shown(options, host, usage),
    }
}

fn is_selected(options: &Options, host: &Value) -> bool {
    match &options.node_selector {
        Some(selector) => selector.matches(Node::of(host).metadata().labels()),
        None => options.node_mode == NodeMode::All,
    }
}

/// Says what the virtual cluster has under a node's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VirtualNode {
    Mirrored,
    /// The tenant created the node, and runs its kubelet.
    Tenants,
    /// The node is about to be mirrored.
    Coming,
    /// The node does not exist, and is not about to be mirrored.
    Missing,
}

/// A node has one object of each of these kinds, under its name.
pub(crate) const KINDS: [Resource; 2] = [Resource::NODE, Resource::CSI_NODE];
