//! `warnOnly`, and a Pod Security Standard that only warns.

use patch_rules::{
    Inputs,
    PodSecurity::{Baseline, Privileged, Restricted},
    Refusal, Rules, Target,
};

use crate::{HOST_POD, apply, file, object, rules};

const WARNS: &str = "when: {path: a, exists: true}, deny: No a., warnOnly: true";

/// Returns the rule that refuses the write, and the rules that warn of it.
fn verdict(rules: &Rules, target: Target, current: &str, desired: &str) -> [String; 2] {
    let current = (!current.is_empty()).then(|| object(current));
    let trace = apply(rules, &target, current.as_ref(), &mut object(desired));
    [
        trace.refusal().map_or("", Refusal::rule).into(),
        Vec::from_iter(trace.warnings().iter().map(Refusal::rule)).join(" "),
    ]
}

#[test]
fn a_rule_warns_of_the_writes_that_it_would_deny() {
    let denies = "when: {path: b, exists: true}, deny: No b., warnOnly: false";
    let rules = rules(&[WARNS, denies, WARNS]);
    let [status, resize] = ["status", "resize"].map(|name| HOST_POD.subresource(name));
    for (target, current, desired, expected) in [
        (HOST_POD, "", "{a: 1}", ["", "r0 r2"]),
        (HOST_POD, "{}", "{a: 1}", ["", "r0 r2"]),
        (resize, "{}", "{a: 1}", ["", "r0 r2"]),
        (HOST_POD, "", "{c: 1}", ["", ""]),
        (HOST_POD, "{a: 1}", "{a: 1}", ["", ""]),
        (status, "{}", "{a: 1}", ["", ""]),
        (HOST_POD, "", "{a: 1, b: 1}", ["r1", ""]),
    ] {
        assert_eq!(
            verdict(&rules, target, current, desired),
            expected,
            "{current} to {desired}"
        );
    }
    let all = rules.judge_all(&HOST_POD, Inputs::default(), None, &object("{a: 1, b: 1}"));
    assert_eq!(
        Vec::from_iter(all.iter().map(ToString::to_string)),
        [
            "The rule r1 denies this: No b.",
            "The rule r0 would deny this: No a.",
            "The rule r2 would deny this: No a.",
        ]
    );
    assert!(rules.warning_rules(None).eq(["r0", "r2"]));
}

#[test]
fn a_standard_warns_of_what_the_enforced_one_lets_pass() {
    let rules = rules(&[
        "podSecurity: baseline, when: {path: a, exists: true}, deny: No a.",
        "podSecurity: restricted, deny: Nothing.",
        "podSecurity: baseline, unless: {podSecurity: baseline}, deny: Only under baseline.",
    ]);
    for (enforced, warned, desired, expected) in [
        (Privileged, Baseline, "{a: 1}", ["", "r0"]),
        (Privileged, Restricted, "{a: 1}", ["", "r0 r1 r2"]),
        (Baseline, Restricted, "{}", ["", "r1 r2"]),
        (Baseline, Restricted, "{a: 1}", ["r0", ""]),
        (Baseline, Baseline, "{}", ["", ""]),
        (Restricted, Privileged, "{}", ["r1", ""]),
    ] {
        let target = (HOST_POD.pod_security(Some(enforced))).pod_security_warn(Some(warned));
        assert_eq!(
            verdict(&rules, target, "", desired),
            expected,
            "{enforced} and {warned}"
        );
    }
}

#[cfg(feature = "cel")]
#[test]
fn a_rule_that_only_warns_stops_nothing_when_it_fails() {
    let rules = rules(&["when: {expression: 'object.a == 1'}, deny: No a., warnOnly: true"]);

    let trace = apply(&rules, &HOST_POD, None, &mut object("{}"));

    assert_eq!(trace.refusal(), None);
    let warning = trace.warnings()[0].to_string();
    assert!(
        warning.starts_with("The rule r0 would refuse this, since it failed: "),
        "{warning}"
    );
}

#[cfg(feature = "cel")]
#[test]
fn a_rule_of_the_standard_that_warns_asks_for_its_inputs() {
    let when = "when: {expression: 'has(namespaceObject.metadata.labels)'}";
    let rules = rules(&[&format!("podSecurity: restricted, {when}, deny: No.")]);
    let target = HOST_POD.pod_security(Some(Baseline));

    assert!(!rules.reads_namespace(&target));
    assert!(rules.reads_namespace(&target.pod_security_warn(Some(Restricted))));
}

#[test]
fn warn_only_is_a_flag_of_deny() {
    for (body, why) in [
        ("remove: a, warnOnly: true", "`warnOnly` is only for `deny`"),
        ("deny: No., warnOnly: perhaps", "expected true or false"),
    ] {
        let error = Rules::parse("f", &file(&[body])).unwrap_err();
        assert!(error.message().contains(why), "{error}");
    }
}

#[test]
fn a_test_can_expect_a_warning() {
    let rules = file(&[WARNS, WARNS, "podSecurity: restricted, deny: Nothing."]);
    for (case, passes) in [
        ("desired: {a: 1}, warned: r1", true),
        ("desired: {a: 1}, warned: true", true),
        ("desired: {a: 1}, denied: false", true),
        ("desired: {}, warned: false", true),
        ("desired: {}, podSecurityWarn: restricted, warned: r2", true),
        ("desired: {a: 1}, warned: r2", false),
        ("desired: {a: 1}, warned: false", false),
        ("desired: {a: 1}, denied: r0", false),
        ("desired: {}, podSecurity: restricted, warned: r2", false),
    ] {
        let text = format!("{rules}tests: [{{name: t, kind: Pod, to: host, {case}}}]");
        let rules = Rules::parse("f", &text).unwrap();
        assert_eq!(rules.tests()[0].run(&rules).is_ok(), passes, "{case}");
    }
}
