//! This module checks "One owner": the syncer never changes the fields that a side owns, and the
//! other side eventually shows them.

use std::sync::Arc;

use pod_syncer::NodeMode;
use serde_json::{Value, json};

use super::{Verdict, Write, ensure, has_warning, ledger::Ledger, node_taints};
use crate::{
    actors::{HOST_PREFIX, POOL_LABEL, SIDECAR, TENANT_KEY, uses_devices},
    object::{Object, entries},
    schedule::{HOST_NODES, Policy, Undo},
    server::Resource,
    taints::NOT_READY,
    world::{Side, World},
};

pub(super) fn check_write(write: &Write) -> Verdict {
    if let Some((before, after)) = write.changed(Side::Virtual, Resource::Pod) {
        check_virtual_pod(before, after)?;
    }
    if let Some((before, after)) = write.changed(Side::Host, Resource::Pod) {
        check_host_pod(before, after)?;
    }
    if let Some((before, after)) = write.changed(Side::Virtual, Resource::Node) {
        ensure!(
            OneOwner,
            keyed(before, TENANT_KEY) == keyed(after, TENANT_KEY)
                && (before["spec"]["unschedulable"] == after["spec"]["unschedulable"]
                    || write.world.has_ever_cordoned(Side::Host, after.name())),
            "the syncer changed the tenant's label, taint, condition or cordon on {}",
            after.name()
        );
    }
    Ok(())
}

/// Returns the labels, annotations, conditions, taints, tolerations and gates whose keys begin with
/// `owner`.
pub(super) fn keyed<'a>(object: &'a Value, owner: &str) -> Vec<&'a Value> {
    let maps = ["labels", "annotations"]
        .into_iter()
        .flat_map(|map| entries(object.meta(map)));
    let in_maps = maps
        .filter(|(key, _)| key.starts_with(owner))
        .map(|(_, value)| value);
    let lists = [
        ("status", "conditions", "type"),
        ("spec", "taints", "key"),
        ("spec", "tolerations", "key"),
        ("spec", "schedulingGates", "name"),
    ];
    let in_lists = lists.into_iter().flat_map(|(part, list, key)| {
        object[part][list]
            .items()
            .iter()
            .filter(move |item| item[key].text().starts_with(owner))
    });
    in_maps.chain(in_lists).collect()
}

fn check_virtual_pod(before: &Value, after: &Value) -> Verdict {
    let uid = after.uid();
    ensure!(
        OneOwner,
        keyed(before, TENANT_KEY) == keyed(after, TENANT_KEY),
        "the syncer changed the tenant's label, condition or gate on {uid}"
    );
    ensure!(
        OneOwner,
        before.meta("labels") == after.meta("labels"),
        "the syncer changed the labels of {uid}"
    );
    ensure!(
        OneOwner,
        before["spec"]["containers"] == after["spec"]["containers"],
        "the syncer changed the containers of {uid}"
    );
    ensure!(
        OneOwner,
        before["status"]["qosClass"] == after["status"]["qosClass"],
        "the syncer changed the QoS class of {uid}"
    );
    ensure!(
        OneOwner,
        after["status"]["containerStatuses"]
            .item("name", SIDECAR)
            .is_null(),
        "{uid} shows the host's injected container"
    );
    let generation = after.meta("generation").as_i64();
    ensure!(
        OneOwner,
        after["status"]["observedGeneration"].as_i64() <= generation,
        "{uid} has observed a generation that it never had"
    );
    Ok(())
}

fn check_host_pod(before: &Value, after: &Value) -> Verdict {
    let uid = after.uid();
    ensure!(
        OneOwner,
        keyed(before, HOST_PREFIX) == keyed(after, HOST_PREFIX),
        "the syncer changed the host's key, condition, toleration or gate on {uid}"
    );
    for was in before["spec"]["containers"].items() {
        let is = after["spec"]["containers"].item("name", was["name"].text());
        let undone = was["image"]
            .text()
            .strip_prefix(HOST_PREFIX)
            .is_some_and(|image| is["image"] == image);
        let memory = |container: &Value| container["resources"]["requests"]["memory"].clone();
        let kept = if was["name"] == SIDECAR {
            is == was
        } else {
            !undone && memory(is) == memory(was)
        };
        ensure!(
            OneOwner,
            kept,
            "the syncer undid what admission did to container {} of {uid}",
            was["name"]
        );
    }
    if before["status"] != after["status"] {
        let kubelets = |pod: &Value| {
            let mut status = pod["status"].clone();
            status["conditions"]
                .list()
                .retain(|it| ![TENANT_KEY, "pod-syncer/resizing"].contains(&it["type"].text()));
            status
        };
        ensure!(
            OneOwner,
            kubelets(before) == kubelets(after),
            "the syncer changed the kubelet's status of {uid}"
        );
    }
    Ok(())
}

pub(super) fn check_at_rest(world: &World, ledger: &Ledger) -> Verdict {
    for (tenant, host) in ledger.present().filter_map(|life| life.pair()) {
        // Edits wait for as long as the syncer's watch cannot see the host pod.
        if !tenant.is_terminal() && !world.is_contested(Undo::HostPodMark) {
            check_edits(world, tenant, host)?;
            check_node_affinity(world, ledger, tenant, host)?;
        }
    }
    HOST_NODES
        .into_iter()
        .try_for_each(|name| check_node(world, ledger, name))
}

/// Checks that an unscheduled host pod avoids exactly the nodes that the tenant has cordoned or
/// tainted against it.
fn check_node_affinity(world: &World, ledger: &Ledger, tenant: &Value, host: &Value) -> Verdict {
    if host.node().is_some() || host.is_terminating() || tenant.is_terminating() {
        return Ok(());
    }
    // Only the host's scheduler can give such a pod its devices, so it is asked for the pod's node.
    if let Some(node) = tenant.node().filter(|_| uses_devices(tenant)) {
        let pin = json!({"key": "metadata.name", "operator": "In", "values": [node]});
        ensure!(
            OneOwner,
            host["spec"]["affinity"]
                .to_string()
                .contains(&pin.to_string()),
            "the host pod of {} is not tied to {node}",
            tenant.uid()
        );
        return Ok(());
    }
    let tolerates = !tenant["spec"]["tolerations"]
        .item("key", TENANT_KEY)
        .is_null();
    let is_closed = |name: &&str| {
        let node = world
            .node(Side::Virtual, name)
            .filter(|node| ledger.is_ours(node));
        node.is_some_and(|node| {
            node["spec"]["unschedulable"] == true
                || !tolerates && !node["spec"]["taints"].item("key", TENANT_KEY).is_null()
        })
    };
    // A cordon that may be the host's shows nothing about what the tenant has closed.
    let is_clear = |name: &&str| {
        let is_cordoned = |node: Arc<Value>| node["spec"]["unschedulable"] == true;
        !(world.has_ever_cordoned(Side::Host, name)
            && world.node(Side::Virtual, name).is_some_and(is_cordoned))
    };
    let closed = Vec::from_iter(HOST_NODES.into_iter().filter(is_closed).filter(is_clear));
    let required =
        &host["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let fields = required["nodeSelectorTerms"][0]["matchFields"]
        .items()
        .iter();
    let avoided = Vec::from_iter(
        fields
            .map(|field| field["values"][0].text())
            .filter(is_clear),
    );
    ensure!(
        OneOwner,
        avoided == closed && tenant.node().is_none(),
        "the host pod of {} keeps off {avoided:?}, but the tenant has closed {closed:?} and bound it to {:?}",
        tenant.uid(),
        tenant.node()
    );
    Ok(())
}

fn check_edits(world: &World, tenant: &Value, host: &Value) -> Verdict {
    fn app(pod: &Value) -> &Value {
        pod["spec"]["containers"].item("name", "app")
    }
    type Read = fn(&Value) -> Value;
    let refuses = |policy| world.policies.contains(&policy);
    let edits: [(&str, Read, bool); 8] = [
        (
            "label",
            |pod| pod.meta("labels")[TENANT_KEY].clone(),
            refuses(Policy::RefuseLabelEdits),
        ),
        (
            "image",
            |pod| {
                app(pod)["image"]
                    .text()
                    .trim_start_matches(HOST_PREFIX)
                    .into()
            },
            refuses(Policy::RefuseImageEdits),
        ),
        (
            "size",
            |pod| app(pod)["resources"]["requests"]["cpu"].clone(),
            world.setting.host_minor < 33,
        ),
        (
            "toleration",
            |pod| pod["spec"]["tolerations"].item("key", TENANT_KEY).clone(),
            false,
        ),
        (
            "deadline",
            |pod| pod["spec"]["activeDeadlineSeconds"].clone(),
            false,
        ),
        (
            "scheduling gate",
            |pod| {
                pod["spec"]["schedulingGates"]
                    .item("name", TENANT_KEY)
                    .clone()
            },
            false,
        ),
        (
            "ephemeral container",
            |pod| pod["spec"]["ephemeralContainers"][0]["name"].clone(),
            false,
        ),
        (
            "readiness gate",
            |pod| {
                json!(
                    pod["spec"]
                        .get("readinessGates")
                        .map(|_| &pod.condition(TENANT_KEY)["status"])
                )
            },
            false,
        ),
    ];
    for (what, read, refused) in edits {
        if matches!(
            (what, world.undo),
            ("label", Some(Undo::HostPodLabel)) | ("readiness gate", Some(Undo::HostPodGate))
        ) {
            continue;
        }
        let (here, there) = (read(tenant), read(host));
        ensure!(
            OneOwner,
            here == there || refused,
            "the {what} of {} is {here}, but {there} on the host",
            tenant.uid()
        );
        ensure!(
            StatusFlows,
            here == there || has_warning(world, tenant, "Edit"),
            "the {what} of {} cannot be sent, and no event says so",
            tenant.uid()
        );
    }
    Ok(())
}

fn check_node(world: &World, ledger: &Ledger, name: &str) -> Verdict {
    let mode = world.setting.node_mode;
    let is_used = ledger
        .present()
        .filter_map(|life| life.pair())
        .any(|(_, host)| host.node() == Some(name));
    let host = world.node(Side::Host, name);
    if !(is_used || mode == NodeMode::All) || (host.is_none() && mode != NodeMode::Placeholder) {
        return Ok(());
    }
    let tenant = world.node(Side::Virtual, name);
    ensure!(
        OneOwner,
        tenant.is_some() || world.is_contested(Undo::Node),
        "{name} is not mirrored"
    );
    let Some(tenant) = tenant.filter(|node| ledger.is_ours(node)) else {
        return Ok(());
    };
    ensure!(
        OneOwner,
        tenant["spec"]["taints"].item("key", NOT_READY).is_null()
            || tenant.condition("Ready")["status"] == "False",
        "{name} has the taint not-ready, which its condition does not call for"
    );
    node_taints::check_node(world, ledger, &tenant)?;
    if let Some(host) = host.filter(|_| mode != NodeMode::Placeholder) {
        let [shown, real] = [&tenant, &host].map(|node| uncontested(world, node));
        ensure!(
            OneOwner,
            keyed(&shown, HOST_PREFIX) == keyed(&real, HOST_PREFIX),
            "{name} does not have the host's labels and taints"
        );
        let [shown, real] = [&tenant, &host].map(|node| node["spec"]["unschedulable"] == true);
        ensure!(
            OneOwner,
            shown == real || shown && world.has_ever_cordoned(Side::Virtual, name),
            "{name} does not follow the host's cordon"
        );
        for kind in ["Ready", "MemoryPressure"] {
            let [shown, real] = [&tenant, &host].map(|node| node.condition(kind));
            ensure!(
                OneOwner,
                shown["status"] == real["status"]
                    && (shown["reason"] == real["reason"]
                        || world.is_contested(Undo::NodeCondition)),
                "{name} does not have the host's {kind} condition"
            );
        }
        ensure!(
            OneOwner,
            tenant["spec"]["providerID"] == host["spec"]["providerID"],
            "{name} stands for an earlier machine"
        );
        let drivers = |side| {
            world
                .get(side, Resource::CsiNode, "", name)
                .map(|node| node["spec"].clone())
        };
        ensure!(
            OneOwner,
            drivers(Side::Virtual) == drivers(Side::Host) || world.is_contested(Undo::CsiNode),
            "CSINode {name} does not have the host's drivers"
        );
    }
    Ok(())
}

/// Returns the node without the label or the taints that another controller keeps removing.
fn uncontested(world: &World, node: &Value) -> Value {
    let mut node = node.clone();
    match world.undo {
        Some(Undo::NodeLabel) => node["metadata"]["labels"].unset(POOL_LABEL),
        Some(Undo::NodeTaint) => node["spec"].unset("taints"),
        _ => {}
    }
    node
}
