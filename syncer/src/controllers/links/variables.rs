//! The variables of one Service.

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};

use crate::object::api::*;

pub(crate) type Variables = BTreeMap<String, String>;

/// `None` for a headless or external Service, which has no variables.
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
