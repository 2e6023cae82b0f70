//! This module decides the order in which rules act on one write, and what happens when a rule
//! fails.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    apply::{
        condition::all_hold,
        edit::Walk,
        inputs::{Inputs, Objects},
        trace::{Refusal, Step, Trace},
    },
    model::{
        cost::Budget,
        expiry::Expiry,
        expression::Expression,
        path::Path,
        rule::{Action, Edit, Rule},
        rules::{Rules, Set},
        target::{Kind, STATUS, Target},
        variable::Variable,
    },
};

/// The origin of a desired object decides which of its values `rewrite` rules still have to change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// The object comes from the other server, so every value is rewritten.
    Source,
    /// The object is the current one with a patch applied, so only the values that the patch
    /// changed are rewritten.
    Patch,
    /// The object's values were rewritten before, so none is rewritten again.
    Rewritten,
}

impl Rules {
    /// Makes `desired`, a whole object, obey the rules. `current` is what the target has, or
    /// `None` for a create. Make no write if the trace has a [refusal](Trace::refusal).
    ///
    /// `remove`, `set` and `rewrite` act in the order of the files. Then `keep`, `ignore` and
    /// `once` act, so that no rule can undo them. Last, `deny` rules [judge](Self::judge) the
    /// result. Nothing is allocated unless something changes, a regex or an expression runs, or
    /// the two objects have a list's items in different places.
    pub fn apply_with(
        &self,
        target: &Target,
        inputs: Inputs<'_>,
        current: Option<&Value>,
        desired: &mut Value,
    ) -> Trace {
        self.run(target, inputs, current, desired, Origin::Source)
    }

    /// Returns the fields that the rules set on every new object, whatever it contains. It applies
    /// the rules that have no `when`, no expression and no `ifAbsent` to an empty object.
    pub fn forced(&self, target: &Target) -> Value {
        let rules = self.0.rules.iter().filter(|rule| rule.when.is_empty());
        let constant = rules.filter(|rule| rule.covers(target)).map(|rule| {
            let mut rule = Rule::clone(rule);
            (rule.actions)
                .retain(|action| !action.if_absent && !matches!(action.edit, Edit::Compute(_)));
            Arc::new(rule)
        });
        let rules = Self(Arc::new(Set {
            rules: constant.collect(),
            ..Set::default()
        }));
        let mut object = Value::Object(serde_json::Map::new());
        rules.apply_with(target, Inputs::default(), None, &mut object);
        object
    }

    /// Does what [`apply_with`](Self::apply_with) does, but skips `deny` rules. Use it for an
    /// object that is written in parts, and call [`judge`](Self::judge) for each of those writes.
    pub fn shape(
        &self,
        target: &Target,
        inputs: Inputs<'_>,
        current: Option<&Value>,
        desired: &mut Value,
    ) -> Trace {
        let mut write = Write::new(target, inputs, current, Origin::Source);
        write.shape(self, desired);
        write.trace
    }

    /// Does what [`shape`](Self::shape) does, for a `desired` that was made from `current`. It
    /// skips `rewrite`, `back` and values computed from `object`, which would act on their own
    /// results.
    pub fn reshape(
        &self,
        target: &Target,
        inputs: Inputs<'_>,
        current: &Value,
        desired: &mut Value,
    ) -> Trace {
        let mut write = Write::new(target, inputs, Some(current), Origin::Rewritten);
        write.shape(self, desired);
        write.trace
    }

    /// Returns the first `expire` rule that matches the object. A rule whose expression fails does
    /// not match.
    pub fn expiry(&self, kind: Kind, object: &Value) -> Option<&Expiry> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let objects = Objects {
            inputs: Inputs::default(),
            current: None,
            desired: object,
        };
        let budget = Budget::new();
        self.0.expiries.iter().find(|expiry| {
            expiry.kind == kind
                && (expiry.name_prefix.as_deref()).is_none_or(|prefix| name.starts_with(prefix))
                && all_hold(&expiry.when, objects, &budget) == Ok(true)
        })
    }

    pub(crate) fn run(
        &self,
        target: &Target,
        inputs: Inputs<'_>,
        current: Option<&Value>,
        desired: &mut Value,
        origin: Origin,
    ) -> Trace {
        let mut write = Write::new(target, inputs, current, origin);
        write.shape(self, desired);
        let Write {
            mut trace, budget, ..
        } = write;
        if trace.refusal.is_none() {
            let objects = Objects {
                inputs,
                current,
                desired,
            };
            trace.refusal = self.refusals(target, objects, &budget).next();
            if trace.refusal.is_none() {
                trace.warnings = self.warnings(target, objects);
            }
        }
        trace
    }
}

struct Write<'a> {
    target: &'a Target,
    inputs: Inputs<'a>,
    current: Option<&'a Value>,
    origin: Origin,
    budget: Budget,
    trace: Trace,
}

impl<'a> Write<'a> {
    fn new(
        target: &'a Target,
        inputs: Inputs<'a>,
        current: Option<&'a Value>,
        origin: Origin,
    ) -> Self {
        Self {
            target,
            inputs,
            current,
            origin,
            budget: Budget::new(),
            trace: Trace::default(),
        }
    }

    fn shape(&mut self, rules: &Rules, desired: &mut Value) {
        let target = self.target;
        // The last rule is reversed first, so that a chain of rewrites is undone in the right
        // order.
        for rule in rules.0.rules.iter().rev() {
            if rule.is_reversed_on(target) {
                self.apply_rule(rule, rule.back.iter(), desired);
            }
        }
        for keeps_current in [false, true] {
            for rule in rules
                .0
                .rules
                .iter()
                .filter(|rule| rule.keeps_current == keeps_current)
            {
                self.apply_rule(
                    rule,
                    rule.actions_for(target, self.current.is_none()),
                    desired,
                );
            }
        }
    }

    fn apply_rule<'r>(
        &mut self,
        rule: &Arc<Rule>,
        actions: impl Iterator<Item = &'r Action> + Clone,
        desired: &mut Value,
    ) {
        if actions.clone().next().is_none() {
            return;
        }
        let Err(why) = self.try_rule(rule, actions.clone(), desired) else {
            return;
        };
        let failure = Refusal::failed(rule, why);
        // A Node is created together with its status, so a failing rule for the status must not
        // block the create.
        if self.target.subresource == STATUS
            || actions.clone().all(|action| action.path.is_under(STATUS))
        {
            self.trace.skipped.push(failure);
        } else {
            self.trace.refusal.get_or_insert(failure);
        }
    }

    fn try_rule<'r>(
        &mut self,
        rule: &Arc<Rule>,
        actions: impl Iterator<Item = &'r Action> + Clone,
        desired: &mut Value,
    ) -> Result<(), String> {
        let mut objects = Objects {
            inputs: self.inputs,
            current: self.current,
            desired,
        };
        if rule.to != self.target.side {
            // When a rewrite is reversed, the rule's source is the object that is being written to.
            objects.inputs.source = Some(self.current.unwrap_or(desired));
        }
        if !all_hold(&rule.when, objects, &self.budget)? {
            return Ok(());
        }
        // All values are computed before any is set, so that a rule that fails has changed nothing.
        for action in actions.clone() {
            if let Edit::Compute(expression) = &action.edit {
                let value = self.compute(expression, &action.path, objects)?;
                self.trace.computed.push((expression.clone(), value));
            }
        }
        for Action {
            verb,
            edit,
            if_absent,
            path,
            ..
        } in actions
        {
            let (edit, other) = match edit {
                Edit::Rewrite(_) if self.origin == Origin::Rewritten => continue,
                Edit::Compute(expression) => match self.trace.value_of(expression) {
                    Some(value) if !value.is_null() => (&Edit::Set(value.clone()), self.current),
                    _ => continue,
                },
                // `ignore` takes the other object's values, so with the source there it passes them.
                Edit::Pass(_) => {
                    let source = self
                        .inputs
                        .source
                        .ok_or("it passes from `source`, and none was given")?;
                    (&Edit::Ignore, Some(source))
                }
                edit => (edit, self.current),
            };
            let walk =
                Walk::new(edit, self.origin == Origin::Patch, &self.budget).if_absent(*if_absent);
            if walk.apply(path, other, desired)? {
                self.trace.steps.push(Step {
                    rule: rule.clone(),
                    verb,
                    path: path.clone(),
                });
            }
        }
        Ok(())
    }

    /// Evaluates the expression of a `set`. A null result means that nothing is set.
    fn compute(
        &self,
        expression: &Arc<Expression>,
        path: &Path,
        objects: Objects<'_>,
    ) -> Result<Arc<Value>, String> {
        if let Some(value) = self
            .inputs
            .earlier
            .and_then(|trace| trace.value_of(expression))
        {
            return Ok(value.clone());
        }
        let reads_object =
            (expression.reads().iter()).any(|read| read.variable == Variable::Object);
        if reads_object && self.origin != Origin::Source {
            return Ok(Value::Null.into());
        }
        let value = match expression.evaluate(objects, &self.budget)? {
            value @ (Value::Bool(_) | Value::Number(_)) if path.holds_text() => {
                value.to_string().into()
            }
            value => value,
        };
        if !value.is_null() {
            path.check_item(&value)?;
        }
        Ok(value.into())
    }
}
