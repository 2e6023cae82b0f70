//! Makes the syncer's own TLS port the kubelet's endpoint of each mirrored node.

use crate::{Options, api::*};

/// All nodes have the same endpoint, so metrics-server must be told a path that names the node.
const METRICS_PATH: &str = "metrics.k8s.io/resource-metrics-path";

pub(super) fn advertise(options: &Options, node: &mut Node) {
    let Some(endpoint) = options.kubelet_endpoint() else {
        return;
    };
    let path = format!("/nodes/{}/metrics/resource", node.name());
    node.annotate(METRICS_PATH, path);

    // A client takes the first address of the first type that it prefers. An API server prefers `Hostname` by
    // default, but kubeadm, Kamaji and metrics-server's manifest put `InternalIP` first.
    let own_types = if options.keep_node_ip {
        &["Hostname"][..]
    } else {
        &["Hostname", "InternalIP"]
    };
    let (status, ip) = (node.status_mut(), endpoint.ip().to_string());
    let own = own_types.iter().map(|r#type| {
        build!(NodeAddress {
            r#type: *r#type,
            address: ip.as_str()
        })
    });
    let mut others = status.take(NodeStatus::ADDRESSES);
    others.retain(|it| {
        // A server refuses an address that is listed twice.
        let is_repeated = own_types.contains(&it.r#type()) && it.address() == ip;
        !is_repeated && !["Hostname", "InternalDNS"].contains(&it.r#type())
    });
    status.set_addresses(Vec::from_iter(own.chain(others.iter().cloned())));
    (status.daemon_endpoints_mut().kubelet_endpoint_mut()).set_port(i64::from(endpoint.port()));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_advertised_address_comes_first_under_each_usual_order() {
        let of_host = "InternalIP=10.0.0.1 ExternalIP=192.0.2.1 InternalDNS=n.internal Hostname=n";
        for (listen, keep_node_ip, expected) in [
            (
                "10.9.9.9:1",
                false,
                "Hostname=10.9.9.9 InternalIP=10.9.9.9 InternalIP=10.0.0.1 ExternalIP=192.0.2.1",
            ),
            (
                "10.0.0.1:1",
                false,
                "Hostname=10.0.0.1 InternalIP=10.0.0.1 ExternalIP=192.0.2.1",
            ),
            (
                "[fd00::1]:1",
                true,
                "Hostname=fd00::1 InternalIP=10.0.0.1 ExternalIP=192.0.2.1",
            ),
        ] {
            let list = |text: &str| {
                let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
                Vec::from_iter(
                    pairs.map(|(r#type, address)| json!({"type": r#type, "address": address})),
                )
            };
            let options = Options {
                tls_listen: listen.parse().ok(),
                keep_node_ip,
                ..Options::default()
            };
            let mut node = Node::from_json(
                json!({"metadata": {"name": "n"}, "status": {"addresses": list(of_host)}}),
            );

            advertise(&options, &mut node);

            let status = json!({"addresses": list(expected), "daemonEndpoints": {"kubeletEndpoint": {"Port": 1}}});
            assert_eq!(node.status().json(), &status);
            assert_eq!(
                node.annotation(METRICS_PATH),
                Some("/nodes/n/metrics/resource")
            );
        }
    }
}
