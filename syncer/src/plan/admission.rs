//! Applies the rules to the writes that make an object match its counterpart, and warns when a rule denies a
//! write or fails on it.

use std::borrow::Cow;

use patch_rules::{Inputs, Kind, Refusal, Rules, Side, Target, Trace};
use serde_json::Value;

use super::Plan;
use crate::Planner;

pub(crate) const DENIED: &str = "RuleDenied";
pub(crate) const FAILED: &str = "RuleFailed";

/// A caller first [mutates](Self::mutate) the whole counterpart. Then, for each write of a part of it, the
/// caller [enforces](Self::enforce) the rules and asks whether they [allow](Self::allows) the write.
#[derive(Clone)]
pub(crate) struct Admission<'a> {
    rules: &'a Rules,
    target: Target,
    source: Option<Cow<'a, Value>>,
    namespace: Option<Value>,
    mutated: Trace,
}

#[derive(Clone, Default)]
#[must_use]
pub(crate) struct Enforced(Option<Refusal>);

impl<'a> Admission<'a> {
    pub fn new(planner: &'a Planner, kind: Kind, to: Side) -> Self {
        Self {
            rules: &planner.rules,
            target: planner.target(kind, to),
            source: None,
            namespace: None,
            mutated: Trace::default(),
        }
    }

    pub fn source(mut self, source: Option<Cow<'a, Value>>) -> Self {
        self.source = source;
        self
    }

    pub fn namespace(mut self, namespace: Option<Value>) -> Self {
        self.namespace = namespace;
        self
    }

    fn inputs(&self) -> Inputs<'_> {
        let mut inputs = Inputs::default();
        if let Some(source) = &self.source {
            inputs = inputs.source(source);
        }
        if let Some(namespace) = &self.namespace {
            inputs = inputs.namespace(namespace);
        }
        inputs
    }

    fn target(&self, subresource: Option<&'static str>) -> Target {
        subresource.map_or(self.target, |name| self.target.subresource(name))
    }

    /// Applies the rules as for a create.
    pub fn mutate(&mut self, wanted: &mut Value, plan: &mut Plan) {
        self.mutated = self.rules.shape(&self.target, self.inputs(), None, wanted);
        drop(note(&self.mutated, plan));
    }

    /// Says whether a rule failed in [`Self::mutate`], whose result must then not be trusted.
    pub fn has_failed(&self) -> bool {
        self.mutated.refusal().is_some()
    }

    /// Applies the rules to new values for a subresource, which [`Self::mutate`] has not seen.
    pub fn apply(
        &self,
        subresource: &'static str,
        current: &Value,
        desired: &mut Value,
        plan: &mut Plan,
    ) -> Enforced {
        let target = self.target.subresource(subresource);
        let trace = (self.rules).shape(&target, self.inputs(), Some(current), desired);
        note(&trace, plan)
    }

    /// Applies the rules to a status. No rule can refuse a status: a failing rule is skipped, with a warning.
    pub fn apply_to_status(&self, current: &Value, desired: &mut Value, plan: &mut Plan) {
        drop(self.apply("status", current, desired, plan));
    }

    /// Applies the rules to `desired`, which is `current` with some values from [`Self::mutate`].
    pub fn enforce(
        &self,
        subresource: Option<&'static str>,
        current: &Value,
        desired: &mut Value,
        plan: &mut Plan,
    ) -> Enforced {
        let (target, inputs) = (self.target(subresource), self.inputs().after(&self.mutated));
        note(&self.rules.reshape(&target, inputs, current, desired), plan)
    }

    pub fn allows_create(&self, object: &Value, plan: &mut Plan) -> bool {
        self.validate(self.target, None, object, Enforced::default(), plan)
    }

    /// Says whether `current` may become `desired`. If not, the tenant is told why.
    pub fn allows(
        &self,
        subresource: Option<&'static str>,
        current: &Value,
        desired: &Value,
        enforced: Enforced,
        plan: &mut Plan,
    ) -> bool {
        subresource == Some("status")
            || self.validate(
                self.target(subresource),
                Some(current),
                desired,
                enforced,
                plan,
            )
    }

    fn validate(
        &self,
        target: Target,
        current: Option<&Value>,
        desired: &Value,
        Enforced(failure): Enforced,
        plan: &mut Plan,
    ) -> bool {
        let verdicts = match self.mutated.refusal().cloned().or(failure) {
            Some(failure) => vec![failure],
            None => (self.rules).judge_all(&target, self.inputs(), current, desired),
        };
        let refusal = verdicts.first().filter(|it| !it.is_warning());
        match refusal {
            Some(refusal) => warn(refusal, plan),
            None => plan.note_would_deny("", &verdicts),
        }
        refusal.is_none()
    }
}

fn note(trace: &Trace, plan: &mut Plan) -> Enforced {
    plan.note(trace);
    trace.skipped().iter().for_each(|why| warn(why, plan));
    Enforced(trace.refusal().cloned())
}

/// Adds the warning only once, although one rule may stop several writes.
fn warn(refusal: &Refusal, plan: &mut Plan) {
    let message = refusal.to_string();
    if plan.warnings.iter().all(|known| known.message != message) {
        plan.warn(reason_for(refusal), message);
    }
}

/// Returns the reason of the event that tells the tenant about this refusal.
pub(crate) fn reason_for(refusal: &Refusal) -> &'static str {
    if refusal.is_denial() { DENIED } else { FAILED }
}
