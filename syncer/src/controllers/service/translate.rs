//! Turns a tenant's Service into its copy, and refuses what reaches outside the tenant's cluster without the
//! operator's consent.

use super::addresses::is_routed;
use crate::{
    Cidr, Options, Planner, ServiceType,
    api::*,
    object::{Names, marks},
};

/// The host's own controllers read these annotations to keep traffic in its zone.
const TOPOLOGY_ANNOTATIONS: [&str; 2] = [
    "service.kubernetes.io/topology-mode",
    "service.kubernetes.io/topology-aware-hints",
];

/// An annotation is taken to be for a load balancer if its key holds one of these, in any case.
const LOAD_BALANCER_WORDS: [&str; 17] = [
    "load-balancer",
    "loadbalancer",
    "service.beta.kubernetes.io/",
    "service.kubernetes.io/",
    "cloud.google.com/",
    "networking.gke.io/",
    "oraclecloud.com/",
    "kubernetes.digitalocean.com/",
    "kubernetes.civo.com/",
    "kubernetes.io/elb.",
    "service.k8s.alibaba/",
    "metallb.",
    "cilium.io/",
    "io.cilium/",
    "kube-vip.io/",
    "purelb.io/",
    "tailscale.com/",
];

/// Returns `None` for a Service that needs no copy. The copy gets none of the tenant's labels, since the
/// host's operators select Services by them.
pub(super) fn translate(planner: &Planner, source: &Service) -> Result<Option<Service>, String> {
    let Planner { options, names, .. } = planner;
    if !is_routed(source.spec()) {
        return Ok(None);
    }
    check_type(options, source.spec())?;
    check_external_ips(options, source.spec())?;
    let mut copy = Service::from_json(Resource::SERVICE.named(""));
    (copy.metadata_mut()).set_annotations(annotations(options, source)?);
    copy.set_spec(source.spec());
    copy.spec_mut().set_selector(host_selector(names, source));
    Ok(Some(copy))
}

pub(super) fn host_selector(names: &Names, source: &Service) -> Map<Text> {
    let labels = source.spec().selector().iter();
    let mut selector = Map::from_iter(labels.map(|(key, value)| (names.host_label(key), value)));
    if selector.iter().next().is_some() {
        // All of the tenant's pods share one host namespace, so the selector must also name their marks.
        selector.insert(marks::NAMESPACE, source.namespace());
        selector.insert(marks::MANAGED_BY, names.cluster.as_str());
    }
    selector
}

fn check_type(options: &Options, spec: &ServiceSpec) -> Result<(), String> {
    let allows = |kind| options.allow_service_type.contains(&kind);
    match spec.r#type() {
        "" | "ClusterIP" => Ok(()),
        "NodePort" if allows(ServiceType::NodePort) => Ok(()),
        "LoadBalancer" if allows(ServiceType::LoadBalancer) => Ok(()),
        other => Err(format!(
            "The operator has not allowed Services of type {other} (--allow-service-type)."
        )),
    }
}

/// Every node of the host sends a Service the traffic for its external IPs, whoever it was meant for.
fn check_external_ips(options: &Options, spec: &ServiceSpec) -> Result<(), String> {
    let requested = spec[ServiceSpec::LOAD_BALANCER_IP].non_empty();
    let requested = requested.filter(|_| spec.r#type() == "LoadBalancer");
    let is_allowed =
        |ip: &str| (ip.parse()).is_ok_and(|ip| Cidr::any_holds(&options.allow_external_ip, ip));
    let mut all = spec.external_ips().iter().map(Text::read).chain(requested);
    all.find(|ip| !is_allowed(ip)).map_or(Ok(()), |ip| {
        Err(format!(
            "The operator has not allowed the external IP {ip:?} (--allow-external-ip)."
        ))
    })
}

fn annotations(options: &Options, source: &Service) -> Result<Map<Text>, String> {
    let is_allowed = |key: &str| {
        let matches = |allowed: &String| match allowed.strip_suffix('*') {
            Some(prefix) => key.starts_with(prefix),
            None => key == allowed,
        };
        let is_mark = key.starts_with(marks::PREFIX) || key.starts_with(marks::VCLUSTER_PREFIX);
        TOPOLOGY_ANNOTATIONS.contains(&key)
            || !is_mark && options.allow_service_annotation.iter().any(matches)
    };
    let (sent, kept): (Vec<_>, Vec<_>) =
        (source.metadata().annotations().iter()).partition(|(key, _)| is_allowed(key));
    // Such an annotation cannot just be left out: a load balancer that was meant to be internal would be public.
    let is_for_load_balancers = |key: &str| {
        let key = key.to_lowercase();
        LOAD_BALANCER_WORDS.iter().any(|word| key.contains(word))
    };
    match kept.iter().find(|(key, _)| is_for_load_balancers(key)) {
        Some((key, _)) if source.spec().r#type() == "LoadBalancer" => Err(format!(
            "The operator has not allowed the annotation {key:?} (--allow-service-annotation)."
        )),
        _ => Ok(Map::from_iter(sent)),
    }
}
