//! Warns of an allowed range that holds the host's own pods, and so opens the tenant's neighbours to it.

use std::net::IpAddr;

use ipnet::IpNet;
use kube::api::ListParams;
use patch_rules::Side;
use pod_syncer::Cidr;

use crate::{
    object::{Kind, Object, items},
    report::Finding,
    servers::{Scope, Servers},
    vcluster::settings::Setup,
};

pub async fn check(servers: &Servers, setup: &Setup<'_>) -> Vec<Finding> {
    let options = setup.options;
    let lists = [
        (
            "--allow-network-range",
            &options.allow_network_range,
            "a tenant's NetworkPolicy can open",
        ),
        (
            "--allow-endpoint-range",
            &options.allow_endpoint_range,
            "a tenant's Service can lead to",
        ),
        (
            "--allow-external-ip",
            &options.allow_external_ip,
            "a tenant's Service can take the traffic of",
        ),
    ];
    if lists.iter().all(|(_, ranges, _)| ranges.is_empty()) {
        return Vec::new();
    }
    // Not every network plugin gives nodes a range, so the addresses of a few pods count too.
    let mut of_pods = Vec::new();
    for (namespace, kind) in [("", Kind::Node), (setup.host_namespace, Kind::Pod)] {
        let has_any = |object: &Object| !pod_addresses(object).is_empty();
        let found = servers.search(
            Scope(Side::Host, namespace),
            kind,
            ListParams::default(),
            has_any,
        );
        of_pods.extend((found.await.unwrap_or_default().iter()).flat_map(pod_addresses));
    }
    let finding = |(flag, ranges, harm): (&str, &Vec<Cidr>, &str)| {
        let mut ranges = ranges
            .iter()
            .filter_map(|it| it.to_string().parse::<IpNet>().ok());
        let (range, pods) = ranges.find_map(|range| {
            let overlaps = |pods: &&IpNet| range.contains(*pods) || pods.contains(&range);
            Some((range, of_pods.iter().find(overlaps)?))
        })?;
        Some(Finding::warn(
            "ranges",
            format!(
                "{flag} {range} overlaps the host's pods at {pods}, so {harm} its neighbours' pods"
            ),
            "List only ranges outside the host's pod range. The tenant's own pods need none.",
        ))
    };
    lists.into_iter().filter_map(finding).collect()
}

/// Returns a node's pod ranges, or a pod's own addresses.
fn pod_addresses(object: &Object) -> Vec<IpNet> {
    let of_node = items(&object.spec["podCIDRs"]).iter();
    let of_node = of_node.filter_map(|range| range.as_str()?.parse().ok());
    let of_pod =
        (items(&object.status["podIPs"]).iter()).filter(|_| object.spec["hostNetwork"] != true);
    let of_pod = of_pod.filter_map(|it| it["ip"].as_str()?.parse::<IpAddr>().ok());
    of_node.chain(of_pod.map(IpNet::from)).collect()
}
