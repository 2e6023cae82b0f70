//! Mirrors the host's Nodes and CSINodes. Only the controllers read a clock.

mod adoption;
mod amounts;
mod controller;
pub(crate) mod csi;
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
use patch_rules::{Kind, Side};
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
