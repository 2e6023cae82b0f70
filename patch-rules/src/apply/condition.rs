//! Whether a condition holds.

use serde_json::Value;

use crate::{
    apply::diff::same,
    model::condition::{Condition, Literal, Test},
};

impl Condition {
    pub fn holds(&self, current: Option<&Value>, desired: &Value) -> bool {
        let object = if self.of_current {
            current.unwrap_or(&Value::Null)
        } else {
            desired
        };
        let found = self.path.any(object, |value| match &self.test {
            Test::Exists => true,
            Test::In(literals) => literals.iter().any(|literal| literal.is(value)),
            Test::Matches(pattern) => value
                .as_str()
                .is_some_and(|text| pattern.regex.is_match(text)),
        });
        found != self.negated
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
