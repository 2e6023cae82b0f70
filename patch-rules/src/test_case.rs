//! One entry under `tests`.

use serde_json::{Value, json};

use crate::{
    Error, Kind, Rules, Target, Trace, error::Place, fields::Fields, merge_patch,
    rule::subresource, yaml::Node,
};

const EXPIRY_KEYS: [&str; 4] = ["name", "kind", "object", "expires"];
const WRITE_KEYS: [&str; 9] = [
    "name",
    "kind",
    "to",
    "subresource",
    "server",
    "current",
    "desired",
    "patch",
    "result",
];

/// A test that a rule file carries.
#[derive(Clone, Debug)]
pub struct TestCase {
    name: String,
    pub(crate) place: Place,
    case: Case,
    expected: Value,
}

#[derive(Clone, Debug)]
enum Case {
    Write {
        target: Target,
        current: Option<Value>,
        desired: Value,
        expects_patch: bool,
    },
    Expiry {
        kind: Kind,
        object: Value,
    },
}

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
    /// The test's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of its file.
    pub fn file(&self) -> &str {
        &self.place.source.name
    }

    /// Its line in that file, from 1.
    pub fn line(&self) -> usize {
        self.place.line
    }

    /// Runs the test against `rules`.
    pub fn run(&self, rules: &Rules) -> Result<(), Box<Mismatch>> {
        let (actual, trace) = match &self.case {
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
                let by_name = name.filter(|_| self.expected != true);
                (
                    by_name.map_or(name.is_some().into(), Value::from),
                    Trace::default(),
                )
            }
        };
        if actual == self.expected {
            return Ok(());
        }
        Err(Box::new(Mismatch {
            expected: self.expected.clone(),
            actual,
            trace,
        }))
    }

    pub(crate) fn read(node: &Node) -> Result<Self, Error> {
        let of_expiry = node
            .entries()?
            .iter()
            .any(|entry| ["object", "expires"].contains(&entry.key.as_str()));
        let keys: &[&str] = if of_expiry { &EXPIRY_KEYS } else { &WRITE_KEYS };
        let fields = node.fields("a test", keys)?;
        let kind = fields.require("kind")?.parse()?;
        let (case, expected) = if of_expiry {
            read_expiry(kind, &fields)?
        } else {
            read_write(kind, &fields)?
        };
        let name = fields.require("name")?;
        Ok(Self {
            name: name.text()?.into(),
            place: name.place.clone(),
            case,
            expected,
        })
    }
}

/// The case, and what it expects.
fn read_expiry(kind: Kind, fields: &Fields<'_>) -> Result<(Case, Value), Error> {
    let object = fields.require("object")?.object()?;
    let expires = fields.require("expires")?;
    let expected = expires
        .flag()
        .map(Value::from)
        .or_else(|_| expires.text().map(Value::from))?;
    Ok((Case::Expiry { kind, object }, expected))
}

/// The case, and what it expects.
fn read_write(kind: Kind, fields: &Fields<'_>) -> Result<(Case, Value), Error> {
    let mut target = Target::new(kind, fields.require("to")?.parse()?);
    if let Some(node) = fields.get("subresource") {
        target = target.subresource(subresource(kind, node)?);
    }
    target.server = fields.optional("server", Node::parse)?;
    let current = fields.optional("current", Node::object)?;
    let desired = fields.require("desired")?.object()?;
    let (key, expected) = fields.one_of(&["patch", "result"])?;
    if key == "result" && expected.entries()?.is_empty() {
        return Err(expected
            .place
            .error("an empty `result` checks nothing; for no write, use `patch: {}`"));
    }
    let case = Case::Write {
        target,
        current,
        desired,
        expects_patch: key == "patch",
    };
    Ok((case, expected.object()?))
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
