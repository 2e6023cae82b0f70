//! How a pod finds the virtual API server, its Services and its own name.

use std::net::{IpAddr, SocketAddr};

use crate::{
    controllers::{
        links::{
            self,
            variables::{self, Variables, cluster_ip},
        },
        pod::{CONTAINER_LISTS, REGULAR_AND_INIT, Snapshot},
    },
    object::{address::Resource, api::*, marks::cut},
};

/// The volume and the init container that write `/etc/hosts`.
const HOSTS: &str = "pod-syncer-hosts";

pub(super) fn connect(
    snapshot: &Snapshot,
    virtual_pod: &Pod,
    api_service: Option<&Service>,
    spec: &mut PodSpec,
) {
    let options = &snapshot.planner.options;
    let domain = &options.cluster_domain;
    let api = options
        .api_address
        .or_else(|| Some(SocketAddr::new(cluster_ip(api_service?)?, 443)));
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
            cut(virtual_pod.name(), 63)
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
        rewrite_hosts_file(&full_name, &options.hosts_image, spec);
    }
}

pub(super) fn uses_cluster_dns(spec: &PodSpec) -> bool {
    match spec.dns_policy() {
        "ClusterFirstWithHostNet" => true,
        "ClusterFirst" | "" => spec.host_network() != Some(true),
        _ => false,
    }
}

pub(super) fn dns_address(snapshot: &Snapshot) -> Option<IpAddr> {
    let service = || {
        snapshot
            .around
            .host_object(Resource::SERVICE, &snapshot.planner.names.dns_service())
    };
    snapshot
        .planner
        .options
        .dns_address
        .or_else(|| cluster_ip(Service::of(&service()?)))
}

/// What a kubelet does for `ClusterFirst`: the cluster's settings, then the pod's own.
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

/// Gives the containers [service links](links). A pod that has them off still gets the API server's.
fn link_services(
    snapshot: &Snapshot,
    virtual_pod: &Pod,
    api: Option<SocketAddr>,
    spec: &mut PodSpec,
) {
    let config_map = links::are_enabled(spec).then(|| {
        build!(EnvFromSource {
            config_map_ref: build!(ConfigMapEnvSource {
                name: snapshot.planner.names.links_name(virtual_pod.namespace()),
                optional: true
            })
        })
    });
    let of_api = api.map_or_else(Variables::new, |api| {
        let port = build!(ServicePort {
            name: "https",
            port: i64::from(api.port())
        });
        variables::of_service(
            "kubernetes",
            api.ip(),
            build!(ServiceSpec { ports: [port] }).ports(),
        )
    });
    spec.set_enable_service_links(false);
    for (list, _) in CONTAINER_LISTS {
        for container in spec.each(list) {
            if let Some(config_map) = &config_map {
                container.env_from_mut().push_front(config_map);
            }
            // They go first, so that the container's own can expand them.
            let own = container.env().by(EnvVar::NAME);
            let env: Vec<EnvVar> = (of_api.iter())
                .filter(|(name, _)| !own.contains(name))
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

/// Only the running pod knows its address, so an init container adds the full name to its line.
fn rewrite_hosts_file(full_name: &str, image: &str, spec: &mut PodSpec) {
    const PATH: &str = "/etc/hosts";
    const SCRIPT: &str =
        r#"sed -E "s/^([0-9a-f.:]+[[:space:]]+)$1\$/\1$2 $1/" /etc/hosts > /hosts/hosts"#;
    let mount = build!(VolumeMount {
        name: HOSTS,
        mount_path: PATH,
        sub_path: "hosts"
    });
    // An ephemeral container cannot mount a subpath.
    for list in REGULAR_AND_INIT {
        for container in spec.each(list) {
            if container
                .volume_mounts()
                .find(VolumeMount::MOUNT_PATH, PATH)
                .is_none()
            {
                container.volume_mounts_mut().push(&mount);
            }
        }
    }
    // Requests equal limits, so that a Guaranteed pod stays one.
    let resources: Map<Any> = [("cpu", "30m"), ("memory", "32Mi")]
        .into_iter()
        .map(|(name, amount)| (name, Any::from_json(amount.into())))
        .collect();
    let user = spec.security_context().run_as_user();
    let writer = build!(Container {
        name: HOSTS,
        image: image,
        command: ["sh", "-c", SCRIPT, "sh", spec.hostname(), full_name],
        volume_mounts: [build!(VolumeMount {
            name: HOSTS,
            mount_path: "/hosts"
        })],
        resources: build!(ResourceRequirements {
            requests: &resources,
            limits: &resources
        }),
        security_context: build!(SecurityContext {
            run_as_non_root: true,
            run_as_user: user.filter(|user| *user != 0).unwrap_or(65534),
            allow_privilege_escalation: false,
            read_only_root_filesystem: true,
            capabilities: build!(Capabilities { drop: ["ALL"] }),
            seccomp_profile: build!(SeccompProfile {
                r#type: "RuntimeDefault"
            }),
        }),
    });
    spec.init_containers_mut().push_front(writer);
    spec.volumes_mut().push(build!(Volume {
        name: HOSTS,
        empty_dir: build!(EmptyDirVolumeSource {})
    }));
}
