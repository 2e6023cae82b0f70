//! A write that obeys the rules, as a patch of either form.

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

/// In a patch, these `metadata` fields are conditions of the write, though they change nothing.
const PRECONDITIONS: [&str; 2] = ["resourceVersion", "uid"];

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

/// What a write is to make of the current object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Desired<'a> {
    /// A whole object, as for [`Rules::apply_with`].
    Object(Value),
    /// A ready-made merge patch. Only values that it changes are rewritten. Its
    /// `metadata.resourceVersion` and `metadata.uid` stay, since they guard the write.
    MergePatch(&'a Value),
    /// The same for a JSON patch. Its `test`s of the current object stay in [`Plan::json_patch`].
    JsonPatch(&'a Patch),
}

/// Why there is no [`Plan`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// A rule for this target reads an object that the [`Inputs`] lack.
    #[error("The rule {rule} reads `{input}`, and none was given. Add it to the Inputs.")]
    #[non_exhaustive]
    MissingInput {
        /// The rule's name.
        rule: String,
        /// `source` or `namespaceObject`.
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
    /// The write that takes `current` to `desired`, as far as the rules allow.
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

    /// It looks at the rules alone, so that a missing input shows at the first call, and also for a
    /// status, where a rule that fails is only skipped.
    fn check_inputs(&self, target: &Target, inputs: Inputs<'_>) -> Result<(), PlanError> {
        for rule in &self.0.rules {
            let is_missing = |variable: &Variable| match variable {
                // On its way back, a rewrite has the current object for its source.
                Variable::Source => inputs.source.is_none() && rule.covers(target),
                Variable::Namespace => {
                    inputs.namespace.is_none() && (rule.covers(target) || rule.unwinds_on(target))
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

/// The desired object before the rules, whatever form it was given in.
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
