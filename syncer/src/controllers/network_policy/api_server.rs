//! Finds the virtual API server in the host's network, where it is neither a tenant's pod nor a listed range.
//!
//! The tenant knows the server by the address of its Service. But a policy acts on a connection after that
//! address has been replaced by a pod's, so a copy has to name the Service's pods and their port.

use std::net::{IpAddr, SocketAddr};

use super::{Peer, Port, ranges::Block};
use crate::{Options, api::*, object::marks, runtime::Watch};

/// The tenant's Service `default/kubernetes` has this port.
const SERVICE_PORT: u16 = 443;

pub(super) struct ApiServer {
    /// The tenant's pods are given this address for the server.
    address: SocketAddr,
    pub peer: Peer,
    /// The server listens on this port, which may be given by its name.
    target_port: Any,
    /// The syncer serves the kubelet's API on this port, which a pod that it shares with the server has too.
    kubelet_port: Option<u16>,
}

/// Watches what [`ApiServer::find`] reads of the host Service that has the virtual cluster's name.
pub(super) fn watch() -> Watch {
    Watch {
        trims: vec![|planner, service| {
            let spec = [
                ServiceSpec::CLUSTER_IP.name(),
                ServiceSpec::PORTS.name(),
                ServiceSpec::SELECTOR.name(),
            ];
            service.keep_only(&spec, &[]);
            service.name() == planner.names.cluster
        }],
        ..Watch::new(Side::Host, Resource::SERVICE)
    }
}

impl ApiServer {
    pub fn find(options: &Options, service: &Service) -> Option<Self> {
        let spec = service.spec();
        let cluster_ip = spec.cluster_ip().parse::<IpAddr>().ok();
        let address = (options.api_address).or(cluster_ip.map(|ip| (ip, SERVICE_PORT).into()))?;
        let number = i64::from(address.port());
        let port = (spec.ports().iter())
            .find(|port| port.port() == Some(number) && is_tcp(port.protocol()))
            .filter(|_| cluster_ip == Some(address.ip()) && spec.has(ServiceSpec::SELECTOR));
        let Some(port) = port else {
            return Some(Self {
                address,
                peer: build!(Peer {
                    ip_block: Block::of(address.ip().into()).to_ip_block()
                }),
                target_port: Any::from_json(number.into()),
                kubelet_port: None,
            });
        };
        // A tenant can give its pods the same labels, but cannot take this one off them.
        let is_no_tenants = build!(Requirement {
            key: marks::MANAGED_BY,
            operator: "DoesNotExist"
        });
        let pods = build!(LabelSelector {
            match_labels: spec.selector(),
            match_expressions: [is_no_tenants]
        });
        Some(Self {
            address,
            peer: build!(Peer { pod_selector: pods }),
            target_port: port.target_port().clone(),
            kubelet_port: options.tls_listen.map(|address| address.port()),
        })
    }

    pub fn ip(&self) -> IpAddr {
        self.address.ip()
    }

    /// Says whether connections from [`Self::peer`] are the server's. An address may be a load balancer's or
    /// a node's, from which others connect too.
    pub fn is_pods(&self) -> bool {
        self.peer.has(Peer::POD_SELECTOR)
    }

    /// Returns those of the server's own ports that an egress rule with these ports opens. It never opens the
    /// others, such as that of an etcd in the same pod.
    pub fn ports_opened_by(&self, ports: &List<Port>) -> Vec<Port> {
        let opens = |number: i64| ports.is_empty() || ports.iter().any(|it| holds(it, number));
        let known_as = [SERVICE_PORT, self.address.port()].map(i64::from);
        let is_open = (known_as.into_iter().chain(self.target_port.json().as_i64())).any(opens);
        let kubelet = (self.kubelet_port.map(i64::from))
            .filter(|number| opens(*number))
            .map(|number| Any::from_json(number.into()));
        let opened = is_open.then(|| self.target_port.clone()).into_iter();
        let tcp = |port| {
            build!(Port {
                protocol: "TCP",
                port: port
            })
        };
        opened.chain(kubelet).map(tcp).collect()
    }
}

fn holds(port: &Port, number: i64) -> bool {
    let first = port.port().json().as_i64();
    let is_within = |first| (first..=port.end_port().unwrap_or(first)).contains(&number);
    is_tcp(port.protocol()) && (!port.has(Port::PORT) || first.is_some_and(is_within))
}

fn is_tcp(protocol: &str) -> bool {
    ["TCP", ""].contains(&protocol)
}
