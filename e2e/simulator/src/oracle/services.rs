//! This module checks what a host pod gets from Services and claims. The syncer's cache may be
//! behind, but it must never go back in time.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use serde_json::Value;

use super::{
    Verdict, Write, ensure,
    ledger::{Ledger, source_uid},
};
use crate::{
    actors::{DNS_SERVICE, has_claim},
    object::{Object, entries},
    server::Resource,
    world::{CLUSTER, HOST_NAMESPACE, Side, World, host_name},
};

type Environment = BTreeMap<String, String>;

pub(super) fn check_write(write: &Write) -> Verdict {
    let Some(host) = write.created(Side::Host, Resource::Pod) else {
        return Ok(());
    };
    let (world, life) = (write.world, &write.ledger.lives[source_uid(host)]);
    let tenant = &*life.pod;
    // This tests whether a condition held for a kind's objects at any revision that the sender's
    // cache could have been at.
    let held = |side, resource, holds: &dyn Fn(&[Arc<Value>]) -> bool| {
        let oldest = write.sender.oldest_input(tenant, (side, resource));
        world
            .server(side)
            .store
            .any_state_since(resource, oldest, holds)
    };
    let (api, links) = environment(world, host);
    ensure!(
        OnlyOurs,
        host["spec"]["enableServiceLinks"] == false,
        "{} gets links to the host's Services",
        life.name()
    );
    // A create can arrive after its virtual pod has gone, when the namespace's ConfigMap of links
    // has already been deleted.
    let is_too_late = life.gone && links.is_empty();
    ensure!(
        OneOwner,
        is_too_late
            || held(Side::Virtual, Resource::Service, &|services| links
                == links_of(tenant, services)),
        "{} starts with links that its namespace did not have: {links:?}",
        life.name()
    );
    ensure!(
        OnlyOurs,
        host["spec"]["serviceAccountName"] == format!("vc-workload-{CLUSTER}"),
        "{} runs as another of the host's accounts",
        life.name()
    );
    let server = api.get("KUBERNETES_SERVICE_HOST").map(String::as_str);
    ensure!(
        OneOwner,
        (server.is_some() || !world.setting.wait_for_dns)
            && held(Side::Host, Resource::Service, &|services| server
                == address(services, CLUSTER)),
        "{} starts with a wrong address for its API server: {api:?}",
        life.name()
    );
    let dns = host["spec"]["dnsConfig"]["nameservers"][0].as_str();
    ensure!(
        OneOwner,
        (dns.is_some() || !world.setting.wait_for_dns)
            && held(Side::Host, Resource::Service, &|services| dns
                == address(services, DNS_SERVICE)),
        "{} starts with {dns:?} for its DNS server",
        life.name()
    );
    if has_claim(tenant) {
        let name =
            &host["spec"]["volumes"].item("name", "claim")["persistentVolumeClaim"]["claimName"];
        ensure!(
            OnlyOurs,
            held(Side::Host, Resource::Claim, &|claims| {
                claims
                    .iter()
                    .any(|claim| name == claim.name() && is_claim_of(tenant, claim))
            }),
            "{} mounts the claim {name}, which is not the copy of its own",
            life.name()
        );
    }
    Ok(())
}

pub(super) fn check_at_rest(world: &World, ledger: &Ledger) -> Verdict {
    let services = world.all(Side::Virtual, Resource::Service);
    for (tenant, host) in ledger.present().filter_map(|life| life.pair()) {
        // Only links in `envFrom` must stay current, since a restarted container reads them again.
        // Values in `env` cannot change.
        if !tenant.is_terminal() && !app(host)["envFrom"].is_null() {
            let (_, links) = environment(world, host);
            ensure!(
                OneOwner,
                links == links_of(tenant, services),
                "the links of {} are out of date: {links:?}",
                tenant.uid()
            );
        }
    }
    for map in world.all(Side::Host, Resource::ConfigMap) {
        if let Some(namespace) = map.meta("annotations")["pod-syncer/links"].as_str() {
            let is_needed = ledger.lives.values().any(|life| {
                !life.gone
                    && life.pod.namespace() == namespace
                    && !links_of(&life.pod, services).is_empty()
            });
            ensure!(
                CrashOnly,
                is_needed,
                "the links of {namespace} are left behind"
            );
        }
    }
    Ok(())
}

pub(super) fn waits_for_dns(world: &World) -> bool {
    world.setting.wait_for_dns
        && address(world.all(Side::Host, Resource::Service), DNS_SERVICE).is_none()
}

/// Returns whether pods must wait for the API server's Service. A syncer that waits for DNS has the
/// default options, and so waits for this too.
pub(super) fn waits_for_api(world: &World) -> bool {
    world.setting.wait_for_dns
        && address(world.all(Side::Host, Resource::Service), CLUSTER).is_none()
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claim {
    /// The claim is on the host, or the pod needs none.
    Ready,
    Missing,
    Anothers,
}

pub(super) fn claim_on_host(world: &World, tenant: &Value) -> Claim {
    let name = host_name(tenant.namespace(), tenant.name());
    match world.get(Side::Host, Resource::Claim, HOST_NAMESPACE, &name) {
        _ if !has_claim(tenant) => Claim::Ready,
        Some(claim) if is_claim_of(tenant, &claim) => Claim::Ready,
        Some(_) => Claim::Anothers,
        None => Claim::Missing,
    }
}

fn is_claim_of(tenant: &Value, claim: &Value) -> bool {
    let annotations = claim.meta("annotations");
    claim.meta("labels")["vcluster.loft.sh/managed-by"] == CLUSTER
        && annotations["vcluster.loft.sh/object-name"] == tenant.name()
        && annotations["vcluster.loft.sh/object-namespace"] == tenant.namespace()
}

fn app(pod: &Value) -> &Value {
    pod["spec"]["containers"].item("name", "app")
}

fn address<'a>(services: &'a [Arc<Value>], name: &str) -> Option<&'a str> {
    services.iter().find(|service| service.name() == name)?["spec"]["clusterIP"].as_str()
}

/// Returns the variables that a kubelet would give the container if it started now: first those of
/// the API server, and then the others.
fn environment(world: &World, host: &Value) -> (Environment, Environment) {
    let mut variables = Environment::new();
    for source in app(host)["envFrom"].items() {
        let name = source["configMapRef"]["name"].text();
        if let Some(map) = world.get(Side::Host, Resource::ConfigMap, HOST_NAMESPACE, name) {
            variables.extend(
                entries(&map["data"]).map(|(name, value)| (name.clone(), value.text().into())),
            );
        }
    }
    for variable in app(host)["env"].items() {
        variables.insert(
            variable["name"].text().into(),
            variable["value"].text().into(),
        );
    }
    variables
        .into_iter()
        .partition(|(name, _)| name.starts_with("KUBERNETES_"))
}

/// Returns the service links that a kubelet of the virtual cluster would make. Each simulated
/// Service has one unnamed TCP port.
fn links_of(tenant: &Value, services: &[Arc<Value>]) -> Environment {
    let mut links = Environment::new();
    for service in services {
        let (ip, port) = (
            service["spec"]["clusterIP"].text(),
            &service["spec"]["ports"][0]["port"],
        );
        if service.namespace() != tenant.namespace()
            || ip.parse::<IpAddr>().is_err()
            || tenant["spec"]["enableServiceLinks"] == false
        {
            continue;
        }
        let name = service.name().to_uppercase().replace('-', "_");
        let url = format!("tcp://{ip}:{port}");
        links.extend([
            (format!("{name}_SERVICE_HOST"), ip.into()),
            (format!("{name}_SERVICE_PORT"), port.to_string()),
            (format!("{name}_PORT"), url.clone()),
            (format!("{name}_PORT_{port}_TCP"), url),
            (format!("{name}_PORT_{port}_TCP_PROTO"), "tcp".into()),
            (format!("{name}_PORT_{port}_TCP_PORT"), port.to_string()),
            (format!("{name}_PORT_{port}_TCP_ADDR"), ip.into()),
        ]);
    }
    links
}
