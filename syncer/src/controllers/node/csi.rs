//! Plans the writes to a virtual CSINode, which is created and deleted with its node.

use patch_rules::Kind;
use serde_json::Value;

use super::{Snapshot, expiry, mutated, ownership};
use crate::{
    Action,
    api::*,
    cluster::nodes::{is_shown, record::is_mirrored},
    plan::Plan,
};

/// `node` describes the Node of this name, and `on_host` and `in_virtual` are the two CSINodes.
pub(crate) fn plan(
    node: &Snapshot,
    on_host: Option<&Value>,
    in_virtual: Option<&Value>,
    plan: &mut Plan,
) {
    let (planner, on_host) = (node.planner, on_host.map(CsiNode::of));
    let address = Address::in_virtual(Resource::CSI_NODE, Key::named(node.name));
    let has_node = node.tenant.is_some_and(is_mirrored);
    let shown = is_shown(&planner.options, node.host, node.usage);
    // vcluster leaves no mark on a CSINode, so a CSINode with the host's spec counts as vcluster's copy.
    let is_copy =
        |current: &CsiNode| has_node && on_host.is_some_and(|it| it.spec() == current.spec());
    match (on_host, in_virtual.map(CsiNode::of)) {
        (_, Some(current)) if !is_mirrored(current.json()) && !is_copy(current) => {
            if shown && on_host.is_some() {
                plan.warn(
                    "NodeNameTaken",
                    "A host CSINode has this name. It cannot be mirrored while this one exists."
                        .into(),
                );
            }
            expiry::plan(
                node,
                Kind::CsiNode,
                address,
                AnyObject::of(current.json()),
                plan,
            );
        }
        (Some(on_host), current) if has_node && shown => {
            mirror(node, address, on_host, current, plan)
        }
        // The node is being replaced, or is kept unchanged for the pods that are bound to it.
        (Some(_), _) if has_node || shown => plan.again_after = node.usage.lingers_for,
        (_, Some(current)) if !current.is_terminating() => {
            plan.push(Action::delete(address, current.json()))
        }
        _ => {}
    }
}

fn mirror(
    node: &Snapshot,
    address: Address,
    on_host: &CsiNode,
    current: Option<&CsiNode>,
    plan: &mut Plan,
) {
    let (admission, mut source) = mutated(node, Kind::CsiNode, on_host, plan);
    let mut desired = (current.cloned())
        .unwrap_or_else(|| CsiNode::from_json(Resource::CSI_NODE.named(node.name)));
    // A CSINode's labels and annotations are merged as a node's are.
    ownership::merge(
        Node::of(source.json()),
        Node::of_mut(desired.json_mut()),
        &mut Node::default(),
        &[],
    );
    *desired.spec_mut() = source.take(CsiNode::SPEC);
    let Some(current) = current else {
        if admission.allows_create(desired.json(), plan) {
            let create = Action::create(address, desired.into_json());
            plan.push(create);
        }
        return;
    };
    // A driver's entry is immutable, so a changed entry is removed by this write and added by the next. Only
    // these fields are compared, since a newer field that this server drops would always differ.
    let compared = [
        CsiNodeDriver::NODE_ID,
        CsiNodeDriver::TOPOLOGY_KEYS,
        CsiNodeDriver::ALLOCATABLE,
    ];
    let known = current.spec().drivers().by(CsiNodeDriver::NAME);
    if let Some(drivers) = desired.spec_mut().existing(CsiNodeSpec::DRIVERS) {
        drivers.retain(|driver| {
            let Some(known) = known.get(driver.name()) else {
                return true;
            };
            let same = compared.iter().all(|field| known[*field] == driver[*field]);
            *driver = known.clone();
            same
        });
    }
    let enforced = admission.enforce(None, current.json(), desired.json_mut(), plan);
    let (current, desired) = (current.json(), desired.json());
    let patch = Action::update(address, current, desired)
        .filter(|_| admission.allows(None, current, desired, enforced, plan));
    plan.actions.extend(patch);
}
