//! `deny`, `of: source`, `podSecurity`, and what becomes of a rule that fails.

use patch_rules::{
    Desired, Inputs, Kind, PlanError, PodSecurity, Rules, Side, Target, Translation,
};
use serde_json::{Value, json};

use crate::{HOST_POD, apply, bad_input::refused, file, object, rules};

const NO_A: &str = "when: {path: a, exists: true}, deny: 'Leave   a out.'";

fn refusal(rules: &Rules, target: Target, current: &str, desired: &str) -> Option<String> {
    let current = (!current.is_empty()).then(|| object(current));
    let trace = apply(rules, &target, current.as_ref(), &mut object(desired));
    trace.refusal().map(ToString::to_string)
}

#[test]
fn deny_stops_a_create_and_an_edit_but_no_status() {
    let rules = rules(&[NO_A]);
    let debug = HOST_POD.subresource("ephemeralcontainers");
    for (case, target, current, desired, denied) in [
        ("a create", HOST_POD, "", "{a: 1}", true),
        ("an innocent create", HOST_POD, "", "{b: 1}", false),
        ("an edit", HOST_POD, "{}", "{a: 1}", true),
        ("a debug container", debug, "{}", "{a: 1}", true),
        ("no change", HOST_POD, "{a: 1}", "{a: 1}", false),
        (
            "a status",
            HOST_POD.subresource("status"),
            "{}",
            "{a: 1}",
            false,
        ),
        (
            "the other side",
            Target::new(Kind::Pod, Side::Virtual),
            "",
            "{a: 1}",
            false,
        ),
    ] {
        let expected = denied.then_some("The rule r0 denies this: Leave a out.");
        assert_eq!(
            refusal(&rules, target, current, desired).as_deref(),
            expected,
            "{case}"
        );
    }
}

#[test]
fn deny_judges_what_all_other_rules_made() {
    assert!(
        refusal(
            &rules(&[NO_A, "set: {path: a, value: 1}"]),
            HOST_POD,
            "",
            "{}"
        )
        .is_some()
    );
    assert!(refusal(&rules(&[NO_A, "ignore: a"]), HOST_POD, "", "{a: 1}").is_none());
}

#[test]
fn a_denied_write_has_no_plan_and_shaping_alone_denies_nothing() {
    let (rules, inputs, current) = (rules(&[NO_A]), Inputs::default(), json!({}));

    let plan = rules.plan_with(
        &HOST_POD,
        inputs,
        &current,
        Desired::Object(json!({"a": 1})),
    );
    let shaped = rules.shape(&HOST_POD, inputs, None, &mut json!({"a": 1}));

    assert!(matches!(plan, Err(PlanError::Refused(why)) if why.is_denial()));
    assert_eq!(shaped.refusal(), None);
}

#[test]
fn a_condition_may_read_the_source_and_fails_without_one() {
    let rules = rules(&["when: {path: metadata.namespace, of: source, equals: ml}, remove: a"]);
    let ml = json!({"metadata": {"namespace": "ml"}});
    for (source, mut desired, expected) in [
        (ml.clone(), json!({"a": 1}), Value::Null),
        (
            json!({}),
            json!({"a": 1, "metadata": ml["metadata"]}),
            json!(1),
        ),
    ] {
        rules.apply_with(
            &HOST_POD,
            Inputs::default().source(&source),
            None,
            &mut desired,
        );
        assert_eq!(desired["a"], expected);
    }
    assert_eq!(
        refusal(&rules, HOST_POD, "", "{}").unwrap(),
        "The rule r0 failed: it reads `source`, and none was given"
    );
}

#[test]
fn on_the_way_back_the_source_is_the_object_that_is_written_to() {
    let rules = rules(&[
        "when: {path: team, of: source, equals: ml}, rewrite: {path: i, prefix: {from: a/, to: b/}, back: i}",
    ]);
    let (tenant, host) = (json!({"team": "ml"}), json!({"i": "b/x"}));
    let mut desired = host.clone();

    let target = Target::new(Kind::Pod, Side::Virtual);
    rules.apply_with(
        &target,
        Inputs::default().source(&host),
        Some(&tenant),
        &mut desired,
    );

    assert_eq!(desired["i"], "a/x");
}

#[test]
fn a_standard_includes_the_weaker_one() {
    use PodSecurity::{Baseline, Restricted};
    for (rule, enforced, applies) in [
        (Baseline, None, false),
        (Baseline, Some(Baseline), true),
        (Baseline, Some(Restricted), true),
        (Restricted, Some(Baseline), false),
    ] {
        let rules = rules(&[&format!("podSecurity: {rule}, deny: Never.")]);
        let refusal = refusal(&rules, HOST_POD.pod_security(enforced), "", "{}");
        assert_eq!(refusal.is_some(), applies, "{rule} under {enforced:?}");
    }
}

#[test]
fn growth_and_searches_beyond_the_budget_refuse_a_write_and_are_skipped_for_a_status() {
    let doubling = "rewrite: {path: a, regex: {from: '.+', to: '$0$0$0$0$0$0$0$0$0$0'}}";
    let large = format!("set: {{path: 'l[*].v', value: {}}}", "x".repeat(100_000));
    for bodies in [
        vec![doubling; 12],
        vec![&large],
        vec!["rewrite: {path: long, regex: {from: '(a{100}){100}b|a', to: c}}"],
        vec!["when: {path: long, matches: '(a{100}){100}b'}, remove: a"],
    ] {
        let rules = rules(&[&bodies[..], &["keep: kept"]].concat());
        let pod =
            json!({"a": "a".repeat(100), "long": "a".repeat(200_000), "l": vec![json!({}); 1000]});
        let (current, mut status) = (json!({"kept": 1}), pod.clone());

        let created = apply(&rules, &HOST_POD, None, &mut pod.clone());
        let reported = apply(
            &rules,
            &HOST_POD.subresource("status"),
            Some(&current),
            &mut status,
        );

        let refusal = created.refusal().expect(bodies[0]);
        assert!(refusal.message().contains("1,000,000 steps") && !refusal.is_denial());
        assert_eq!(
            (reported.refusal(), reported.skipped().first()),
            (None, Some(refusal))
        );
        assert_eq!(status["kept"], 1);
    }
}

#[test]
fn tests_expect_a_denial_and_may_start_from_a_tenants_pod() {
    let tests = "
tests:
  - &t {name: pass 1, kind: Pod, to: host, desired: {a: 1}, denied: r0}
  - {<<: *t, name: pass 2, denied: true}
  - {<<: *t, name: pass 3, desired: {}, denied: false}
  - {<<: *t, name: fail 1, denied: false}
  - {<<: *t, name: fail 2, denied: r1}
  - {name: fail 3, kind: Pod, to: host, desired: {a: 1}, result: {a: 1}}
  - {name: pass 4, pod: {b: 1}, denied: r0}
  - {name: pass 5, kind: Pod, to: host, podSecurity: baseline, desired: {}, source: {c: 1}, denied: r1}
  - {name: fail 4, kind: Pod, to: host, podSecurity: baseline, desired: {}, denied: r1}";
    let no_c = "podSecurity: baseline, when: {path: c, of: source, exists: true}, deny: No c.";
    let rules = Rules::parse("f", &(file(&[NO_A, no_c]) + tests)).unwrap();
    let translate = |pod: &Value, _: Option<&Value>| {
        Ok(Translation::new(
            pod.clone(),
            json!({}),
            json!({"a": pod["b"]}),
        ))
    };

    for test in rules.tests() {
        let passed = test.run_with(&rules, translate).is_ok();
        assert_eq!(passed, test.name().starts_with("pass"), "{}", test.name());
    }
    assert!(rules.tests()[6].run(&rules).is_err());
}

#[test]
fn faults_in_the_new_keys() {
    for (body, cause) in [
        ("deny: §true", "a message for the tenant"),
        ("deny: §' '", "a message for the tenant"),
        (
            "deny: No., subresource: [none, §status]",
            "never stops a status",
        ),
        (
            "deny: No., podSecurity: §restriced",
            "did you mean `restricted`?",
        ),
        (
            "deny: No., when: {path: a, §expression: b}",
            "both `path` and `expression`",
        ),
        (
            "set: {path: a, value: 1, §expression: b}",
            "both `value` and `expression`",
        ),
        #[cfg(not(feature = "cel"))]
        ("set: {path: a, expression: §1}", "the feature `cel`"),
    ] {
        refused(&file(&[body]), cause);
    }
    refused(
        "{version: 1, tests: [{pod: {}, to: §virtual}]}",
        "has `to: host`",
    );
    refused(
        "{version: 1, expire: [{name: a, kind: Node, when: {path: a, of: §source, exists: true}}]}",
        "not for `expire` rules",
    );
}

#[test]
fn lint_finds_rules_that_do_not_mean_what_they_seem_to() {
    for (body, advice) in [
        (
            "when: {path: metadata.namespace, equals: ml}, remove: a",
            Some("add `of: source`"),
        ),
        (
            "when: {path: metadata.name, matches: a}, remove: a",
            Some("add `of: source`"),
        ),
        (
            "when: {path: metadata.name, of: source, equals: a}, remove: a",
            None,
        ),
        #[cfg(feature = "cel")]
        (
            "when: {expression: object.metadata.name == 'a'}, remove: a",
            Some("write `source.metadata.name`"),
        ),
        (
            "set: {path: a, value: [{b: 'x${metadata.labels.team}'}]}",
            Some("use `expression`"),
        ),
        ("set: {path: a, value: '$(POD_NAME)'}", None),
        (
            "rewrite: {path: a, prefix: {from: a, to: '${1}'}}",
            Some("only a `regex`"),
        ),
        ("rewrite: {path: a, regex: {from: (a), to: '${1}'}}", None),
        ("deny: 'No ${image}.'", Some("plain text")),
    ] {
        let warnings = rules(&[body]).lint(Kind::Pod, &Value::Null);
        assert_eq!(
            warnings.len(),
            advice.iter().count(),
            "{body}: {warnings:?}"
        );
        assert!(
            warnings
                .iter()
                .zip(advice)
                .all(|(warning, advice)| warning.message().contains(advice)),
            "{warnings:?}"
        );
    }
}

#[test]
fn unless_spares_a_write_only_if_all_of_it_holds() {
    let unless = "unless: {server: '>=1.35', podSecurity: baseline, when: {path: b, exists: true}}";
    let rules = rules(&[&format!("{NO_A}, {unless}")]);
    let on = |version: &str, standard| {
        (HOST_POD.server(version.parse().unwrap())).pod_security(Some(standard))
    };
    let baseline = PodSecurity::Baseline;
    for (target, desired, denied) in [
        (on("1.35", baseline), "{a: 1, b: 1}", false),
        (on("1.35", baseline), "{a: 1}", true),
        (on("1.34", baseline), "{a: 1, b: 1}", true),
        (on("1.35", PodSecurity::Restricted), "{a: 1, b: 1}", true),
        (HOST_POD.pod_security(Some(baseline)), "{a: 1, b: 1}", true),
    ] {
        let refusal = refusal(&rules, target, "", desired);
        assert_eq!(refusal.is_some(), denied, "{target:?} {desired}");
    }
    for (body, why) in [
        ("remove: a, unless: {server: 1.35}", "only for `deny`"),
        ("deny: a, unless: {}", "would let every write pass"),
    ] {
        let error = Rules::parse("rules.yaml", &file(&[body])).unwrap_err();
        assert!(error.message().contains(why), "{error}");
    }
}
