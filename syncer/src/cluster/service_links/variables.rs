//! Derives the environment variables of one Service, as a kubelet does.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};

use serde_json::Value;

use crate::{Planner, api::*};

pub(crate) type Variables = BTreeMap<String, String>;

/// Returns `None` for a headless or ExternalName Service, which has no variables.
pub(crate) fn cluster_ip(service: &Service) -> Option<IpAddr> {
    service.spec().cluster_ip().parse().ok()
}

pub(crate) fn of_service(name: &str, ip: IpAddr, ports: &List<ServicePort>) -> Variables {
    let upper = |name: &str| name.to_uppercase().replace('-', "_");
    let (service, mut variables) = (upper(name), Variables::new());
    let mut set =
        |suffix: &str, value: String| drop(variables.insert(format!("{service}_{suffix}"), value));
    set("SERVICE_HOST", ip.to_string());
    for (index, port) in ports.iter().enumerate() {
        let Some(number) = port.port().and_then(|number| u16::try_from(number).ok()) else {
            continue;
        };
        let protocol = port[ServicePort::PROTOCOL].non_empty().unwrap_or("TCP");
        let url = format!(
            "{}://{}",
            protocol.to_lowercase(),
            SocketAddr::new(ip, number)
        );
        if index == 0 {
            set("SERVICE_PORT", number.to_string());
            set("PORT", url.clone());
        }
        if let Some(name) = port[ServicePort::NAME].non_empty() {
            set(&format!("SERVICE_PORT_{}", upper(name)), number.to_string());
        }
        let stem = format!("PORT_{number}_{protocol}");
        set(&stem, url);
        set(&format!("{stem}_PROTO"), protocol.to_lowercase());
        set(&format!("{stem}_PORT"), number.to_string());
        set(&format!("{stem}_ADDR"), ip.to_string());
    }
    variables
}

/// Returns the variables of the `kubernetes` Service, for a virtual API server at this address.
pub(crate) fn of_api_server(address: SocketAddr) -> Variables {
    let port = build!(ServicePort {
        name: "https",
        port: i64::from(address.port())
    });
    of_service(
        "kubernetes",
        address.ip(),
        build!(ServiceSpec { ports: [port] }).ports(),
    )
}

/// Returns the keys of a ConfigMap or Secret that are a suffix of a name from [`of_api_server`]. In a
/// container's `envFrom`, such a key can override that variable.
pub(crate) fn api_keys(planner: &Planner, source: Option<&Value>) -> Vec<String> {
    let anywhere = SocketAddr::from(([0; 4], 443));
    let names = of_api_server(planner.options.api_address.unwrap_or(anywhere));
    let keys = source
        .into_iter()
        .flat_map(|source| ConfigMap::of(source).data().field_names());
    let is_suffix = |key: &&str| names.keys().any(|name| name.ends_with(key));
    keys.filter(is_suffix).map(String::from).collect()
}
