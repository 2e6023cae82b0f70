//! This module turns a write that obeys the rules into a merge patch or a JSON patch.

use json_patch::{Patch, PatchError, PatchOperation, TestOperation, jsonptr::PointerBuf};
use serde_json::Value;

use crate::{
    apply::{
        diff::merge_patch,
        inputs::Inputs,
        trace::{Refusal, Trace},
        write::Origin,
    },
    model::{rules::Rules, target::Target, variable::Variable},
};

/// In a patch, these `metadata` fields are preconditions of the write, though they change nothing.
const PRECONDITIONS: [&str; 2] = ["resourceVersion", "uid"];

/// A plan is a write that obeys the rules. Both forms of its patch give the same object.
#[derive(Clone, Debug)]
pub struct Plan<'a> {
    current: &'a Value,
    patch: Option<Value>,
    preconditions: Vec<TestOperation>,
    trace: Trace,
}

impl Plan<'_> {
    /// Returns the write as a merge patch (RFC 7386), or `None` if there is nothing to write.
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

    /// Returns the write as a JSON patch (RFC 6902), or `None` if there is nothing to write.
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

    /// Returns the record of which rule did what.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }
}

/// A caller describes the object that it wants in one of these forms.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Desired<'a> {
    /// The caller gives a whole object, as for [`Rules::apply_with`].
    Object(Value),
    /// The caller gives a merge patch, and only the values that it changes are rewritten. Its
    /// `metadata.resourceVersion` and `metadata.uid` stay, since they are preconditions of the
    /// write.
    MergePatch(&'a Value),
    /// The caller gives a JSON patch, and only the values that it changes are rewritten. Its `test`
    /// operations on the current object stay in [`Plan::json_patch`].
    JsonPatch(&'a Patch),
}

/// This error says why no [`Plan`] could be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// A rule for this target reads an object that the [`Inputs`] lack.
    #[error("The rule {rule} reads `{input}`, and none was given. Add it to the Inputs.")]
    #[non_exhaustive]
    MissingInput {
        /// This is the name of the rule that reads the input.
        rule: String,
        /// The missing input is either `source` or `namespaceObject`.
        input: &'static str,
    },
    /// A rule denies the write, or has failed on it.
    #[error("{0}")]
    Refused(Refusal),
    /// The JSON patch does not apply to the current object.
    #[error(transparent)]
    Patch(#[from] PatchError),
}

impl Rules {
    /// Plans the write that takes `current` to `desired`, as far as the rules allow.
    ///
    /// # Errors
    /// A plan with no patch always means that there is nothing to write. Every other cause is an error.
    pub fn plan_with<'a>(
        &self,
        target: &Target,
        inputs: Inputs<'_>,
        current: &'a Value,
        desired: Desired<'_>,
    ) -> Result<Plan<'a>, PlanError> {
        self.check_inputs(target, inputs)?;
        let Unfiltered {
            mut object,
            origin,
            preconditions,
        } = match desired {
            Desired::Object(object) => Unfiltered::of_object(object),
            Desired::MergePatch(patch) => Unfiltered::of_merge_patch(current, patch),
            Desired::JsonPatch(patch) => Unfiltered::of_json_patch(current, patch)?,
        };
        let trace = self.run(target, inputs, Some(current), &mut object, origin);
        if let Some(refusal) = trace.refusal() {
            return Err(PlanError::Refused(refusal.clone()));
        }
        Ok(Plan {
            current,
            patch: merge_patch(current, &object),
            preconditions,
            trace,
        })
    }

    /// Fails if a rule for this target reads an input that was not given. It looks only at the
    /// rules, so the mistake shows on the first call, even for a status write, where a failing rule
    /// would just be skipped.
    fn check_inputs(&self, target: &Target, inputs: Inputs<'_>) -> Result<(), PlanError> {
        for rule in &self.0.rules {
            let is_missing = |variable: &Variable| match variable {
                // The `back` of a rewrite needs no source, since it reads the current object in its
                // place.
                Variable::Source => inputs.source.is_none() && rule.covers(target),
                Variable::Namespace => {
                    inputs.namespace.is_none()
                        && (rule.covers(target) || rule.is_reversed_on(target))
                }
                Variable::Object | Variable::OldObject => false,
            };
            if let Some(variable) = rule.reads().map(|read| read.variable).find(is_missing) {
                return Err(PlanError::MissingInput {
                    rule: rule.name.text.to_string(),
                    input: variable.name(),
                });
            }
        }
        Ok(())
    }
}

/// This is the desired object before the rules are applied, whichever form it was given in.
struct Unfiltered {
    object: Value,
    origin: Origin,
    preconditions: Vec<TestOperation>,
}

impl Unfiltered {
    fn of_object(object: Value) -> Self {
        Self {
            object,
            origin: Origin::Source,
            preconditions: Vec::new(),
        }
    }

    fn of_merge_patch(current: &Value, patch: &Value) -> Self {
        let mut object = current.clone();
        json_patch::merge(&mut object, patch);
        let preconditions = PRECONDITIONS.into_iter().filter_map(|field| {
            let value = patch["metadata"]
                .get(field)
                .filter(|value| value.is_string())?;
            Some(TestOperation {
                path: pointer(field),
                value: value.clone(),
            })
        });
        Self {
            object,
            origin: Origin::Patch,
            preconditions: preconditions.collect(),
        }
    }

    fn of_json_patch(current: &Value, patch: &Patch) -> Result<Self, PatchError> {
        let mut object = current.clone();
        json_patch::patch(&mut object, patch)?;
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
        Ok(Self {
            object,
            origin: Origin::Patch,
            preconditions: preconditions.collect(),
        })
    }
}

fn pointer(field: &str) -> PointerBuf {
    PointerBuf::from_tokens(["metadata", field])
}
