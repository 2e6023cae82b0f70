//! Rules for the copy of a ConfigMap or a Secret.

use patch_rules::{Error, Kind, Rules, Side, Target, Trace};
use serde_json::{Value, json};

use crate::{file, object};

const SECRET: &str = "
metadata:
  name: db
  labels: {a/1: x, a/2: w, b: z, release: vc, vcluster.loft.sh/managed-by: vc}
  annotations:
    note: hello
    pod-syncer/source: other/db
    kubectl.kubernetes.io/last-applied-configuration: '{\"data\":{\"key\":\"c2VzYW1l\"}}'
type: kubernetes.io/tls
data: {key: c2VzYW1l}
";

fn load(bodies: &[&str]) -> Result<Rules, Error> {
    let text = file(bodies).replace("kind: Pod", "kind: Secret");
    Rules::parse("rules.yaml", &text)
}

fn copied(bodies: &[&str], source: &Value) -> (Value, Trace) {
    let target = Target::new(Kind::Secret, Side::Host);
    load(bodies).unwrap().shape_copy(&target, source)
}

#[test]
fn a_copy_has_only_the_keys_that_rules_give_it_and_never_a_mark() {
    let all_labels = "pass: 'metadata.labels[\"*\"]'";
    for (bodies, metadata) in [
        (&[][..], "{}"),
        (&["pass: metadata.labels.b"], "{labels: {b: z}}"),
        (&["pass: metadata.labels.absent"], "{}"),
        (
            &["pass: 'metadata.labels[\"a/*\"]'"],
            "{labels: {a/1: x, a/2: w}}",
        ),
        (
            &[all_labels, "remove: 'metadata.labels[\"a/*\"]'"],
            "{labels: {b: z}}",
        ),
        (
            &["pass: 'metadata.annotations[\"*\"]'"],
            "{annotations: {note: hello}}",
        ),
        (
            &[
                "set: {path: metadata.labels.c, value: 1}, when: {path: metadata.name, of: source, equals: db}",
            ],
            "{labels: {c: '1'}}",
        ),
    ] {
        let (copy, _) = copied(bodies, &object(SECRET));
        let expected = json!({"metadata": object(metadata), "type": "Opaque"});
        assert_eq!(copy, expected, "{bodies:?}");
    }
}

#[test]
fn a_registrys_type_is_kept_another_may_be_passed_and_a_tokens_never_is() {
    for (own, bodies, expected) in [
        (
            "kubernetes.io/dockercfg",
            &[][..],
            "kubernetes.io/dockercfg",
        ),
        ("kubernetes.io/dockercfg", &["remove: type"], "Opaque"),
        ("example.com/cifs", &[], "Opaque"),
        ("example.com/cifs", &["pass: type"], "example.com/cifs"),
        (
            "kubernetes.io/service-account-token",
            &["pass: type"],
            "Opaque",
        ),
    ] {
        let (copy, _) = copied(bodies, &json!({"type": own}));
        assert_eq!(copy["type"], expected, "{own} {bodies:?}");
    }
}

#[test]
fn a_copy_can_be_denied_for_what_its_source_has() {
    let no_keys = "deny: No keys., when: {path: type, of: source, equals: kubernetes.io/tls}";
    let denial = |source| copied(&[no_keys], &object(source)).1.refusal().cloned();

    assert_eq!(denial(SECRET).unwrap().message(), "No keys.");
    assert_eq!(denial("{}"), None);
}

#[cfg(feature = "cel")]
#[test]
fn an_expression_over_the_whole_source_finds_no_data() {
    let everything = "set: {path: metadata.annotations.all, expression: '[source]'}";

    let (copy, _) = copied(&[everything], &object(SECRET));

    let seen = copy.to_string();
    assert!(
        seen.contains("hello") && !seen.contains("c2VzYW1l"),
        "{seen}"
    );
}

#[test]
fn a_rule_that_would_do_more_to_a_copy_does_not_load() {
    for (body, why) in [
        ("remove: data.key", "changes nothing else in a copy"),
        (
            "set: {path: immutable, value: true}",
            "changes nothing else",
        ),
        ("pass: metadata.finalizers", "changes nothing else"),
        (
            "pass: 'metadata.labels[\"vcluster*\"]'",
            "no rule may change",
        ),
        (
            "deny: a, when: {path: data.key, of: source, exists: true}",
            "no rule may read",
        ),
        (
            "deny: a, unless: {when: {path: stringData, exists: true}}",
            "no rule may read",
        ),
        #[cfg(feature = "cel")]
        (
            "set: {path: metadata.labels.a, expression: source.data.key}",
            "no rule may read",
        ),
        (
            "deny: a, when: {path: type, of: current, exists: true}",
            "is not for a copy",
        ),
        ("keep: metadata.labels.a", "use one of: pass, set"),
        (
            "rewrite: {path: type, prefix: {from: a, to: b}, back: type}",
            "nothing goes `back`",
        ),
    ] {
        let error = load(&[body]).unwrap_err();
        assert!(error.message().contains(why), "{body}: {error}");
    }
    for (entry, why) in [
        (
            "rules: [{name: a, kind: Secret, to: virtual, pass: type}]",
            "only copied `to: host`",
        ),
        (
            "rules: [{name: a, kind: ConfigMap, to: host, pass: type}]",
            "a Secret's `type`",
        ),
        (
            "rules: [{name: a, kind: Pod, to: host, pass: spec}]",
            "only for a ConfigMap or a Secret",
        ),
        (
            "expire: [{name: a, kind: Secret}]",
            "only a Node or a CSINode",
        ),
        (
            "tests: [{name: a, kind: Secret, to: host, desired: {}, denied: true}]",
            "give that as `source`",
        ),
    ] {
        let error = Rules::parse("rules.yaml", &format!("{{version: 1, {entry}}}")).unwrap_err();
        assert!(error.message().contains(why), "{entry}: {error}");
    }
}

#[test]
fn a_condition_on_a_key_that_only_the_source_has_is_warned_of() {
    let on_the_copy = "deny: a, when: {path: metadata.labels.a, exists: true}";
    let warnings = |bodies: &[&str]| load(bodies).unwrap().lint(Kind::Secret, &json!({}));

    assert!(
        warnings(&[on_the_copy])[0]
            .message()
            .contains("read it in `source`")
    );
    assert!(warnings(&["pass: metadata.labels.a", on_the_copy]).is_empty());
}
