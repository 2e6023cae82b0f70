use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::{
    api::{Key, json::stamp},
    cluster::nodes::additions::Additions,
    controllers::pod::fixtures::{Story, lifecycle},
    fixtures::{now, summary, tenant, with},
};

fn cordoned(mut story: Story) -> Story {
    let additions = Additions {
        taints: vec![cordon_taint()],
        ..Additions::default()
    };
    story.cluster.steering = Arc::new([(Key::named("n1"), Arc::new(additions))].into());
    story
}

fn virtually(mut story: Story) -> Story {
    story.planner.options.scheduler = Scheduler::Virtual;
    story.planner.options.allow_scheduler = vec!["hosts".into()];
    story
}

fn on(node: &str) -> Value {
    json!({"spec": {"nodeName": node}})
}

fn replacing(uid: &str) -> Value {
    json!({"metadata": {"annotations": {marks::REPLACING: uid}}})
}

fn seconds_old(seconds: u64) -> Value {
    json!({"metadata": {"creationTimestamp": stamp(now() - Duration::from_secs(seconds))}})
}

#[test]
fn at_most_once_only_a_host_pod_that_has_no_node_is_replaced() {
    let sent = || Story::sent(tenant());
    let again = |age| {
        cordoned(sent())
            .on_virtual(replacing("h0"))
            .on_host(seconds_old(age))
    };
    for (case, story, expected) in [
        ("nothing steers it", sent(), ""),
        (
            "made after the cordon",
            cordoned(Story::new(tenant())).send(),
            "",
        ),
        ("made before it", cordoned(sent()), "Record virtual"),
        (
            "bound by the tenant",
            sent().on_virtual(on("n1")),
            "Record virtual",
        ),
        (
            "the scheduler is virtual now",
            virtually(sent()),
            "Record virtual",
        ),
        ("it runs", cordoned(Story::running(tenant())), ""),
        (
            "let go of",
            sent().on_virtual(replacing("h1")),
            "Delete host",
        ),
        (
            "gone",
            sent().on_virtual(replacing("h1")).host_deleted(),
            "Create host",
        ),
        ("just replaced", again(4), ""),
        ("and a moment later", again(5), "Record virtual"),
    ] {
        let made = story.plan(lifecycle);
        let purposes = summary(&made);
        assert!(
            purposes.starts_with(expected) && made.actions.is_empty() == expected.is_empty(),
            "{case}: {purposes}"
        );
    }

    let release = || sent().on_virtual(replacing("h1"));
    let delete = &release().plan(lifecycle).actions[0];
    assert!(delete.body["preconditions"]["resourceVersion"].is_string());
    let outrun = summary(&release().on_host(on("n1")).plan(lifecycle));
    assert!(outrun.starts_with("Bind virtual"), "{outrun}");
}

#[test]
fn a_virtually_scheduled_pod_goes_only_where_the_hosts_scheduler_could_put_it() {
    let owner = json!({"metadata": {"ownerReferences": [{"uid": "set", "controller": true}]}});
    let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
    let taint = |effect| json!({"taints": [{"key": "a", "effect": effect}]});
    let owned = |age| with(owner.clone(), seconds_old(age));
    for (pod, node, is_ours, expected) in [
        (
            json!({"spec": {"nodeName": null}}),
            json!({}),
            true,
            &[][..],
        ),
        (
            json!({"spec": {"nodeName": null, "schedulerName": "hosts"}}),
            json!({}),
            true,
            &["Create"],
        ),
        (json!({}), taint("PreferNoSchedule"), true, &["Create"]),
        (tolerant, taint("NoSchedule"), true, &["Create"]),
        (seconds_old(99), taint("NoExecute"), true, &["PodRefused"]),
        (
            owned(19),
            json!({"unschedulable": true}),
            true,
            &["PodRefused"],
        ),
        (
            owned(20),
            json!({"unschedulable": true}),
            true,
            &["Fail", "PodRefused"],
        ),
        (owned(19), json!({}), false, &["PodRefused"]),
        (owned(20), json!({}), false, &["Fail", "PodRefused"]),
    ] {
        let mut story = virtually(Story::new(with(with(tenant(), on("n1")), pod.clone())));
        let host_node = json!({"metadata": {"name": "n1"}, "spec": node});
        story.cluster.host_objects.push((Resource::NODE, host_node));
        story.cluster.forbids_nodes = !is_ours;
        let made = story.plan(lifecycle);
        let purposes = made
            .actions
            .iter()
            .map(|action| format!("{:?}", action.purpose));
        let reasons = made
            .warnings
            .iter()
            .map(|warning| warning.reason.to_owned());
        assert_eq!(
            Vec::from_iter(purposes.chain(reasons)),
            expected,
            "{pod} on {node}"
        );
    }
}

#[test]
fn what_the_virtual_scheduler_has_judged_is_not_sent() {
    let judged = json!({"spec": {
        "nodeSelector": {"a": "b"},
        "affinity": {"podAntiAffinity": {}},
        "topologySpreadConstraints": [{"topologyKey": "zone"}],
    }});
    let story = virtually(Story::new(with(with(tenant(), on("n1")), judged.clone()))).send();
    assert_eq!(story.host()["spec"]["nodeName"], "n1");
    for field in judged["spec"].as_object().unwrap().keys() {
        assert!(story.host()["spec"][field].is_null(), "{field}");
    }
}
