use serde_json::{Value, json};

use crate::{
    api::json::Json,
    cluster::nodes::VirtualNode,
    controllers::pod::fixtures::{Story, lifecycle as plan},
    fixtures::{exited, now, running, summary, tenant, terminating, with},
    object::marks,
};

fn scheduled() -> Story {
    Story::sent(tenant()).on_host(json!({"spec": {"nodeName": "n1"}}))
}

pub(super) fn live() -> Story {
    Story::running(tenant())
}

fn changed(mut story: Story, change: impl FnOnce(&mut Story)) -> Story {
    change(&mut story);
    story
}

fn unconfirmed(story: Story) -> Story {
    changed(story, |story| story.confirmed = false)
}

pub(super) fn lost(story: Story) -> Story {
    changed(story, |story| story.host = None)
}

fn on_node(node: VirtualNode, story: Story) -> Story {
    changed(story, |story| story.cluster.node = Some(node))
}

/// Returns the metadata of a pod that someone else has made.
fn strangers() -> Value {
    json!({"metadata": {"uid": "theirs", "labels": null, "annotations": null}})
}

fn condition<'a>(story: &'a Story, kind: &str) -> &'a Value {
    story.tenant()["status"]["conditions"]
        .item("type", kind)
        .unwrap_or_default()
}

#[test]
fn a_pods_life() {
    let new = || Story::new(tenant());
    let named_node = || new().on_virtual(json!({"spec": {"nodeName": "n1"}}));
    let successor = || {
        changed(live(), |story| {
            story.tenant = Some(with(tenant(), json!({"metadata": {"uid": "v2"}})))
        })
    };
    let failed_by_tenant = || live().on_virtual(json!({"status": {"phase": "Failed"}}));
    for (case, story, expected) in [
        ("new", unconfirmed(new()), "Create host"),
        (
            "new, and older than this writer",
            changed(unconfirmed(new()), |story| story.writing_since = now()),
            "confirm",
        ),
        ("not scheduled yet", Story::sent(tenant()), ""),
        ("scheduled", scheduled(), "Bind virtual"),
        (
            "started",
            scheduled().on_host(running()),
            "Bind virtual, Status virtual",
        ),
        (
            "started, its node on the way",
            on_node(VirtualNode::Coming, scheduled().on_host(running())),
            "",
        ),
        (
            "started, its node refused",
            on_node(VirtualNode::Missing, scheduled().on_host(running())),
            "Status virtual",
        ),
        ("at rest", live(), ""),
        (
            "deleted by the tenant",
            live().on_virtual(terminating(30)),
            "Delete host 30",
        ),
        (
            "terminating on both sides",
            live().on_virtual(terminating(30)).on_host(terminating(30)),
            "",
        ),
        (
            "its grace shortened",
            live().on_virtual(terminating(5)).on_host(terminating(30)),
            "Delete host 5",
        ),
        (
            "failed while terminating",
            live()
                .on_virtual(terminating(30))
                .on_host(terminating(30))
                .on_host(exited(143)),
            "Status virtual",
        ),
        (
            "deleted by the host",
            live().on_host(terminating(20)),
            "Status virtual, Delete virtual 20",
        ),
        (
            "deleted by the host, unbound",
            Story::sent(tenant()).on_host(terminating(20)),
            "Status virtual",
        ),
        (
            "force-deleted by the host, a finalizer on it",
            live().on_host(terminating(0)),
            "Fail virtual, Delete virtual 0",
        ),
        (
            "failed by the tenant's side",
            failed_by_tenant(),
            "Delete host",
        ),
        (
            "failed by the tenant's side, by the caches",
            unconfirmed(failed_by_tenant()),
            "confirm",
        ),
        (
            "bound to another node",
            live().on_virtual(json!({"spec": {"nodeName": "n2"}})),
            "Fail virtual, Delete host",
        ),
        (
            "bound to another node, but finished",
            (live().on_host(exited(42))).on_virtual(json!({"spec": {"nodeName": "n2"}})),
            "Status virtual",
        ),
        (
            "finished and gone",
            unconfirmed(live().on_host(exited(42)).host_deleted()),
            "Status virtual, Delete virtual 0",
        ),
        (
            "gone unseen",
            lost(live()),
            "Fail virtual, Delete virtual 0",
        ),
        ("gone, by the caches", unconfirmed(lost(live())), "confirm"),
        (
            "gone, with our mark removed",
            lost(live()).on_virtual(json!({"metadata": {"annotations": null}})),
            "Fail virtual, Delete virtual 0",
        ),
        (
            "finished, and its host pod removed",
            lost(live().on_host(exited(0)).settled(plan)),
            "Delete virtual 0",
        ),
        (
            "deleted before it was sent",
            new().on_virtual(terminating(30)),
            "Fail virtual, Delete virtual 0",
        ),
        (
            "force-deleted",
            changed(live(), |story| story.tenant = None),
            "Delete host 0",
        ),
        (
            "force-deleted, by the caches",
            unconfirmed(changed(live(), |story| story.tenant = None)),
            "confirm",
        ),
        ("made again under its name", successor(), "Delete host 0"),
        (
            "made again, the old host pod gone",
            successor().host_deleted(),
            "Create host",
        ),
        (
            "made from a saved manifest",
            lost(successor())
                .on_virtual(json!({"metadata": {"annotations": {marks::MIRRORED: "v1/h1"}}})),
            "Create host",
        ),
        (
            "given a second host pod",
            live().on_host(json!({"metadata": {"uid": "h2"}})),
            "Delete host 0, Fail virtual, Delete virtual 0",
        ),
        (
            "its name taken by a stranger",
            Story::sent(tenant()).on_host(strangers()),
            "HostNameTaken",
        ),
        (
            "a stranger's pod alone",
            changed(live().on_host(strangers()), |story| story.tenant = None),
            "",
        ),
        (
            "on the tenant's own node",
            on_node(
                VirtualNode::Tenants,
                named_node().on_virtual(terminating(30)),
            ),
            "",
        ),
        (
            "on a node that it may not name",
            changed(named_node(), |story| story.cluster.forbids_nodes = true),
            "PodRefused",
        ),
        (
            "filtered out",
            changed(new(), |story| {
                story.planner.filter = Some(std::sync::Arc::new(|_| false))
            }),
            "",
        ),
    ] {
        assert_eq!(summary(&story.plan(plan)), expected, "{case}");
    }
}

#[test]
fn crash_only_a_pod_that_was_failed_before_it_started_is_still_removed() {
    let refused = Story::new(with(tenant(), json!({"spec": {"nodeName": "n1"}})));
    let story = on_node(VirtualNode::Missing, refused)
        .on_virtual(terminating(30))
        .settled(plan);
    assert_eq!(summary(&story.plan(plan)), "Delete virtual 0");
}

#[test]
fn a_pod_with_no_room_for_our_mark_gets_its_status_and_is_removed_without_it() {
    let full = || json!({"metadata": {"annotations": {"a": "x".repeat((256 << 10) - 10)}}});
    let refused = Story::new(with(tenant(), json!({"spec": {"nodeName": "n1"}})));
    let deleted = on_node(VirtualNode::Missing, refused).on_virtual(terminating(30));
    for (story, phase, next) in [
        (deleted, "Failed", "Delete virtual 0"),
        (scheduled().on_host(running()), "Running", ""),
    ] {
        let story = story.on_virtual(full()).settled(plan);
        assert_eq!(story.tenant()["status"]["phase"], phase);
        assert_eq!(story.tenant().annotation(marks::MIRRORED), None);
        assert_eq!(summary(&story.plan(plan)), next);
    }
}

#[test]
fn last_word_a_deletion_waits_for_the_status() {
    let actions = live().on_host(exited(42)).host_deleted().plan(plan).actions;
    assert!(actions[0].blocks);
}

#[test]
fn last_word_says_whether_the_pod_was_disrupted() {
    let deleted_after_it_finished = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:06:00Z", "deletionGracePeriodSeconds": 0}});
    let killed = || {
        live()
            .on_host(terminating(0))
            .on_host(exited(42))
            .host_deleted()
    };
    for (case, story, exit_code, disrupted) in [
        ("killed by the deletion", killed(), 42, true),
        (
            "seen to finish first",
            changed(killed(), |story| story.ended_before_deletion = true),
            42,
            false,
        ),
        (
            "finished first, by its times",
            live()
                .on_host(exited(42))
                .on_host(deleted_after_it_finished)
                .host_deleted(),
            42,
            false,
        ),
        (
            "deleted by the tenant",
            killed().on_virtual(terminating(30)),
            42,
            false,
        ),
        ("last seen running", live().host_deleted(), 137, true),
        ("never seen to end", lost(live()), 137, true),
        (
            "never started",
            Story::new(tenant()).on_virtual(terminating(30)),
            137,
            false,
        ),
    ] {
        let story = story.settled(plan);
        let status = &story.tenant()["status"];
        assert_eq!(status["phase"], "Failed", "{case}");
        assert_eq!(
            status["containerStatuses"][0]["state"]["terminated"]["exitCode"], exit_code,
            "{case}"
        );
        assert_eq!(
            condition(&story, "DisruptionTarget")["status"] == "True",
            disrupted,
            "{case}"
        );
    }
}

#[test]
fn last_word_is_not_misled_by_the_kubelets_final_delete() {
    let removed = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:06:00Z", "deletionGracePeriodSeconds": 0}});
    let mut story = live().on_host(exited(143)).on_host(removed).host_deleted();
    story.deletion_requested_at = Some(now().as_second() - 6 * 60);
    assert_eq!(
        condition(&story.settled(plan), "DisruptionTarget")["status"],
        "True"
    );
}

#[test]
fn last_word_keeps_the_condition_of_an_eviction_in_the_virtual_cluster() {
    let evicted = json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}]}});
    let story = live()
        .on_virtual(evicted)
        .on_virtual(terminating(30))
        .on_host(terminating(30))
        .on_host(exited(143))
        .settled(plan);
    assert_eq!(
        condition(&story, "DisruptionTarget")["reason"],
        "EvictionByEvictionAPI"
    );
}

#[test]
fn a_terminal_phase_never_changes() {
    let story = live()
        .on_virtual(json!({"status": {"phase": "Failed"}}))
        .on_host(exited(0))
        .settled(plan);
    assert_eq!(story.tenant()["status"]["phase"], "Failed");
}

#[test]
fn one_owner_the_qos_class_stays() {
    let story = live();
    assert_eq!(
        (
            &story.tenant()["status"]["qosClass"],
            &story.host()["status"]["qosClass"]
        ),
        (&json!("BestEffort"), &json!("Burstable"))
    );
}

#[test]
fn one_owner_each_condition_is_its_writers() {
    let conditions = |list: Value| json!({"status": {"conditions": list}});
    let story = live()
        .on_virtual(conditions(
            json!([{"type": "Ready", "status": "False"}, {"type": "mine", "status": "True"}]),
        ))
        .on_host(conditions(
            json!([{"type": "Ready", "status": "True"}, {"type": "theirs", "status": "True"}]),
        ))
        .settled(plan);
    assert_eq!(
        ["Ready", "mine", "theirs"].map(|kind| condition(&story, kind)["status"].text()),
        ["True"; 3]
    );

    let story = story.on_host(running()).settled(plan);
    assert_eq!(
        ["mine", "theirs"].map(|kind| condition(&story, kind)["status"].text()),
        ["True", ""]
    );
}

#[test]
fn one_owner_the_kubelets_and_the_schedulers_conditions_are_the_hosts() {
    for kind in [
        "PodScheduled",
        "PodReadyToStartContainers",
        "Initialized",
        "ContainersReady",
        "Ready",
        "PodResizePending",
        "PodResizeInProgress",
        "AllContainersRestarting",
    ] {
        let with_status =
            |status| json!({"status": {"conditions": [{"type": kind, "status": status}]}});
        let story = live()
            .on_virtual(with_status("False"))
            .on_host(with_status("True"))
            .settled(plan);
        assert_eq!(condition(&story, kind)["status"], "True", "{kind}");

        let story = story
            .on_host(json!({"status": {"conditions": null}}))
            .settled(plan);
        assert_eq!(
            condition(&story, kind).is_null(),
            kind != "PodScheduled",
            "{kind}"
        );
    }
}

#[test]
fn a_message_can_have_any_number_of_container_lists() {
    let message = |list: &str| format!("status: [{list}]").repeat(60_000) + "status: [open";
    let ready = json!({"type": "Ready", "status": "False", "message": message("mesh app")});
    let story = live()
        .on_host(json!({"status": {"conditions": [ready]}}))
        .settled(plan);
    assert!(condition(&story, "Ready")["message"] == message("app"));
}

#[test]
fn one_owner_an_injected_container_never_shows() {
    let story = live().on_host(json!({"status": {
        "conditions": [{"type": "Ready", "status": "False", "message": "containers with unready status: [mesh app]"}],
        "initContainerStatuses": [{"name": "mesh-init"}],
        "containerStatuses": [{"name": "mesh"}, {"name": "app", "volumeMounts": [{"name": "mesh-certs"}]}],
    }}));
    let status = story.settled(plan).tenant()["status"].to_string();
    assert!(
        !status.contains("mesh") && status.contains("[app]"),
        "{status}"
    );
}

#[test]
fn the_observed_generation_is_the_virtual_pods_own() {
    let host_at = |generation: i64, observed: i64| json!({"metadata": {"generation": generation}, "status": {"observedGeneration": observed}});
    let observed = |story: &Story| story.tenant()["status"]["observedGeneration"].as_i64();

    let story = live().on_host(host_at(5, 5)).settled(plan);
    assert_eq!(
        observed(&story),
        Some(1),
        "the host's own edits do not count"
    );
    let edit = json!({"metadata": {"generation": 2}, "spec": {"containers": [{"name": "app", "image": "app:2"}]}});
    let story = story.on_virtual(edit).settled(plan);
    assert_eq!(observed(&story), Some(1), "the edit is not sent yet");
    let story = story
        .settled(crate::controllers::pod::edits::plan)
        .on_host(host_at(6, 5))
        .settled(plan);
    assert_eq!(observed(&story), Some(1), "the kubelet has not seen it yet");
    assert_eq!(
        observed(&story.on_host(host_at(6, 6)).settled(plan)),
        Some(2)
    );
}

#[test]
fn a_change_of_the_observed_generation_alone_is_written_at_once() {
    let observed = |generation: i64| json!({"status": {"observedGeneration": generation}});
    let deleted = json!({"metadata": {"generation": 2, "deletionTimestamp": "2030-01-01T00:10:30Z", "deletionGracePeriodSeconds": 30}});
    let story = (live().on_host(observed(1)).settled(plan))
        .on_virtual(deleted.clone())
        .on_host(deleted)
        .on_host(observed(2))
        .settled(plan);
    assert_eq!(story.tenant()["status"]["observedGeneration"], 2);
}

#[test]
fn a_new_leader_neither_creates_nor_fails_a_pod_whose_create_may_be_in_flight() {
    let wait = Some(std::time::Duration::from_secs(30));
    for pod in [tenant(), with(tenant(), terminating(30))] {
        let mut story = Story::new(pod);
        story.late_writes_for = wait;
        assert!(!story.plan(plan).actions.is_empty(), "a newer pod");
        story.writing_since = now();
        let made = story.plan(plan);
        assert_eq!((made.actions.len(), made.again_after), (0, wait));
    }
}
