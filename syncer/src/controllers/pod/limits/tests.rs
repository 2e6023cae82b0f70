use serde_json::{Map, Value, json};

use super::*;
use crate::{
    api::json::Json,
    controllers::pod::{
        edits,
        fixtures::{Story, lifecycle},
    },
    fixtures::{summary, tenant, with},
};

fn annotated(annotations: impl IntoIterator<Item = (String, Value)>) -> Value {
    json!({"metadata": {"annotations": Map::from_iter(annotations)}})
}

fn short_keys(count: usize) -> Value {
    annotated((0..count).map(|index| (format!("settings.example.com/option-{index}"), "on".into())))
}

fn long_value(bytes: usize) -> Value {
    annotated([("long".into(), "a".repeat(bytes).into())])
}

fn reading(field: &str) -> Value {
    let items = json!([{"path": "file", "fieldRef": {"fieldPath": field}}]);
    json!({"spec": {"volumes": [{"name": "self", "downwardAPI": {"items": items}}]}})
}

#[test]
fn a_pod_past_a_limit_is_refused_with_the_limit() {
    let variables = |count| json!({"spec": {"containers": [{"name": "app", "env": vec![json!({"name": "A"}); count]}]}});
    let tokens = |count| {
        let sources = vec![json!({"serviceAccountToken": {"path": "t"}}); count];
        json!({"spec": {"volumes": [{"name": "v", "projected": {"sources": sources}}]}})
    };
    let selectors = |count| {
        let selector =
            json!({"matchExpressions": vec![json!({"key": "a", "operator": "Exists"}); count]});
        let terms = json!([{"namespaces": ["a"], "namespaceSelector": selector}]);
        json!({"spec": {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}})
    };
    let containers = |count, variables| {
        let env = vec![json!({"name": "A"}); variables];
        let container = |index| json!({"name": format!("c{index}"), "env": env});
        json!({"spec": {"containers": Value::from_iter((0..count).map(container))}})
    };
    let arguments =
        |count| json!({"spec": {"containers": [{"name": "app", "args": vec![""; count]}]}});
    for (within, past, limit) in [
        (containers(1000, 1), containers(1001, 1), MAX_CONTAINERS),
        (containers(10, 2400), containers(1000, 23), 25_500),
        (arguments(99_000), arguments(100_000), 100_000),
        (
            variables(MAX_SPEC_OBJECTS - 2),
            variables(MAX_SPEC_OBJECTS - 1),
            MAX_SPEC_OBJECTS,
        ),
        (tokens(MAX_TOKENS), tokens(MAX_TOKENS + 1), MAX_TOKENS),
        (selectors(100), selectors(101), MAX_NAMESPACE_REQUIREMENTS),
        (
            long_value(254 << 10),
            long_value(MAX_ANNOTATION_BYTES - 200),
            MAX_ANNOTATION_BYTES,
        ),
        (
            long_value(0),
            long_value(MAX_ANNOTATION_BYTES - 10),
            MAX_ANNOTATION_BYTES,
        ),
    ] {
        let [within, past] =
            [within, past].map(|it| Story::new(with(tenant(), it)).plan(lifecycle));
        assert_eq!(
            [summary(&within), summary(&past)],
            ["Create host", "PodRefused"]
        );
        let message = &past.warnings[0].message;
        assert!(
            message.ends_with(&format!("The limit is {limit}.")),
            "{message}"
        );
    }
}

#[test]
fn a_pod_that_waits_holds_little_whatever_it_names() {
    let claim =
        |index| json!({"name": "v", "persistentVolumeClaim": {"claimName": format!("c{index}")}});
    let claims = json!({"spec": {"volumes": Value::from_iter((0..1000).map(claim))}});
    let plan = Story::new(with(tenant(), claims)).plan(lifecycle);
    assert!(plan.actions.is_empty() && (1..20).contains(&plan.waits.len()));

    let scheduler = json!({"spec": {"schedulerName": "a".repeat(1 << 20)}});
    let plan = Story::new(with(tenant(), scheduler)).plan(lifecycle);
    assert!(plan.warnings[0].message.len() < 4096);
}

#[test]
fn too_many_debug_containers_stop_no_other_edit() {
    let container = |index| json!({"name": format!("d{index}"), "image": "shell"});
    let spec = json!({"ephemeralContainers": Value::from_iter((0..MAX_CONTAINERS).map(container))});
    let edit = json!({"metadata": {"labels": {"a": "b"}}, "spec": spec});
    let plan = Story::running(tenant()).on_virtual(edit).plan(edits::plan);
    assert_eq!(summary(&plan), "Metadata host, EditRefused");
}

#[test]
fn our_marks_shrink_before_a_pod_is_refused() {
    let path_of = |mark| format!("metadata.annotations['{mark}']");
    for (case, annotations, field, is_compact, reads) in [
        (
            "usual",
            short_keys(10),
            "metadata.annotations",
            false,
            path_of(marks::ANNOTATIONS),
        ),
        (
            "many keys",
            short_keys(3000),
            "metadata.labels",
            true,
            path_of(marks::LABELS),
        ),
        (
            "a long value",
            long_value(130 << 10),
            "metadata.annotations",
            true,
            "metadata.annotations".into(),
        ),
    ] {
        let story = Story::running(with(with(tenant(), annotations), reading(field)));
        let host = story.host();
        assert!(leaves_room_for_the_host(Pod::of(host)), "{case}");
        assert_eq!(
            host.annotation(marks::MANAGED_ANNOTATIONS).is_none(),
            is_compact,
            "{case}"
        );
        let item = &host["spec"]["volumes"][0]["downwardAPI"]["items"][0];
        assert_eq!(item["fieldRef"]["fieldPath"], reads, "{case}");
        assert_eq!(
            host.annotation(marks::LABELS).is_some(),
            !is_compact || field == "metadata.labels",
            "{case}"
        );
        assert_eq!(summary(&story.plan(edits::plan)), "", "{case}");
    }
}

#[test]
fn a_pod_that_is_compact_from_birth_or_by_an_edit_keeps_each_keys_owner() {
    let key = |index| format!("settings.example.com/option-{index}");
    let born = Story::running(with(tenant(), short_keys(3000)));
    let grown = Story::running(tenant())
        .on_virtual(short_keys(3000))
        .settled(edits::plan);
    for story in [born, grown] {
        assert!(leaves_room_for_the_host(Pod::of(story.host())));
        let by_host = [
            (key(0), "host's".into()),
            (key(1), Value::Null),
            ("own".into(), "host's".into()),
        ];
        let by_tenant = [
            (key(2), "off".into()),
            (key(3), Value::Null),
            ("own".into(), "tenant's".into()),
        ];
        let story = story
            .on_host(annotated(by_host))
            .on_virtual(annotated(by_tenant))
            .settled(edits::plan);
        let keys = [key(0), key(1), key(2), key(3), "own".into()];
        assert_eq!(
            keys.map(|key| story.host().annotation(&key)),
            [Some("host's"), None, Some("off"), None, Some("host's")]
        );
    }
}

#[test]
fn what_the_host_pod_has_no_room_for_stops_only_itself() {
    let long = |key: &str, kib: usize| annotated([(key.into(), "a".repeat(kib << 10).into())]);
    let labels = |labels| json!({"metadata": {"labels": labels}});
    let many = Value::from_iter((0..20_000).map(|key| (format!("x{key}"), "")));
    let reader = || Story::running(with(tenant(), reading("metadata.annotations")));
    for (story, edit, lacks) in [
        (reader(), long("long", 132), "files lack long."),
        (
            reader().on_host(long("hosts", 200)),
            long("long", 100),
            "not been sent long. Its downward API files lack long.",
        ),
        (reader(), labels(many), " and more."),
    ] {
        let story = story.on_virtual(labels(json!({"role": "primary"})));
        let story = story.settled(edits::plan).on_virtual(edit);
        let story = story.settled(edits::plan);
        let story = story.on_virtual(labels(json!({"role": "replica"})));
        let story = story.settled(edits::plan);

        assert_eq!(story.host().label("role"), Some("replica"), "{lacks}");
        assert_eq!(check_host_annotations(Pod::of(story.host())), Ok(()));
        let plan = story.plan(edits::plan);
        assert_eq!(summary(&plan), "EditRefused");
        let message = &plan.warnings[0].message;
        assert!(message.ends_with(lacks), "{message}");
    }
}

#[test]
fn a_file_that_is_cut_short_follows_its_other_lines_and_is_whole_again_when_it_fits() {
    let edited = |story: Story, key: &str, value: Value| {
        (story.on_virtual(annotated([(key.into(), value)]))).settled(edits::plan)
    };
    let story = Story::running(with(tenant(), reading("metadata.annotations")));
    let story = edited(story, "long", "a".repeat(132 << 10).into());
    let story = edited(story, "short", "1".into());
    assert_eq!(
        story.host().annotation("long").map(str::len),
        Some(132 << 10)
    );
    assert_eq!(
        story.host().annotation(marks::ANNOTATIONS),
        Some("short=\"1\"")
    );

    let story = edited(story, "long", "a".into());
    let file = story.host().annotation(marks::ANNOTATIONS);
    assert_eq!(file, Some("long=\"a\"\nshort=\"1\""));
    assert_eq!(summary(&story.plan(edits::plan)), "");
}

#[test]
fn a_hosts_annotation_is_left_out_where_it_would_cost_the_status() {
    let keys = ["long".to_owned()];
    for (shown, on_host, fits) in [
        (0, 1000, true),
        (0, 250 << 10, false),
        (255 << 10, 250 << 10, true),
    ] {
        let [shown, on_host] = [shown, on_host].map(long_value);
        let found = fitting_host_annotations(&keys, Pod::of(&shown), Pod::of(&on_host));
        assert_eq!(found.len(), usize::from(fits));
    }
}
