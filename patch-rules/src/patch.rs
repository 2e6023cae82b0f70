//! The smallest patch between two objects, in either form.

use json_patch::{Patch, PatchError, PatchOperation, TestOperation, jsonptr::PointerBuf};
use serde_json::{Map, Value};

use crate::{Rules, Target, Trace, rules::Origin};

/// In a patch, these `metadata` fields are conditions of the write, though they change nothing.
const PRECONDITIONS: [&str; 2] = ["resourceVersion", "uid"];

/// The smallest merge patch (RFC 7386) from `current` to `desired`, or `None` if they are equal.
/// As in Kubernetes, a null field equals an absent one.
pub fn merge_patch(current: &Value, desired: &Value) -> Option<Value> {
    let Value::Object(wanted) = desired else {
        return (!same(current, desired)).then(|| desired.clone());
    };
    let mut patch = Map::new();
    for (key, value) in wanted {
        if let Some(change) = merge_patch(&current[key], value) {
            patch.insert(key.clone(), change);
        }
    }
    for (key, value) in current.as_object().into_iter().flatten() {
        if !value.is_null() && !wanted.contains_key(key) {
            patch.insert(key.clone(), Value::Null);
        }
    }
    (!patch.is_empty() || !current.is_object()).then_some(Value::Object(patch))
}

/// Equality, with a null field the same as an absent one.
pub(crate) fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(left), Value::Object(right)) => {
            left.iter().all(|(key, value)| same(value, &b[key]))
                && right
                    .iter()
                    .all(|(key, value)| value.is_null() || left.contains_key(key))
        }
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(a, b)| same(a, b))
        }
        _ => a == b,
    }
}

/// A write that obeys the rules. Both forms of its patch give the same object.
#[derive(Clone, Debug)]
pub struct Plan<'a> {
    current: &'a Value,
    patch: Option<Value>,
    preconditions: Vec<TestOperation>,
    trace: Trace,
}

impl Plan<'_> {
    /// The write as a merge patch (RFC 7386), or `None` if there is nothing to write.
    pub fn merge_patch(&self) -> Option<Value> {
        let mut patch = self.patch.clone()?;
        for field in PRECONDITIONS {
            if let Some(test) = self
                .preconditions
                .iter()
                .find(|test| test.path == pointer(field))
            {
                json_patch::merge(
                    &mut patch,
                    &serde_json::json!({"metadata": {field: test.value}}),
                );
            }
        }
        Some(patch)
    }

    /// The write as a JSON patch (RFC 6902), or `None` if there is nothing to write.
    pub fn json_patch(&self) -> Option<Patch> {
        let mut result = self.current.clone();
        json_patch::merge(&mut result, self.patch.as_ref()?);
        let tests = self.preconditions.iter().cloned().map(PatchOperation::Test);
        Some(Patch(
            tests
                .chain(json_patch::diff(self.current, &result).0)
                .collect(),
        ))
    }

    /// Which rule did what.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }
}

impl Rules {
    /// [Applies](Self::apply) the rules to `desired`, and compares the result with `current`.
    pub fn plan<'a>(&self, target: &Target, current: &'a Value, desired: Value) -> Plan<'a> {
        self.plan_from(Origin::Source, target, current, desired, Vec::new())
    }

    /// Makes a ready-made merge patch obey the rules. Only values that it changes are rewritten.
    /// Its `metadata.resourceVersion` and `metadata.uid` stay, since they guard the write.
    pub fn filter_merge_patch<'a>(
        &self,
        target: &Target,
        current: &'a Value,
        patch: &Value,
    ) -> Plan<'a> {
        let mut desired = current.clone();
        json_patch::merge(&mut desired, patch);
        let preconditions = PRECONDITIONS.into_iter().filter_map(|field| {
            let value = patch["metadata"]
                .get(field)
                .filter(|value| value.is_string())?;
            Some(TestOperation {
                path: pointer(field),
                value: value.clone(),
            })
        });
        self.plan_from(
            Origin::Patch,
            target,
            current,
            desired,
            preconditions.collect(),
        )
    }

    /// As [`filter_merge_patch`](Self::filter_merge_patch), for a JSON patch. Its `test`s of
    /// `current` stay in [`Plan::json_patch`]. Fails if the patch does not apply to `current`.
    pub fn filter_json_patch<'a>(
        &self,
        target: &Target,
        current: &'a Value,
        patch: &Patch,
    ) -> Result<Plan<'a>, PatchError> {
        let mut desired = current.clone();
        json_patch::patch(&mut desired, patch)?;
        let preconditions = patch.iter().filter_map(|operation| match operation {
            PatchOperation::Test(test)
                if current.pointer(test.path.as_str()) == Some(&test.value) =>
            {
                Some(test.clone())
            }
            PatchOperation::Replace(replace)
                if PRECONDITIONS.map(pointer).contains(&replace.path) =>
            {
                Some(TestOperation {
                    path: replace.path.clone(),
                    value: replace.value.clone(),
                })
            }
            _ => None,
        });
        Ok(self.plan_from(
            Origin::Patch,
            target,
            current,
            desired,
            preconditions.collect(),
        ))
    }

    fn plan_from<'a>(
        &self,
        origin: Origin,
        target: &Target,
        current: &'a Value,
        mut desired: Value,
        preconditions: Vec<TestOperation>,
    ) -> Plan<'a> {
        let trace = self.run(target, Some(current), &mut desired, origin);
        Plan {
            current,
            patch: merge_patch(current, &desired),
            preconditions,
            trace,
        }
    }
}

fn pointer(field: &str) -> PointerBuf {
    PointerBuf::from_tokens(["metadata", field])
}
