//! Checks the translation, the plan and the admission of a Service, and the plan for `default/kubernetes`.

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    admission::decide::{Request, decide},
    api_service::{self, Objects},
    plan::{NO_ADDRESS, plan},
    translate::translate,
};
use crate::{
    Planner, ServiceType,
    api::{Key, Service, View},
    copied::Snapshot,
    fixtures::{self, now, summary, with},
    object::marks,
    plan::Plan,
};

fn planner() -> Planner {
    let mut planner = fixtures::planner();
    planner.options.allow_service_type = vec![ServiceType::LoadBalancer];
    planner.options.allow_external_ip = vec!["192.0.2.0/24".parse().unwrap()];
    planner.options.allow_service_annotation = vec!["metallb.io/*".into(), "pod-syncer/*".into()];
    planner
}

fn source() -> Value {
    json!({
        "metadata": {"name": "db", "namespace": "shop", "uid": "v1", "resourceVersion": "5"},
        "spec": {
            "type": "ClusterIP", "clusterIP": "10.96.0.7", "clusterIPs": ["10.96.0.7"], "ipFamilyPolicy": "SingleStack",
            "ports": [{"port": 80}], "selector": {"release": "db"},
        },
    })
}

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn at(ip: &str) -> Value {
    spec(json!({"clusterIP": ip, "clusterIPs": [ip]}))
}

fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

fn with_snapshot<T>(
    source: Option<&Value>,
    on_host: Option<&Value>,
    read: impl FnOnce(&Snapshot) -> T,
) -> T {
    read(&Snapshot {
        planner: &planner(),
        key: &Key::new("shop", "db"),
        source,
        on_host,
        is_live: true,
        owner: None,
    })
}

fn planned(source: Option<&Value>, on_host: Option<&Value>) -> Plan {
    with_snapshot(source, on_host, |snapshot| plan(snapshot, now()))
}

fn copy_of(source: &Value) -> Value {
    planned(Some(source), None).actions.pop().unwrap().body
}

#[test]
fn what_reaches_outside_the_cluster_needs_consent() {
    let balanced = |patch| with(spec(json!({"type": "LoadBalancer"})), patch);
    let internal = || {
        annotated(
            "service.beta.kubernetes.io/aws-load-balancer-internal",
            "true",
        )
    };
    for (patch, expected) in [
        (json!({}), "a copy"),
        (at("None"), "no copy"),
        (spec(json!({"type": "ExternalName"})), "no copy"),
        (spec(json!({"type": "NodePort"})), "--allow-service-type"),
        (spec(json!({"type": "Future"})), "--allow-service-type"),
        (balanced(json!({})), "a copy"),
        (spec(json!({"externalIPs": ["192.0.2.1"]})), "a copy"),
        (
            spec(json!({"externalIPs": ["192.0.2.1", "10.96.0.1"]})),
            "--allow-external-ip",
        ),
        (
            spec(json!({"externalIPs": ["192.0.2.01"]})),
            "--allow-external-ip",
        ),
        (
            balanced(spec(json!({"loadBalancerIP": "203.0.113.1"}))),
            "--allow-external-ip",
        ),
        (balanced(internal()), "--allow-service-annotation"),
        (
            balanced(annotated("kube-vip.io/loadbalancerIPs", "a")),
            "--allow-service-annotation",
        ),
        (
            balanced(annotated("metallb.io/address-pool", "a")),
            "a copy",
        ),
        (
            balanced(annotated("prometheus.io/scrape", "true")),
            "a copy",
        ),
        (internal(), "a copy"),
    ] {
        let outcome = match translate(&planner(), Service::of(&with(source(), patch.clone()))) {
            Ok(Some(_)) => "a copy".into(),
            Ok(None) => "no copy".into(),
            Err(why) => why,
        };
        assert!(outcome.contains(expected), "{patch}: {outcome}");
    }
}

#[test]
fn a_copy_selects_its_own_namespace_and_has_only_allowed_annotations() {
    let annotations = json!({"metallb.io/a": "1", "other": "1", marks::RESERVED: "1", "service.kubernetes.io/topology-mode": "Auto"});
    let source = with(
        source(),
        json!({"metadata": {"labels": {"pool": "public"}, "annotations": annotations}}),
    );

    let copy = translate(&planner(), Service::of(&source))
        .unwrap()
        .unwrap()
        .into_json();

    let names = planner().names;
    let selector = json!({names.host_label("release"): "db", marks::NAMESPACE: "shop", marks::MANAGED_BY: "vc"});
    assert_eq!(copy["spec"]["selector"], selector);
    let sent = json!({"metallb.io/a": "1", "service.kubernetes.io/topology-mode": "Auto"});
    assert_eq!(copy["metadata"], json!({"name": "", "annotations": sent}));
    let without = copy_of(&with(source, spec(json!({"selector": null}))));
    assert_eq!(without["spec"]["selector"], Value::Null);
}

#[test]
fn each_state_of_a_service_and_its_copy_has_its_writes() {
    let same = || Some(json!({}));
    let reserved = |seconds_ago, version: &str| {
        let time = now() - SignedDuration::from_secs(seconds_ago);
        Some(annotated(marks::RESERVED, &format!("{time}/{version}")))
    };
    let edited = || Some(spec(json!({"ports": [{"port": 81}]})));
    let ingress = |it: Value| json!({"status": {"loadBalancer": {"ingress": [it]}}});
    let balanced = |patch| Some(with(spec(json!({"type": "LoadBalancer"})), patch));
    let [plain, with_mode] = [
        json!({"ip": "192.0.2.1"}),
        json!({"ip": "192.0.2.1", "ipMode": "VIP"}),
    ]
    .map(ingress);
    let node_port = spec(json!({"ports": [{"port": 80, "nodePort": 30080}]}));
    let no_address = json!({"status": {"conditions": [{"type": NO_ADDRESS}]}});
    for (what, of_source, of_copy, expected) in [
        ("at rest", same(), same(), ""),
        ("edited", edited(), same(), "Update host"),
        ("deleted", None, same(), "Delete host, confirm"),
        (
            "past the webhook",
            same(),
            None,
            "Status virtual, Create host, confirm",
        ),
        (
            "given its address at last",
            Some(no_address),
            same(),
            "Status virtual",
        ),
        (
            "made again past the webhook",
            Some(at("10.96.0.8")),
            same(),
            "Status virtual, Delete host, confirm",
        ),
        (
            "a port added past the webhook",
            balanced(node_port),
            same(),
            "Status virtual, Update host, confirm",
        ),
        (
            "refused",
            Some(spec(json!({"type": "NodePort"}))),
            None,
            "Status virtual, SyncRefused, confirm",
        ),
        ("headless", Some(at("None")), None, ""),
        (
            "now a name",
            Some(spec(json!({"type": "ExternalName"}))),
            same(),
            "Delete host, confirm",
        ),
        ("being created", None, reserved(1, ""), ""),
        (
            "being made again",
            Some(at("10.96.0.8")),
            reserved(1, ""),
            "",
        ),
        (
            "never stored",
            None,
            reserved(11, ""),
            "Delete host, confirm",
        ),
        ("being edited", edited(), reserved(1, "5"), ""),
        (
            "stored since the webhook",
            edited(),
            reserved(1, "4"),
            "Update host",
        ),
        (
            "deleted during an edit",
            None,
            reserved(1, "5"),
            "Delete host, confirm",
        ),
        (
            "a load balancer is ready",
            balanced(json!({})),
            balanced(plain.clone()),
            "Status virtual",
        ),
        (
            "a load balancer has gone",
            balanced(plain.clone()),
            balanced(json!({})),
            "Status virtual",
        ),
        (
            "one server has ipMode",
            balanced(with_mode),
            balanced(plain.clone()),
            "",
        ),
        (
            "no longer a load balancer",
            same(),
            balanced(plain),
            "Update host",
        ),
    ] {
        let copy = of_copy.map(|patch| with(copy_of(&source()), patch));
        let source = of_source.map(|patch| with(source(), patch));
        assert_eq!(
            summary(&planned(source.as_ref(), copy.as_ref())),
            expected,
            "{what}"
        );
    }
}

fn request(object: &Value, old: Option<&Value>, is_dry_run: bool) -> Request {
    let request = json!({"uid": "r1", "namespace": "shop", "object": object, "oldObject": old, "dryRun": is_dry_run});
    Request::from_review(json!({"request": request})).unwrap()
}

#[test]
fn the_host_is_written_before_a_request_is_stored_only_to_allocate() {
    let unallocated = || spec(json!({"clusterIP": null, "clusterIPs": null}));
    let (same, balanced) = (|| Some(json!({})), || spec(json!({"type": "LoadBalancer"})));
    let leaving = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}});
    let foreign = json!({"metadata": {"labels": null, "annotations": null}});
    for (what, patch, old, of_copy, expected) in [
        ("new", unallocated(), None, None, "Create host"),
        ("called again", json!({}), None, same(), "Update host"),
        (
            "over a leftover",
            unallocated(),
            None,
            same(),
            "Delete host, Create host",
        ),
        (
            "while a load balancer is removed",
            unallocated(),
            None,
            Some(leaving),
            "409",
        ),
        (
            "a stranger has the name",
            unallocated(),
            None,
            Some(foreign),
            "403",
        ),
        (
            "not allowed",
            spec(json!({"type": "NodePort"})),
            None,
            None,
            "403",
        ),
        (
            "an invalid name",
            json!({"metadata": {"name": "a/b"}}),
            None,
            None,
            "",
        ),
        (
            "a new port",
            spec(json!({"ports": [{"port": 81}]})),
            same(),
            same(),
            "dry run: Update host",
        ),
        (
            "replaced",
            unallocated(),
            same(),
            same(),
            "dry run: Update host",
        ),
        (
            "replaced while headless",
            unallocated(),
            Some(at("None")),
            None,
            "",
        ),
        ("a new type", balanced(), same(), same(), "Update host"),
        (
            "a second family",
            spec(json!({"ipFamilyPolicy": "PreferDualStack"})),
            same(),
            same(),
            "Update host",
        ),
        (
            "no longer a name",
            unallocated(),
            Some(unallocated()),
            None,
            "Create host",
        ),
    ] {
        let old = old.map(|patch| with(source(), patch));
        let request = request(&with(source(), patch), old.as_ref(), false);
        let copy = of_copy.map(|patch| with(copy_of(&source()), patch));
        let decision = with_snapshot(Some(request.service.json()), copy.as_ref(), |it| {
            decide(&request, it, now())
        });
        let outcome = decision.map_or_else(
            |denial| denial.code.to_string(),
            |decision| {
                let changes_selector = |it: &crate::Action| !it.body["spec"]["selector"].is_null();
                assert!(!decision.writes.iter().any(changes_selector), "{what}");
                let plan = Plan {
                    actions: decision.writes,
                    ..Plan::default()
                };
                format!(
                    "{}{}",
                    if decision.is_dry_run { "dry run: " } else { "" },
                    summary(&plan)
                )
            },
        );
        assert_eq!(outcome, expected, "{what}");
    }
}

#[test]
fn a_request_may_not_displace_the_copy_of_another_service() {
    let service = with(source(), json!({"metadata": {"uid": "mine"}}));
    let moved = with(service.clone(), at("10.96.9.9"));
    for (old, copy, stored, expected) in [
        (None, &service, None, ""),
        (None, &service, Some("other"), "AlreadyExists"),
        (Some(&service), &service, Some("other"), ""),
        (Some(&service), &moved, Some("mine"), ""),
        (Some(&service), &moved, Some("other"), "Conflict"),
        (Some(&service), &moved, None, "Conflict"),
    ] {
        let request = request(&service, old, false);
        let is_checked = request.may_displace(Service::of(copy));
        let denial = request.check_stored(stored).err().filter(|_| is_checked);
        let reason = denial.map(|it| it.reason).unwrap_or_default();
        assert_eq!(reason, expected, "{} {stored:?}", old.is_some());
    }
}

#[test]
fn an_edit_leaves_the_copy_with_the_selector_of_the_stored_service() {
    let edited = with(
        source(),
        spec(json!({"type": "LoadBalancer", "selector": {"release": "new"}})),
    );
    let request = request(&edited, Some(&source()), false);
    let copy = with(
        copy_of(&source()),
        spec(json!({"selector": {marks::NAMESPACE: "other"}})),
    );

    let decision = with_snapshot(Some(&edited), Some(&copy), |it| decide(&request, it, now()));

    let written = with(copy, decision.unwrap().writes.remove(0).body);
    assert_eq!(
        written["spec"]["selector"],
        copy_of(&source())["spec"]["selector"]
    );
}

#[test]
fn the_answer_gives_the_service_a_name_and_what_the_host_has_allocated() {
    let ports = json!([{"name": "a", "port": 1}, {"name": "b", "port": 2}]);
    let mut sent = json!({"metadata": {"generateName": "db-"}, "spec": {"type": "LoadBalancer", "ports": ports}});
    let allocated = json!({
        "type": "LoadBalancer", "clusterIP": "10.96.0.7", "clusterIPs": ["10.96.0.7", "fd00::7"],
        "ipFamilies": ["IPv4", "IPv6"], "ipFamilyPolicy": "PreferDualStack", "healthCheckNodePort": 30003,
        "ports": [{"name": "a", "port": 1, "nodePort": 30001}, {"name": "b", "port": 2, "nodePort": 30002}],
    });
    let copy = with(
        spec(allocated.clone()),
        spec(json!({"loadBalancerClass": "the-hosts"})),
    );
    let request = request(&sent, None, false);

    let answer = request.answer(Ok(Some(Service::from_json(copy))));

    let patch = BASE64_STANDARD
        .decode(answer["response"]["patch"].as_str().unwrap())
        .unwrap();
    json_patch::patch(
        &mut sent,
        &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap(),
    )
    .unwrap();
    assert_eq!(sent["spec"], allocated);
    assert_eq!(sent["metadata"]["name"], request.key().name());
    assert!(
        request
            .key()
            .name()
            .strip_prefix("db-")
            .is_some_and(|it| it.len() == 5)
    );
}

#[test]
fn the_api_servers_service_gets_an_address_that_leads_to_it() {
    let [first, named, own] = ["10.96.0.1", "10.96.0.20", "10.96.0.30"].map(at);
    let plan = |api: &str, are_ranges_known: bool, objects: &Objects| {
        let mut planner = planner();
        planner.options.api_address = api.parse().ok();
        planner.host_service_ranges =
            are_ranges_known.then(|| vec!["10.96.0.0/16".parse().unwrap()]);
        api_service::plan(&planner, objects, None)
    };
    let outside = "192.0.2.1:6443";
    let copy = with(
        plan(outside, true, &Objects::default())
            .actions
            .remove(0)
            .body,
        own.clone(),
    );
    let none = &Value::Null;
    for (what, api, are_ranges_known, [source, named, copy], expected) in [
        (
            "the server's own",
            "",
            true,
            [&first, &named, none],
            "Delete virtual, Create virtual",
        ),
        ("right", "", true, [&named, &named, none], ""),
        ("missing", "", true, [none, &named, none], "Create virtual"),
        ("no host Service", "", true, [&first, none, none], ""),
        (
            "ranges that may not fit",
            "",
            false,
            [&first, &named, none],
            "",
        ),
        (
            "another cluster IP",
            "10.96.0.30:443",
            true,
            [&own, none, none],
            "",
        ),
        (
            "another port",
            "10.96.0.30:6443",
            true,
            [&first, none, none],
            "SyncRefused",
        ),
        (
            "outside",
            outside,
            true,
            [&first, none, none],
            "Create host",
        ),
        (
            "outside, with a copy",
            outside,
            true,
            [&first, none, &copy],
            "Create host, Delete virtual, Create virtual",
        ),
        (
            "no longer outside",
            "",
            true,
            [&named, &named, &copy],
            "Delete host, confirm",
        ),
    ] {
        let objects = Objects {
            source: source.clone(),
            named: named.clone(),
            copy: copy.clone(),
            ..Objects::default()
        };
        assert_eq!(
            summary(&plan(api, are_ranges_known, &objects)),
            expected,
            "{what}"
        );
    }
}
