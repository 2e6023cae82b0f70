//! A virtual Node's life.

use patch_rules::{Kind, Side};
use serde_json::{Value, json};

use super::{Snapshot, expiry, is_mirrored, is_shown, may_be_named, ownership};
use crate::{
    Action, NodeMode, Purpose,
    object::{
        address::{Address, Key, Resource},
        json::{Json, stamp},
    },
    plan::Plan,
    refused,
};

/// A host node that has another value for one of these is another machine under the same name.
const SET_ONCE: [&str; 3] = ["providerID", "podCIDR", "podCIDRs"];

pub(crate) fn plan(snapshot: &Snapshot, plan: &mut Plan) {
    let Snapshot {
        planner,
        host,
        usage,
        ..
    } = *snapshot;
    let shown = is_shown(&planner.options, host, usage);
    match snapshot.tenant {
        None if shown => create(snapshot, Value::Null, plan),
        None => {}
        Some(tenant) if !is_mirrored(tenant) => {
            if shown {
                plan.warn(
                    "NodeNameTaken",
                    "A host node has this name. It cannot be mirrored while this node exists."
                        .into(),
                );
            }
            expiry::plan(snapshot, Kind::Node, address(snapshot), tenant, plan);
        }
        Some(tenant) if shown => update(snapshot, tenant, plan),
        Some(tenant) => {
            let host_is_gone = host.is_none() && planner.options.node_mode != NodeMode::Placeholder;
            if !usage.has_bound_pods
                && !tenant.is_terminating()
                && (host_is_gone || usage.lingers_for.is_none())
            {
                plan.actions.push(Action::delete(
                    Purpose::Delete,
                    address(snapshot),
                    tenant,
                    None,
                ));
            }
        }
    }
    plan.again_after = plan.again_after.into_iter().chain(usage.lingers_for).min();
}

fn address(snapshot: &Snapshot) -> Address {
    Address::in_virtual(Resource::NODE, Key::named(snapshot.name))
}

/// `predecessor` is the virtual node that this one replaces, whose tenant's additions it inherits.
fn create(snapshot: &Snapshot, predecessor: Value, plan: &mut Plan) {
    let mut source = source(snapshot);
    apply_rules(snapshot, &mut source, plan);
    let mut node = Resource::NODE.named(snapshot.name);
    for part in ["labels", "annotations"] {
        node.at("metadata")
            .put(part, predecessor["metadata"][part].clone());
    }
    node.put("spec", spec_keeping_taints(&source, &predecessor));
    node.put("status", source["status"].clone());
    ownership::merge(
        &source,
        &mut node,
        &mut Value::Null,
        &snapshot.planner.options.node_write_back,
    );
    plan.actions
        .push(Action::create(Purpose::Create, address(snapshot), node));
}

fn update(snapshot: &Snapshot, tenant: &Value, plan: &mut Plan) {
    let planner = snapshot.planner;
    let before_rules = source(snapshot);
    let mut source = before_rules.clone();
    apply_rules(snapshot, &mut source, plan);

    if is_another_machine(&source, tenant) && !tenant.is_terminating() {
        // At once, and so well within the 40 s that the pod garbage collector waits for a node.
        plan.actions
            .push(Action::delete(Purpose::Delete, address(snapshot), tenant, None).blocking());
        return create(snapshot, tenant.clone(), plan);
    }

    let mut desired = tenant.clone();
    *desired.at("spec") = spec_keeping_taints(&source, tenant);
    for field in SET_ONCE {
        if !tenant["spec"][field].is_null() {
            desired.at("spec").put(field, tenant["spec"][field].clone());
        }
    }
    let mut written_back = snapshot.host.cloned().unwrap_or_default();
    // A node that has left the selector is no longer this tenant's to change.
    let prefixes = if may_be_named(&planner.options, snapshot.host, snapshot.usage) {
        &planner.options.node_write_back[..]
    } else {
        &[]
    };
    ownership::merge(&source, &mut desired, &mut written_back, prefixes);
    let target = planner.target(Kind::Node, Side::Virtual);
    plan.note(&planner.rules.enforce(&target, tenant, &mut desired));
    refused::leave_out(snapshot.refused, tenant, &mut desired);
    desired.put("status", tenant["status"].clone());
    let patch = Action::patch(Purpose::Update, address(snapshot), None, tenant, &desired);
    plan.actions.extend(patch);

    update_status(snapshot, tenant, before_rules, plan);
    if let Some(host) = snapshot.host
        && !prefixes.is_empty()
        && *host != written_back
    {
        write_back(snapshot, host, written_back, plan);
    }
}

fn is_another_machine(source: &Value, tenant: &Value) -> bool {
    SET_ONCE.iter().any(|field| {
        let both = source["spec"].get(field).zip(tenant["spec"].get(field));
        both.is_some_and(|(new, old)| new != old)
    })
}

fn update_status(snapshot: &Snapshot, tenant: &Value, mut source: Value, plan: &mut Plan) {
    let planner = snapshot.planner;
    let target = planner
        .target(Kind::Node, Side::Virtual)
        .subresource("status");
    plan.note(&planner.rules.apply(&target, Some(tenant), &mut source));
    let mut desired = tenant.clone();
    desired.put("status", source.unset("status"));
    refused::leave_out(snapshot.refused, tenant, &mut desired);
    plan.actions.extend(Action::patch(
        Purpose::Status,
        address(snapshot),
        Some("status"),
        tenant,
        &desired,
    ));
}

/// Sends only labels and taints, whatever else a rule asks for.
fn write_back(snapshot: &Snapshot, host: &Value, mut desired: Value, plan: &mut Plan) {
    let planner = snapshot.planner;
    let target = planner.target(Kind::Node, Side::Host);
    let mut enforced = desired.clone();
    plan.note(&planner.rules.enforce(&target, host, &mut enforced));
    for (part, field) in [("metadata", "labels"), ("spec", "taints")] {
        desired.at(part).put(field, enforced[part][field].clone());
    }
    let address = Address::on_host(Resource::NODE, snapshot.name);
    let patch = Action::patch(Purpose::Update, address, None, host, &desired);
    plan.actions.extend(patch);
}

fn apply_rules(snapshot: &Snapshot, source: &mut Value, plan: &mut Plan) {
    let planner = snapshot.planner;
    let target = planner.target(Kind::Node, Side::Virtual);
    plan.note(&planner.rules.apply(&target, None, source));
}

fn spec_keeping_taints(source: &Value, tenant: &Value) -> Value {
    let mut spec = source["spec"].clone();
    spec.object();
    spec.put("taints", tenant["spec"]["taints"].clone());
    spec
}

/// What the tenant may see of the host's node, before the rules.
fn source(snapshot: &Snapshot) -> Value {
    let Some(host) = snapshot.host else {
        return placeholder(snapshot);
    };
    let mut source = host.clone();
    let status = source.at("status");
    if !snapshot.planner.options.node_images {
        status.unset("images");
    }
    // These name other tenants' volumes, and change with other tenants' pods.
    status.unset("volumesAttached");
    status.unset("volumesInUse");
    status.each("conditions/*", &mut |condition| {
        *condition.at("lastHeartbeatTime") = condition["lastTransitionTime"].clone()
    });
    source
}

fn placeholder(snapshot: &Snapshot) -> Value {
    let shown = snapshot
        .tenant
        .and_then(|tenant| tenant["status"]["conditions"].item("type", "Ready"));
    let since = stamp(
        shown
            .and_then(|ready| ready["lastTransitionTime"].time())
            .unwrap_or(snapshot.now),
    );
    // A server stores these fields even when they are empty.
    let info = [
        "architecture",
        "bootID",
        "containerRuntimeVersion",
        "kernelVersion",
        "kubeProxyVersion",
        "kubeletVersion",
        "machineID",
        "operatingSystem",
        "osImage",
        "systemUUID",
    ];
    let mut node = Resource::NODE.named(snapshot.name);
    node.put(
        "status",
        json!({
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "Placeholder",
                "lastHeartbeatTime": since,
                "lastTransitionTime": since,
            }],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 0}},
            "nodeInfo": Value::from_iter(info.map(|field| (field, ""))),
        }),
    );
    node
}
