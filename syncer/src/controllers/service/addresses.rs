//! Compares and carries over what a server allocates for a Service: its cluster IPs and its node ports.

use crate::api::*;

/// A headless Service and an `ExternalName` are only DNS records, which the tenant's own DNS serves.
pub(super) fn is_routed(spec: &ServiceSpec) -> bool {
    spec.r#type() != "ExternalName" && spec.cluster_ip() != "None"
}

fn has_node_ports(spec: &ServiceSpec) -> bool {
    matches!(spec.r#type(), "NodePort" | "LoadBalancer")
}

fn node_ports(spec: &ServiceSpec) -> impl Iterator<Item = i64> {
    let ports = spec.ports().iter().map(ServicePort::node_port);
    ports.chain([spec.health_check_node_port()]).flatten()
}

/// Names each cluster IP and node port that the source shows, and that its copy does not hold.
pub(super) fn missing(source: &ServiceSpec, copy: &ServiceSpec) -> Vec<String> {
    let is_missing = |ip: &&Text| !copy.cluster_ips().iter().any(|held| held == *ip);
    let ips = source.cluster_ips().iter().filter(is_missing);
    let ports = node_ports(source).filter(|port| !node_ports(copy).any(|held| held == *port));
    let ips = ips.map(|ip| format!("the address {}", ip.read()));
    Vec::from_iter(ips.chain(ports.map(|port| format!("the node port {port}"))))
}

/// Says whether a server would allocate something in order to turn `copy` into `wanted`.
pub(super) fn needs_allocation(wanted: &ServiceSpec, copy: &ServiceSpec) -> bool {
    let lacks_port = wanted.ports().iter().any(|it| it.node_port().is_none());
    let lacks_health_check = (wanted.r#type(), wanted.external_traffic_policy())
        == ("LoadBalancer", "Local")
        && wanted.health_check_node_port().is_none();
    // A server adds a second address to a dual-stack Service at any edit, once it has a second range.
    let may_get_second_ip =
        wanted.ip_family_policy() != "SingleStack" && wanted.cluster_ips().iter().len() < 2;
    copy.is_absent()
        || !missing(wanted, copy).is_empty()
        || has_node_ports(wanted) && (lacks_port || lacks_health_check)
        || may_get_second_ip
}

/// Gives `spec` the cluster IPs of `from`.
pub(super) fn take_cluster_ips(spec: &mut ServiceSpec, from: &ServiceSpec) {
    spec.copy(ServiceSpec::CLUSTER_IP, from);
    spec.copy(ServiceSpec::CLUSTER_IPS, from);
}

/// Gives the tenant's Service all that the host has allocated for its copy.
pub(super) fn take_allocated(spec: &mut ServiceSpec, copy: &ServiceSpec) {
    take_cluster_ips(spec, copy);
    spec.copy(ServiceSpec::IP_FAMILIES, copy);
    spec.copy(ServiceSpec::IP_FAMILY_POLICY, copy);
    // A rule may have given the copy another type, and a server refuses node ports that a type cannot have.
    if spec.r#type() != copy.r#type() || !has_node_ports(spec) {
        return;
    }
    spec.copy(ServiceSpec::HEALTH_CHECK_NODE_PORT, copy);
    for port in spec.each(ServiceSpec::PORTS) {
        if let Some(held) = copy
            .ports()
            .find(ServicePort::NAME, port.name())
            .or_else(|| only(copy.ports()))
        {
            port.copy(ServicePort::NODE_PORT, held);
        }
    }
}

/// The only port of a Service may have no name.
fn only(ports: &List<ServicePort>) -> Option<&ServicePort> {
    ports.iter().next().filter(|_| ports.iter().len() == 1)
}
