//! This module tests the conditions under a rule's `when`.

use serde_json::Value;

use crate::{
    apply::{diff::same, inputs::Objects},
    model::{
        condition::{Condition, Literal, Test},
        cost::Budget,
    },
};

const LITERALS_PER_STEP: usize = 64;

/// Tests the conditions in order and stops at the first false one, so that an earlier condition can
/// keep a later one from failing.
pub(crate) fn all_hold(
    conditions: &[Condition],
    objects: Objects<'_>,
    budget: &Budget,
) -> Result<bool, String> {
    for condition in conditions {
        if !condition.holds(objects, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}

impl Condition {
    fn holds(&self, objects: Objects<'_>, budget: &Budget) -> Result<bool, String> {
        let (read, test, negated) = match self {
            Self::Path {
                read,
                test,
                negated,
                ..
            } => (read, test, *negated),
            Self::Expression(expression) => {
                let value = expression.evaluate(objects, budget)?.as_bool();
                return value.ok_or_else(|| "a condition's value is not true or false".into());
            }
        };
        let mut outcome = Ok(false);
        read.path.any(objects.get(read.variable)?, |value| {
            outcome = test.passes(value, budget);
            outcome != Ok(false)
        });
        Ok(outcome? != negated)
    }
}

impl Test {
    fn passes(&self, value: &Value, budget: &Budget) -> Result<bool, &'static str> {
        Ok(match (self, value.as_str()) {
            (Self::Exists, _) => true,
            (Self::In(literals), _) => {
                // A short list costs nothing, so that such a condition still works after the budget
                // is used up.
                if literals.len() >= LITERALS_PER_STEP {
                    budget.pay(literals.len() / LITERALS_PER_STEP)?;
                }
                literals.iter().any(|literal| literal.is(value))
            }
            (Self::Matches(pattern), Some(text)) => {
                budget.pay_for_search(pattern, text.len())?;
                pattern.regex.is_match(text)
            }
            (Self::Matches(_), None) => false,
        })
    }
}

impl Literal {
    fn is(&self, found: &Value) -> bool {
        match (found, &self.text) {
            (Value::String(found), Some(text)) => found == text,
            (Value::Bool(found), Some(text)) => {
                text.eq_ignore_ascii_case(if *found { "true" } else { "false" })
            }
            (Value::Number(found), Some(text)) => text.parse().as_ref().ok() == Some(found),
            _ => same(&self.value, found),
        }
    }
}
