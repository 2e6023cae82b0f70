//! Runs a rule file's tests.

use serde_json::{Value, json};

use crate::{
    apply::{diff::merge_patch, inputs::Inputs, trace::Trace},
    model::{
        rules::Rules,
        test_case::{Case, Expects, TestCase, Write},
    },
};

/// How a test failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mismatch {
    /// The test's `patch`, `result`, `denied` or `expires`.
    pub expected: Value,
    /// What the rules gave instead.
    pub actual: Value,
    /// What the rules did.
    pub trace: Trace,
}

/// A tenant's pod on its way to the host, before the rules.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Translation {
    /// The pod as its own server has it.
    pub source: Value,
    /// Its Namespace.
    pub namespace: Value,
    /// The host pod.
    pub desired: Value,
}

impl Translation {
    /// One with these fields.
    pub fn new(source: Value, namespace: Value, desired: Value) -> Self {
        Self {
            source,
            namespace,
            desired,
        }
    }

    /// One for a trial of `desired`, so that a rule which reads an input fails no trial that leaves
    /// it out. The source is then `desired` itself, and the Namespace has only a name.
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
    /// Runs the test against `rules`. One that starts from a `pod` fails: see [`run_with`](Self::run_with).
    pub fn run(&self, rules: &Rules) -> Result<(), Box<Mismatch>> {
        self.run_with(rules, |_, _| {
            Err("nothing here can translate a `pod`".into())
        })
    }

    /// Runs the test. If it starts from a `pod`, `translate` gets that and its `namespaceObject`.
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
        let (source, namespace) = (write.source.as_ref(), write.namespace.as_ref());
        let Translation {
            source,
            namespace,
            desired: mut result,
        } = match &write.desired {
            Some(desired) => Translation::assumed(desired, source, namespace),
            None => translate(source.unwrap_or(&Value::Null), namespace)?,
        };
        let inputs = Inputs::default().source(&source).namespace(&namespace);
        let current = write.current.as_ref();
        let trace = rules.apply_with(&write.target, inputs, current, &mut result);
        let refusal = trace.refusal().or(trace.skipped().first());
        let actual = match (refusal, write.expects) {
            (Some(refusal), expects) if expects != Expects::Denied || !refusal.is_denial() => {
                refusal.to_string().into()
            }
            (_, Expects::Denied) => self.rule_or_flag(refusal.map(|refusal| refusal.rule())),
            (_, Expects::Patch) => {
                merge_patch(current.unwrap_or(&Value::Null), &result).unwrap_or(json!({}))
            }
            (_, Expects::Result) => project(&result, &self.expected),
        };
        Ok((actual, trace))
    }

    /// A rule's name or its absence, in the form that the test expects.
    fn rule_or_flag(&self, name: Option<&str>) -> Value {
        let by_name = name.filter(|_| *self.expected != true);
        by_name.map_or(name.is_some().into(), Value::from)
    }
}

/// The parts of `actual` that `expected` mentions, so that other files' rules fail no test.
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
