//! Which writes and objects a rule applies to.

use std::time::Duration;

use patch_rules::{Kind, Rules, Side, Target, Version};
use serde_json::json;

use crate::{HOST_POD, applied, object, rules};

fn applies(keys: &str, target: Target, desired: &str) -> bool {
    let rules = rules(&[&format!("{keys}, set: {{path: hit, value: 1}}")]);
    applied(&rules, &target, "{}", desired)["hit"] == 1
}

#[test]
fn a_rule_is_for_one_kind_one_side_and_its_subresources() {
    for (keys, target, expected) in [
        ("reason: all", HOST_POD.subresource("resize"), true),
        ("reason: all", Target::new(Kind::Node, Side::Host), false),
        ("reason: all", Target::new(Kind::Pod, Side::Virtual), false),
        ("subresource: status", HOST_POD, false),
        ("subresource: none", HOST_POD, true),
        ("subresource: none", HOST_POD.subresource("status"), false),
        (
            "subresource: [none, resize]",
            HOST_POD.subresource("resize"),
            true,
        ),
    ] {
        assert_eq!(
            applies(keys, target, "{}"),
            expected,
            "{keys} for {target:?}"
        );
    }
}

#[test]
fn what_is_forced_depends_on_no_object() {
    let rules = rules(&[
        "set: [{path: spec.a, value: 1}, {path: spec.b, value: 2}]",
        "remove: spec.b",
        "when: {path: spec.x, exists: false}, set: {path: spec.c, value: 3}",
        "subresource: resize, set: {path: spec.d, value: 4}",
    ]);
    assert_eq!(rules.forced(&HOST_POD), json!({"spec": {"a": 1}}));
}

#[test]
fn a_status_rule_covers_the_status_inside_a_create() {
    let rules = rules(&["subresource: status, remove: [status.a, spec.a]"]);

    let created = applied(
        &rules,
        &HOST_POD,
        "",
        "{spec: {a: 1}, status: {a: 1, b: 1}}",
    );

    assert_eq!(created, object("{spec: {a: 1}, status: {b: 1}}"));
}

#[test]
fn a_field_is_looked_into_by_the_conditions_that_bear_on_a_write() {
    let back = "rewrite: {path: a, prefix: {from: x, to: y}, back: b}";
    for (path, verb, side, expected) in [
        ("spec.a", "remove: a", Side::Host, true),
        ("'[\"sp*\"].a'", "remove: a", Side::Host, true),
        ("status.a", "remove: spec.a", Side::Host, false),
        ("spec.a", "remove: a", Side::Virtual, false),
        ("spec.a", back, Side::Virtual, true),
    ] {
        let rule = format!("when: [{{path: {path}, exists: true}}], {verb}");
        let looks = rules(&[&rule]).looks_into(Kind::Pod, side, "spec");
        assert_eq!(looks, expected, "{rule} for {side}");
    }
}

#[test]
fn server_ranges() {
    for (range, inside, outside) in [
        ("1.30", "v1.30.14+k3s1", "1.3.0"),
        ("1.3", "1.3.9", "1.30.0"),
        ("'>=1.32'", "v1.32.0-eks-1", "1.31.99"),
        ("'>1.32'", "1.33.0", "1.32.5"),
        ("'<=1.32'", "1.32.5", "1.33.0-rc.1"),
        ("'<1.32'", "1.9.0", "1.32+"),
        ("'>= 1.30, < 1.33'", "1.32.1", "1.33.0"),
        ("'>1.30.2 <=1.30.4'", "1.30.3", "1.30.2"),
    ] {
        let keys = format!("server: {range}");
        let on = |version: &str| {
            applies(
                &keys,
                HOST_POD.server(version.parse::<Version>().unwrap()),
                "{}",
            )
        };
        assert!(on(inside), "{inside} is in {range}");
        assert!(!on(outside), "{outside} is not in {range}");
        assert!(
            !applies(&keys, HOST_POD, "{}"),
            "an unknown version is not in {range}"
        );
    }
}

#[test]
fn conditions() {
    for (when, holds, fails) in [
        ("{path: a, equals: true}", "{a: true}", "{a: false}"),
        ("{path: a, equals: True}", "{a: 'True'}", "{a: 'true'}"),
        ("{path: a, equals: 10}", "{a: '10'}", "{a: '010'}"),
        ("{path: a, equals: 010}", "{a: '010'}", "{a: 10}"),
        ("{path: a, equals: no}", "{a: 'no'}", "{a: false}"),
        ("{path: a, equals: 1.30}", "{a: '1.30'}", "{a: '1.3'}"),
        (
            "{path: a, equals: {b: 1}}",
            "{a: {b: 1}}",
            "{a: {b: 1, c: 2}}",
        ),
        ("{path: 'l[*]', in: [1, 2]}", "{l: [3, 2]}", "{l: [3]}"),
        ("{path: a, notIn: [b]}", "{}", "{a: b}"),
        ("{path: a, exists: true}", "{a: false}", "{a: null}"),
        (
            "{path: 'l[port=80]', exists: false}",
            "{l: [{port: 81}]}",
            "{l: [{port: 80}]}",
        ),
        ("{path: a, matches: '^b.d'}", "{a: bcde}", "{a: abcd}"),
        (
            "{path: a, exists: true}, {path: b, exists: true}",
            "{a: 1, b: 1}",
            "{a: 1}",
        ),
    ] {
        let keys = format!("when: [{when}]");
        assert!(applies(&keys, HOST_POD, holds), "{when} holds for {holds}");
        assert!(!applies(&keys, HOST_POD, fails), "{when} fails for {fails}");
    }
}

#[test]
fn a_guard_may_depend_on_the_current_object() {
    let rules = rules(&["when: [{path: gate, of: current, exists: false}], keep: [a]"]);

    assert_eq!(
        applied(&rules, &HOST_POD, "{gate: 1}", "{a: 1}"),
        json!({"a": 1})
    );
    assert_eq!(
        applied(&rules, &HOST_POD, "{}", "{a: 1, gate: 1}"),
        json!({"gate": 1})
    );
}

#[test]
fn the_first_expire_rule_that_matches_decides() {
    let file = "
version: 1
expire:
  - {name: fake, kind: Node, namePrefix: fake-, when: [{path: spec.off, equals: true}]}
  - {name: all, kind: Node, after: 1h30m}";
    let rules = Rules::parse("f", file).unwrap();
    let expiry = |kind, name: &str, off: bool| {
        let expiry = rules.expiry(
            kind,
            &json!({"metadata": {"name": name}, "spec": {"off": off}}),
        )?;
        Some((expiry.name(), expiry.after()))
    };
    let all = Some(("all", Some(Duration::from_secs(5400))));

    assert_eq!(expiry(Kind::Node, "fake-1", true), Some(("fake", None)));
    assert_eq!(expiry(Kind::Node, "fake-1", false), all);
    assert_eq!(expiry(Kind::Node, "real-fake-1", true), all);
    assert_eq!(expiry(Kind::CsiNode, "fake-1", true), None);
}
