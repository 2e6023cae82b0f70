//! This module checks that a Service keeps the address that it was given, and never silently has
//! one that is not its copy's.

use serde_json::Value;

use super::{
    Verdict, Write,
    copies::{copy_of, is_api_service, source_of},
    ensure,
    ledger::Ledger,
};
use crate::{
    object::Object,
    server::{Resource, node_ports},
    world::{CLUSTER, HOST_NAMESPACE, Side, World},
};

const NO_ADDRESS: &str = "pod-syncer/NoAddress";

fn cluster_ip(service: &Value) -> &str {
    service["spec"]["clusterIP"].text()
}

/// Returns whether the Service's copy has its cluster IP and each of its node ports.
fn is_backed(world: &World, service: &Value) -> bool {
    copy_of(world, Resource::Service, service).is_some_and(|copy| {
        cluster_ip(&copy) == cluster_ip(service)
            && node_ports(service).all(|port| node_ports(&copy).any(|held| held == port))
    })
}

/// Returns whether another host Service has this Service's cluster IP or one of its node ports.
pub(super) fn is_anothers(world: &World, service: &Value) -> bool {
    let copy = copy_of(world, Resource::Service, service);
    let others = world.all(Side::Host, Resource::Service).iter();
    others.filter(|it| Some(*it) != copy.as_ref()).any(|other| {
        cluster_ip(other) == cluster_ip(service)
            || node_ports(other).any(|held| node_ports(service).any(|port| port == held))
    })
}

/// Returns whether the syncer may make this change to a Service that the tenant's cluster has.
pub(super) fn may_change(write: &Write) -> bool {
    let (change, service) = (write.change, &*write.change.after);
    let without_status = |service: &Value| {
        let mut rest = service.clone();
        rest.unset("status");
        rest["metadata"].unset("resourceVersion");
        rest
    };
    let before = change.before.as_deref().filter(|_| !change.removed);
    write.world.setting.syncs_services
        && (is_api_service(service)
            || before.is_some_and(|it| without_status(it) == without_status(service)))
}

pub(super) fn check_write(write: &Write) -> Verdict {
    let world = write.world;
    if let Some((before, after)) = write.changed(Side::Host, Resource::Service)
        && (write.change.removed || after.is_terminating() && !before.is_terminating())
    {
        let source = source_of(world, Resource::Service, before);
        // A fault or a race can keep a request from its server for longer than its address is reserved.
        ensure!(
            OneOwner,
            world.had_faults
                || world.had_late_requests
                || source.is_none_or(|it| cluster_ip(&it) != cluster_ip(before)),
            "the syncer gave back the address of {}, which its Service still has",
            before.name()
        );
    }
    Ok(())
}

/// Checks a Service that the server has just stored with the webhook's consent.
pub(super) fn check_admitted(world: &World, service: &Value) -> Verdict {
    ensure!(
        OneOwner,
        world.had_faults || world.had_late_requests || is_backed(world, service),
        "{}/{} was admitted with an address that the host has not given it: {}",
        service.namespace(),
        service.name(),
        service["spec"]
    );
    Ok(())
}

pub(super) fn check_at_rest(world: &World, _: &Ledger) -> Verdict {
    if !world.setting.syncs_services {
        return Ok(());
    }
    let webhook = world.all(Side::Virtual, Resource::Webhook).first();
    ensure!(
        CrashOnly,
        webhook.is_some_and(|it| it["webhooks"][0]["clientConfig"]["url"]
            .text()
            .ends_with(it.uid())),
        "the webhook is missing, or has no token"
    );
    let of_api = [
        (Side::Host, HOST_NAMESPACE, CLUSTER),
        (Side::Virtual, "default", "kubernetes"),
    ];
    let [named, api] =
        of_api.map(|(side, namespace, name)| world.get(side, Resource::Service, namespace, name));
    ensure!(
        CrashOnly,
        api.is_some_and(|api| named.is_none_or(|it| cluster_ip(&it) == cluster_ip(&api))),
        "default/kubernetes is missing, or does not lead to the tenant's API server"
    );
    let services = world.all(Side::Virtual, Resource::Service).iter();
    for service in services.filter(|it| !is_api_service(it)) {
        let what = format!("{}/{}", service.namespace(), service.name());
        let has_address = cluster_ip(service) == "None" || is_backed(world, service);
        ensure!(
            StatusFlows,
            has_address != (service.condition(NO_ADDRESS)["status"] == "True"),
            "{what} {} its address on the host, but its status says otherwise",
            if has_address { "has" } else { "lacks" }
        );
        let balancer = |it: &Value| it["status"]["loadBalancer"]["ingress"][0]["ip"].clone();
        let on_host = copy_of(world, Resource::Service, service).map(|copy| balancer(&copy));
        ensure!(
            StatusFlows,
            service["spec"]["type"] != "LoadBalancer"
                || balancer(service) == on_host.unwrap_or_default(),
            "{what} does not show the address of its load balancer"
        );
    }
    Ok(())
}
