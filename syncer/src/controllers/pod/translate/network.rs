//! How a pod finds the virtual API server, its Services and its own name.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};

use serde_json::{Value, json};

use super::each_container;
use crate::{
    controllers::pod::Snapshot,
    object::{address::Resource, json::Json, marks::cut},
};

/// The volume and the init container that write `/etc/hosts`.
const HOSTS: &str = "pod-syncer-hosts";

pub(super) fn connect(
    snapshot: &Snapshot,
    tenant: &Value,
    api_service: Option<&Value>,
    spec: &mut Value,
) {
    let options = &snapshot.planner.options;
    let domain = &options.cluster_domain;
    let api = options
        .api_address
        .or_else(|| Some(SocketAddr::new(cluster_ip(api_service?)?, 443)));
    if let Some(api) = api {
        let names = [
            &format!("kubernetes.default.svc.{domain}"),
            "kubernetes",
            "kubernetes.default",
            "kubernetes.default.svc",
        ];
        spec.at("hostAliases")
            .list()
            .push(json!({"ip": api.ip(), "hostnames": names}));
    }
    link_services(snapshot, tenant, api, spec);
    if let Some(server) = dns_address(snapshot).filter(|_| uses_cluster_dns(spec)) {
        use_dns_server(server, tenant.namespace(), domain, spec);
    }
    if spec["hostname"].text().is_empty() {
        spec.put(
            "hostname",
            cut(tenant.name(), 63)
                .replace('.', "-")
                .trim_end_matches('-'),
        );
    }
    // On the host a subdomain would give the pod a full name in the host namespace.
    if let Some(subdomain) = spec
        .unset("subdomain")
        .as_str()
        .filter(|_| spec["hostNetwork"] != true)
    {
        let full_name = format!(
            "{}.{subdomain}.{}.svc.{domain}",
            spec["hostname"].text(),
            tenant.namespace()
        );
        rewrite_hosts_file(&full_name, &options.hosts_image, spec);
    }
}

pub(super) fn uses_cluster_dns(spec: &Value) -> bool {
    match spec["dnsPolicy"].text() {
        "ClusterFirstWithHostNet" => true,
        "ClusterFirst" | "" => spec["hostNetwork"] != true,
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
        .or_else(|| cluster_ip(&service()?))
}

fn cluster_ip(service: &Value) -> Option<IpAddr> {
    service["spec"]["clusterIP"].text().parse().ok()
}

/// What a kubelet does for `ClusterFirst`: the cluster's settings, then the pod's own.
fn use_dns_server(server: IpAddr, namespace: &str, domain: &str, spec: &mut Value) {
    let mut config = spec.unset("dnsConfig");
    let searches = vec![
        json!(format!("{namespace}.svc.{domain}")),
        json!(format!("svc.{domain}")),
        json!(domain),
    ];
    for (field, mut list, limit) in [
        ("nameservers", vec![json!(server)], 3),
        ("searches", searches, 32),
    ] {
        let own: Vec<Value> = config[field]
            .items()
            .iter()
            .filter(|own| !list.contains(own))
            .cloned()
            .collect();
        list.extend(own);
        list.truncate(limit);
        config.put(field, list);
    }
    if config["options"].item("name", "ndots").is_none() {
        config
            .at("options")
            .list()
            .push(json!({"name": "ndots", "value": "5"}));
    }
    spec.put("dnsConfig", config);
    spec.put("dnsPolicy", "None");
}

/// The variables that a kubelet derives from Services. The host's would name the host's Services.
fn link_services(snapshot: &Snapshot, tenant: &Value, api: Option<SocketAddr>, spec: &mut Value) {
    let mut variables = BTreeMap::new();
    if spec["enableServiceLinks"] != false {
        for service in snapshot
            .around
            .virtual_objects(Resource::SERVICE, &format!("{}/", tenant.namespace()))
        {
            if let Some(ip) = cluster_ip(&service) {
                link(
                    service.name(),
                    ip,
                    service["spec"]["ports"].items(),
                    &mut variables,
                );
            }
        }
    }
    if let Some(api) = api {
        link(
            "kubernetes",
            api.ip(),
            &[json!({"name": "https", "port": api.port()})],
            &mut variables,
        );
    }
    spec.put("enableServiceLinks", false);
    each_container(spec, "", &mut |container| {
        // They go first, so that the container's own can expand them.
        let mut own = container.unset("env");
        let links = variables
            .iter()
            .filter(|(name, _)| own.item("name", name).is_none());
        let mut env: Vec<Value> = links
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        env.append(own.list());
        container.put("env", env);
    });
}

fn link(service: &str, ip: IpAddr, ports: &[Value], variables: &mut BTreeMap<String, String>) {
    let upper = |name: &str| name.to_uppercase().replace('-', "_");
    let service = upper(service);
    let mut set =
        |suffix: &str, value: String| drop(variables.insert(format!("{service}_{suffix}"), value));
    set("SERVICE_HOST", ip.to_string());
    for (index, port) in ports.iter().enumerate() {
        let Some(number) = port["port"]
            .as_u64()
            .and_then(|number| u16::try_from(number).ok())
        else {
            continue;
        };
        let protocol = port["protocol"].as_str().unwrap_or("TCP");
        let url = format!(
            "{}://{}",
            protocol.to_lowercase(),
            SocketAddr::new(ip, number)
        );
        if index == 0 {
            set("SERVICE_PORT", number.to_string());
            set("PORT", url.clone());
        }
        if let Some(name) = port["name"].as_str() {
            set(&format!("SERVICE_PORT_{}", upper(name)), number.to_string());
        }
        let stem = format!("PORT_{number}_{protocol}");
        set(&stem, url);
        set(&format!("{stem}_PROTO"), protocol.to_lowercase());
        set(&format!("{stem}_PORT"), number.to_string());
        set(&format!("{stem}_ADDR"), ip.to_string());
    }
}

/// Only the running pod knows its address, so an init container adds the full name to its line.
fn rewrite_hosts_file(full_name: &str, image: &str, spec: &mut Value) {
    let mount = json!({"name": HOSTS, "mountPath": "/etc/hosts", "subPath": "hosts"});
    // An ephemeral container cannot mount a subpath.
    for path in ["initContainers/*", "containers/*"] {
        spec.each(path, &mut |container| {
            if container["volumeMounts"]
                .item("mountPath", "/etc/hosts")
                .is_none()
            {
                container.at("volumeMounts").list().push(mount.clone());
            }
        });
    }
    // Requests equal limits, so that a Guaranteed pod stays one.
    let resources = json!({"cpu": "30m", "memory": "32Mi"});
    let writer = json!({
        "name": HOSTS,
        "image": image,
        "command": ["sh", "-c", r#"sed -E "s/^([0-9a-f.:]+[[:space:]]+)$1\$/\1$2 $1/" /etc/hosts > /hosts/hosts"#, "sh", spec["hostname"], full_name],
        "volumeMounts": [{"name": HOSTS, "mountPath": "/hosts"}],
        "resources": {"requests": resources, "limits": resources},
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": spec["securityContext"]["runAsUser"].as_i64().filter(|user| *user != 0).unwrap_or(65534),
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    });
    spec.at("initContainers").list().insert(0, writer);
    spec.at("volumes")
        .list()
        .push(json!({"name": HOSTS, "emptyDir": {}}));
}
