//! Checks which pods the host namespace admits, and that it has the objects which pods need.

use std::{collections::BTreeMap, net::IpAddr};

use kube::Client;
use pod_syncer::{HostServiceAccounts, PodSecurity, SyncedKind};
use serde::Deserialize;

use super::server::with_timeout;
use crate::{report::Finding, vcluster::settings::Setup};

const ENFORCE: &str = "pod-security.kubernetes.io/enforce";

/// Checks Pod Security, and also returns the level that the namespace's label enforces.
pub async fn admission(host: &Client, setup: &Setup<'_>) -> (Finding, PodSecurity) {
    let name = setup.host_namespace;
    let namespace = match read(host, name, "").await {
        Ok(namespace) => namespace,
        Err(why) => {
            let fix = "Check --host-namespace, and that the namespace exists and may be read.";
            return (
                Finding::fail("host-namespace", why, fix),
                PodSecurity::Privileged,
            );
        }
    };
    let Metadata {
        labels,
        deletion_timestamp,
        ..
    } = &namespace.metadata;
    let label = labels.get(ENFORCE).map_or("", String::as_str);
    let level = label.parse().unwrap_or(PodSecurity::Privileged);
    let standard = setup.options.pod_security_standard();
    let finding = if deletion_timestamp.is_some() {
        Finding::fail(
            "host-namespace",
            format!("{name} is being deleted"),
            "Use another namespace.",
        )
    } else if standard > level {
        Finding::ok(
            "host-namespace",
            format!("the syncer enforces the {standard} Pod Security Standard in {name}"),
        )
    } else if level == PodSecurity::Privileged {
        let detail = format!(
            "--pod-security privileged and the labels of {name} admit privileged and hostPath pods, with which a tenant can take over a node"
        );
        let fix = "Unless another policy refuses them, give --pod-security baseline. doctor then names each workload that this would refuse.";
        Finding::warn("host-namespace", detail, fix)
    } else {
        Finding::ok(
            "host-namespace",
            format!("{name} enforces the {label} Pod Security Standard"),
        )
    };
    (finding, level)
}

/// Checks the DNS Service, the API server's Service and the service account that host pods use.
pub async fn services_and_account(
    host: &Client,
    setup: &Setup<'_>,
    has_vcluster: bool,
) -> Vec<Finding> {
    let Setup {
        name,
        host_namespace,
        options,
        ..
    } = *setup;
    let services = read(host, host_namespace, "/services").await;
    let accounts = read(host, host_namespace, "/serviceaccounts").await;
    let (services, accounts) = match (services, accounts) {
        (Ok(services), Ok(accounts)) => (services, accounts),
        (Err(why), _) | (_, Err(why)) => {
            return vec![Finding::fail(
                "dns",
                format!("cannot look: {why}"),
                "Mend the host's permissions first.",
            )];
        }
    };
    let address = |name: &str| {
        let address = &named(&services, name)?.spec.cluster_ip;
        address.parse::<IpAddr>().ok()
    };

    let dns_service = setup.planner.dns_service();
    let dns = match options.dns_address.or_else(|| address(&dns_service)) {
        Some(address) => Finding::ok("dns", format!("pods resolve names at {address}")),
        None => {
            let missing = format!("the host has no Service {dns_service} with a cluster IP");
            let fix = match (options.sync.contains(&SyncedKind::Services), has_vcluster) {
                (true, _) => {
                    "While the syncer runs, create the Service kube-system/kube-dns in the virtual cluster, with a DNS server such as CoreDNS behind it."
                }
                (false, true) => "Start vcluster, which makes it, or give --dns-address.",
                (false, false) => {
                    "Give --sync services and run a DNS server in the virtual cluster, or give --dns-address."
                }
            };
            if options.no_wait_for_dns {
                Finding::warn("dns", format!("{missing}, so pods use the host's DNS"), fix)
            } else {
                Finding::fail("dns", format!("{missing}, and pods wait for it"), fix)
            }
        }
    };
    let api = match options
        .api_address
        .or_else(|| Some((address(name)?, 443).into()))
    {
        Some(address) => Finding::ok(
            "api-service",
            format!("pods reach the virtual API server at {address}"),
        ),
        None => {
            let missing = format!("the host has no Service {name} with a cluster IP");
            let fix = "Check --name, or give --api-address.";
            if options.no_wait_for_api {
                let detail = format!("{missing}, so pods get the address of the host's API server");
                Finding::warn("api-service", detail, fix)
            } else {
                Finding::fail(
                    "api-service",
                    format!("{missing}, and pods wait for it"),
                    fix,
                )
            }
        }
    };
    let account = setup.planner.workload_service_account();
    let account = if options.host_service_accounts == HostServiceAccounts::Synced {
        let detail = "host pods run as vcluster's copies of their own accounts";
        Finding::ok("workload-service-account", detail)
    } else if named(&accounts, &account).is_some() {
        Finding::ok(
            "workload-service-account",
            format!("host pods run as {account}"),
        )
    } else {
        let detail = format!("the host has no service account {account}, and pods wait for it");
        Finding::fail(
            "workload-service-account",
            detail,
            "Create it, or give --workload-service-account.",
        )
    };
    vec![dns, api, account]
}

/// These are the only fields that the checks read of an object or a list. k8s-openapi's types would add
/// their parsers to every sidecar's memory, and would fail on deeply nested `managedFields`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    metadata: Metadata,
    spec: Spec,
    items: Vec<Reply>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    labels: BTreeMap<String, String>,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "clusterIP")]
    cluster_ip: String,
}

async fn read(host: &Client, namespace: &str, below: &str) -> Result<Reply, String> {
    let request = http::Request::get(format!("/api/v1/namespaces/{namespace}{below}"));
    let request = request.body(Vec::new()).map_err(|why| why.to_string())?;
    with_timeout(host.request(request)).await
}

fn named<'a>(list: &'a Reply, name: &str) -> Option<&'a Reply> {
    list.items.iter().find(|item| item.metadata.name == name)
}
