//! Plans a namespace's ConfigMap of service links.

use serde_json::Value;

use crate::{
    Action,
    api::{json::digest, *},
    cluster::service_links::variables::{self, Variables},
    object::{Names, marks},
    plan::Plan,
};

/// A ConfigMap holds at most this much. Names count too, as they do in etcd and in a process's environment.
const MOST_BYTES: usize = 1 << 20;
/// Ports with more JSON than this would exceed `MOST_BYTES` as variables, and so need not be read.
pub(super) const MOST_PORT_BYTES: usize = 5 * MOST_BYTES;

pub(super) fn over_the_limit() -> String {
    format!(
        "The variables for this namespace's Services are over the limit of {} MiB. Set enableServiceLinks: false on the pod.",
        MOST_BYTES >> 20
    )
}

pub(super) fn address(names: &Names, namespace: &str) -> Address {
    Address::on_host(Resource::CONFIG_MAP, &names.links_name(namespace))
}

/// Returns the ConfigMap, or `None` if the Services have no variables. An error is shown to the tenant.
pub(super) fn desired(
    names: &Names,
    namespace: &str,
    services: impl Iterator<Item = Service>,
) -> Result<Option<ConfigMap>, String> {
    let (mut all, mut bytes) = (Variables::new(), 0);
    for service in services {
        let Some(ip) = variables::cluster_ip(&service) else {
            continue;
        };
        for (name, value) in variables::of_service(service.name(), ip, service.spec().ports()) {
            bytes += name.len() + value.len();
            all.insert(name, value);
        }
        if bytes > MOST_BYTES {
            return Err(over_the_limit());
        }
    }
    if all.is_empty() {
        return Ok(None);
    }
    let mut object = ConfigMap::from_json(Resource::CONFIG_MAP.named(&names.links_name(namespace)));
    object.set_data(Map::from_iter(all));
    let content = digest(&object[ConfigMap::DATA].json().to_string(), 32);
    (object.metadata_mut().labels_mut()).insert(marks::OWNER, names.cluster.as_str());
    object.annotate(marks::LINKS, namespace);
    object.annotate(marks::CONTENT, content);
    Ok(Some(object))
}

pub(super) fn content(object: Option<&ConfigMap>) -> Option<&str> {
    object?.annotation(marks::CONTENT)
}

/// Plans the write that turns `current` into `desired`. Only the metadata of `current` is read.
pub(super) fn plan(
    address: Address,
    desired: Option<ConfigMap>,
    current: Option<&Value>,
    plan: &mut Plan,
) {
    let is_current = content(desired.as_ref()) == content(current.map(ConfigMap::of));
    plan.actions
        .extend(match (desired.map(View::into_json), current) {
            (None, Some(current)) => Some(Action::delete(address, current)),
            (Some(desired), None) => Some(Action::create(address, desired)),
            (Some(desired), Some(current)) if !is_current => {
                Some(Action::replace(address, current, desired))
            }
            _ => None,
        });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Purpose;

    fn service(name: &str, ip: &str, ports: Value) -> Service {
        Service::from_json(
            json!({"metadata": {"name": name}, "spec": {"clusterIP": ip, "ports": ports}}),
        )
    }

    fn for_services(
        services: impl IntoIterator<Item = Service>,
    ) -> Result<Option<ConfigMap>, String> {
        desired(&Names::new("vc", "host"), "shop", services.into_iter())
    }

    #[test]
    fn it_holds_a_kubelets_variables() {
        let ports = json!([{"name": "dns-udp", "port": 53, "protocol": "UDP"}]);
        let services = [
            service("my-db", "fd00::3", ports.clone()),
            service("headless", "None", ports),
        ];
        let expected = json!({
            "MY_DB_SERVICE_HOST": "fd00::3",
            "MY_DB_SERVICE_PORT": "53",
            "MY_DB_SERVICE_PORT_DNS_UDP": "53",
            "MY_DB_PORT": "udp://[fd00::3]:53",
            "MY_DB_PORT_53_UDP": "udp://[fd00::3]:53",
            "MY_DB_PORT_53_UDP_PROTO": "udp",
            "MY_DB_PORT_53_UDP_PORT": "53",
            "MY_DB_PORT_53_UDP_ADDR": "fd00::3",
        });
        assert_eq!(
            for_services(services).unwrap().unwrap().json()["data"],
            expected
        );
    }

    #[test]
    fn it_follows_the_services() {
        let with = |ip| for_services([service("db", ip, json!([{"port": 80}]))]).unwrap();
        for (desired, current, expected) in [
            ("None", "None", None),
            ("10.0.0.1", "None", Some(Purpose::Create)),
            ("10.0.0.1", "10.0.0.1", None),
            ("10.0.0.2", "10.0.0.1", Some(Purpose::Update)),
            ("None", "10.0.0.1", Some(Purpose::Delete)),
        ] {
            let (mut made, stored) = (Plan::default(), with(current).map(View::into_json));
            let address = address(&Names::new("vc", "host"), "shop");
            plan(address, with(desired), stored.as_ref(), &mut made);
            assert_eq!(
                made.actions.first().map(Action::purpose),
                expected,
                "{current} to {desired}"
            );
        }
    }

    #[test]
    fn the_work_stops_at_the_limit() {
        let endless =
            (0..).map(|index| service(&format!("s{index}"), "10.0.0.1", json!([{"port": 80}])));
        let why = for_services(endless).err().unwrap();
        assert!(
            why.contains("limit of 1 MiB") && why.contains("enableServiceLinks"),
            "{why}"
        );
    }
}
