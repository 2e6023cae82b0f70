//! Each verb with each form of path.

use patch_rules::{Inputs, Kind, Path, Rules, Side, Target};
use serde_json::json;

use crate::{HOST_POD, applied, apply, object, rules};

/// Each row is a current object (empty for a create), a desired one, and what the rule makes of it.
#[track_caller]
fn table(rule: &str, rows: &[[&str; 3]]) {
    let rules = rules(&[rule]);
    for [current, desired, expected] in rows {
        let actual = applied(&rules, &HOST_POD, current, desired);
        assert_eq!(
            actual,
            object(expected),
            "{rule}: from {current} to {desired}"
        );
    }
}

#[test]
fn keep_sends_a_field_on_create_and_never_patches_it() {
    table(
        "keep: [a.b]",
        &[
            ["", "{a: {b: 1}}", "{a: {b: 1}}"],
            ["{a: {b: 1}}", "{a: {b: 2, c: 3}}", "{a: {b: 1, c: 3}}"],
            ["{a: {b: 1}}", "{}", "{a: {b: 1}}"],
            ["{}", "{a: {b: 2}}", "{}"],
        ],
    );
}

#[test]
fn add_appends_an_item_that_the_list_lacks() {
    table(
        "add: {path: a.list, value: {key: k, effect: x}}",
        &[
            ["", "{}", "{a: {list: [{key: k, effect: x}]}}"],
            [
                "",
                "{a: {list: [{key: k}]}}",
                "{a: {list: [{key: k}, {key: k, effect: x}]}}",
            ],
            [
                "{}",
                "{a: {list: [{effect: x, key: k}, 1]}}",
                "{a: {list: [{effect: x, key: k}, 1]}}",
            ],
            ["", "{a: {list: text}}", "{a: {list: text}}"],
        ],
    );
    for (rule, cause) in [
        ("add: {path: 'a[*]', value: 1}", "the path of a list"),
        ("add: {path: a, value: [1]}", "one item"),
        (
            "add: {path: metadata.ownerReferences, value: {}}",
            "ownerReferences",
        ),
    ] {
        let file = format!("{{version: 1, rules: [{{name: a, kind: Pod, to: host, {rule}}}]}}");
        let error = Rules::default().with("a", &file).unwrap_err().to_string();
        assert!(error.contains(cause), "{rule}: {error}");
    }
}

#[test]
fn ignore_never_sends_a_field() {
    table(
        "ignore: [a]",
        &[
            ["", "{a: 1, b: 2}", "{b: 2}"],
            ["{a: 1}", "{a: 2}", "{a: 1}"],
            ["{a: 1}", "{}", "{a: 1}"],
        ],
    );
}

#[test]
fn once_sends_a_field_until_the_target_has_a_value() {
    table(
        "once: [a]",
        &[
            ["", "{a: 1}", "{a: 1}"],
            ["{}", "{a: 1}", "{a: 1}"],
            ["{a: ''}", "{a: 1}", "{a: 1}"],
            ["{a: 1}", "{a: 2}", "{a: 1}"],
            ["{a: false}", "{}", "{a: false}"],
        ],
    );
}

#[test]
fn list_items_pair_by_name_then_by_type_then_by_position() {
    table(
        "keep: ['l[*].v']",
        &[
            [
                "{l: [{name: proxy, v: 0}, {name: app, v: 1}]}",
                "{l: [{name: app, v: 2}]}",
                "{l: [{name: app, v: 1}]}",
            ],
            [
                "{l: [{type: A, v: 0}, {type: B, v: 1}]}",
                "{l: [{type: B}, {type: A}]}",
                "{l: [{type: B, v: 1}, {type: A, v: 0}]}",
            ],
            [
                "{l: [{type: IP, v: 4}, {type: IP, v: 6}]}",
                "{l: [{type: IP}, {type: IP}]}",
                "{l: [{type: IP, v: 4}, {type: IP, v: 6}]}",
            ],
            [
                "{l: [{v: 0}, {v: 1}]}",
                "{l: [{v: 8}, {v: 9}]}",
                "{l: [{v: 0}, {v: 1}]}",
            ],
        ],
    );
}

#[test]
fn a_new_list_item_has_its_kept_fields_but_not_its_ignored_ones() {
    let new = "{l: [{name: new, v: 1}]}";
    table("keep: ['l[*].v']", &[["{}", new, new]]);
    table("ignore: ['l[*].v']", &[["{}", new, "{l: [{name: new}]}"]]);
}

#[test]
fn an_ignored_list_item_stands_where_the_target_has_it() {
    table(
        "ignore: ['l[type=X]']",
        &[
            [
                "{l: [{type: A}, {type: X}, {type: B}]}",
                "{l: [{type: A, v: 1}, {type: B}]}",
                "{l: [{type: A, v: 1}, {type: X}, {type: B}]}",
            ],
            [
                "{l: [{type: X, v: 1}]}",
                "{l: [{type: X, v: 2}]}",
                "{l: [{type: X, v: 1}]}",
            ],
            ["{l: [{type: X}]}", "{}", "{l: [{type: X}]}"],
            ["{}", "{l: [{type: X}]}", "{}"],
        ],
    );
}

#[test]
fn a_prefix_names_keys_on_both_sides() {
    table(
        r#"ignore: ['m["x.io/*"]']"#,
        &[[
            "{m: {x.io/a: 1, b: 1}}",
            "{m: {x.io/c: 2, b: 2}}",
            "{m: {x.io/a: 1, b: 2}}",
        ]],
    );
}

#[test]
fn remove_leaves_no_empty_map_or_list_that_the_target_lacks() {
    table(
        r#"remove: ['m["x/*"]', 'l[key=x]']"#,
        &[
            [
                "",
                "{m: {x/a: 1, b: 2}, l: [{key: x}, {key: z}]}",
                "{m: {b: 2}, l: [{key: z}]}",
            ],
            ["{}", "{m: {x/a: 1}, l: [{key: x}]}", "{}"],
            ["{m: {}}", "{m: {x/a: 1}}", "{m: {}}"],
        ],
    );
}

#[test]
fn set_makes_maps_on_its_way_but_no_list_item() {
    table(
        "set: {path: a.b.c, value: 1}",
        &[
            ["", "{}", "{a: {b: {c: 1}}}"],
            ["", "{a: text}", "{a: text}"],
        ],
    );
    table(
        "set: {path: 'l[name=app].v', value: {}}",
        &[
            [
                "",
                "{l: [{name: app}, {name: b}]}",
                "{l: [{name: app, v: {}}, {name: b}]}",
            ],
            ["", "{}", "{}"],
        ],
    );
}

#[test]
fn set_replaces_or_appends_the_item_that_its_path_ends_in() {
    table(
        "set: {path: 'l[key=x]', value: {key: x, v: 1}}",
        &[
            ["", "{}", "{l: [{key: x, v: 1}]}"],
            ["", "{l: [{key: z}]}", "{l: [{key: z}, {key: x, v: 1}]}"],
            [
                "",
                "{l: [{key: x, w: 2}, {key: z}]}",
                "{l: [{key: x, v: 1}, {key: z}]}",
            ],
        ],
    );
}

#[test]
fn rewrite_replaces_a_prefix_or_every_match() {
    table(
        "rewrite: {path: 'l[*]', prefix: {from: a/, to: b/}}",
        &[["", "{l: [a/1, ca/1, 7]}", "{l: [b/1, ca/1, 7]}"]],
    );
    table(
        r"rewrite: {path: a, regex: {from: '(\d)(?<unit>k)', to: '${1}000$$$unit'}}",
        &[["", "{a: 1k 2k}", "{a: 1000$k 2000$k}"]],
    );
}

#[test]
fn back_unwinds_a_chain_of_rewrites_on_the_way_to_the_other_side() {
    let rules = rules(&[
        "rewrite: {path: spec.i, prefix: {from: a/, to: b/}, back: status.i}",
        "rewrite: {path: spec.i, prefix: {from: b/, to: c/}, back: status.i}",
    ]);
    let up = Target::new(Kind::Pod, Side::Virtual).subresource("status");

    assert_eq!(
        applied(&rules, &HOST_POD, "", "{spec: {i: a/x}, status: {i: c/x}}"),
        object("{spec: {i: c/x}, status: {i: c/x}}")
    );
    assert_eq!(
        applied(&rules, &up, "{}", "{status: {i: c/x}}"),
        object("{status: {i: a/x}}")
    );
}

#[test]
fn a_later_rule_cannot_undo_keep() {
    let rules = rules(&["keep: [a]", "set: {path: a, value: forced}"]);

    assert_eq!(applied(&rules, &HOST_POD, "", "{}"), json!({"a": "forced"}));
    assert_eq!(
        applied(&rules, &HOST_POD, "{a: old}", "{}"),
        json!({"a": "old"})
    );
}

#[test]
fn reshape_does_not_rewrite_a_second_time() {
    let rules = rules(&[
        "rewrite: {path: a, prefix: {from: '', to: m/}}",
        "set: {path: b, value: 1}",
    ]);
    let current = json!({"a": "m/x"});
    let mut desired = current.clone();

    let trace = rules.reshape(&HOST_POD, Inputs::default(), &current, &mut desired);

    assert_eq!(desired, json!({"a": "m/x", "b": 1}));
    assert!(trace.rules().eq(["r1"]));
}

#[test]
fn a_bare_wildcard_passes_over_the_marks() {
    let marks = "release: r, vcluster.loft.sh/namespace: ns, pod-syncer/owner: o";
    for rule in [
        r#"remove: ['metadata.labels["*"]']"#,
        "ignore: ['metadata.labels[*]']",
    ] {
        let desired = format!("{{metadata: {{labels: {{app: web, {marks}}}}}}}");
        table(
            rule,
            &[[
                "",
                &desired,
                &format!("{{metadata: {{labels: {{{marks}}}}}}}"),
            ]],
        );
    }
}

#[test]
fn a_servers_cause_names_a_field_to_hold_back() {
    let current =
        object("{metadata: {labels: {a.io/b: old, '7': old}}, l: [{name: b, state: old}]}");
    let mut desired = object(
        "{metadata: {labels: {a.io/b: new, '7': new}}, l: [{name: a, state: new}, {name: b, state: new}]}",
    );
    let path = |text: &str| text.parse::<Path>().unwrap();

    for cause in [
        "metadata.labels[a.io/b]",
        "metadata.labels[7]",
        "l[1].state",
        "l[0].state",
    ] {
        path(cause).ignore(&current, &mut desired);
    }

    assert_eq!(
        desired,
        object(
            "{metadata: {labels: {a.io/b: old, '7': old}}, l: [{name: a}, {name: b, state: old}]}"
        )
    );
}

#[test]
fn the_trace_has_only_what_changed_something() {
    let rules = rules(&["reason: why, remove: [a, b, c]", "remove: [d]"]);

    let trace = apply(&rules, &HOST_POD, None, &mut json!({"a": 1, "c": 1}));

    assert!(trace.rules().eq(["r0"]));
    assert!(
        trace
            .steps()
            .iter()
            .map(ToString::to_string)
            .eq(["r0: remove a", "r0: remove c"])
    );
    assert_eq!(trace.steps()[0].reason(), Some("why"));
    assert_eq!(
        apply(&Rules::default(), &HOST_POD, None, &mut json!({"a": 1}))
            .rules()
            .count(),
        0
    );
}

#[test]
fn set_if_absent_fills_each_place_that_has_no_value() {
    table(
        "set: {path: 'l[*].m.v', value: 1, ifAbsent: true}",
        &[
            [
                "",
                "{l: [{}, {m: {w: 2}}, {m: {v: {}}}]}",
                "{l: [{m: {v: 1}}, {m: {v: 1, w: 2}}, {m: {v: 1}}]}",
            ],
            [
                "",
                "{l: [{m: {v: 0}}, {m: {v: false}}, {m: {v: ''}}]}",
                "{l: [{m: {v: 0}}, {m: {v: false}}, {m: {v: ''}}]}",
            ],
            ["", "{}", "{}"],
            [
                "{l: [{m: {v: 1}}]}",
                "{l: [{m: {v: 5}}]}",
                "{l: [{m: {v: 5}}]}",
            ],
            ["{l: [{m: {v: 5}}]}", "{l: [{}]}", "{l: [{m: {v: 1}}]}"],
        ],
    );
    table(
        "set: {path: 'l[name=a]', value: {name: a, v: 1}, ifAbsent: true}",
        &[
            ["", "{l: [{name: a, v: 2}]}", "{l: [{name: a, v: 2}]}"],
            ["", "{l: [{name: b}]}", "{l: [{name: b}, {name: a, v: 1}]}"],
        ],
    );
    #[cfg(feature = "cel")]
    table(
        "set: {path: a, expression: object.b + 1, ifAbsent: true}",
        &[
            ["", "{b: 1}", "{a: 2, b: 1}"],
            ["", "{a: 7, b: 1}", "{a: 7, b: 1}"],
        ],
    );
}

#[test]
fn a_default_is_not_forced() {
    let rules = rules(&[
        "set: [{path: a, value: 1, ifAbsent: true}, {path: b, value: 1, ifAbsent: false}]",
    ]);

    assert_eq!(rules.forced(&HOST_POD), json!({"b": 1}));
}
