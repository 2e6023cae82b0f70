//! Finds the tenant's API server and the kubelet's API in the host's network, where they are neither a tenant's
//! pod nor a listed range.
//!
//! The tenant knows its API server by the address of a Service. But a policy acts on a connection after that
//! address has been replaced by a pod's, so a copy has to name the Service's pods and their port.

use std::net::{IpAddr, SocketAddr};

use super::{Peer, Port, ranges::Block};
use crate::{Options, api::*, object::marks, runtime::Watch};

/// The tenant's Service `default/kubernetes` has this port.
const SERVICE_PORT: u16 = 443;

pub(super) struct Server {
    /// The tenant is given this address for the server.
    pub ip: IpAddr,
    /// A tenant's rule can mean the server by any of these ports.
    known_ports: Vec<i64>,
    pub peer: Peer,
    /// The server listens on this port, which may be given by its name.
    target_port: Any,
}

/// Watches what [`servers`] reads of the host Service that has the virtual cluster's name.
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

pub(super) fn servers(options: &Options, api_service: &Service) -> Vec<Server> {
    let kubelet = options.kubelet_endpoint().map(Server::at);
    api_server(options, api_service.spec())
        .into_iter()
        .chain(kubelet)
        .collect()
}

fn api_server(options: &Options, spec: &ServiceSpec) -> Option<Server> {
    let cluster_ip = spec.cluster_ip().parse::<IpAddr>().ok();
    let address = (options.api_address).or(cluster_ip.map(|ip| (ip, SERVICE_PORT).into()))?;
    let mut server = Server::at(address);
    server.known_ports.push(SERVICE_PORT.into());
    let port = (spec.ports().iter())
        .find(|port| port.port() == Some(address.port().into()) && is_tcp(port.protocol()))
        .filter(|_| cluster_ip == Some(address.ip()) && spec.has(ServiceSpec::SELECTOR));
    if let Some(port) = port {
        // A tenant can give its pods the same labels, but cannot take this one off them.
        let is_no_tenants = build!(Requirement {
            key: marks::MANAGED_BY,
            operator: "DoesNotExist"
        });
        let pods = build!(LabelSelector {
            match_labels: spec.selector(),
            match_expressions: [is_no_tenants]
        });
        server.peer = build!(Peer { pod_selector: pods });
        server.target_port = port.target_port().clone();
        server
            .known_ports
            .extend(port.target_port().json().as_i64());
    }
    Some(server)
}

impl Server {
    fn at(address: SocketAddr) -> Self {
        Self {
            ip: address.ip(),
            known_ports: vec![address.port().into()],
            peer: build!(Peer {
                ip_block: Block::of(address.ip().into()).to_ip_block()
            }),
            target_port: Any::from_json(address.port().into()),
        }
    }

    /// Says whether connections from [`Self::peer`] are the server's. An address may be a load balancer's or
    /// a node's, from which others connect too.
    pub fn is_pods(&self) -> bool {
        self.peer.has(Peer::POD_SELECTOR)
    }

    /// Returns the server's own port, if an egress rule with these ports opens it. No rule opens its other
    /// ports, such as that of an etcd in the same pod.
    pub fn port_opened_by(&self, ports: &List<Port>) -> Option<Port> {
        let is_meant = |port: &Port| self.known_ports.iter().any(|number| holds(port, *number));
        (ports.is_empty() || ports.iter().any(is_meant)).then(|| {
            build!(Port {
                protocol: "TCP",
                port: &self.target_port
            })
        })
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
