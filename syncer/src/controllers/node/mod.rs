//! Mirrors the host's Nodes and CSINodes. Only the controllers and the index read a clock.

mod additions;
mod adoption;
mod amounts;
mod controller;
pub(crate) mod csi;
mod expiry;
mod forecast;
mod index;
mod lease;
pub(crate) mod mirror;
mod neighbours;
mod ownership;
mod placeholder;
mod proxy;
mod taints;

use std::{borrow::Cow, time::Duration};

use jiff::Timestamp;
use patch_rules::{Kind, Side};
use serde_json::Value;

use self::amounts::Amounts;
pub(crate) use self::{
    additions::{Additions, Steering, cordon_taint, steering_address},
    controller::NodeController,
    index::NodeView,
    lease::LeaseController,
    ownership::is_mirrored,
    taints::tolerates,
};
use crate::{
    NodeMode, Options, Planner, object::api::*, plan::Plan, refused::RefusedField, ruling::Ruling,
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

/// Everything that a decision about one Node, or about its CSINode, may depend on.
pub(crate) struct Snapshot<'a> {
    pub planner: &'a Planner,
    pub name: &'a str,
    pub host: Option<&'a Value>,
    pub tenant: Option<&'a Value>,
    pub usage: Usage,
    /// What the pods that are not this tenant's take of the node.
    neighbours: Amounts,
    /// For the kubelet proxy: the host Service of this node, and vcluster's own.
    proxy: Option<&'a Value>,
    api_service: Option<&'a Value>,
    pub refused: &'a [RefusedField],
    /// By the virtual server's clock, which also wrote `creationTimestamp`.
    pub now: Timestamp,
}

impl<'a> Snapshot<'a> {
    /// Of a node that has no neighbours and no proxy.
    pub fn new(
        planner: &'a Planner,
        name: &'a str,
        [host, tenant]: [Option<&'a Value>; 2],
        usage: Usage,
        now: Timestamp,
    ) -> Self {
        Self {
            planner,
            name,
            host,
            tenant,
            usage,
            neighbours: Amounts::default(),
            proxy: None,
            api_service: None,
            refused: &[],
            now,
        }
    }
}

/// The rules for a mirror of `source`, and that mirror as it would be created.
fn shaped<'a, V: View>(
    snapshot: &Snapshot<'a>,
    kind: Kind,
    source: &'a V,
    plan: &mut Plan,
) -> (Ruling<'a>, V) {
    let mut ruling = Ruling::new(snapshot.planner, kind, Side::Virtual)
        .source(Some(Cow::Borrowed(source.json())));
    let mut shaped = source.clone();
    ruling.shape(shaped.json_mut(), plan);
    (ruling, shaped)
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

#[cfg(test)]
mod tests;
