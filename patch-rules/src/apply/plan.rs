//! A write that obeys the rules, as a patch of either form.

use json_patch::{Patch, PatchError, PatchOperation, TestOperation, jsonptr::PointerBuf};
use serde_json::Value;

use crate::{
    apply::{diff::merge_patch, inputs::Inputs, trace::Trace, write::Origin},
    model::{rules::Rules, target::Target},
};

/// In a patch, these `metadata` fields are conditions of the write, though they change nothing.
const PRECONDITIONS: [&str; 2] = ["resourceVersion", "uid"];

/// A write that obeys the rules. Both forms of its patch give the same object. A write
/// that a rule [refuses](Trace::refusal) has no patch.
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
        let trace = self.run(
            target,
            Inputs::default(),
            Some(current),
            &mut desired,
            origin,
        );
        Plan {
            current,
            patch: merge_patch(current, &desired).filter(|_| trace.refusal().is_none()),
            preconditions,
            trace,
        }
    }
}

fn pointer(field: &str) -> PointerBuf {
    PointerBuf::from_tokens(["metadata", field])
}
