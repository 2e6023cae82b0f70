//! This module checks "Status flows": a status never waits for other work, and what cannot be done
//! is reported in a Warning event.

use pod_syncer::NodeMode;
use serde_json::Value;

use super::{
    Verdict, app_status, are_on_different_nodes, ensure, has_warning,
    ledger::{Ledger, replacing},
};
use crate::{
    actors::{HOST_PREFIX, MOUNTED},
    object::Object,
    schedule::{Policy, Undo},
    server::Resource,
    world::{HOST_NAMESPACE, Side, World},
};

pub(super) fn check_statuses(world: &World, ledger: &Ledger) -> Verdict {
    let custom = format!("{HOST_PREFIX}controller");
    for life in ledger.present() {
        let Some((tenant, host)) = life.pair() else {
            continue;
        };
        let name = || life.name();
        if host.node().is_none() && host.is_terminating() && replacing(tenant) == Some(host.uid()) {
            continue;
        }
        let must_end = tenant.is_terminating() || (tenant.is_terminal() && !host.is_terminal());
        ensure!(
            StatusFlows,
            !must_end || host.is_terminating(),
            "{} has ended or is deleted, but its host pod goes on",
            name()
        );
        if tenant.is_terminal() {
            continue;
        }
        ensure!(
            StatusFlows,
            !are_on_different_nodes(tenant, host),
            "{} goes on, though it is not on its host pod's node",
            name()
        );
        ensure!(
            StatusFlows,
            tenant.phase() == host.phase(),
            "{} is {}, but its host pod is {}",
            name(),
            tenant.phase(),
            host.phase()
        );
        for field in ["state", "ready"] {
            ensure!(
                StatusFlows,
                app_status(tenant)[field] == app_status(host)[field],
                "{} lacks its container's {field}",
                name()
            );
        }
        for kind in ["Ready", "ContainersReady", &custom] {
            ensure!(
                StatusFlows,
                tenant.condition(kind)["status"] == host.condition(kind)["status"]
                    || kind == "Ready" && world.is_contested(Undo::PodReadiness),
                "{} lacks the host's {kind} condition",
                name()
            );
        }
        ensure!(
            StatusFlows,
            tenant.is_disrupted() || !host.is_disrupted(),
            "{} lacks the host's DisruptionTarget",
            name()
        );
        let can_be_bound = host.node().is_some_and(|node| {
            world.setting.node_mode == NodeMode::Placeholder
                || world.node(Side::Host, node).is_some()
        });
        ensure!(
            StatusFlows,
            tenant.node().is_some()
                || tenant.is_terminating()
                || !can_be_bound
                || world.is_contested(Undo::Node),
            "{} is not bound",
            name()
        );
        ensure!(
            StatusFlows,
            tenant.is_terminating() || !host.is_terminating() || tenant.node().is_none(),
            "{} is not deleted, but its host pod is",
            name()
        );
    }
    Ok(())
}

pub(super) fn check_at_rest(world: &World, ledger: &Ledger) -> Verdict {
    for (tenant, host) in ledger.present().filter_map(|life| life.pair()) {
        if tenant.is_terminal() {
            continue;
        }
        if !world.undo.is_some_and(Undo::is_of_copies) {
            check_mounts(world, tenant, host)?;
        }
        if !world.is_contested(Undo::Event) {
            check_events(world, tenant, host)?;
        }
    }
    Ok(())
}

fn check_mounts(world: &World, tenant: &Value, host: &Value) -> Verdict {
    let data = |side, resource, namespace, name| {
        world
            .get(side, resource, namespace, name)
            .map(|object| object["data"].clone())
    };
    for volume in host["spec"]["volumes"].items() {
        let is_current = match volume["name"].text() {
            "claim" => true,
            "config" => {
                data(
                    Side::Host,
                    Resource::ConfigMap,
                    HOST_NAMESPACE,
                    volume["configMap"]["name"].text(),
                ) == data(
                    Side::Virtual,
                    Resource::ConfigMap,
                    tenant.namespace(),
                    MOUNTED,
                )
            }
            "secret" => {
                data(
                    Side::Host,
                    Resource::Secret,
                    HOST_NAMESPACE,
                    volume["secret"]["secretName"].text(),
                ) == data(Side::Virtual, Resource::Secret, tenant.namespace(), MOUNTED)
            }
            // A token names its pod's node, so an unscheduled pod need not have one yet.
            _ if host["spec"]["nodeName"].is_null() => true,
            _ => data(
                Side::Host,
                Resource::Secret,
                HOST_NAMESPACE,
                volume["projected"]["sources"][0]["secret"]["name"].text(),
            )
            .is_some(),
        };
        let refused = world.policies.contains(&Policy::RefuseCopies);
        ensure!(
            StatusFlows,
            is_current || refused,
            "volume {} of {} is missing or out of date",
            volume["name"],
            tenant.uid()
        );
        ensure!(
            StatusFlows,
            is_current || has_warning(world, tenant, "RefuseCopies"),
            "volume {} of {} is refused, and no event says so",
            volume["name"],
            tenant.uid()
        );
    }
    Ok(())
}

fn check_events(world: &World, tenant: &Value, host: &Value) -> Verdict {
    let about = |side, pod: &Value| {
        let mut events = world.all(side, Resource::Event).iter();
        events
            .find(|event| {
                event["reason"] == "Pulling"
                    && event["involvedObject"]["uid"] == pod.uid()
                    && event["message"] == host.uid()
            })
            .map(|event| &event["count"])
    };
    ensure!(
        StatusFlows,
        about(Side::Virtual, tenant) == about(Side::Host, host),
        "{} lacks its host pod's event",
        tenant.uid()
    );
    Ok(())
}
