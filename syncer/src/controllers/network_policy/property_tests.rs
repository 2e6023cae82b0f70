//! Compares random policies with their copies, by an evaluator that shares no code with the translation.

use std::net::IpAddr;

use fastrand::Rng;
use ipnet::IpNet;
use serde_json::{Value, json};

use super::tests::{API_IP, api_service, planner, translated};
use crate::{
    api::json::Json,
    object::{Names, marks},
};

const SEEDS: u64 = 1000;
const NAME: &str = "kubernetes.io/metadata.name";
const RANGES: [&str; 10] = [
    "0.0.0.0/0",
    "10.0.0.0/8",
    "10.96.0.0/12",
    "10.244.0.0/16",
    "10.244.1.0/24",
    "192.0.2.0/24",
    "192.0.2.0/25",
    "192.0.2.128/25",
    "::/0",
    "2001:db8::/32",
];
/// These addresses belong to no pod. Each range holds a different set of them.
const OUTSIDE: [&str; 9] = [
    "8.8.8.8",
    "10.1.1.1",
    "10.97.0.1",
    "10.244.0.200",
    "10.244.1.200",
    "192.0.2.1",
    "192.0.2.200",
    "2001:db8::1",
    "fd00::1",
];
const POD_KEYS: [&str; 4] = ["app", "release", marks::NAMESPACE, marks::MANAGED_BY];
const VALUES: [&str; 5] = ["shop", "bank", "vc", "other", "control-plane"];
const PORTS: [(&str, i64); 5] = [
    ("TCP", 80),
    ("UDP", 53),
    ("TCP", 443),
    ("TCP", 2379),
    ("TCP", 6443),
];

/// One end of a connection, as one cluster sees it. An address that is no pod's has null labels.
#[derive(Clone, Debug)]
struct End {
    ip: IpAddr,
    labels: Value,
    namespace_labels: Value,
}

fn matches(selector: &Value, labels: &Value) -> bool {
    let mut pairs = selector["matchLabels"].entries();
    pairs.all(|(key, value)| labels[key] == *value)
        && selector["matchExpressions"].items().iter().all(|it| {
            let value = &labels[it["key"].text()];
            match it["operator"].text() {
                "In" => it["values"].items().contains(value),
                "NotIn" => !it["values"].items().contains(value),
                operator => value.is_null() == (operator == "DoesNotExist"),
            }
        })
}

fn holds(range: &str, ip: IpAddr) -> bool {
    range.parse::<IpNet>().unwrap().contains(&ip)
}

/// One policy, in the namespace of this name.
struct Evaluator<'a>(&'a Value, &'a str);

impl Evaluator<'_> {
    fn is_local(&self, pod: &End) -> bool {
        pod.namespace_labels[NAME] == self.1
    }

    fn selects(&self, pod: &End) -> bool {
        self.is_local(pod) && matches(&self.0["podSelector"], &pod.labels)
    }

    /// Network plugins differ on whether an `ipBlock` applies to pods, which `by_address` chooses.
    fn allows(
        &self,
        [rules, peers]: [&str; 2],
        end: &End,
        port: (&str, i64),
        by_address: bool,
    ) -> bool {
        let is_port = |it: &Value| {
            let first = it["port"].as_i64();
            let is_number = first.is_some_and(|first| {
                (first..=it["endPort"].as_i64().unwrap_or(first)).contains(&port.1)
            });
            let is_name = it["port"] == "http" && port.1 == 80;
            it["protocol"] == port.0 && (it["port"].is_null() || is_number || is_name)
        };
        let is_peer = |it: &Value| match (&it["ipBlock"], &it["namespaceSelector"]) {
            (Value::Null, _) if end.labels.is_null() => false,
            (Value::Null, Value::Null) => {
                self.is_local(end) && matches(&it["podSelector"], &end.labels)
            }
            (Value::Null, namespaces) => {
                matches(namespaces, &end.namespace_labels)
                    && matches(&it["podSelector"], &end.labels)
            }
            (block, _) => {
                (by_address || end.labels.is_null())
                    && holds(block["cidr"].text(), end.ip)
                    && !(block["except"].items().iter()).any(|it| holds(it.text(), end.ip))
            }
        };
        self.0[rules].items().iter().any(|rule| {
            let (ports, peers) = (rule["ports"].items(), rule[peers].items());
            (ports.is_empty() || ports.iter().any(is_port))
                && (peers.is_empty() || peers.iter().any(is_peer))
        })
    }
}

struct Generator(Rng);

impl Generator {
    fn some<T: Copy>(&mut self, choices: &[T], most: usize) -> Vec<T> {
        let count = self.0.usize(..=most);
        self.0.choose_multiple(choices.iter().copied(), count)
    }

    fn list(&mut self, most: usize, mut item: impl FnMut(&mut Self) -> Value) -> Vec<Value> {
        (0..self.0.usize(..=most)).map(|_| item(self)).collect()
    }

    fn labels(&mut self, keys: &[&str], most: usize) -> Value {
        let keys = self.some(keys, most).into_iter();
        Value::from_iter(keys.map(|key| (key, self.0.choice(VALUES).unwrap())))
    }

    fn selector(&mut self, keys: &[&str]) -> Value {
        let expressions = self.list(1, |it| {
            let key = it.0.choice(keys);
            match it
                .0
                .choice(["In", "NotIn", "Exists", "DoesNotExist"])
                .unwrap()
            {
                operator @ ("In" | "NotIn") => {
                    let values = it.0.choose_multiple(VALUES, 2);
                    json!({"key": key, "operator": operator, "values": values})
                }
                operator => json!({"key": key, "operator": operator}),
            }
        });
        let most = self.0.usize(..=1);
        json!({"matchLabels": self.labels(keys, most), "matchExpressions": expressions})
    }

    fn peer(&mut self) -> Value {
        let (pods, namespaces) = (self.selector(&POD_KEYS), self.selector(&[NAME, "team"]));
        match self.0.u8(..5) {
            0 => json!({"podSelector": pods}),
            1 => json!({"namespaceSelector": namespaces}),
            2 => json!({"podSelector": pods, "namespaceSelector": namespaces}),
            _ => {
                let cidr = self.0.choice(RANGES).unwrap();
                let inside =
                    Vec::from_iter(RANGES.into_iter().filter(|it| is_strictly_inside(it, cidr)));
                json!({"ipBlock": {"cidr": cidr, "except": self.some(&inside, 2)}})
            }
        }
    }

    fn rules(&mut self, peers: &str) -> Vec<Value> {
        let ports = [
            json!({"protocol": "TCP", "port": "http"}),
            json!({"protocol": "UDP", "port": 53}),
            json!({"protocol": "TCP", "port": 443}),
            json!({"protocol": "TCP", "port": 2000, "endPort": 7000}),
            json!({"protocol": "TCP"}),
        ];
        let ports = ports.each_ref();
        self.list(
            3,
            |it| json!({"ports": it.some(&ports, 2), peers: it.list(2, Self::peer)}),
        )
    }

    fn pod(&mut self, namespace_labels: &Value) -> End {
        End {
            ip: [10, 244, self.0.u8(..2), self.0.u8(1..100)].into(),
            labels: self.labels(&POD_KEYS, 4),
            namespace_labels: namespace_labels.clone(),
        }
    }
}

fn is_strictly_inside(inner: &str, outer: &str) -> bool {
    let [inner, outer] = [inner, outer].map(|it| it.parse::<IpNet>().unwrap());
    inner != outer && outer.contains(&inner)
}

/// Returns a virtual pod as the host sees it. A scenario checks that real host pods have these labels.
fn on_host(pod: &End, names: &Names) -> End {
    let own =
        (pod.labels.entries()).map(|(key, value)| (names.host_label(key).into(), value.clone()));
    let of_namespace = (pod.namespace_labels.entries())
        .map(|(key, value)| (names.namespace_label(key), value.clone()));
    let mut labels = Value::from_iter(own.chain(of_namespace));
    labels[marks::NAMESPACE] = pod.namespace_labels[NAME].clone();
    labels[marks::MANAGED_BY] = names.cluster.as_str().into();
    End {
        ip: pod.ip,
        labels,
        namespace_labels: json!({NAME: names.host_namespace}),
    }
}

fn address(ip: &str) -> End {
    End {
        ip: ip.parse().unwrap(),
        labels: Value::Null,
        namespace_labels: Value::Null,
    }
}

#[test]
fn a_copy_allows_what_its_policy_does_within_the_cluster_and_the_ranges_and_nothing_else() {
    for seed in 0..SEEDS {
        let mut random = Generator(Rng::with_seed(seed));
        let listed = random.some(&RANGES, 3);
        let is_listed = |end: &End| listed.iter().any(|range| holds(range, end.ip));
        let planner = planner(&listed, |_| {});
        let policy = json!({
            "podSelector": random.selector(&POD_KEYS),
            "ingress": random.rules("from"),
            "egress": random.rules("to"),
        });
        let (copy, message) = translated(&planner, &api_service(), policy.clone());
        let case = format!("seed {seed}, with {listed:?}:\n{policy}\n{copy}\n");
        let (tenants, hosts) = (Evaluator(&policy, "shop"), Evaluator(&copy, "host"));

        let mut pods = Vec::new();
        for name in ["shop", "bank"] {
            let mut labels = random.labels(&["team"], 1);
            labels[NAME] = name.into();
            pods.extend([(); 3].map(|()| random.pod(&labels)));
        }
        // These pods are other clusters', and have the same labels as the tenant's where they can.
        let others = [Names::new("other", "host"), Names::new("vc", "elsewhere")];
        let strangers = Vec::from_iter(
            (others.iter()).flat_map(|names| pods.iter().map(|pod| on_host(pod, names))),
        );
        let pairs = Vec::from_iter(pods.iter().map(|pod| (pod, on_host(pod, &planner.names))));
        let api_pod = End {
            labels: json!({"app": "control-plane"}),
            ..random.pod(&json!({NAME: "host"}))
        };

        for (pod, host_pod) in &pairs {
            assert_eq!(
                hosts.selects(host_pod),
                tenants.selects(pod),
                "{case}{pod:?}"
            );
        }
        assert!(
            !strangers
                .iter()
                .chain([&api_pod])
                .any(|pod| hosts.selects(pod)),
            "{case}"
        );
        for direction @ [rules, peers] in [["ingress", "from"], ["egress", "to"]] {
            for peer in copy[rules]
                .items()
                .iter()
                .flat_map(|rule| rule[peers].items())
            {
                let block = &peer["ipBlock"];
                let mut except = block["except"].items().iter();
                assert!(
                    except.all(|it| is_strictly_inside(it.text(), block["cidr"].text())),
                    "{case}"
                );
            }
            for port in PORTS {
                let what = |end: &End| format!("{case}{rules} {port:?} {end:?}");
                let asks = |end: &End, by_address| tenants.allows(direction, end, port, by_address);
                let gets = |end: &End, by_address| hosts.allows(direction, end, port, by_address);
                for (pod, host_pod) in &pairs {
                    assert_eq!(gets(host_pod, false), asks(pod, false), "{}", what(pod));
                    assert_eq!(
                        gets(host_pod, true),
                        asks(pod, is_listed(pod)),
                        "{}",
                        what(pod)
                    );
                }
                for pod in &strangers {
                    // The tenant's cluster knows such a pod only by its address.
                    let seen = address(&pod.ip.to_string());
                    assert!(!gets(pod, false), "{}", what(pod));
                    assert_eq!(
                        gets(pod, true),
                        is_listed(pod) && asks(&seen, true),
                        "{}",
                        what(pod)
                    );
                }
                for end in OUTSIDE.map(address) {
                    let is_asked = asks(&end, true);
                    assert_eq!(
                        gets(&end, true),
                        is_asked && is_listed(&end),
                        "{}",
                        what(&end)
                    );
                    let is_lost = is_asked && !is_listed(&end);
                    assert!(!is_lost || !message.is_empty(), "{}", what(&end));
                }
                let service = address(API_IP);
                let expected = match rules {
                    "egress" => {
                        let asks_for =
                            |number| tenants.allows(direction, &service, ("TCP", number), true);
                        port == ("TCP", 6443) && (asks_for(443) || asks_for(6443))
                    }
                    _ => asks(&service, true),
                };
                assert_eq!(gets(&api_pod, false), expected, "{}", what(&api_pod));
            }
        }
    }
}
