//! Tracks the addresses that the tenant's pods hold. They come from the host, since a tenant can write any
//! address into a virtual pod's status.

use std::collections::HashMap;

use serde::Deserialize;

use crate::{api::Key, object::Object};

#[derive(Default)]
pub(super) struct PodIps {
    of_pod: HashMap<Key, Vec<Box<str>>>,
    /// A pod that has gone can be seen to hold an address for a moment after the next pod has got it.
    holders: HashMap<Box<str>, usize>,
}

impl PodIps {
    pub fn contains(&self, ip: &str) -> bool {
        self.holders.contains_key(ip)
    }

    /// Records a host pod's new state, and returns the addresses that it has gained or lost.
    pub fn update(&mut self, key: &Key, pod: Option<&Object>) -> Vec<Box<str>> {
        let held = match pod.filter(|pod| !pod.has_ended) {
            Some(pod) if pod.lacks_status => return Vec::new(),
            pod => pod.map(held_by).unwrap_or_default(),
        };
        if self.of_pod.get(key).map_or(&[][..], Vec::as_slice) == held {
            return Vec::new();
        }
        let mut changed = self.of_pod.remove(key).unwrap_or_default();
        for ip in &changed {
            if let Some(count) = self.holders.remove(ip).filter(|count| *count > 1) {
                self.holders.insert(ip.clone(), count - 1);
            }
        }
        for ip in &held {
            *self.holders.entry(ip.clone()).or_default() += 1;
        }
        changed.extend(held.iter().cloned());
        if !held.is_empty() {
            self.of_pod.insert(key.clone(), held);
        }
        changed
    }
}

/// A pod on the host's network shows its node's addresses, which are not the tenant's.
fn held_by(pod: &Object) -> Vec<Box<str>> {
    #[derive(Deserialize)]
    struct PodIp {
        ip: Box<str>,
    }
    let ips: Vec<PodIp> = pod.pick(&["status", "podIPs"]).unwrap_or_default();
    let node_ip: Option<Box<str>> = pod.pick(&["status", "hostIP"]);
    match ips.iter().any(|it| Some(&it.ip) == node_ip.as_ref()) {
        true => Vec::new(),
        false => Vec::from_iter(ips.into_iter().map(|it| it.ip)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{cluster::pods::STRATEGY, object::Raw};

    #[test]
    fn an_address_is_the_tenants_only_while_a_live_pod_holds_it() {
        let status =
            |phase, ip| json!({"phase": phase, "hostIP": "10.0.0.1", "podIPs": [{"ip": ip}]});
        let mut ips = PodIps::default();
        for (pod, status, changed, held) in [
            ("a", json!({"phase": "Pending"}), "", ""),
            ("a", status("Running", "10.1.0.5"), "10.1.0.5", "10.1.0.5"),
            ("a", status("Running", "10.1.0.5"), "", "10.1.0.5"),
            ("on-the-node", status("Running", "10.0.0.1"), "", "10.1.0.5"),
            ("b", status("Running", "10.1.0.5"), "10.1.0.5", "10.1.0.5"),
            ("a", Value::Null, "10.1.0.5", "10.1.0.5"),
            ("b", status("Succeeded", "10.1.0.5"), "10.1.0.5", ""),
        ] {
            let (key, text) = (Key::named(pod), json!({"status": status}).to_string());
            let stored = Object::new(
                key.clone(),
                &Raw::parse(text.as_bytes()).unwrap(),
                STRATEGY,
                None,
            );
            let found = ips.update(&key, (!status.is_null()).then_some(&stored));
            assert_eq!(found.join(" "), changed, "{pod} {status}");
            let all = ["10.0.0.1", "10.1.0.5"]
                .into_iter()
                .filter(|ip| ips.contains(ip));
            assert_eq!(String::from_iter(all), held, "{pod} {status}");
        }
    }
}
