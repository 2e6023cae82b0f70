//! Patches out, and ready-made patches in.

use patch_rules::{json_patch::Patch, merge_patch};
use serde_json::json;

use crate::{HOST_POD, object, rules};

fn operations(yaml: &str) -> Patch {
    serde_json::from_value(object(yaml)).unwrap()
}

#[test]
fn a_merge_patch_has_only_the_difference() {
    for (current, desired, patch) in [
        (
            "{a: {b: 1, c: 1}}",
            "{a: {b: 2, c: 1}}",
            Some("{a: {b: 2}}"),
        ),
        ("{a: 1, b: 1}", "{b: 1}", Some("{a: null}")),
        ("{a: [1, 2]}", "{a: [1, 3]}", Some("{a: [1, 3]}")),
        ("{}", "{a: {}}", Some("{a: {}}")),
        ("{a: 1}", "{a: {b: null, c: 1}}", Some("{a: {c: 1}}")),
        ("{a: null, l: [{b: null}]}", "{c: null, l: [{}]}", None),
    ] {
        assert_eq!(
            merge_patch(&object(current), &object(desired)),
            patch.map(object),
            "from {current} to {desired}"
        );
    }
}

#[test]
fn a_filtered_merge_patch_keeps_its_guard_unless_nothing_is_left() {
    let rules = rules(&["keep: [a]"]);
    let current = object("{metadata: {resourceVersion: '7'}, a: 1}");
    let filter = |patch| rules.filter_merge_patch(&HOST_POD, &current, &object(patch));

    let plan = filter("{metadata: {resourceVersion: '7'}, a: 2, b: 2}");

    assert_eq!(
        plan.merge_patch(),
        Some(object("{metadata: {resourceVersion: '7'}, b: 2}"))
    );
    assert_eq!(
        plan.json_patch(),
        Some(operations(
            "[{op: test, path: /metadata/resourceVersion, value: '7'}, {op: add, path: /b, value: 2}]"
        ))
    );
    assert_eq!(
        filter("{metadata: {resourceVersion: '7'}, a: 2}").merge_patch(),
        None
    );
}

#[test]
fn a_filtered_json_patch_keeps_its_tests_and_fails_if_it_does_not_apply() {
    let rules = rules(&["keep: [a]"]);
    let current = json!({"a": 1, "b": 1});
    let filter = |patch| rules.filter_json_patch(&HOST_POD, &current, &operations(patch));

    let plan = filter("[{op: test, path: /b, value: 1}, {op: move, from: /a, path: /c}]").unwrap();

    assert_eq!(
        plan.json_patch(),
        Some(operations(
            "[{op: test, path: /b, value: 1}, {op: add, path: /c, value: 1}]"
        ))
    );
    assert!(filter("[{op: remove, path: /missing}]").is_err());
}

#[test]
fn filtering_rewrites_only_what_the_patch_changes() {
    let rules = rules(&["rewrite: {path: 'l[*].image', prefix: {from: '', to: m/}}"]);
    let current = object("{l: [{name: a, image: m/a}]}");
    let patch = object("{l: [{name: b, image: b}, {name: a, image: m/a}]}");

    let plan = rules.filter_merge_patch(&HOST_POD, &current, &patch);

    assert_eq!(
        plan.merge_patch(),
        Some(object(
            "{l: [{name: b, image: m/b}, {name: a, image: m/a}]}"
        ))
    );
}
