//! A virtual Node's life.

use patch_rules::{Kind, Side};
use serde_json::{Value, json};

use super::{Snapshot, expiry, is_mirrored, is_shown, ownership};
use crate::{
    Action, NodeMode, Purpose,
    address::{Address, Key, Resource},
    json::{Json, stamp},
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
    Address::tenant(Resource::Node, Key::named(snapshot.name))
}

/// `predecessor` is the virtual node that this one replaces, whose tenant's additions it inherits.
fn create(snapshot: &Snapshot, predecessor: Value, plan: &mut Plan) {
    let mut source = source(snapshot);
    apply_rules(snapshot, &mut source, plan);
    let mut node = Resource::Node.named(snapshot.name);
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
    let target = planner.target(Kind::Node, Side::Virtual);
    let mut status_source = source(snapshot);
    let mut source = status_source.clone();
    apply_rules(snapshot, &mut source, plan);

    let differs = |field: &&str| matches!((source["spec"].get(field), tenant["spec"].get(field)), (Some(new), Some(old)) if new != old);
    if SET_ONCE.iter().any(differs) && !tenant.is_terminating() {
        // At once, and so well within the 40 s that the pod garbage collector waits for a node.
        plan.actions
            .push(Action::delete(Purpose::Delete, address(snapshot), tenant, None).blocking());
        return create(snapshot, tenant.clone(), plan);
    }

    let mut desired = tenant.clone();
    *desired.at("spec") = spec_keeping_taints(&source, tenant);
    for field in SET_ONCE
        .into_iter()
        .filter(|field| !tenant["spec"][field].is_null())
    {
        desired.at("spec").put(field, tenant["spec"][field].clone());
    }
    let mut written_back = snapshot.host.cloned().unwrap_or_default();
    // A node that has left the selector is no longer this tenant's to change.
    let write_back = if super::may_be_named(&planner.options, snapshot.host, snapshot.usage) {
        &planner.options.node_write_back[..]
    } else {
        &[]
    };
    ownership::merge(&source, &mut desired, &mut written_back, write_back);
    plan.note(&planner.rules.enforce(&target, tenant, &mut desired));
    refused::leave_out(snapshot.refused, tenant, &mut desired);
    desired.put("status", tenant["status"].clone());
    plan.actions.extend(Action::patch(
        Purpose::Update,
        address(snapshot),
        None,
        tenant,
        &desired,
    ));

    plan.note(&planner.rules.apply(
        &target.subresource("status"),
        Some(tenant),
        &mut status_source,
    ));
    let mut desired = tenant.clone();
    desired.put("status", status_source.unset("status"));
    refused::leave_out(snapshot.refused, tenant, &mut desired);
    plan.actions.extend(Action::patch(
        Purpose::Status,
        address(snapshot),
        Some("status"),
        tenant,
        &desired,
    ));

    if let Some(host) = snapshot
        .host
        .filter(|host| !write_back.is_empty() && **host != written_back)
    {
        let mut enforced = written_back.clone();
        plan.note(&planner.rules.enforce(
            &planner.target(Kind::Node, Side::Host),
            host,
            &mut enforced,
        ));
        written_back
            .at("metadata")
            .put("labels", enforced["metadata"]["labels"].clone());
        written_back
            .at("spec")
            .put("taints", enforced["spec"]["taints"].clone());
        plan.actions.extend(Action::patch(
            Purpose::Update,
            Address::host(Resource::Node, snapshot.name),
            None,
            host,
            &written_back,
        ));
    }
}

fn apply_rules(snapshot: &Snapshot, source: &mut Value, plan: &mut Plan) {
    let planner = snapshot.planner;
    plan.note(
        &planner
            .rules
            .apply(&planner.target(Kind::Node, Side::Virtual), None, source),
    );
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
    let mut node = Resource::Node.named(snapshot.name);
    node.put(
        "status",
        json!({
            "conditions": [{"type": "Ready", "status": "True", "reason": "Placeholder", "lastHeartbeatTime": since, "lastTransitionTime": since}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": 0}},
            "nodeInfo": Value::from_iter(info.map(|field| (field, ""))),
        }),
    );
    node
}
