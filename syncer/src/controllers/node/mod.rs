//! Mirrors the host's Nodes and CSINodes. Only `controller`, `lease` and `neighbours` read a clock.

mod adoption;
mod amounts;
mod controller;
pub(crate) mod csi;
mod endpoint;
mod expiry;
mod forecast;
mod lease;
pub(crate) mod mirror;
mod neighbours;
mod ownership;
mod placeholder;
mod proxy;
mod taints;
mod tenant_spec;

use std::borrow::Cow;

use jiff::Timestamp;
use patch_rules::Kind;
use serde_json::Value;

use self::amounts::Amounts;
pub(crate) use self::forecast::forecast;
use crate::{
    Planner,
    api::*,
    cluster::{Setup, nodes::Usage},
    plan::{Plan, admission::Admission},
    runtime::refused_fields::RefusedField,
};

/// Holds everything that a decision about one Node, or about its CSINode, may depend on.
pub(crate) struct Snapshot<'a> {
    pub planner: &'a Planner,
    pub name: &'a str,
    pub host: Option<&'a Value>,
    pub tenant: Option<&'a Value>,
    pub usage: Usage,
    /// The pods that are not this tenant's request this much of the node.
    neighbours: Amounts,
    pods_at_risk: taints::PodsAtRisk,
    /// The kubelet proxy needs this node's host Service, and vcluster's own Service below.
    proxy: Option<&'a Value>,
    api_service: Option<&'a Value>,
    pub refused: &'a [RefusedField],
    /// This time is by the virtual server's clock, which also wrote `creationTimestamp`.
    pub now: Timestamp,
}

impl<'a> Snapshot<'a> {
    /// Builds the snapshot of a node that has no neighbours and no proxy.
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
            pods_at_risk: Default::default(),
            proxy: None,
            api_service: None,
            refused: &[],
            now,
        }
    }
}

/// Returns the rules for a mirror of `source`, and the mirror as it would be created.
fn mutated<'a, V: View>(
    snapshot: &Snapshot<'a>,
    kind: Kind,
    source: &'a V,
    plan: &mut Plan,
) -> (Admission<'a>, V) {
    let mut admission = Admission::new(snapshot.planner, kind, Side::Virtual)
        .source(Some(Cow::Borrowed(source.json())));
    let mut mutated = source.clone();
    admission.mutate(mutated.json_mut(), plan);
    (admission, mutated)
}

pub(super) fn register(setup: &mut Setup) {
    controller::register(setup);
    lease::register(setup);
}

#[cfg(test)]
mod tests;
