use serde_json::{Value, json};

use crate::{
    PodSecurity,
    controllers::pod::{edits, fixtures::Story, lifecycle},
    fixtures::{exited, summary, tenant, terminating, with},
};

const NEVER: &str = "{name: never, kind: Pod, to: host, deny: Not here.}";
const BROKEN: &str = "{name: broken, kind: Pod, to: host, \
    set: {path: metadata.labels.a, expression: source.missing}}";
const PINNED: &str = r#"{name: pinned, kind: Pod, to: host, deny: Pin it.,
    when: {expression: "object.spec.containers.exists(c, c.image.endsWith(':latest'))"}}"#;

fn labels(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn app(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": image}]}})
}

fn computing(to: &str, path: &str, expression: &str) -> String {
    let set = json!({"path": path, "expression": expression});
    format!("{{name: computing, kind: Pod, to: {to}, set: {set}}}")
}

#[test]
fn a_denial_or_a_failure_stops_a_create_and_names_the_rule() {
    for (rule, reason, message) in [
        (NEVER, "RuleDenied", "The rule never denies this: Not here."),
        (
            BROKEN,
            "RuleFailed",
            "The rule broken failed: no such key: `missing`",
        ),
    ] {
        let plan = Story::new(tenant()).rules(rule).plan(lifecycle::plan);
        assert_eq!(
            (&*summary(&plan), &*plan.warnings[0].message),
            (reason, message)
        );
    }
}

#[test]
fn they_stop_each_kind_of_edit_but_readiness_and_say_nothing_at_rest() {
    let gated = with(
        tenant(),
        json!({"spec": {"schedulingGates": [{"name": "a"}]}}),
    );
    let resized =
        json!([{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": "1"}}}]);
    let ready = json!({
        "spec": {"readinessGates": [{"conditionType": "lb"}]},
        "status": {"conditions": [{"type": "lb", "status": "True"}]},
    });
    for (rule, reason, of_readiness) in [
        (NEVER, "RuleDenied", "Readiness host"),
        (BROKEN, "RuleFailed", "Readiness host, RuleFailed"),
    ] {
        for (edit, expected) in [
            (json!({}), ""),
            (labels(json!({"b": "c"})), reason),
            (app("app:2"), reason),
            (json!({"spec": {"activeDeadlineSeconds": 5}}), reason),
            (json!({"spec": {"tolerations": [{"key": "a"}]}}), reason),
            (json!({"spec": {"schedulingGates": null}}), reason),
            (
                json!({"spec": {"ephemeralContainers": [{"name": "debug"}]}}),
                reason,
            ),
            (json!({"spec": {"containers": resized}}), reason),
            (ready.clone(), of_readiness),
        ] {
            let story = Story::sent(gated.clone())
                .rules(rule)
                .on_virtual(edit.clone());
            assert_eq!(
                summary(&story.plan(edits::plan)),
                expected,
                "{rule}: {edit}"
            );
        }
    }
}

#[test]
fn they_stop_no_status_and_no_deletion() {
    for rule in [NEVER, BROKEN] {
        let live = || Story::running(tenant()).rules(rule);
        for (story, expected) in [
            (live(), ""),
            (live().on_host(exited(0)), "Status virtual"),
            (live().on_virtual(terminating(30)), "Delete host 30"),
        ] {
            assert_eq!(summary(&story.plan(lifecycle::plan)), expected, "{rule}");
        }
    }
}

#[test]
fn a_denied_edit_stops_only_itself() {
    let edit = with(app("app:latest"), labels(json!({"a": "b"})));
    let story = Story::running(tenant()).rules(PINNED).on_virtual(edit);
    assert_eq!(
        summary(&story.plan(edits::plan)),
        "Metadata host, RuleDenied"
    );
}

#[test]
fn a_denied_debug_container_holds_back_nothing_else() {
    let root = json!({"name": "root", "image": "a", "securityContext": {"privileged": true}});
    let plain = json!({"name": "plain", "image": "a"});
    let debug = |list: Value| json!({"spec": {"ephemeralContainers": list}});
    let enforcing = |mut story: Story| {
        story.planner.options.pod_security = Some(PodSecurity::Baseline);
        story
    };
    let denied = || enforcing(Story::running(tenant())).on_virtual(debug(json!([root])));

    let next = denied()
        .on_virtual(debug(json!([root, plain])))
        .plan(edits::plan);
    let earlier = denied()
        .on_virtual(debug(json!([plain, root])))
        .plan(edits::plan);
    let image = denied().on_virtual(app("app:2")).plan(edits::plan);
    let early = enforcing(Story::new(with(tenant(), debug(json!([root]))))).plan(lifecycle::plan);

    assert_eq!(summary(&denied().plan(edits::plan)), "RuleDenied");
    assert_eq!(summary(&next), "Debug host, RuleDenied");
    assert_eq!(
        next.actions[0].body["spec"]["ephemeralContainers"]
            .as_array()
            .map(Vec::len),
        Some(1)
    );
    assert_eq!(summary(&earlier), "Debug host, RuleDenied");
    assert_eq!(summary(&image), "Images host, RuleDenied");
    assert_eq!(summary(&early), "Create host");
}

#[test]
fn a_computed_annotation_follows_its_inputs() {
    let expression = "source.metadata.labels[?'team'].or(namespaceObject.metadata.labels[?'team'])";
    let rule = computing("host", "metadata.annotations.team", expression);
    let mut story = Story::new(tenant()).rules(&rule).send();
    for (own, namespaces, expected) in [
        (None, Some("data"), Some("data")),
        (Some("ml"), Some("data"), Some("ml")),
        (None, Some("web"), Some("web")),
        (None, None, None),
    ] {
        story.cluster.namespace_labels = namespaces.map(|team| json!({"team": team})).into();
        story = story
            .on_virtual(labels(json!({"team": own})))
            .settled(edits::plan);
        assert_eq!(
            story.host()["metadata"]["annotations"]["team"].as_str(),
            expected
        );
    }
}

#[test]
fn a_computed_image_follows_its_inputs_but_a_new_rule_alone_restarts_nothing() {
    let rule = |name: &str| {
        let expression = format!("'{name}:' + source.metadata.labels.release");
        computing("host", "spec.containers[name=app].image", &expression)
    };
    let release = |number: &str| labels(json!({"release": number}));
    let mut story = Story::running(with(tenant(), release("1")));
    for (name, number, expected) in [
        ("a", "1", "app:1"),
        ("a", "2", "a:2"),
        ("b", "2", "a:2"),
        ("b", "3", "b:3"),
    ] {
        story = story
            .rules(&rule(name))
            .on_virtual(release(number))
            .settled(edits::plan);
        assert_eq!(story.host()["spec"]["containers"][0]["image"], expected);
    }
    let story = story.rules("").settled(edits::plan);
    assert_eq!(story.host()["spec"]["containers"][0]["image"], "b:3");
}

#[test]
fn a_computed_status_follows_its_inputs_and_a_failure_there_is_skipped() {
    let rule = computing("virtual", "status.message", "source.metadata.labels.note");
    let story = Story::running(tenant()).rules(&rule);
    let finished = Story::running(tenant()).rules(&rule).on_host(exited(0));

    let story = story
        .on_host(labels(json!({"note": "hello"})))
        .settled(lifecycle::plan);

    assert_eq!(story.tenant()["status"]["message"], "hello");
    assert_eq!(
        summary(&finished.plan(lifecycle::plan)),
        "Status virtual, RuleFailed"
    );
}
