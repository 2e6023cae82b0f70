use patch_rules::Version;
use serde_json::{Value, json};

use super::plan;
use crate::{
    Purpose,
    api::json::Json,
    controllers::pod::fixtures::Story,
    fixtures::{summary, tenant, with},
    object::marks,
};

const MIRROR: &str = "{name: mirror, kind: Pod, to: host, \
    rewrite: {path: 'spec.containers[*].image', prefix: {from: app, to: mirror/app}}}";

fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn spec(spec: Value) -> Value {
    json!({"spec": spec})
}

fn container(extra: Value) -> Value {
    spec(json!({"containers": [with(tenant()["spec"]["containers"][0].clone(), extra)]}))
}

#[test]
fn each_kind_of_edit_is_a_write_of_its_own() {
    let gate = json!({
        "spec": {"readinessGates": [{"conditionType": "lb"}]},
        "status": {"conditions": [{"type": "lb", "status": "True"}]},
    });
    for (edit, expected) in [
        (json!({}), ""),
        (labels(json!({"a": "b"})), "Metadata host"),
        (container(json!({"image": "app:2"})), "Images host"),
        (
            with(
                labels(json!({"a": "b"})),
                container(json!({"image": "app:2"})),
            ),
            "Metadata host, Images host",
        ),
        (spec(json!({"activeDeadlineSeconds": 5})), "Deadline host"),
        (
            spec(json!({"tolerations": [{"key": "a", "operator": "Exists"}]})),
            "Tolerations host",
        ),
        (
            spec(json!({"ephemeralContainers": [{"name": "debug", "image": "shell"}]})),
            "Debug host",
        ),
        (
            container(json!({"resources": {"requests": {"cpu": "1"}}})),
            "Record host, Resize host",
        ),
        (gate, "Readiness host"),
    ] {
        assert_eq!(
            summary(&Story::running(tenant()).on_virtual(edit.clone()).plan(plan)),
            expected,
            "{edit}"
        );
    }
}

#[test]
fn a_host_that_cannot_resize_is_named() {
    let mut story = Story::running(tenant())
        .on_virtual(container(json!({"resources": {"requests": {"cpu": "1"}}})));
    story.planner.host_version = Version::new(1, 32, 3);
    assert_eq!(summary(&story.plan(plan)), "EditUnsupported");
}

#[test]
fn a_resize_of_the_pods_own_resources_is_sent_or_else_named() {
    let asks = |cpu| spec(json!({"resources": {"requests": {"cpu": cpu}}}));
    let resize = with(asks("2"), json!({"metadata": {"generation": 2}}));
    for (minor, expected) in [(34, "EditUnsupported"), (36, "Record host, Resize host")] {
        let mut story = Story::running(with(tenant(), asks("1"))).on_virtual(resize.clone());
        story.planner.host_version = Version::new(1, minor, 0);
        let made = story.plan(plan);
        assert_eq!(summary(&made), expected);
        if let Some(sent) = made.actions.last() {
            assert_eq!(sent.body["spec"], asks("2")["spec"]);
            assert_eq!(summary(&story.settled(plan).plan(plan)), "");
        }
    }
}

#[test]
fn a_resize_that_the_tenant_takes_back_before_it_is_recorded_is_taken_back_on_the_host() {
    let of_container: fn(Value) -> Value = container;
    for place in [of_container, spec] {
        let asks = |cpu, generation: i64| {
            let resources = place(json!({"resources": {"requests": {"cpu": cpu}}}));
            with(resources, json!({"metadata": {"generation": generation}}))
        };
        let mut story = Story::running(with(tenant(), asks("1", 1))).on_virtual(asks("2", 2));
        story.planner.host_version = Version::new(1, 36, 0);
        for action in story.plan(plan).actions {
            story = story.on_host(action.body);
            if action.purpose == Purpose::Resize {
                break;
            }
        }
        let story = story.on_virtual(asks("1", 3));
        assert_eq!(summary(&story.plan(plan)), "Resize host, Record host");
        assert_eq!(summary(&story.settled(plan).plan(plan)), "");
    }
}

#[test]
fn a_tenants_readiness_gate_cannot_forge_the_mark_of_a_resize() {
    let kind = crate::controllers::pod::conditions::RESIZING;
    let forged = json!({
        "spec": {"readinessGates": [{"conditionType": kind}]},
        "status": {"conditions": [{"type": kind, "status": "True", "message": "app"}]},
    });
    let story = Story::running(tenant()).on_virtual(forged);
    assert_eq!(summary(&story.plan(plan)), "");
}

#[test]
fn a_record_without_the_pods_own_resources_is_completed_with_no_resize() {
    let own = spec(json!({"resources": {"requests": {"cpu": "1"}}}));
    let rewritten = spec(json!({"resources": {"requests": {"cpu": "3"}}}));
    let story = Story::running(tenant()).on_virtual(own).on_host(rewritten);
    assert_eq!(summary(&story.plan(plan)), "Metadata host");
}

#[test]
fn one_owner_the_hosts_keys_and_rewrites_stand() {
    let story = Story::running(with(
        tenant(),
        labels(json!({"rewritten": "1", "removed": "1"})),
    ))
    .on_host(labels(json!({"rewritten": "host", "added": "host"})))
    .on_virtual(labels(json!({"removed": null, "added": "1", "new": "1"})))
    .settled(plan)
    .on_virtual(labels(json!({"added": null})))
    .settled(plan);
    assert_eq!(
        ["rewritten", "added", "removed", "new"].map(|key| story.host().label(key)),
        [Some("host"), Some("host"), None, Some("1")]
    );
}

#[test]
fn one_owner_an_image_is_found_by_name_and_sent_only_when_the_tenant_changes_it() {
    let injected = spec(json!({
        "containers": [
            {"name": "mesh", "image": "mesh:1"},
            {"name": "app", "image": "rewritten/app:1"},
        ],
    }));
    let story = Story::running(tenant()).on_host(injected).rules(MIRROR);
    assert_eq!(
        summary(&story.plan(plan)),
        "",
        "neither the rewrite nor the new rule restarts it"
    );

    let story = story
        .on_virtual(container(json!({"image": "app:2"})))
        .settled(plan);
    assert_eq!(
        story.host()["spec"]["containers"],
        json!([{"name": "mesh", "image": "mesh:1"}, {"name": "app", "image": "mirror/app:2"}])
    );
}

#[test]
fn one_owner_the_hosts_tolerations_stay() {
    let toleration =
        |key, seconds| json!({"key": key, "operator": "Exists", "tolerationSeconds": seconds});
    let list = |list: &[Value]| spec(json!({"tolerations": list}));
    let story = Story::running(with(tenant(), list(&[toleration("a", 1)])))
        .on_host(list(&[toleration("a", 1), toleration("host", 1)]))
        .on_virtual(list(&[toleration("a", 2), toleration("b", 1)]))
        .settled(plan);
    assert_eq!(
        story.host()["spec"]["tolerations"],
        json!([
            toleration("a", 2),
            toleration("host", 1),
            toleration("b", 1)
        ])
    );
}

#[test]
fn one_owner_the_hosts_gate_stays() {
    let story = Story::sent(with(
        tenant(),
        spec(json!({"schedulingGates": [{"name": "mine"}]})),
    ))
    .on_host(spec(
        json!({"schedulingGates": [{"name": "mine"}, {"name": "queue"}]}),
    ))
    .on_virtual(spec(
        json!({"schedulingGates": null, "nodeSelector": {"zone": "a"}}),
    ))
    .settled(plan);
    let spec = &story.host()["spec"];
    assert_eq!(
        (&spec["schedulingGates"], &spec["nodeSelector"]),
        (&json!([{"name": "queue"}]), &json!({"zone": "a"}))
    );
}

#[test]
fn only_ours_a_readiness_gate_cannot_reach_the_kubelets_conditions() {
    let forged = json!({
        "spec": {"readinessGates": [{"conditionType": "Ready"}]},
        "status": {"conditions": [{"type": "Ready", "status": "False"}]},
    });
    assert_eq!(
        summary(&Story::running(tenant()).on_virtual(forged).plan(plan)),
        ""
    );
}

#[test]
fn a_new_rule_reaches_a_running_pods_labels() {
    let rule = r#"{name: no-secrets, kind: Pod, to: host, remove: ['metadata.labels["secret"]']}"#;
    let story = Story::running(with(tenant(), labels(json!({"secret": "1"}))))
        .rules(rule)
        .settled(plan);
    assert_eq!(story.host().label("secret"), None);
}

#[test]
fn vclusters_pod_is_adopted_with_its_tokens_and_its_image() {
    const TOKEN: &str = "vcluster.loft.sh/token-abc";
    let as_vcluster_made_it = with(
        json!({"metadata": {"annotations": {marks::SENT: null, TOKEN: "t"}}}),
        container(json!({"image": "translated"})),
    );
    let story = Story::running(tenant()).on_host(as_vcluster_made_it);
    assert_eq!(summary(&story.plan(plan)), "Metadata host");
    let story = story.settled(plan);
    assert_eq!(
        (
            story.host().annotation(TOKEN),
            story.host()["spec"]["containers"][0]["image"].text()
        ),
        (Some("t"), "translated")
    );
}

/// The first release stored this record. If it were read differently, an upgrade would restart the pod.
#[test]
fn the_stored_record_stays_readable() {
    let record = r#"{"labels":{},"annotations":{"cluster-autoscaler.kubernetes.io/safe-to-evict":"076de6e730df","vcluster.loft.sh/labels":"12ae32cb1ec0"},"images":{"app":"bc1b61cc2017"},"resources":{"app":""},"deadline":"","tolerations":"","placement":""}"#;
    let story = Story::running(tenant());
    assert_eq!(story.host().annotation(marks::SENT), Some(record));
    assert_eq!(
        summary(
            &story
                .on_host(json!({"metadata": {"annotations": {marks::SENT: record}}}))
                .plan(plan)
        ),
        ""
    );
}
