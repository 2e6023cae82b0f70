//! Conditions and values in CEL.

use patch_rules::{Inputs, Kind, Rules, Side, Target};
use serde_json::{Value, json};

use crate::{HOST_POD, applied, apply, bad_input::refused, file, object, rules};

pub fn computing(expression: &str) -> String {
    file(&[&format!(
        "set: {{path: v, expression: {}}}",
        json!(expression)
    )])
}

/// The expression's value for this source, or why it failed.
pub fn value_for(source: &Value, expression: &str) -> Result<Value, String> {
    let rules = Rules::parse("f", &computing(expression)).unwrap_or_else(|error| panic!("{error}"));
    let namespace = json!({"metadata": {"name": "ml"}});
    let inputs = Inputs::default().source(source).namespace(&namespace);
    let mut desired = json!({"a": 1});
    match rules
        .apply_with(&HOST_POD, inputs, None, &mut desired)
        .refusal()
    {
        Some(refusal) => Err(refusal.message().into()),
        None => Ok(desired["v"].take()),
    }
}

fn value(expression: &str) -> Result<Value, String> {
    let pod = "{metadata: {labels: {b: two, a: one}}, spec: {gone: null, containers: [{name: app, image: 'é/a:latest', ports: [{port: 80}]}]}}";
    value_for(&object(pod), expression)
}

#[test]
fn values() {
    for (expression, expected) in [
        ("object.a + 1", json!(2)),
        ("namespaceObject.metadata.name", json!("ml")),
        ("source.metadata.labels.a", json!("one")),
        ("source.metadata.labels.map(key, key)", json!(["a", "b"])),
        (
            "{'c': 1, 'a': 1, 'd': 1, 'b': 1}.map(key, key).join()",
            json!("abcd"),
        ),
        ("source.spec.containers[0].ports", json!([{"port": 80}])),
        (
            "source.spec.containers.filter(c, c.name == 'app').size()",
            json!(1),
        ),
        ("[1, 2, 3].map(n, n > 1, n * 2)", json!([4, 6])),
        (
            "source.metadata.labels[?'c'].orValue('none')",
            json!("none"),
        ),
        ("source.metadata.labels[?'c']", Value::Null),
        ("'a.b'.replace('.', '-').upperAscii()", json!("A-B")),
        ("'aaa'.replace('a', 'b', 2)", json!("bba")),
        (
            "'a,,b'.split(',') + 'a,b,c'.split(',', 2)",
            json!(["a", "", "b", "a", "b,c"]),
        ),
        (
            "'abc'.split('') + 'abc'.split('', 2) + 'a'.split('', 0)",
            json!(["a", "b", "c", "a", "bc"]),
        ),
        (
            "['éab'.indexOf('a'), 'aéa'.lastIndexOf('a'), 'a'.indexOf('b')]",
            json!([1, 2, -1]),
        ),
        (
            "source.spec.containers[0].image.find('[a-z]+$')",
            json!("latest"),
        ),
        ("quantity('1500m').asApproximateFloat()", json!(1.5)),
    ] {
        assert_eq!(value(expression), Ok(expected), "{expression}");
    }
}

#[test]
fn truths() {
    for expression in [
        "source.spec.containers.exists(c, c.image.endsWith(':latest'))",
        "source.spec.containers.exists_one(source, source.name.matches('^a'))",
        "'a' in source.metadata.labels && !('c' in source.metadata.labels)",
        "source.metadata.annotations == {} && {} == object.metadata.labels",
        "size(namespaceObject.metadata.annotations) == 0 && has(object.metadata.labels)",
        "!has(source.spec.gone) && size(source.spec) == 1",
        "source.metadata.labels == {'a': 'one', 'b': 'two'} && source.spec != object",
        "{'port': 80} in source.spec.containers[0].ports",
        "source.spec.?containers == optional.of(source.spec.containers)",
        "type(source.spec) == map && source != null",
        "source.missing || true",
        "!has(source.existsOne) && size('.existsOne(') == 11",
        "quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('0.5') == quantity('500m')",
        "quantity('1e3').compareTo(quantity('1k')) == 0 && quantity('-1').isLessThan(quantity('.1n'))",
        "quantity('1E') == quantity('1e18') && quantity('0.1n') == quantity('1n')",
        "!['', 'Pi', '1GB', '1.2.3', '1.-2', '1 '].exists(text, isQuantity(text))",
        "optional.of(1).orValue(source.missing) == 1 && string(1e6) == '1e+06'",
        "'abab'.indexOf('a', 1) == 2 && ['a', 'b'].indexOf('b') == 1",
        "[1, 2].sum() == 3 && [1, 2].max() == 2 && [0.5].filter(d, false).sum() + 0.5 == 0.5",
        "quantity('1Gi').add(quantity('1Mi')).sub(1).asInteger() == 1074790399",
    ] {
        assert_eq!(value(expression), Ok(json!(true)), "{expression}");
    }
}

#[test]
fn failures_say_why_and_show_no_object() {
    for (expression, why) in [
        ("source.metadata.labels.team", "no such key: `team`"),
        ("source.spec.containers[5]", "outside its list"),
        (
            "source.spec.?containers.?name",
            "no matching overload for '[]'",
        ),
        ("quantity('1e99').add(1)", "more than 38 digits"),
        ("1 / (object.a - 1)", "division by zero"),
        ("9223372036854775807 + 1", "too large"),
        ("(-9223372036854775807 - 1) % -1", "too large"),
        ("-(-9223372036854775807 - 1)", ""),
        ("source.spec.containers + 1", "no matching overload for '+'"),
        ("source.spec + 1", "no matching overload for '+'"),
        (
            "object.a.matches('a')",
            "no matching overload for 'matches'",
        ),
        ("'é'.substring(2)", "out of range"),
        ("1.0 / 0.0", "JSON has no infinity"),
        ("{1: 2}", "JSON has no keys but text"),
        ("quantity('a lot')", "`a lot` is not one"),
    ] {
        let message = value(expression).unwrap_err();
        assert!(message.contains(why), "{expression}: {message}");
        assert!(!message.contains("latest"), "{expression}: {message}");
    }
}

#[test]
fn faults_have_their_line_and_column() {
    for (expression, cause) in [
        ("object.a == §== 1", "not valid CEL"),
        ("\"'é' + §sorce.a\"", "did you mean `source`?"),
        ("'''it'' + ''s'' + §object2'", "unknown variable"),
        (
            ">-\n        object.a == 1\n        && object.b.§startswith('a')",
            "did you mean `startsWith`?",
        ),
        (
            "|\n        'a' in object\n\n          && §)",
            "not valid CEL",
        ),
        ("object.a.§matches('(')", "is not a regex"),
        ("object.a.§matches(object.b)", "plain text in quotes"),
        ("object.l.all(c, true) && §d", "unknown variable `d`"),
        ("size(object.a) §== 'one'", "'==' applied to (int, string)"),
        ("object.?a §== 'one'", "(optional(dyn), string)"),
        ("object.a.§trim(1)", "no matching overload for 'trim'"),
        ("string(object.a).§b", "string has no field `b`"),
        ("object.a.all(§c, 1)", "must give true or false"),
        ("1 + §int('one')", "cannot be converted to int"),
        ("object.a == §b'a'", "bytes are not offered"),
        ("object.a.§findAll('a')", "unknown function `findAll`"),
        ("object.a.§matches('(?x)a')", "the flags are i, m, s and U"),
        ("object.a.§matches('(?i)é')", "only ASCII letters"),
        ("object.a.§find('(a{100}){11}')", "more than 1000"),
        ("object.a.all(q, q.§isInteger())", "only right after"),
        ("object.a.§existsOne(n, true)", "did you mean `exists_one`?"),
        ("1 + §Pod{}", "no message types"),
        (
            "object == §oldObject",
            "only for `keep`, `ignore`, `once` and `deny`",
        ),
        ("has(§namespaceObject.a)", "only for pods"),
        ("§''", "not valid CEL"),
    ] {
        let rule = "  - name: a\n    kind: Node\n    to: host\n    remove: a\n    when:";
        refused(
            &format!("version: 1\nrules:\n{rule}\n      expression: {expression}"),
            cause,
        );
    }
}

/// Kubernetes refuses these, but stored rule files have them, and their meaning is clear.
#[test]
fn a_mix_of_types_runs_with_a_warning() {
    for (expression, expected, warnings) in [
        (
            "{'name': 'a', 'port': 80}",
            json!({"name": "a", "port": 80}),
            1,
        ),
        ("['a', source.metadata.labels.a]", json!(["a", "one"]), 1),
        (
            "[dyn('a'), source.metadata.labels.a]",
            json!(["a", "one"]),
            0,
        ),
        ("['a'] + [1]", json!(["a", 1]), 1),
        ("[?source.metadata.labels[?'a']]", json!(["one"]), 1),
        ("object.a == 1 ? 'a' : null", json!("a"), 1),
        ("optional.of('a').orValue(null)", json!("a"), 1),
        ("double(object.a) == 1 && 1.0 in [1]", json!(true), 1),
    ] {
        let found = Rules::parse("f", &computing(expression))
            .unwrap()
            .lint(Kind::Pod, &json!({}));
        let found = found
            .iter()
            .filter(|it| it.message().contains("mix of types"));
        assert_eq!(
            (value(expression), found.count()),
            (Ok(expected), warnings),
            "{expression}"
        );
    }
}

#[test]
fn a_rule_that_fails_refuses_a_write_and_is_skipped_whole_for_a_status() {
    let failing = "set: [{path: a, value: 1}, {path: b, expression: object.missing}]";
    for body in [failing, "when: {expression: '1'}, set: {path: a, value: 1}"] {
        let rules = rules(&[body, "set: {path: c, value: 1}"]);
        let mut status = json!({});

        let created = apply(&rules, &HOST_POD, None, &mut json!({}));
        let reported = apply(
            &rules,
            &HOST_POD.subresource("status"),
            Some(&json!({})),
            &mut status,
        );

        assert_eq!(created.refusal().unwrap().rule(), "r0");
        assert_eq!((reported.refusal(), reported.skipped().len()), (None, 1));
        assert_eq!(status, json!({"c": 1}));
    }
}

#[test]
fn deny_may_compare_with_the_current_object() {
    let rules =
        rules(&["when: {expression: oldObject != null && object.a < oldObject.a}, deny: No."]);
    let judge = |current: Option<Value>| {
        rules.judge(
            &HOST_POD,
            Inputs::default(),
            current.as_ref(),
            &json!({"a": 2}),
        )
    };

    assert_eq!((judge(None), judge(Some(json!({"a": 1})))), (None, None));
    assert!(judge(Some(json!({"a": 3}))).unwrap().is_denial());
    assert!(!judge(Some(json!({}))).unwrap().is_denial());
}

#[test]
fn a_computed_value_fits_its_place() {
    let label = rules(&["set: {path: metadata.labels.n, expression: 1 + 1}"]);
    let item = rules(&[r#"set: {path: 'l[name=a]', expression: "{'name': object.n}"}"#]);

    assert_eq!(
        applied(&label, &HOST_POD, "", "{}"),
        object("metadata: {labels: {'n': '2'}}")
    );
    assert_eq!(
        applied(&item, &HOST_POD, "", "{'n': a}")["l"],
        json!([{"name": "a"}])
    );
    let trace = apply(&item, &HOST_POD, None, &mut json!({"n": "b"}));
    assert!(
        trace
            .refusal()
            .unwrap()
            .message()
            .contains("needs `name: a`")
    );
}

#[test]
fn a_value_is_never_computed_from_its_own_result() {
    let rules = rules(&["set: {path: a, expression: object.a + '!'}"]);
    let mut current = json!({"a": "a"});
    let first = apply(&rules, &HOST_POD, None, &mut current);
    let (mut at_rest, mut tampered) = (current.clone(), json!({"a": "b"}));

    rules.reshape(&HOST_POD, Inputs::default(), &current, &mut at_rest);
    rules.reshape(
        &HOST_POD,
        Inputs::default().after(&first),
        &current,
        &mut tampered,
    );

    assert_eq!(
        [at_rest, tampered],
        [json!({"a": "a!"}), json!({"a": "a!"})]
    );
}

#[test]
fn the_rules_tell_what_their_expressions_read() {
    for (expression, spec, sources_spec, namespace) in [
        ("object.metadata.name", false, false, false),
        ("object.spec.a", true, false, false),
        ("source.?spec", true, true, false),
        ("source['status']", false, false, false),
        ("source['sp' + 'ec']", true, true, false),
        ("[source].map(pod, pod.spec)", true, true, false),
        ("[1].map(source, source)", false, false, false),
        ("has(source.spec)", true, true, false),
        ("namespaceObject.spec", false, false, true),
    ] {
        let rules = Rules::parse("f", &computing(expression)).unwrap();
        let found = (
            rules.looks_into(Kind::Pod, Side::Host, "spec"),
            rules.reads_source(&HOST_POD, "spec"),
            rules.reads_namespace(&HOST_POD),
        );
        assert_eq!(found, (spec, sources_spec, namespace), "{expression}");
        assert!(!rules.reads_source(&Target::new(Kind::Pod, Side::Virtual), "spec"));
    }
}

#[test]
fn an_expiry_whose_expression_fails_deletes_nothing() {
    let text = "{version: 1, expire: [{name: a, kind: Node, when: {expression: object.old}}]}";
    let rules = Rules::parse("f", text).unwrap();

    assert!(rules.expiry(Kind::Node, &json!({"old": true})).is_some());
    assert!(rules.expiry(Kind::Node, &json!({})).is_none());
}

#[test]
fn a_lazy_files_faulty_expression_fails_when_it_is_used() {
    let rules = Rules::parse_lazily("f", &computing("1 +")).unwrap();

    let trace = apply(&rules, &HOST_POD, None, &mut json!({}));

    assert!(trace.refusal().unwrap().message().contains("not valid CEL"));
    assert!(rules.with("later", &computing("1 +")).is_err());
}

#[test]
fn the_rules_tell_what_they_may_change_and_compute() {
    let image = "spec.containers[*].image".parse().unwrap();
    for (body, changes, computes) in [
        ("keep: spec", false, false),
        ("deny: Never.", false, false),
        ("set: {path: spec.containers, value: []}", true, false),
        ("set: {path: spec.containers, expression: '[]'}", true, true),
        (
            "set: {path: 'spec.containers[name=a].image', expression: source.a}",
            true,
            true,
        ),
        (
            "set: {path: 'spec.containers[*].env', expression: source.a}",
            true,
            false,
        ),
    ] {
        let rules = rules(&[body]);
        let found = (
            rules.may_change(&HOST_POD),
            rules.computes(&HOST_POD, &image),
        );
        assert_eq!(found, (changes, computes), "{body}");
    }
}
