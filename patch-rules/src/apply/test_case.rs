//! This module runs the tests that a rule file carries.

use serde_json::{Value, json};

use crate::{
    apply::{
        diff::merge_patch,
        inputs::Inputs,
        trace::{Refusal, Trace},
    },
    model::{
        rules::Rules,
        test_case::{Case, Expects, TestCase, Write},
    },
};

/// A mismatch describes how a test failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mismatch {
    /// This is the value of the test's `patch`, `result`, `denied`, `warned` or `expires`.
    pub expected: Value,
    /// This is what the rules gave instead.
    pub actual: Value,
    /// The trace shows what the rules did.
    pub trace: Trace,
}

/// A translation holds a tenant's pod and the host pod made from it, before the rules are applied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Translation {
    /// This is the pod as the virtual API server has it.
    pub source: Value,
    /// This is the Namespace that the pod is in.
    pub namespace: Value,
    /// This is the host pod.
    pub desired: Value,
}

impl Translation {
    /// Creates a translation from its three objects.
    pub fn new(source: Value, namespace: Value, desired: Value) -> Self {
        Self {
            source,
            namespace,
            desired,
        }
    }

    /// Creates a translation for a test of `desired`, with defaults for the inputs that the test
    /// leaves out. The default source is `desired` itself, and the default Namespace has only a
    /// name.
    pub fn assumed(desired: &Value, source: Option<&Value>, namespace: Option<&Value>) -> Self {
        let source = source.unwrap_or(desired);
        let name = source["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default");
        let namespace = namespace.map_or_else(|| json!({"metadata": {"name": name}}), Value::clone);
        Self::new(source.clone(), namespace, desired.clone())
    }
}

type Translate<'a> = &'a dyn Fn(&Value, Option<&Value>) -> Result<Translation, String>;

impl TestCase {
    /// Runs the test against `rules`. A test that starts from a `pod` fails here, and needs
    /// [`run_with`](Self::run_with).
    pub fn run(&self, rules: &Rules) -> Result<(), Box<Mismatch>> {
        self.run_with(rules, |_, _| {
            Err("nothing here can translate a `pod`".into())
        })
    }

    /// Runs the test against `rules`. If the test starts from a `pod`, `translate` is called with
    /// that pod and the test's `namespaceObject`.
    pub fn run_with(
        &self,
        rules: &Rules,
        translate: impl Fn(&Value, Option<&Value>) -> Result<Translation, String>,
    ) -> Result<(), Box<Mismatch>> {
        let (actual, trace) = match &*self.case {
            Case::Write(write) => (self.write(write, rules, &translate))
                .unwrap_or_else(|why| (why.into(), Trace::default())),
            Case::Expiry { kind, object } => {
                let name = rules.expiry(*kind, object).map(|expiry| expiry.name());
                (self.rule_or_flag(name), Trace::default())
            }
        };
        if actual == *self.expected {
            return Ok(());
        }
        Err(Box::new(Mismatch {
            expected: Value::clone(&self.expected),
            actual,
            trace,
        }))
    }

    fn write(
        &self,
        write: &Write,
        rules: &Rules,
        translate: Translate<'_>,
    ) -> Result<(Value, Trace), String> {
        let (result, trace) = match &write.source {
            Some(source) if write.target.kind.is_copied() => {
                rules.shape_copy(&write.target, source)
            }
            _ => translated(write, rules, translate)?,
        };
        let current = write.current.as_ref();
        let refusal = trace.refusal().or(trace.skipped().first());
        let actual = match (refusal, write.expects) {
            (Some(refusal), expects) if expects != Expects::Denied || !refusal.is_denial() => {
                refusal.to_string().into()
            }
            (_, Expects::Denied) => self.rule_or_flag(refusal.map(|refusal| refusal.rule())),
            (_, Expects::Warned) => self.warned(trace.warnings()),
            (_, Expects::Patch) => {
                merge_patch(current.unwrap_or(&Value::Null), &result).unwrap_or(json!({}))
            }
            (_, Expects::Result) => project(&result, &self.expected),
        };
        Ok((actual, trace))
    }

    /// Picks the warning that the test is about, since several rules can warn of one write.
    fn warned(&self, warnings: &[Refusal]) -> Value {
        let named = warnings.iter().find(|it| *self.expected == it.rule());
        match named.or(warnings.first()) {
            Some(failure) if !failure.is_denial() => failure.to_string().into(),
            warning => self.rule_or_flag(warning.map(Refusal::rule)),
        }
    }

    /// Returns the matching rule's name or a boolean, whichever form the test expects.
    fn rule_or_flag(&self, name: Option<&str>) -> Value {
        let by_name = name.filter(|_| *self.expected != true);
        by_name.map_or(name.is_some().into(), Value::from)
    }
}

/// Returns the test's desired object after the rules.
fn translated(
    write: &Write,
    rules: &Rules,
    translate: Translate<'_>,
) -> Result<(Value, Trace), String> {
    let (source, namespace) = (write.source.as_ref(), write.namespace.as_ref());
    let Translation {
        source,
        namespace,
        mut desired,
    } = match &write.desired {
        Some(desired) => Translation::assumed(desired, source, namespace),
        None => translate(source.unwrap_or(&Value::Null), namespace)?,
    };
    let inputs = Inputs::default().source(&source).namespace(&namespace);
    let trace = rules.apply_with(&write.target, inputs, write.current.as_ref(), &mut desired);
    Ok((desired, trace))
}

/// Returns the parts of `actual` that `expected` mentions, so that changes by other files' rules do
/// not fail the test.
fn project(actual: &Value, expected: &Value) -> Value {
    match (actual, expected) {
        (Value::Object(_) | Value::Null, Value::Object(wanted)) if !wanted.is_empty() => wanted
            .iter()
            .map(|(key, value)| (key.clone(), project(&actual[key], value)))
            .collect(),
        (Value::Array(items), _) => items
            .iter()
            .enumerate()
            .map(|(position, item)| project(item, &expected[position]))
            .collect(),
        _ => actual.clone(),
    }
}
