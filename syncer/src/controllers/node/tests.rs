use std::time::Duration;

use serde_json::{Value, json};

use super::{Snapshot, csi, mirror};
use crate::{
    NodeMode, Planner, Side,
    api::{View, json::Json},
    cluster::nodes::{Usage, may_be_named},
    fixtures::{now, planner, summary, with},
    object::marks,
    plan::{Plan, Write},
};

const IN_USE: Usage = Usage {
    hosts_pods: true,
    has_bound_pods: true,
    lingers_for: None,
};

/// Holds one node as both clusters have it.
struct Fixture {
    planner: Planner,
    host: Option<Value>,
    tenant: Option<Value>,
    usage: Usage,
}

impl Fixture {
    fn new() -> Self {
        let host = json!({
            "metadata": {"name": "n1", "labels": {"pool": "a"}},
            "spec": {"providerID": "one", "taints": [{"key": "gpu", "effect": "NoSchedule"}]},
            "status": {
                "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": "1"}],
                "images": [{"names": ["theirs"]}],
            },
        });
        Self {
            planner: planner(),
            host: Some(host),
            tenant: None,
            usage: IN_USE,
        }
    }

    fn mirrored() -> Self {
        Self::new().settled()
    }

    fn changed(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn on_host(self, patch: Value) -> Self {
        self.changed(|fixture| {
            fixture.host = Some(with(fixture.host.take().unwrap_or_default(), patch))
        })
    }

    fn on_virtual(self, patch: Value) -> Self {
        self.changed(|fixture| {
            fixture.tenant = Some(with(fixture.tenant.take().unwrap_or_default(), patch))
        })
    }

    fn used(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    fn decide(&self, decide: impl FnOnce(&Snapshot, &mut Plan)) -> Plan {
        let nodes = [self.host.as_ref(), self.tenant.as_ref()];
        let snapshot = Snapshot::new(&self.planner, "n1", nodes, self.usage, now());
        let mut plan = Plan::default();
        decide(&snapshot, &mut plan);
        plan
    }

    fn settled(mut self) -> Self {
        for _ in 0..10 {
            let Some(action) = self.decide(mirror::plan).actions.pop() else {
                return self;
            };
            self = match (action.side(), action.verb) {
                (Side::Host, _) => self.on_host(action.body),
                (_, Write::Create) => Self {
                    tenant: Some(action.body),
                    ..self
                },
                _ => self.on_virtual(action.body),
            };
        }
        panic!(
            "it never comes to rest: {:?}",
            self.decide(mirror::plan).actions
        );
    }

    fn labels(&self, keys: [&str; 3]) -> [Option<&str>; 3] {
        keys.map(|key| self.tenant.as_ref().unwrap().label(key))
    }
}

fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

/// Returns a node that the conformance suite created `age` seconds ago.
fn test_node(age: u64) -> Value {
    json!({
        "metadata": {
            "name": "e2e-fake-node-a",
            "creationTimestamp": now() - Duration::from_secs(age),
        },
        "spec": {"unschedulable": true},
    })
}

#[test]
fn a_taint_that_follows_from_a_condition_is_shown_only_with_the_condition() {
    let ready = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    let not_ready = json!({"spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}});
    for (status, is_hosts, is_shown) in [
        ("True", true, false),
        ("True", false, false),
        ("False", true, true),
        ("False", false, true),
    ] {
        let node = Fixture::mirrored().on_host(ready(status)).settled();
        let node = match is_hosts {
            true => node.on_host(not_ready.clone()),
            false => node.on_virtual(not_ready.clone()),
        };
        let taints = node.settled().tenant.unwrap()["spec"]["taints"].to_string();
        assert_eq!(
            taints.contains("not-ready"),
            is_shown,
            "{status} {is_hosts}"
        );
    }
}

#[test]
fn a_tenants_condition_stays_and_one_that_the_host_loses_goes() {
    let having = |types: &[&str]| {
        let conditions = types.iter().map(|it| json!({"type": it, "status": "True"}));
        json!({"status": {"conditions": Value::from_iter(conditions)}})
    };
    let node = Fixture::mirrored()
        .on_host(having(&["Ready", "Hosts"]))
        .settled();

    let node = node
        .on_virtual(having(&["Own", "Ready", "Hosts", "DiskPressure"]))
        .settled();
    let node = node.on_host(having(&["Ready", "New"])).settled();

    let conditions = node.tenant.unwrap()["status"]["conditions"].take();
    let types = conditions
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["type"].text());
    assert_eq!(Vec::from_iter(types), ["Own", "Ready", "New"]);
}

#[test]
fn a_nodes_life() {
    let unused = Usage::default();
    let lingering = Usage {
        lingers_for: Some(Duration::from_secs(5)),
        ..unused
    };
    let bound = Usage {
        has_bound_pods: true,
        ..unused
    };
    let gone = || Fixture::mirrored().changed(|fixture| fixture.host = None);
    let tenants = |node| {
        Fixture::new()
            .used(unused)
            .changed(|fixture| fixture.host = None)
            .on_virtual(node)
    };
    let all_shown = |fixture: &mut Fixture| fixture.planner.options.node_mode = NodeMode::All;
    let on_host = |patch| Fixture::mirrored().on_host(patch);
    let heartbeat = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "2"});
    let not_ready = json!({"type": "Ready", "status": "False"});
    let forged = labels(json!({marks::CONTROLLED_BY: marks::CONTROLLER}));
    let named = |name: &str| json!({"metadata": {"name": name}});
    let future = json!({"metadata": {"creationTimestamp": "2031-01-01T00:00:00Z"}});
    let cases = [
        ("runs a pod", Fixture::new(), "Create virtual"),
        ("runs none", Fixture::new().used(unused), ""),
        (
            "runs none, all nodes shown",
            Fixture::new().used(unused).changed(all_shown),
            "Create virtual",
        ),
        (
            "a heartbeat",
            on_host(json!({"status": {"conditions": [heartbeat]}})),
            "",
        ),
        (
            "not ready",
            on_host(json!({"status": {"conditions": [not_ready]}})),
            "Status virtual",
        ),
        (
            "another machine",
            on_host(json!({"spec": {"providerID": "two"}})),
            "Delete virtual, Create virtual",
        ),
        (
            "given its pod CIDR",
            on_host(json!({"spec": {"podCIDR": "10.0.0.0/24"}})),
            "Update virtual",
        ),
        ("lingering", Fixture::mirrored().used(lingering), ""),
        (
            "long unused",
            Fixture::mirrored().used(unused),
            "Delete virtual",
        ),
        ("gone on the host", gone().used(lingering), "Delete virtual"),
        ("gone on the host, a pod bound", gone().used(bound), ""),
        (
            "forged, to read a host node",
            Fixture::new().used(bound).on_virtual(forged),
            "",
        ),
        (
            "the tenant's, under a host node's name",
            Fixture::new().on_virtual(named("n1")),
            "NodeNameTaken",
        ),
        (
            "the tenant's, and old",
            tenants(with(test_node(9999), named("virtual-kubelet"))),
            "",
        ),
        (
            "a test node, perhaps under a minute old",
            tenants(test_node(60)),
            "",
        ),
        (
            "a test node, past its grace",
            tenants(test_node(61)),
            "Expire virtual",
        ),
        (
            "a test node from the future",
            tenants(with(test_node(0), future)),
            "",
        ),
        (
            "mirrored, under a test node's name",
            on_host(json!({"spec": {"unschedulable": true}}))
                .settled()
                .on_virtual(test_node(99)),
            "",
        ),
    ];
    for (case, fixture, expected) in cases {
        assert_eq!(summary(&fixture.decide(mirror::plan)), expected, "{case}");
    }
}

#[test]
fn an_unused_node_stays_for_what_the_tenant_has_added_and_for_nothing_automatic() {
    let annotation = |key: &str| json!({"metadata": {"annotations": {key: "1"}}});
    let label = |key: &str| labels(json!({key: "1"}));
    let taint = |key: &str| json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}});
    for (addition, stays) in [
        (label("disk"), true),
        (label("node-role.kubernetes.io/worker"), true),
        (annotation("example.com/rack"), true),
        (taint("mine"), true),
        (taint("node.kubernetes.io/out-of-service"), true),
        (json!({"spec": {"unschedulable": true}}), true),
        (json!({}), false),
        (label("beta.kubernetes.io/os"), false),
        (label(marks::MANAGED_BY), false),
        (annotation("node.alpha.kubernetes.io/ttl"), false),
        (annotation(marks::ADOPTED_AT), false),
        (annotation(marks::MANAGED_LABELS), false),
        (taint("node.kubernetes.io/unreachable"), false),
    ] {
        let unused = |change: fn(&mut Fixture)| {
            let fixture = Fixture::new().changed(change).settled();
            fixture.on_virtual(addition.clone()).used(Usage::default())
        };
        let placeholder = unused(|fixture| {
            (fixture.planner.options.node_mode, fixture.host) = (NodeMode::Placeholder, None);
        });
        let deselected = unused(|fixture| {
            fixture.planner.options.node_selector = Some("pool=b".parse().unwrap());
        });
        let gone = unused(|_| {}).changed(|fixture| fixture.host = None);
        for (case, fixture, stays) in [
            ("mirrored", unused(|_| {}), stays),
            ("a placeholder", placeholder, stays),
            ("outside the selector", deselected, false),
            ("gone on the host", gone, false),
        ] {
            let plan = fixture.decide(mirror::plan);
            let expected = if stays { "" } else { "Delete virtual" };
            assert_eq!(summary(&plan), expected, "{case}, with {addition}");
        }
    }
}

#[test]
fn a_node_is_deleted_only_as_it_was_seen() {
    let seen = || Fixture::mirrored().on_virtual(json!({"metadata": {"resourceVersion": "7"}}));
    let replaced = seen().on_host(json!({"spec": {"providerID": "two"}}));
    for fixture in [seen().used(Usage::default()), replaced] {
        let delete = &fixture.decide(mirror::plan).actions[0];
        assert_eq!(delete.body["preconditions"]["resourceVersion"], "7");
    }
}

#[test]
fn one_owner_the_tenants_additions_stay_and_the_hosts_keys_follow() {
    let taints = json!([
        {"key": "mine", "effect": "NoSchedule"},
        {"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"},
    ]);
    let fixture = Fixture::mirrored()
        .on_virtual(with(
            labels(json!({"mine": "1"})),
            json!({"spec": {"taints": taints}}),
        ))
        .on_host(with(
            labels(json!({"pool": null, "zone": "z"})),
            json!({"spec": {"providerID": "two"}}),
        ))
        .settled();
    assert_eq!(
        fixture.labels(["mine", "pool", "zone"]),
        [Some("1"), None, Some("z")]
    );
    let node = fixture.tenant.unwrap();
    assert_eq!(
        node["spec"]["taints"]
            .items()
            .iter()
            .map(|taint| taint["key"].text())
            .collect::<Vec<_>>(),
        ["mine", "gpu"]
    );
    assert_eq!(
        (
            node["spec"]["providerID"].text(),
            node["status"].get("images")
        ),
        ("two", None)
    );
}

#[test]
fn only_listed_prefixes_are_written_back() {
    let fixture = Fixture::new()
        .changed(|fixture| fixture.planner.options.node_write_back = vec!["team/".into()])
        .on_host(labels(json!({"team/old": "1"})))
        .settled();
    let fixture = fixture
        .on_virtual(labels(
            json!({"team/old": null, "team/new": "1", "pool": "forged"}),
        ))
        .settled();
    assert_eq!(
        fixture.host.as_ref().unwrap()["metadata"]["labels"],
        json!({"pool": "a", "team/new": "1"})
    );
    let fixture = fixture.on_host(labels(json!({"team/new": "2"}))).settled();
    assert_eq!(
        fixture.labels(["team/old", "team/new", "pool"]),
        [None, Some("2"), Some("a")]
    );
}

#[test]
fn vclusters_nodes_are_adopted() {
    for made in [
        labels(
            json!({"vcluster.loft.sh/fake-node": "true", "kubernetes.io/hostname": "fake", "mine": "1"}),
        ),
        json!({
            "metadata": {
                "labels": {"kubernetes.io/hostname": "old", "mine": "1"},
                "annotations": {marks::MANAGED_LABELS: "kubernetes.io/hostname"},
            },
        }),
    ] {
        let unused = Fixture::new().used(Usage::default());
        let kept = unused.on_virtual(made.clone()).settled();
        assert_eq!(
            kept.labels(["pool", "mine", marks::CONTROLLED_BY]),
            [None, Some("1"), Some(marks::CONTROLLER)]
        );
        let fixture = Fixture::new().on_virtual(made).settled();
        assert_eq!(
            fixture.labels(["kubernetes.io/hostname", "mine", marks::CONTROLLED_BY]),
            [None, Some("1"), Some(marks::CONTROLLER)]
        );
    }
}

#[test]
fn only_ours_a_pod_may_name_only_the_tenants_nodes() {
    for (selector, usage, expected) in [
        (None, IN_USE, true),
        (
            None,
            Usage {
                hosts_pods: false,
                ..IN_USE
            },
            false,
        ),
        (Some("pool=a"), Usage::default(), true),
        (Some("pool=b"), IN_USE, false),
    ] {
        let fixture = Fixture::new().changed(|fixture| {
            fixture.planner.options.node_selector = selector.map(|text| text.parse().unwrap())
        });
        assert_eq!(
            may_be_named(&fixture.planner.options, fixture.host.as_ref(), usage),
            expected,
            "{selector:?} {usage:?}"
        );
    }
}

#[test]
fn a_changed_driver_leaves_and_returns() {
    let with_id = |id| {
        json!({
            "metadata": {"name": "n1"},
            "spec": {"drivers": [{"name": "disk", "nodeID": id}]},
        })
    };
    let (fixture, host) = (Fixture::mirrored(), with_id("new"));
    let next = |host: &Value, tenant: Option<&Value>| {
        fixture
            .decide(|node, plan| csi::plan(node, Some(host), tenant, plan))
            .actions
            .pop()
            .map(|action| action.body)
    };
    let mut shown = next(&with_id("old"), None).unwrap();
    for expected in [json!([]), host["spec"]["drivers"].clone()] {
        shown = with(shown.clone(), next(&host, Some(&shown)).unwrap());
        assert_eq!(shown["spec"]["drivers"], expected);
    }
    assert_eq!(next(&host, Some(&shown)), None);
    assert_eq!(
        next(
            &host,
            Some(&with(
                shown,
                json!({"metadata": {"annotations": {"a": "b"}}})
            ))
        ),
        None
    );
}

#[test]
fn a_denial_stops_a_create_an_update_and_a_write_back_but_no_status_or_deletion() {
    let denying = |to: &str, fixture: Fixture| {
        let file =
            format!("{{version: 1, rules: [{{name: r, kind: Node, to: {to}, deny: Never.}}]}}");
        fixture.changed(|fixture| {
            fixture.planner.rules = crate::builtin_rules().with("f", &file).unwrap();
            fixture.planner.options.node_write_back = vec!["mine/".into()];
        })
    };
    let mirrored = || Fixture::mirrored();
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    for (to, fixture, expected) in [
        ("virtual", Fixture::new(), "RuleDenied"),
        ("virtual", mirrored(), ""),
        (
            "virtual",
            mirrored().on_host(labels(json!({"a": "b"}))),
            "RuleDenied",
        ),
        ("virtual", mirrored().on_host(unready), "Status virtual"),
        (
            "virtual",
            mirrored().used(Usage::default()),
            "Delete virtual",
        ),
        (
            "host",
            mirrored().on_virtual(labels(json!({"mine/a": "b"}))),
            "RuleDenied",
        ),
    ] {
        assert_eq!(
            summary(&denying(to, fixture).decide(mirror::plan)),
            expected
        );
    }
}

#[test]
fn a_cordon_is_the_tenants_unless_the_host_has_one() {
    let cordon = |on: bool| json!({"spec": {"unschedulable": on.then_some(true)}});
    let state = |fixture: &Fixture| {
        let node = fixture.tenant.as_ref().unwrap();
        let steers = !crate::cluster::nodes::additions::of(super::Node::of(node))
            .taints
            .is_empty();
        (node["spec"]["unschedulable"] == true, steers)
    };
    let mut fixture = Fixture::mirrored();
    for (is_hosts, on, expected) in [
        (false, true, (true, true)),
        (false, false, (false, false)),
        (true, true, (true, false)),
        (false, false, (true, false)),
        (true, false, (false, false)),
    ] {
        fixture = if is_hosts {
            fixture.on_host(cordon(on))
        } else {
            fixture.on_virtual(cordon(on))
        }
        .settled();
        assert_eq!(state(&fixture), expected, "{is_hosts} {on}");
    }
    let unused = fixture.on_virtual(cordon(true)).used(Usage::default());
    assert_eq!(summary(&unused.decide(mirror::plan)), "");
}

#[test]
fn with_a_virtual_scheduler_the_tenants_resources_stand_and_the_hosts_follow() {
    let capacity = |resources: Value| json!({"status": {"capacity": resources}});
    let fixture = Fixture::new()
        .changed(|fixture| fixture.planner.options.scheduler = crate::Scheduler::Virtual)
        .on_host(capacity(json!({"cpu": "4", "host.example/gpu": "1"})))
        .settled()
        .on_virtual(capacity(json!({"cpu": "9", "tenant.example/slots": "2"})))
        .settled()
        .on_host(capacity(json!({"host.example/gpu": null})))
        .settled();
    let status = &fixture.tenant.unwrap()["status"];
    assert_eq!(
        status["capacity"],
        json!({"cpu": "4", "tenant.example/slots": "2"})
    );
    assert_eq!(status["allocatable"], json!({"tenant.example/slots": "2"}));
}

#[test]
fn a_virtual_scheduler_is_kept_off_a_node_that_has_left_the_selector() {
    for (pool, expected) in [("a", Value::Null), ("b", json!(true))] {
        let fixture = Fixture::new().changed(|fixture| {
            fixture.planner.options.scheduler = crate::Scheduler::Virtual;
            fixture.planner.options.node_selector = Some(format!("pool={pool}").parse().unwrap());
        });
        assert_eq!(
            fixture.settled().tenant.unwrap()["spec"]["unschedulable"],
            expected
        );
    }
}
