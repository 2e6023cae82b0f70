//! Which nodes the tenant uses and may see, and what it has added to them.

pub(crate) mod additions;
mod index;
pub(crate) mod record;

use std::time::Duration;

use serde_json::Value;

pub(crate) use self::index::Nodes;
use crate::{
    NodeMode, Options,
    api::{address::Resource, *},
};

/// How the tenant uses one node. A DaemonSet's pod is there because the node is, and so is no use.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    /// The node runs one of our host pods, or did less than the linger ago.
    pub hosts_pods: bool,
    /// A virtual pod is bound to it.
    pub has_bound_pods: bool,
    /// How much longer it stays if it has no pods.
    pub lingers_for: Option<Duration>,
}

/// Whether the tenant may see this host node. Nothing that a tenant can forge goes into it.
pub(crate) fn is_shown(options: &Options, host: Option<&Value>, usage: Usage) -> bool {
    match options.node_mode {
        NodeMode::Placeholder => usage.hosts_pods,
        _ => host.is_some_and(|host| usage.hosts_pods || is_selected(options, host)),
    }
}

/// Whether a pod may go to this node by name, past the host's scheduler.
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

/// What stands under a node's name in the virtual cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VirtualNode {
    Mirrored,
    /// The tenant made it, and its kubelet is the tenant's.
    Tenants,
    /// It is about to be mirrored.
    Coming,
    /// It is missing, and waiting would not bring it.
    Missing,
}

/// A node has one object of each of these kinds, under its name.
pub(crate) const KINDS: [Resource; 2] = [Resource::NODE, Resource::CSI_NODE];
