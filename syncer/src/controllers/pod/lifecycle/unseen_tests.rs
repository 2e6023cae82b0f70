//! Tests the lifecycle on things that no watch has shown: a host pod's end, a restore, a node that the tenant
//! has made, and a host pod that has lost its marks.

use serde_json::{Value, json};

use super::tests::{live, lost};
use crate::{
    api::json::Json,
    cluster::nodes::VirtualNode,
    controllers::pod::{
        Snapshot,
        fixtures::{Story, lifecycle},
    },
    fixtures::{exited, now, summary, tenant, terminating, with},
    object::marks,
    plan::Plan,
};

fn on_node(node: &str) -> Value {
    json!({"spec": {"nodeName": node}})
}

/// Summarizes the plan for the story's snapshot, after `change` has edited that snapshot.
fn planned(story: &Story, change: impl Fn(&mut Snapshot)) -> String {
    let plan = story.plan(|snapshot, plan: &mut Plan| {
        let mut snapshot = *snapshot;
        change(&mut snapshot);
        lifecycle(&snapshot, plan);
    });
    summary(&plan) + if plan.searches_history { "search" } else { "" }
}

#[test]
fn the_history_is_searched_wherever_it_may_know_more() {
    let new = || Story::new(tenant());
    let unmarked = json!({"metadata": {"annotations": null}});
    let mut after_a_leader = new();
    after_a_leader.planner.options.leader_elect = true;
    after_a_leader.writing_since = now();
    let mut tenants = new().on_virtual(on_node("own"));
    tenants.cluster.node = Some(VirtualNode::Tenants);
    let unconfirmed = Story {
        confirmed: false,
        ..lost(live())
    };
    let finished = live().on_host(exited(0));
    for (case, story, was_sent, expected) in [
        ("mirrored", lost(live()), false, "search"),
        ("mirrored, by the caches", unconfirmed, false, "confirm"),
        (
            "made by vcluster",
            lost(live()).on_virtual(unmarked),
            false,
            "search",
        ),
        ("last seen running", live().host_deleted(), false, "search"),
        (
            "seen to finish",
            finished.host_deleted(),
            false,
            "Status virtual, Delete virtual 0",
        ),
        (
            "failed by the tenant's side",
            lost(live()).on_virtual(json!({"status": {"phase": "Failed"}})),
            false,
            "search",
        ),
        (
            "finished",
            lost(live()).on_virtual(exited(0)),
            false,
            "Delete virtual 0",
        ),
        ("new", new(), false, "Create host"),
        ("perhaps sent", new(), true, "search"),
        (
            "perhaps sent, and deleted",
            new().on_virtual(terminating(30)),
            true,
            "search",
        ),
        (
            "perhaps sent by another leader",
            after_a_leader,
            false,
            "search",
        ),
        ("another kubelet's", tenants, true, ""),
    ] {
        let plan = planned(&story, |snapshot| {
            (snapshot.is_history_searched, snapshot.saw_deletion) = (false, false);
            snapshot.may_have_been_sent = was_sent;
        });
        assert_eq!(plan, expected, "{case}");
    }
    let watched = planned(&live().host_deleted(), |it| it.is_history_searched = false);
    assert_eq!(watched, "Fail virtual, Delete virtual 0");
}

#[test]
fn exit_codes_settle_the_phase_of_a_pod_that_is_removed_before_its_kubelet_reports_that() {
    let removed = |minute| json!({"metadata": {"deletionTimestamp": format!("2030-01-01T00:0{minute}:00Z"), "deletionGracePeriodSeconds": 0}});
    for (policy, code, removed_in_minute, phase, disrupted) in [
        ("Never", 0, 6, "Succeeded", false),
        ("OnFailure", 0, 6, "Succeeded", false),
        ("Always", 0, 4, "Succeeded", false),
        ("Always", 3, 6, "Failed", true),
        ("Never", 3, 6, "Failed", false),
        ("Never", 3, 4, "Failed", true),
        ("OnFailure", 3, 6, "Failed", true),
    ] {
        let has_exited = || {
            Story::running(with(tenant(), json!({"spec": {"restartPolicy": policy}})))
                .on_host(with(exited(code), json!({"status": {"phase": "Running"}})))
        };
        let story = has_exited().on_host(removed(removed_in_minute));
        let story = story.host_deleted().settled(lifecycle);
        let status = &story.tenant()["status"];
        let found = (
            status["phase"].text(),
            &status["containerStatuses"][0]["state"]["terminated"]["exitCode"],
            (status["conditions"].item("type", "DisruptionTarget")).is_some(),
        );
        assert_eq!(found, (phase, &code.into(), disrupted), "{policy} {code}");

        // With only the virtual pod to go by, a container that always restarts may have run again.
        let phase = if policy == "Always" { "Failed" } else { phase };
        let forgotten = lost(has_exited().settled(lifecycle)).settled(lifecycle);
        assert_eq!(
            forgotten.tenant()["status"]["phase"],
            phase,
            "{policy} {code}"
        );
    }
}

#[test]
fn the_eviction_of_a_pod_that_has_finished_is_no_disruption() {
    for (reason, finished_first, disrupted) in [
        ("EvictionByEvictionAPI", true, false),
        ("EvictionByEvictionAPI", false, true),
        ("TerminationByKubelet", true, true),
        ("DeletionByPodGC", true, true),
    ] {
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": reason});
        let ended = (live().on_host(exited(3)).on_host(terminating(0)))
            .on_host(json!({"status": {"conditions": [condition]}}));
        let story = Story {
            ended_before_deletion: finished_first,
            ..ended.host_deleted()
        };
        let story = story.settled(lifecycle);
        let shown = story.tenant()["status"]["conditions"].item("type", "DisruptionTarget");
        assert_eq!(shown.is_some(), disrupted, "{reason} {finished_first}");
    }
}

#[test]
fn a_restored_pod_runs_again() {
    let restored =
        |story: Story| story.on_virtual(json!({"spec": {"nodeName": null}, "status": null}));
    let killed = || live().on_host(terminating(30)).on_host(exited(143));
    for (case, story, expected) in [
        ("its host pod gone", restored(lost(live())), "Create host"),
        (
            "its host pod seen to go",
            restored(killed().host_deleted()),
            "Create host",
        ),
        ("its host pod still going", restored(killed()), ""),
        (
            "its host pod left running",
            restored(live()),
            "Bind virtual, Status virtual",
        ),
        (
            "bound anew",
            restored(lost(live())).on_virtual(on_node("n2")),
            "Create host",
        ),
        (
            "bound anew, away from its host pod",
            restored(live()).on_virtual(on_node("n2")),
            "Delete host",
        ),
        (
            "only its status wiped, through the API",
            lost(live()).on_virtual(json!({"status": {"phase": null}})),
            "search",
        ),
    ] {
        let plan = planned(&story, |snapshot| snapshot.is_history_searched = false);
        assert_eq!(plan, expected, "{case}");
    }
    let again = restored(lost(live())).send();
    let again = (again.on_host(json!({"metadata": {"uid": "h2"}}))).settled(lifecycle);
    assert_eq!(again.tenant().annotation(marks::MIRRORED), Some("v1/h2"));
}

#[test]
fn a_pod_with_no_host_pod_is_ended_only_once_its_node_has_been_read() {
    let mut deleted = Story::new(with(tenant(), on_node("own"))).on_virtual(terminating(30));
    deleted.cluster.node = Some(VirtualNode::Missing);
    let ended = "Fail virtual, Delete virtual 0";
    for (story, is_tenants, expected) in [
        (&deleted, None, "confirm"),
        (&deleted, Some(true), ""),
        (&deleted, Some(false), ended),
        (&lost(live()), None, ended),
    ] {
        let plan = planned(story, |snapshot| snapshot.is_on_tenants_node = is_tenants);
        assert_eq!(plan, expected, "{is_tenants:?}");
    }
}

#[test]
fn a_host_pod_gets_back_the_marks_that_it_has_lost() {
    let label = |value: Value| json!({"metadata": {"labels": {marks::MANAGED_BY: value}}});
    let unlabelled = || label(Value::Null);
    let bare = json!({"metadata": {"labels": null, "annotations": null}});
    let no_uid = json!({"metadata": {"annotations": {marks::OBJECT_UID: null}}});
    let no_record = json!({"metadata": {"annotations": {marks::SENT: null}}});
    let orphan = Story {
        tenant: None,
        ..live().on_host(unlabelled())
    };
    let sent = || Story::sent(tenant());
    for (case, story, expected) in [
        ("its label", live().on_host(unlabelled()), "Record host"),
        (
            "its label's value",
            live().on_host(label("x".into())),
            "Record host",
        ),
        ("an annotation", live().on_host(no_uid), "Record host"),
        ("all of them", live().on_host(bare.clone()), "Record host"),
        (
            "its label, and it has finished",
            live().on_host(unlabelled()).on_host(exited(0)),
            "Record host, Status virtual",
        ),
        (
            "its label, and its virtual pod",
            orphan,
            "Record host, Delete host 0",
        ),
        (
            "its label, before it was mirrored",
            sent().on_host(unlabelled()),
            "Record host",
        ),
        (
            "all of them, before it was mirrored",
            sent().on_host(bare),
            "HostNameTaken",
        ),
        (
            "it is another cluster's",
            sent().on_host(label("x".into())).on_host(no_record),
            "HostNameTaken",
        ),
    ] {
        assert_eq!(planned(&story, |_| ()), expected, "{case}");
        if expected.starts_with("Record") {
            let story = story.settled(lifecycle);
            assert!(story.planner.names.source(story.host()).is_some(), "{case}");
        }
    }
}
