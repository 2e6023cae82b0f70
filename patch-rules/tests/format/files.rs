//! How files are read and joined, and their own tests.

use std::collections::BTreeSet;

use patch_rules::{JSON_SCHEMA, Kind, Rules};
use serde_json::{Value, json};

use crate::{HOST_POD, applied, file, object, rules};

fn left_by(rules: &Rules) -> Value {
    applied(rules, &HOST_POD, "", "{a: 1, b: 1, c: 1}")
}

#[test]
fn a_later_file_replaces_a_base_rule_by_its_name() {
    let base = rules(&["remove: [a]", "remove: [b]"]);

    let joined = base.with("mine.yaml", &file(&["remove: [c]"])).unwrap();

    assert_eq!(left_by(&joined), json!({"a": 1}));
    assert_eq!(left_by(&base), json!({"c": 1}));
}

#[test]
fn two_later_files_may_not_share_a_name() {
    let text = file(&["remove: [c]"]);
    let first = rules(&["remove: [a]"]).with("one.yaml", &text).unwrap();

    let error = first.with("two.yaml", &text).unwrap_err();

    assert_eq!(
        error.to_string(),
        "two.yaml:3:12: the name `r0` is taken by the rule at one.yaml:3:12"
    );
}

#[test]
fn disable_turns_off_a_rule_or_an_expiry_and_may_be_repeated() {
    let base = file(&["remove: [a]", "remove: [b]"]) + "expire: [{name: nodes, kind: Node}]";
    let base = Rules::parse("base", &base).unwrap();
    let disable = "{version: 1, disable: [r0, nodes]}";

    let joined = base
        .with("one", disable)
        .unwrap()
        .with("two", disable)
        .unwrap();

    assert_eq!(left_by(&joined), json!({"a": 1, "c": 1}));
    assert!(base.expiry(Kind::Node, &json!({})).is_some());
    assert!(joined.expiry(Kind::Node, &json!({})).is_none());
}

#[test]
fn anchors_merge_keys_several_documents_crlf_and_a_bom_work() {
    let text = "\u{feff}# A comment
---
version: 1
rules:
  - &first
    name: first
    kind: Pod
    to: host
    remove: [a]
  - {<<: *first, name: second, remove: b}
---
# Nothing
---
version: 1
expire:
rules:
  - {name: third, kind: Pod, to: host, set: {path: d, value: !!str 1}}
";
    let rules = Rules::parse("f", &text.replace('\n', "\r\n")).unwrap();

    assert_eq!(left_by(&rules), json!({"c": 1, "d": "1"}));
}

#[test]
fn a_value_is_what_was_written() {
    for text in [
        "no",
        "on",
        "010",
        "1.30",
        "1e3",
        "0x10",
        "1_000",
        "2026-01-01",
        "true",
        "10",
    ] {
        let rules = rules(&[
            &format!("set: {{path: metadata.labels.a, value: {text}}}"),
            &format!("set: {{path: spec, value: {{nodeSelector: {{a: {text}}}, other: {text}}}}}"),
        ]);
        let pod = applied(&rules, &HOST_POD, "", "{}");
        let typed = match text {
            "true" => json!(true),
            "10" => json!(10),
            _ => json!(text),
        };
        assert_eq!(pod["metadata"]["labels"]["a"], text);
        assert_eq!(
            pod["spec"],
            json!({"nodeSelector": {"a": text}, "other": typed})
        );
    }
}

#[test]
fn a_files_tests_pass_and_fail_by_what_the_rules_do() {
    let tests = "
expire: [{name: nodes, kind: Node}]
tests:
  - &t {name: pass 1, kind: Pod, to: host, current: {}, desired: {a: 1, b: 1}, patch: {b: 1}}
  - {<<: *t, name: fail 1, patch: {}}
  - &c {name: pass 2, kind: Pod, to: host, desired: {a: 1, l: [{b: 1, c: 1}]}, result: {a: null, l: [{b: 1}]}}
  - {<<: *c, name: fail 2, result: {a: 1}}
  - {<<: *c, name: fail 3, result: {l: []}}
  - {<<: *c, name: fail 4, result: {l: null}}
  - {name: pass 3, kind: Node, object: {}, expires: nodes}
  - {name: pass 4, kind: Node, object: {}, expires: true}
  - {name: fail 5, kind: Node, object: {}, expires: false}
  - {name: fail 6, kind: CSINode, object: {}, expires: true}";
    let rules = Rules::parse("f", &(file(&["remove: [a]"]) + tests)).unwrap();

    assert_eq!(rules.tests().len(), 10);
    for test in rules.tests() {
        assert_eq!(
            test.run(&rules).is_ok(),
            test.name().starts_with("pass"),
            "{}",
            test.name()
        );
    }
    let mismatch = rules.tests()[1].run(&rules).unwrap_err();
    assert_eq!(
        (mismatch.expected, mismatch.actual),
        (json!({}), json!({"b": 1}))
    );
}

#[test]
fn the_json_schema_has_the_keys_that_the_parser_has() {
    let schema = object(JSON_SCHEMA);
    for (pointer, text) in [
        ("", "{version: 1, ???: 1}"),
        ("/definitions/rule", "{version: 1, rules: [{???: 1}]}"),
        ("/definitions/expiry", "{version: 1, expire: [{???: 1}]}"),
        ("/definitions/writeTest", "{version: 1, tests: [{???: 1}]}"),
        (
            "/definitions/expiryTest",
            "{version: 1, tests: [{object: {}, ???: 1}]}",
        ),
        (
            "/definitions/condition",
            &file(&["remove: a, when: [{???: 1}]"]),
        ),
        (
            "/definitions/rule/properties/unless",
            &file(&["deny: a, unless: {???: 1}"]),
        ),
        ("/definitions/assignment", &file(&["set: {???: 1}"])),
        (
            "/definitions/rule/properties/rewrite",
            &file(&["rewrite: {???: 1}"]),
        ),
    ] {
        let error = Rules::parse("f", &text.replace("???", "zzzzzz")).unwrap_err();
        let (_, accepted) = error.message().split_once("use one of: ").unwrap();
        let described = schema.pointer(pointer).unwrap()["properties"]
            .as_object()
            .unwrap();

        let described: BTreeSet<_> = described.keys().map(String::as_str).collect();
        assert_eq!(described, accepted.split(", ").collect(), "{pointer}");
    }
}
