//! What a decision reads and what it returns: the settings, and writes and warnings as values.

mod action;
pub(crate) mod admission;
pub(crate) mod notice;
mod permission;
mod planner;

use std::time::Duration;

use patch_rules::Trace;

use self::notice::Notice;
pub use self::{
    action::{Action, Purpose, Verb},
    permission::Permission,
    planner::Planner,
};
pub(crate) use self::{
    action::{Input, Review, Write},
    planner::{Filter, Hook},
};
use crate::api::address::Address;

/// All that one look at one object decided.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// In order. The executor stops at a write that an earlier one has made stale.
    pub actions: Vec<Action>,
    pub warnings: Vec<Notice>,
    /// The stores cannot settle this: read both pods from their servers, or after that the pod's node,
    /// and plan again.
    pub confirm: bool,
    /// A host pod may have gone unseen: search the host's history for it, and plan again.
    pub searches_history: bool,
    /// Plan again when one of these changes.
    pub waits: Vec<Address>,
    /// Keys of other controllers. Plan again when all of them are done, or one is in trouble.
    pub needs: Vec<Address>,
    pub again_after: Option<Duration>,
    /// The names of the rules that changed something.
    pub rules: Vec<String>,
}

impl Plan {
    /// Asks for another look after this long, unless one is due earlier.
    pub fn again_within(&mut self, delay: Option<Duration>) {
        self.again_after = self.again_after.into_iter().chain(delay).min();
    }

    /// Whether it is one write for this purpose, and waits for nothing.
    pub fn is_just(&self, purpose: Purpose) -> bool {
        matches!(&self.actions[..], [action] if action.purpose == purpose)
            && self.waits.is_empty()
            && self.needs.is_empty()
            && self.again_after.is_none()
    }

    pub fn warn(&mut self, reason: &'static str, message: String) {
        self.warnings.push(Notice::new(reason, message));
    }

    pub fn note(&mut self, trace: &Trace) {
        for rule in trace.rules() {
            if !self.rules.iter().any(|known| known == rule) {
                self.rules.push(rule.into());
            }
        }
    }
}
