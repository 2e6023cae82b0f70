//! Patches out, and ready-made patches in.

use patch_rules::{Desired, Inputs, Plan, PlanError, Rules, json_patch::Patch, merge_patch};
use serde_json::{Value, json};

use crate::{HOST_POD, object, rules};

fn operations(yaml: &str) -> Patch {
    serde_json::from_value(object(yaml)).unwrap()
}

fn plan<'a>(rules: &Rules, current: &'a Value, desired: Desired) -> Result<Plan<'a>, PlanError> {
    rules.plan_with(&HOST_POD, Inputs::default(), current, desired)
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
    let filter = |patch| plan(&rules, &current, Desired::MergePatch(&object(patch))).unwrap();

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
    let filter = |patch| plan(&rules, &current, Desired::JsonPatch(&operations(patch)));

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

    let plan = plan(&rules, &current, Desired::MergePatch(&patch)).unwrap();

    assert_eq!(
        plan.merge_patch(),
        Some(object(
            "{l: [{name: b, image: m/b}, {name: a, image: m/a}]}"
        ))
    );
}

const READS_SOURCE: &str = "set: {path: b, value: 1}, when: {path: a, of: source, exists: true}";

#[test]
fn a_rule_reads_the_source_for_each_form_and_a_missing_one_is_an_error() {
    let (rules, current, source) = (rules(&[READS_SOURCE]), json!({}), json!({"a": 1}));
    let (merge, add) = (
        json!({"c": 1}),
        operations("[{op: add, path: /c, value: 1}]"),
    );
    for desired in [
        Desired::Object(merge.clone()),
        Desired::MergePatch(&merge),
        Desired::JsonPatch(&add),
    ] {
        let inputs = Inputs::default().source(&source);
        let planned = rules.plan_with(&HOST_POD, inputs, &current, desired.clone());
        assert_eq!(
            planned.unwrap().merge_patch(),
            Some(json!({"b": 1, "c": 1}))
        );

        for target in [HOST_POD, HOST_POD.subresource("status")] {
            let planned = rules.plan_with(&target, Inputs::default(), &current, desired.clone());
            let error = planned.unwrap_err().to_string();
            assert!(error.starts_with("The rule r0 reads `source`"), "{error}");
        }
    }
}

#[cfg(feature = "cel")]
#[test]
fn a_denial_and_a_missing_namespace_are_errors() {
    let (current, desired) = (json!({}), || Desired::Object(json!({"a": 1})));
    let denied = plan(&rules(&["deny: Never."]), &current, desired());
    assert!(matches!(denied, Err(PlanError::Refused(why)) if why.is_denial()));
    let reads = rules(&["remove: [a], when: {expression: has(namespaceObject.a)}"]);
    let missing = plan(&reads, &current, desired());
    assert!(matches!(missing, Err(PlanError::MissingInput { .. })));
}
