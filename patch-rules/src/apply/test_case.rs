//! Runs a rule file's tests.

use serde_json::{Value, json};

use crate::{
    apply::{diff::merge_patch, trace::Trace},
    model::{
        rules::Rules,
        test_case::{Case, TestCase},
    },
};

/// How a test failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mismatch {
    /// The test's `patch`, `result` or `expires`.
    pub expected: Value,
    /// What the rules gave instead.
    pub actual: Value,
    /// What the rules did.
    pub trace: Trace,
}

impl TestCase {
    /// Runs the test against `rules`.
    pub fn run(&self, rules: &Rules) -> Result<(), Box<Mismatch>> {
        let (actual, trace) = match &*self.case {
            Case::Write {
                target,
                current,
                desired,
                expects_patch,
            } => {
                let mut result = desired.clone();
                let trace = rules.apply(target, current.as_ref(), &mut result);
                let actual = if *expects_patch {
                    merge_patch(current.as_ref().unwrap_or(&Value::Null), &result)
                        .unwrap_or(json!({}))
                } else {
                    project(&result, &self.expected)
                };
                (actual, trace)
            }
            Case::Expiry { kind, object } => {
                let name = rules.expiry(*kind, object).map(|expiry| expiry.name());
                let by_name = name.filter(|_| *self.expected != true);
                (
                    by_name.map_or(name.is_some().into(), Value::from),
                    Trace::default(),
                )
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
