//! This module defaults Services, and allocates their cluster IPs and node ports.
//!
//! A real server picks a free value at random. This one picks the lowest, so that a value that has
//! been given back is soon someone else's, and the two clusters' own choices collide.

use std::{net::Ipv4Addr, sync::Arc};

use serde_json::{Value, json};

use super::Reply;
use crate::object::Object;

const RANGE: &str = "10.96.0.0/16";

fn has_node_ports(spec: &Value) -> bool {
    matches!(spec["type"].text(), "NodePort" | "LoadBalancer")
}

pub(crate) fn node_ports(service: &Value) -> impl Iterator<Item = i64> {
    let ports = service["spec"]["ports"].items().iter();
    ports.filter_map(|port| port["nodePort"].as_i64())
}

fn default(object: &mut Value, field: &str, value: impl Into<Value>) {
    if object[field].is_null() {
        object[field] = value.into();
    }
}

/// Sets the defaults that a server adds as it decodes a Service, which admission already sees.
pub(super) fn set_defaults(service: &mut Value) {
    let spec = &mut service["spec"];
    default(spec, "type", "ClusterIP");
    default(spec, "sessionAffinity", "None");
    default(spec, "internalTrafficPolicy", "Cluster");
    if has_node_ports(spec) {
        default(spec, "externalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        default(spec, "allocateLoadBalancerNodePorts", true);
    }
    for port in spec["ports"].list() {
        let number = port["port"].clone();
        default(port, "protocol", "TCP");
        default(port, "targetPort", number);
    }
}

/// `all` holds the Services that are stored.
pub(super) fn prepare_creation(all: &[Arc<Value>], service: &mut Value) -> Result<(), Reply> {
    set_defaults(service);
    service["status"] = json!({"loadBalancer": {}});
    let spec = &mut service["spec"];
    if spec["ipFamilies"][0] == "IPv6" {
        return Err(Reply::invalid(
            "spec.ipFamilies[0]",
            "not configured on this cluster",
        ));
    }
    let is_free = |ip: &str| !all.iter().any(|it| it["spec"]["clusterIP"] == ip);
    let failed = |ip: &str, why: &str| {
        let why = format!("failed to allocate IP {ip}: {why}");
        Err(Reply::invalid("spec.clusterIPs", &why))
    };
    let ip = match spec["clusterIP"].text() {
        "" => (10..=u8::MAX)
            .map(|last| format!("10.96.0.{last}"))
            .find(|ip| is_free(ip)),
        "None" => Some("None".into()),
        ip if !ip
            .parse()
            .is_ok_and(|it: Ipv4Addr| it.octets()[..2] == [10, 96]) =>
        {
            return failed(
                ip,
                &format!(
                    "the provided IP ({ip}) is not in the valid range. The range of valid IPs is {RANGE}"
                ),
            );
        }
        ip if !is_free(ip) => return failed(ip, "provided IP is already allocated"),
        ip => Some(ip.into()),
    };
    (spec["clusterIP"], spec["clusterIPs"]) = (json!(ip), json!([ip]));
    set_families(spec);
    allocate_node_ports(all, service)
}

pub(super) fn prepare_update(
    minor: u32,
    all: &[Arc<Value>],
    subresource: &str,
    old: &Value,
    new: &mut Value,
) -> Result<(), Reply> {
    if subresource == "status" {
        new["spec"] = old["spec"].clone();
        return prepare_status(minor, new);
    }
    set_defaults(new);
    new["status"] = old["status"].clone();
    let (was, spec) = (&old["spec"], &mut new["spec"]);
    for field in ["clusterIP", "clusterIPs"] {
        default(spec, field, was[field].clone());
        if spec[field] != was[field] {
            return Err(Reply::invalid(
                "spec.clusterIPs[0]",
                "may not change once set",
            ));
        }
    }
    set_families(spec);
    // A server keeps the node ports that an edit leaves out, and drops what a new type cannot have.
    let keeps_ports = has_node_ports(spec);
    for port in spec["ports"].list() {
        let before = was["ports"]
            .items()
            .iter()
            .find(|it| it["name"] == port["name"]);
        let before = before.map_or(&Value::Null, |it| &it["nodePort"]);
        if keeps_ports && port["nodePort"].is_null() {
            port.put("nodePort", before.clone());
        } else if !keeps_ports && port["nodePort"] == *before {
            port.unset("nodePort");
        }
    }
    if !keeps_ports {
        spec.unset("externalTrafficPolicy");
    }
    if spec["type"] != "LoadBalancer" {
        spec.unset("allocateLoadBalancerNodePorts");
        new["status"]["loadBalancer"] = json!({});
    }
    allocate_node_ports(all, new)
}

fn prepare_status(minor: u32, service: &mut Value) -> Result<(), Reply> {
    let is_load_balancer = service["spec"]["type"] == "LoadBalancer";
    let status = &mut service["status"];
    if status["conditions"].items().is_empty() {
        status.unset("conditions");
    }
    let mut ingress = status["loadBalancer"]["ingress"].items().to_vec();
    for point in &mut ingress {
        point.put("ipMode", json!((minor >= 30).then_some("VIP")));
    }
    status["loadBalancer"] = match (ingress.is_empty(), is_load_balancer) {
        (true, _) => json!({}),
        (false, true) => json!({"ingress": ingress}),
        (false, false) => {
            let why = "may only be used when `spec.type` is 'LoadBalancer'";
            return Err(Reply::invalid("status.LoadBalancer.ingress", why));
        }
    };
    Ok(())
}

fn set_families(spec: &mut Value) {
    // The endpoints of such a Service may be of either family, whatever the cluster has.
    if spec["clusterIP"] == "None" && spec["selector"].is_null() {
        default(spec, "ipFamilies", json!(["IPv4", "IPv6"]));
        default(spec, "ipFamilyPolicy", "RequireDualStack");
    }
    default(spec, "ipFamilies", json!(["IPv4"]));
    default(spec, "ipFamilyPolicy", "SingleStack");
}

fn allocate_node_ports(all: &[Arc<Value>], service: &mut Value) -> Result<(), Reply> {
    let others = all.iter().filter(|it| it.uid() != service.uid());
    let mut taken = Vec::from_iter(others.flat_map(|it| node_ports(it)));
    let needs_them = has_node_ports(&service["spec"]);
    for port in service["spec"]["ports"].list() {
        let refusal = |why| Err(Reply::invalid("spec.ports[0].nodePort", why));
        match port["nodePort"].as_i64() {
            None if !needs_them => continue,
            None => port["nodePort"] = json!((30000..).find(|it| !taken.contains(it))),
            Some(_) if !needs_them => return refusal("may not be used when `type` is 'ClusterIP'"),
            Some(asked) if taken.contains(&asked) => {
                return refusal("provided port is already allocated");
            }
            Some(_) => {}
        }
        taken.extend(port["nodePort"].as_i64());
    }
    Ok(())
}
