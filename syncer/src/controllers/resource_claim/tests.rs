use serde_json::{Value, json};

use super::{
    classes,
    plan::{Pods, User, plan},
    status::FINALIZER,
};
use crate::{
    Planner, Scheduler,
    api::{json::Json, *},
    cluster::resource_claims::{Consumer, DeviceClass},
    copied::Snapshot,
    fixtures::{self, summary, terminating, with},
    object::marks,
    plan::Plan,
};

/// A host pod's name says what has become of its virtual pod.
struct ByName;

impl Pods for ByName {
    fn user(&self, on_host: &Consumer) -> User {
        match on_host.name() {
            "unbound" => User::Pending(Address::in_virtual(Resource::POD, Key::named("unbound"))),
            "strangers" | "ended" => User::Nobody,
            name => User::Bound(Key::new("shop", name), format!("v-{name}").into()),
        }
    }
}

fn planner() -> Planner {
    let mut planner = fixtures::planner();
    planner.options.allow_device_class = vec!["gpu".into()];
    planner
}

fn plan_with(planner: &Planner, source: Option<&Value>, on_host: Option<&Value>) -> Plan {
    let snapshot = Snapshot {
        planner,
        key: &Key::new("shop", "gpu"),
        source,
        on_host,
        is_live: true,
        owner: None,
    };
    plan(&snapshot, &ByName)
}

fn claim() -> Value {
    json!({
        "metadata": {"name": "gpu", "namespace": "shop", "uid": "v1", "labels": {"a": "b"}},
        "spec": {"devices": {"requests": [{"name": "r", "exactly": {"deviceClassName": "gpu"}}]}},
        "status": {},
    })
}

fn copy() -> Value {
    let mut plan = plan_with(&planner(), Some(&claim()), None);
    plan.actions.remove(0).body
}

fn allocation(device: &str) -> Value {
    let node = json!({"key": "metadata.name", "operator": "In", "values": ["n1"]});
    json!({
        "devices": {"results": [{"request": "r", "driver": "d", "pool": "p", "device": device}]},
        "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [node]}]},
    })
}

/// Returns a patch that allocates the device for these pods. Their UIDs begin with `side`.
fn allocated(side: &str, device: &str, pods: &[&str]) -> Value {
    let pod = |name| json!({"resource": "pods", "name": name, "uid": format!("{side}-{name}")});
    json!({
        "metadata": {"finalizers": [FINALIZER]},
        "status": {"allocation": allocation(device), "reservedFor": Value::from_iter(pods.iter().map(pod))},
    })
}

/// Applies the writes to the virtual claim until none is left, and returns it with their number.
fn settled(planner: &Planner, mut claim: Value, copy: &Value) -> (Value, usize) {
    for writes in 0..5 {
        let mut plan = plan_with(planner, Some(&claim), Some(copy));
        plan.actions.retain(|it| it.side() == Side::Virtual);
        let Some(action) = plan.actions.pop() else {
            return (claim, writes);
        };
        claim = with(claim, action.body);
    }
    panic!("it never comes to rest: {claim}");
}

#[test]
fn each_state_of_a_claim_and_its_copy_has_its_writes() {
    assert_eq!(copy()["spec"], claim()["spec"]);
    assert_eq!(copy().label("a"), None);
    let same = || Some(json!({}));
    let again = || Some(json!({"metadata": {"uid": "v2"}}));
    let requests = |it: Value| Some(json!({"spec": {"devices": {"requests": it}}}));
    let other_class = || requests(json!([{"name": "r", "exactly": {"deviceClassName": "tpu"}}]));
    let in_use = || with(allocated("h", "a", &["web"]), terminating(0));
    let strangers = json!({"metadata": {"annotations": {marks::OBJECT_NAME: "other"}}});
    let strangers = with(allocated("h", "a", &["web"]), strangers);
    for (what, source, on_host, expected) in [
        ("new", same(), None, "Create host"),
        ("at rest", same(), same(), ""),
        ("refused", other_class(), None, "SyncRefused"),
        ("changed by the host's admission", same(), other_class(), ""),
        ("deleted", None, same(), "Delete host, confirm"),
        (
            "being deleted",
            Some(terminating(0)),
            same(),
            "Delete host, confirm",
        ),
        (
            "being deleted, with no copy",
            Some(terminating(0)),
            None,
            "",
        ),
        ("made again", again(), same(), "Delete host, confirm"),
        (
            "made again, in use",
            again(),
            Some(in_use()),
            "HostNameTaken",
        ),
        (
            "made again and refused, in use",
            other_class().zip(again()).map(|(a, b)| with(a, b)),
            Some(in_use()),
            "SyncRefused",
        ),
        (
            "a stranger's",
            same(),
            Some(strangers.clone()),
            "HostNameTaken",
        ),
        ("a stranger's, with no source", None, Some(strangers), ""),
    ] {
        let source = source.map(|patch| with(claim(), patch));
        let on_host = on_host.map(|patch| with(copy(), patch));
        let plan = plan_with(&planner(), source.as_ref(), on_host.as_ref());
        assert_eq!(summary(&plan), expected, "{what}");
    }
}

#[test]
fn the_claim_shows_the_allocation_and_leaves_reservations_to_its_own_controller() {
    let none = || json!({});
    let shown = |pods| allocated("v", "a", pods);
    let on_host = |pods| allocated("h", "a", pods);
    for (what, before, copy_has, after, writes) in [
        ("unused", none(), none(), none(), 0),
        ("allocated", none(), on_host(&["a"]), shown(&["a"]), 2),
        (
            "shared",
            shown(&["a"]),
            on_host(&["b", "a"]),
            shown(&["a", "b"]),
            1,
        ),
        ("not bound yet", none(), on_host(&["unbound"]), none(), 0),
        ("ended here first", none(), on_host(&["ended"]), none(), 0),
        (
            "a stranger's pod",
            none(),
            on_host(&["strangers", "a"]),
            shown(&["a"]),
            2,
        ),
        (
            "reserved here first",
            shown(&["a", "b"]),
            on_host(&["a"]),
            shown(&["a", "b"]),
            0,
        ),
        ("given back", shown(&["a"]), none(), none(), 2),
        (
            "another device",
            allocated("v", "old", &["a"]),
            on_host(&["b"]),
            shown(&["b"]),
            2,
        ),
    ] {
        let (result, count) = settled(&planner(), with(claim(), before), &with(copy(), copy_has));
        let after = with(claim(), after);
        assert_eq!(
            (&result["status"], count),
            (&after["status"], writes),
            "{what}"
        );
        let finalizers = [result, after].map(|it| it["metadata"]["finalizers"].items().len());
        assert_eq!(finalizers[0], finalizers[1], "{what}");
    }
}

#[test]
fn a_claim_that_is_being_deleted_gets_no_new_reservation() {
    let claim = with(with(claim(), allocated("v", "a", &["a"])), terminating(0));
    let copy = with(copy(), allocated("h", "a", &["a", "b"]));
    assert_eq!(settled(&planner(), claim, &copy).1, 0);
}

#[test]
fn the_finalizer_for_a_later_pod_is_not_taken_for_a_repeated_write() {
    let digests = ["a", "b"].map(|pod| {
        let copy = with(copy(), allocated("h", "a", &[pod]));
        plan_with(&planner(), Some(&claim()), Some(&copy)).actions[0].digest
    });
    assert_ne!(digests[0], digests[1]);
}

#[test]
fn only_ours_the_status_shows_nothing_that_the_tenant_has_not_asked_for() {
    let mut planner = planner();
    planner.options.allow_device_config = vec!["d".into()];
    let config = |text| json!({"opaque": {"driver": "d", "parameters": {"text": text}}});
    let claim = with(
        claim(),
        json!({"spec": {"devices": {"config": [config("own")]}}}),
    );
    let mut copy = with(copy(), allocated("h", "a", &["a", "strangers"]));
    let devices = &mut copy["status"]["allocation"]["devices"];
    devices["config"] = json!([config("neighbour"), config("own")]);
    let added = json!({"request": "added", "driver": "d", "pool": "p", "device": "neighbour"});
    devices["results"].list().push(added.clone());
    copy["status"]["devices"] = json!([added, {
        "driver": "d", "pool": "p", "device": "a", "data": {"with": "neighbour"},
        "conditions": [{"type": "Ready", "message": "neighbour"}], "networkData": {"ips": ["192.0.2.1/32"]},
    }]);

    let status = settled(&planner, claim, &copy).0["status"].to_string();

    for (text, is_shown) in [
        ("neighbour", false),
        ("strangers", false),
        ("own", true),
        ("Ready", true),
        ("192.0.2.1", true),
    ] {
        assert_eq!(status.contains(text), is_shown, "{text} in {status}");
    }
}

#[test]
fn a_virtual_scheduler_is_offered_no_node_but_the_one_that_the_host_must_choose() {
    let mut planner = planner();
    planner.options.scheduler = Scheduler::Virtual;
    let local = with(copy(), allocated("h", "a", &["a"]));
    let anywhere = with(
        local.clone(),
        json!({"status": {"allocation": {"nodeSelector": null}}}),
    );
    let [local, anywhere] = [local, anywhere]
        .map(|copy| settled(&planner, claim(), &copy).0["status"]["allocation"].take());
    assert_eq!(local, allocation("a"));
    assert!(
        anywhere["nodeSelector"]
            .to_string()
            .contains("placed-by-host")
    );
}

#[test]
fn only_an_allowed_class_is_shown_and_only_our_mirror_is_touched() {
    let class = |selector| json!({"spec": {"selectors": [selector]}});
    let ours = |selector| {
        let labels = json!({"labels": {marks::CONTROLLED_BY: marks::CONTROLLER}});
        with(class(selector), json!({"metadata": labels}))
    };
    for (name, on_host, shown, expected) in [
        ("gpu", Some(class(1)), None, "Create virtual"),
        ("gpu", Some(class(1)), Some(ours(1)), ""),
        ("gpu", Some(class(2)), Some(ours(1)), "Update virtual"),
        ("gpu", None, Some(ours(1)), "Delete virtual"),
        ("gpu", Some(class(1)), Some(class(1)), ""),
        ("gpu", Some(class(2)), Some(class(1)), "ClassNameTaken"),
        ("gpu", None, Some(class(1)), ""),
        ("tpu", Some(class(1)), None, ""),
        ("tpu", Some(class(1)), Some(ours(1)), "Delete virtual"),
        ("tpu", Some(class(2)), Some(class(1)), ""),
    ] {
        let address = Address::in_virtual(Resource::DEVICE_CLASS, Key::named(name));
        let both = [&on_host, &shown].map(|it| it.as_ref().map(DeviceClass::of));
        let plan = classes::plan(&planner().options, &address, both);
        assert_eq!(summary(&plan), expected, "{name} {on_host:?} {shown:?}");
    }
}
