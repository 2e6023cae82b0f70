//! An expression gives what a real API server's admission policy gives, or is refused when it loads.
//!
//! Each expression runs here first. Its outcome then becomes a validation that passes only if the
//! server agrees. `POD_SYNCER_E2E_EXPRESSIONS=SEED:COUNT` chooses other or more expressions.

use std::collections::{BTreeMap, BTreeSet};

use e2e::object::{collection_path, items, text};
use e2e::{Api, ControlPlane, PlaneOptions, Refusal, Version, eventually};
use patch_rules::{Inputs, Kind, Rules, Side, Target};
use serde_json::{Value, json};

use super::grammar::Grammar;

const PER_POLICY: usize = 100;
const NAMESPACE: &str = "expressions";
/// A policy's last validation always fails with this message. A denial names only the first
/// failure, so this one shows that the policy is in force and that all the others passed.
const ALL_PASSED: &str = "all passed";

/// These once gave something else here, or are corners that chance seldom finds.
const PINNED: [&str; 22] = [
    "[optional.of(1).orValue(1 / 0)]",
    "[optional.of(1).or(optional.of(object.absent)).value()]",
    "['abab'.indexOf('a', 1), 'abab'.lastIndexOf('a', 1), ['a', 'b'].indexOf('b')]",
    "[object.spec.?containers.?name.hasValue()]",
    "[string(1e6), string(1e21), string(123456.0), string(0.00001), string(-1.0 / 0.0)]",
    "[{'a': 1, 'a': 2}]",
    "[optional.of(dyn(quantity('1')))[1].hasValue()]",
    "[optional.of(dyn(optional.of({'a': 1}))).a.hasValue()]",
    "[quantity('1').sub(-9223372036854775808).asInteger()]",
    "[object.absent in []]",
    "[object.absent in dyn([])]",
    "[string(0.0001 * 18446744073709551615.0), string(131072.00000762939453125)]",
    "[dyn(optional.of('a')).matches('a'), dyn(optional.of('a')).find('a') == 'a']",
    "[isQuantity('Gi'), isQuantity('Pi'), isQuantity('1e999'), isQuantity('-'), isQuantity('')]",
    "[quantity('1000m').isInteger(), quantity('1.5Gi').isInteger(), quantity('1536Mi').isInteger()]",
    "[quantity('100Ei') == quantity('200Ei'), quantity('1e999').isGreaterThan(quantity('1n'))]",
    "[quantity('2') == quantity('1').add(1)]",
    "[[1.5].filter(d, false).sum() + 0.5]",
    r"['\v'.matches(r'\s'), '\u212a'.matches('(?i)k'), '&'.matches('[a&&b]'), '<'.matches(r'\<')]",
    "[double('1_0'), double('0x1.8p1'), double('0x1.fffffffffffff800000000000000000001p0')]",
    "[9007199254740993 > 9007199254740992.0, dyn(9007199254740993) == 9007199254740992.0]",
    "[int(-9223372036854775808.0 + 0.0)]",
];

#[derive(Debug)]
#[expect(
    dead_code,
    reason = "the messages are read only in a failed test's output"
)]
enum Ours {
    Value(Value),
    /// There is a value, but JSON cannot show it, as with NaN or a quantity in a list.
    Unshown,
    Failure(String),
    /// It does not load or draws a warning, for a cause that the server must refuse too.
    Invalid(String),
    /// It does not load, since we chose not to offer something in it.
    NotOffered,
}

fn load(expression: &str) -> Result<Rules, patch_rules::Error> {
    let rule = json!({"name": "r", "kind": "Pod", "to": "host", "set": {"path": "v", "expression": expression}});
    Rules::parse(
        "rules.json",
        &json!({"version": 1, "rules": [rule]}).to_string(),
    )
}

fn run(rules: &Rules, pod: &Value) -> Result<Value, String> {
    let (target, mut pod) = (Target::new(Kind::Pod, Side::Host), pod.clone());
    match rules
        .apply_with(&target, Inputs::default(), None, &mut pod)
        .refusal()
    {
        Some(refusal) => Err(refusal.message().into()),
        None => Ok(pod["v"].take()),
    }
}

fn ours(expression: &str, pod: &Value) -> Ours {
    let rules = match load(expression) {
        Err(error) if error.message().contains("offered") => return Ours::NotOffered,
        Err(error) => return Ours::Invalid(error.message().into()),
        Ok(rules) => rules,
    };
    let warnings = rules.lint(Kind::Pod, &json!({}));
    if let Some(warning) = warnings
        .iter()
        .find(|it| it.message().contains("mix of types"))
    {
        return Ours::Invalid(warning.message().into());
    }
    let is_whole =
        |value: &Value| run(&load(&equals(expression, value)).unwrap(), pod) == Ok(json!(true));
    match run(&rules, pod) {
        // JSON shows an optional as its content, or as null.
        Ok(value) if !is_whole(&value) => Ours::Unshown,
        Ok(value) => Ours::Value(value),
        Err(why) if why.contains("JSON has no") => Ours::Unshown,
        Err(why) if why.contains("38 digits") => Ours::NotOffered,
        Err(why) => Ours::Failure(why),
    }
}

fn equals(expression: &str, value: &Value) -> String {
    format!("dyn({expression}) == {}", literal(value))
}

fn literal(value: &Value) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    let inner = match value {
        Value::Array(items) => format!("[{}]", joined(items.iter().map(literal).collect())),
        Value::Object(map) => {
            let entries = map
                .iter()
                .map(|(key, value)| format!("{}: {}", json!(key), literal(value)));
            format!("{{{}}}", joined(entries.collect()))
        }
        Value::Number(number) if number.is_u64() && !number.is_i64() => format!("{number}u"),
        other => other.to_string(),
    };
    format!("dyn({inner})")
}

fn pod(name: &str, policy: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": NAMESPACE,
            "labels": {"a": "one", "b": ""},
            "annotations": {"example.com/text": " Éa,b\u{a0}", "policy": policy},
        },
        "spec": {
            "automountServiceAccountToken": false,
            "hostNetwork": true,
            "securityContext": {"supplementalGroups": [2, 1, 2]},
            "containers": [
                {
                    "name": "app",
                    "image": "app",
                    "args": ["a", "", "é"],
                    "ports": [{"containerPort": 2}],
                    "resources": {"requests": {"memory": "1.5Gi"}},
                },
                {"name": "log", "image": "example.com/log:1"},
            ],
        },
    })
}

async fn dry_run(api: &Api, object: &Value) -> Result<Value, Refusal> {
    let path = format!("{}?dryRun=All", collection_path(object));
    api.try_post(&path, object).await
}

fn admission(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn policy(name: &str, checks: impl Iterator<Item = String>) -> Value {
    let checks = checks.map(|check| json!({"expression": check, "message": "another value"}));
    let last = json!({"expression": "false", "message": ALL_PASSED});
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let spec = json!({
        "matchConstraints": {"resourceRules": [pods]},
        "matchConditions": [{"name": "own", "expression": format!("object.metadata.annotations.policy == '{name}'")}],
        "validations": Vec::from_iter(checks.chain([last])),
    });
    admission("ValidatingAdmissionPolicy", name, &spec)
}

/// Returns why the server refuses each validation that it does, by its position.
fn refused(reply: Result<Value, Refusal>) -> BTreeMap<usize, String> {
    let Err(refusal) = reply else {
        return BTreeMap::new();
    };
    assert_eq!(refusal.code, 422, "{refusal}");
    let causes = items(&refusal.status["details"]["causes"])
        .iter()
        .map(|cause| {
            let position = text(&cause["field"]).split(['[', ']']).nth(1).unwrap();
            (position.parse().unwrap(), text(&cause["message"]).into())
        });
    causes.collect()
}

type Case = (String, Ours);

/// Returns the cases that the server accepts although we do not.
async fn check_invalid(api: &Api, cases: &[&Case]) -> Vec<String> {
    let checks = cases
        .iter()
        .map(|(expression, _)| format!("size({expression}) > 0"));
    let refused = refused(dry_run(api, &policy("invalid", checks)).await);
    let accepted = cases
        .iter()
        .enumerate()
        .filter(|(at, _)| !refused.contains_key(at));
    accepted
        .map(|(_, case)| format!("{case:?}\n  the server accepts it"))
        .collect()
}

/// Returns the cases in which the server has another outcome. A pod's name chooses what is checked:
/// all values at once, or one case.
async fn check_valid(api: &Api, name: &str, cases: &[&Case]) -> Vec<String> {
    let checks = cases.iter().enumerate().map(|(at, (expression, ours))| {
        let (batch, check) = match ours {
            Ours::Value(value) => ("'values', ", equals(expression, value)),
            Ours::Unshown => ("'values', ", format!("size({expression}) >= 0")),
            _ => ("", format!("size({expression}) < 0")),
        };
        format!("!(object.metadata.name in [{batch}'case-{at}']) || {check}")
    });
    let refused = refused(api.try_create(&policy(name, checks)).await);
    if !refused.is_empty() {
        return (refused
            .iter()
            .map(|(at, why)| format!("{:?}\n  the server: {why}", cases[*at])))
        .collect();
    }
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    api.create(&admission(
        "ValidatingAdmissionPolicyBinding",
        name,
        &binding,
    ))
    .await;
    let denial = async |which: &str| {
        eventually("the policy is in force", async || {
            dry_run(api, &pod(which, name)).await.err()
        })
        .await
        .message
    };
    let values_agree = denial("values").await.ends_with(ALL_PASSED);
    let mut differences = Vec::new();
    for (at, case) in cases.iter().enumerate() {
        let fails = matches!(case.1, Ours::Failure(_));
        if fails || !values_agree {
            let theirs = denial(&format!("case-{at}")).await;
            if !theirs.contains(if fails {
                "resulted in error"
            } else {
                ALL_PASSED
            }) {
                differences.push(format!("{case:?}\n  the server: {theirs}"));
            }
        }
    }
    differences
}

#[tokio::test]
async fn generated_expressions_have_the_servers_values_and_failures() {
    let choice = std::env::var("POD_SYNCER_E2E_EXPRESSIONS").unwrap_or("1:1500".into());
    let (seed, count) = choice.split_once(':').expect("SEED:COUNT");
    let (seed, count) = (seed.parse().unwrap(), count.parse().unwrap());
    // The servers' CEL differs a little from version to version, and ours follows the newest.
    let server = ControlPlane::start(PlaneOptions::bare(Version::newest()))
        .await
        .unwrap();
    server.create_namespace(NAMESPACE).await;
    let stored = eventually("a pod is admitted", async || {
        dry_run(&server, &pod("plain", "none")).await.ok()
    })
    .await;
    let expressions = PINNED
        .map(String::from)
        .into_iter()
        .chain(Grammar::new(seed).expressions(count));
    let cases: Vec<Case> = expressions
        .map(|it| (it.clone(), ours(&it, &stored)))
        .collect();
    let those = |is: fn(&Ours) -> bool| Vec::from_iter(cases.iter().filter(|(_, ours)| is(ours)));

    let invalid = those(|ours| matches!(ours, Ours::Invalid(_)));
    let valid = those(|ours| !matches!(ours, Ours::Invalid(_) | Ours::NotOffered));
    let mut differences = Vec::new();
    for batch in invalid.chunks(PER_POLICY) {
        differences.extend(check_invalid(&server, batch).await);
    }
    let batches: Vec<_> = (valid.chunks(PER_POLICY).enumerate())
        .map(|(at, batch)| (format!("batch-{at}"), batch))
        .collect();
    for together in batches.chunks(8) {
        let checks = together
            .iter()
            .map(|(name, batch)| check_valid(&server, name, batch));
        differences.extend(futures::future::join_all(checks).await.concat());
    }

    let values = those(|ours| matches!(ours, Ours::Value(_)));
    let failures = those(|ours| matches!(ours, Ours::Failure(_))).len();
    let tally = format!(
        "of {} expressions, {} have a value, {failures} fail, {} are invalid and {} are not offered",
        cases.len(),
        values.len(),
        invalid.len(),
        cases.len() - valid.len() - invalid.len(),
    );
    println!("{tally}");
    assert!(
        differences.is_empty(),
        "{} differ for {choice}:\n{}",
        differences.len(),
        differences.join("\n")
    );
    assert!(
        values.len() > count / 2 && failures > count / 10 && valid.len() > count * 3 / 4,
        "{tally}"
    );
    assert!(
        cases[..PINNED.len()]
            .iter()
            .all(|(_, ours)| matches!(ours, Ours::Value(_) | Ours::Failure(_)))
    );
    let unknown = load("zzzzzzzzzzzz()").unwrap_err();
    let (_, offered) = unknown.message().split_once("use one of: ").unwrap();
    let is_called = |name: &&str| {
        values
            .iter()
            .any(|(expression, _)| expression.contains(&format!("{name}(")))
    };
    let untried: BTreeSet<_> = offered
        .split(", ")
        .filter(|name| !is_called(name))
        .collect();
    assert!(untried.is_empty(), "no value came from {untried:?}");
}
