//! This module limits the work that rules may do for one write. Work is counted in steps and not
//! timed, so the same write always gets the same result.

use std::cell::Cell;

use serde_json::Value;

use crate::model::pattern::Pattern;

const STEPS: usize = 1_000_000;
/// This many bytes of text cost one step, as one value or one node of an expression does.
pub(crate) const BYTES_PER_STEP: usize = 16;
/// Even the smallest map takes as much memory as this many other values.
pub(crate) const STEPS_PER_MAP: usize = 20;
/// A regex search costs one step for this many state visits. The charge assumes the worst case, in
/// which each state is visited at each byte.
const STATES_PER_STEP: usize = 256;

pub(crate) const TOO_COSTLY: &str = "the rules need more than 1,000,000 steps for this object";

/// A budget holds the number of steps that are left, or `None` once it has been exceeded.
pub(crate) struct Budget(pub Cell<Option<usize>>);

impl Budget {
    pub const fn new() -> Self {
        Self(Cell::new(Some(STEPS)))
    }

    pub fn pay(&self, steps: usize) -> Result<(), &'static str> {
        self.0
            .set(self.0.get().and_then(|left| left.checked_sub(steps)));
        self.0.get().map(drop).ok_or(TOO_COSTLY)
    }

    pub fn pay_for_text(&self, bytes: usize) -> Result<(), &'static str> {
        self.pay(1 + bytes / BYTES_PER_STEP)
    }

    pub fn pay_for_search(&self, pattern: &Pattern, bytes: usize) -> Result<(), &'static str> {
        // Groups cost extra, because each step of the regex engine copies the positions of all
        // groups.
        let width = pattern.states * pattern.regex.captures_len().div_ceil(8);
        self.pay(1 + width.saturating_mul(bytes + 1) / STATES_PER_STEP)
    }

    pub fn pay_for_copy(&self, value: &Value) -> Result<(), &'static str> {
        match value {
            Value::String(text) => self.pay_for_text(text.len()),
            Value::Array(items) => {
                self.pay(1)?;
                items.iter().try_for_each(|item| self.pay_for_copy(item))
            }
            Value::Object(map) => {
                self.pay(STEPS_PER_MAP)?;
                map.iter().try_for_each(|(key, value)| {
                    self.pay_for_text(key.len())?;
                    self.pay_for_copy(value)
                })
            }
            _ => self.pay(1),
        }
    }
}
