//! Lets a pod find the virtual API server, its Services and its own name.

use std::net::{IpAddr, SocketAddr};

use super::hosts_file;
use crate::{
    Planner,
    api::*,
    cluster::{
        mounts::Mount,
        service_links::{
            self,
            variables::{self, Variables, cluster_ip},
        },
    },
    controllers::pod::Snapshot,
    object::marks::truncate,
};

pub(super) fn connect(snapshot: &Snapshot, virtual_pod: &Pod, spec: &mut PodSpec) {
    let options = &snapshot.planner.options;
    let domain = &options.cluster_domain;
    let api = api_address(snapshot);
    if let Some(api) = api {
        let names: [&str; 4] = [
            &format!("kubernetes.default.svc.{domain}"),
            "kubernetes",
            "kubernetes.default",
            "kubernetes.default.svc",
        ];
        spec.host_aliases_mut().push(build!(HostAlias {
            ip: api.ip().to_string(),
            hostnames: names
        }));
    }
    link_services(snapshot, virtual_pod, api, spec);
    if let Some(server) = dns_address(snapshot).filter(|_| uses_cluster_dns(spec)) {
        use_dns_server(server, virtual_pod.namespace(), domain, spec);
    }
    if spec.hostname().is_empty() {
        spec.set_hostname(
            truncate(virtual_pod.name(), 63)
                .replace('.', "-")
                .trim_end_matches('-'),
        );
    }
    // On the host a subdomain would give the pod a full name in the host namespace.
    let subdomain = spec.take(PodSpec::SUBDOMAIN);
    if let Some(subdomain) = subdomain
        .non_empty()
        .filter(|_| spec.host_network() != Some(true))
    {
        let full_name = format!(
            "{}.{subdomain}.{}.svc.{domain}",
            spec.hostname(),
            virtual_pod.namespace()
        );
        if !options.no_hosts_rewrite {
            hosts_file::rewrite(&full_name, &options.hosts_image, spec);
        }
    }
}

pub(super) fn uses_cluster_dns(spec: &PodSpec) -> bool {
    match spec.dns_policy() {
        "ClusterFirstWithHostNet" => true,
        "ClusterFirst" | "" => spec.host_network() != Some(true),
        _ => false,
    }
}

pub(super) fn api_address(snapshot: &Snapshot) -> Option<SocketAddr> {
    let Planner { options, names, .. } = snapshot.planner;
    (options.api_address).or_else(|| Some((service_ip(snapshot, &names.cluster)?, 443).into()))
}

pub(super) fn dns_address(snapshot: &Snapshot) -> Option<IpAddr> {
    let Planner { options, names, .. } = snapshot.planner;
    (options.dns_address).or_else(|| service_ip(snapshot, &names.dns_service()))
}

fn service_ip(snapshot: &Snapshot, name: &str) -> Option<IpAddr> {
    let service = snapshot.cluster.host_object(Resource::SERVICE, name)?;
    cluster_ip(Service::of(&service))
}

/// Does what a kubelet does for `ClusterFirst`: lists the cluster's DNS settings, then the pod's own.
fn use_dns_server(server: IpAddr, namespace: &str, domain: &str, spec: &mut PodSpec) {
    let mut config = spec.take(PodSpec::DNS_CONFIG);
    let searches = vec![
        format!("{namespace}.svc.{domain}"),
        format!("svc.{domain}"),
        domain.into(),
    ];
    for (field, clusters, limit) in [
        (PodDnsConfig::NAMESERVERS, vec![server.to_string()], 3),
        (PodDnsConfig::SEARCHES, searches, 32),
    ] {
        let own = config[field].iter().map(|own| own.read().to_owned());
        let own = own.filter(|own| !clusters.contains(own));
        let list: Vec<String> = clusters.iter().cloned().chain(own).take(limit).collect();
        config.put(field, list);
    }
    if config
        .options()
        .find(PodDnsConfigOption::NAME, "ndots")
        .is_none()
    {
        config.options_mut().push(build!(PodDnsConfigOption {
            name: "ndots",
            value: "5"
        }));
    }
    spec.set_dns_config(config);
    spec.set_dns_policy("None");
}

/// Gives the containers [service links](service_links). The API server's are given even if links are off.
fn link_services(
    snapshot: &Snapshot,
    virtual_pod: &Pod,
    api: Option<SocketAddr>,
    spec: &mut PodSpec,
) {
    let config_map = service_links::are_enabled(spec).then(|| {
        build!(EnvFromSource {
            config_map_ref: build!(ConfigMapEnvSource {
                name: snapshot.planner.names.links_name(virtual_pod.namespace()),
                optional: true
            })
        })
    });
    let of_api = api.map_or_else(Variables::new, variables::of_api_server);
    let is_in_source = |source: &EnvFromSource, variable: &str| {
        let (resource, name) = match source.config_map_ref().name() {
            "" => (Resource::SECRET, source.secret_ref().name()),
            name => (Resource::CONFIG_MAP, name),
        };
        let key = Key::new(virtual_pod.namespace(), name);
        (variable.strip_prefix(source.prefix())).is_some_and(|end| {
            snapshot
                .cluster
                .has_api_server_variable(&Mount { resource, key }, end)
        })
    };
    spec.set_enable_service_links(false);
    for (list, _) in CONTAINER_LISTS {
        // The original containers still have the tenant's names for their `envFrom` sources.
        for (container, original) in spec.each(list).zip(virtual_pod.spec()[list].iter()) {
            if let Some(config_map) = &config_map {
                container.env_from_mut().push_front(config_map);
            }
            // The API server's variables go first, so that the container's own variables can expand them.
            let own = container.env().by(EnvVar::NAME);
            let env: Vec<EnvVar> = (of_api.iter())
                .filter(|(name, _)| !own.contains(name))
                .filter(|(name, _)| !original.env_from().iter().any(|it| is_in_source(it, name)))
                .map(|(name, value)| {
                    build!(EnvVar {
                        name: name.as_str(),
                        value: value.as_str()
                    })
                })
                .chain(container.env().iter().cloned())
                .collect();
            container.set_env(env);
        }
    }
}
