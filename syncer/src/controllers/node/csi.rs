//! A virtual CSINode's life. It follows its node.

use patch_rules::{Kind, Side};
use serde_json::Value;

use super::{Snapshot, expiry, is_mirrored, is_shown, ownership};
use crate::{
    Action, Purpose,
    object::{
        address::{Address, Key, Resource},
        json::Json,
    },
    plan::Plan,
};

/// `node` is about the Node of this name; `host` and `tenant` are the CSINodes.
pub(crate) fn plan(node: &Snapshot, host: Option<&Value>, tenant: Option<&Value>, plan: &mut Plan) {
    let planner = node.planner;
    let address = Address::in_virtual(Resource::CSI_NODE, Key::named(node.name));
    let has_node = node.tenant.is_some_and(is_mirrored);
    let shown = is_shown(&planner.options, node.host, node.usage);
    // vcluster leaves no mark on a CSINode, so its copy is known by being one.
    let is_copy =
        |tenant: &Value| has_node && host.is_some_and(|host| host["spec"] == tenant["spec"]);
    match (host, tenant) {
        (_, Some(tenant)) if !is_mirrored(tenant) && !is_copy(tenant) => {
            if shown && host.is_some() {
                plan.warn(
                    "NodeNameTaken",
                    "A host CSINode has this name. It cannot be mirrored while this one exists."
                        .into(),
                );
            }
            expiry::plan(node, Kind::CsiNode, address, tenant, plan);
        }
        (Some(host), _) if has_node && shown => mirror(node, address, host, tenant, plan),
        // Its node is being replaced, or is kept as it was for the pods that are bound to it.
        (Some(_), _) if has_node || shown => plan.again_after = node.usage.lingers_for,
        (_, Some(tenant)) if !tenant.is_terminating() => {
            plan.actions
                .push(Action::delete(Purpose::Delete, address, tenant, None))
        }
        _ => {}
    }
}

fn mirror(
    node: &Snapshot,
    address: Address,
    host: &Value,
    tenant: Option<&Value>,
    plan: &mut Plan,
) {
    let (rules, target) = (
        &node.planner.rules,
        node.planner.target(Kind::CsiNode, Side::Virtual),
    );
    let mut source = host.clone();
    plan.note(&rules.apply(&target, None, &mut source));
    let mut desired = tenant
        .cloned()
        .unwrap_or_else(|| Resource::CSI_NODE.named(node.name));
    ownership::merge(&source, &mut desired, &mut Value::Null, &[]);
    *desired.at("spec") = source["spec"].clone();
    let Some(tenant) = tenant else {
        return plan
            .actions
            .push(Action::create(Purpose::Create, address, desired));
    };
    // A driver's entry is immutable: a changed one leaves in this write, and returns in the next.
    // A field that this server has dropped is no change, or the entry would come and go for ever.
    desired.each("spec/drivers", &mut |drivers| {
        if let Some(drivers) = drivers.as_array_mut() {
            drivers.retain_mut(|driver| {
                match tenant["spec"]["drivers"].item("name", driver["name"].text()) {
                    Some(shown) => {
                        let same = ["nodeID", "topologyKeys", "allocatable"]
                            .iter()
                            .all(|field| shown[field] == driver[field]);
                        *driver = shown.clone();
                        same
                    }
                    None => true,
                }
            });
        }
    });
    plan.note(&rules.enforce(&target, tenant, &mut desired));
    plan.actions.extend(Action::patch(
        Purpose::Update,
        address,
        None,
        tenant,
        &desired,
    ));
}
