//! Defines what a decision reads and returns: the settings, and writes and warnings as values.

mod action;
pub(crate) mod admission;
pub(crate) mod notice;
mod permission;
mod planner;

use std::time::Duration;

use patch_rules::{Refusal, Trace};

pub use self::{
    action::{Action, Purpose, Verb},
    permission::Permission,
    planner::Planner,
};
pub(crate) use self::{
    action::{DryRun, Input, Review, Write},
    notice::Notice,
    planner::{Filter, Hook},
};
use crate::api::Address;

/// Holds all that one reconcile of one object has decided.
#[derive(Debug, Default)]
pub(crate) struct Plan {
    /// The actions run in order. The executor stops at a write that an earlier write has made stale.
    pub actions: Vec<Action>,
    pub warnings: Vec<Notice>,
    /// These come from rules that only warn. Unlike `warnings`, they do not mean that anything is held back.
    pub would_deny: Vec<Notice>,
    /// The stores are not enough to decide. The controller must read both pods from their servers, or the
    /// pod's node if it has already read them, and plan again.
    pub confirm: bool,
    /// A host pod may have been deleted unseen, so the controller must search the host's history for it.
    pub searches_history: bool,
    /// The key is reconciled again when one of these objects changes.
    pub waits: Vec<Address>,
    /// The key is reconciled again when all these keys of other controllers are done, or one is failing.
    pub needs: Vec<Address>,
    pub again_after: Option<Duration>,
    /// The rules with these names changed something.
    pub rules: Vec<String>,
}

impl Plan {
    /// Asks for another reconcile after `delay`, unless one is due earlier.
    pub fn again_within(&mut self, delay: Option<Duration>) {
        self.again_after = self.again_after.into_iter().chain(delay).min();
    }

    /// Says whether the plan is a single write for this purpose, and waits for nothing.
    pub fn is_just(&self, purpose: Purpose) -> bool {
        matches!(&self.actions[..], [action] if action.purpose == purpose)
            && self.waits.is_empty()
            && self.needs.is_empty()
            && self.again_after.is_none()
    }

    pub fn push(&mut self, action: Action) {
        self.actions.push(action);
    }

    pub fn warn(&mut self, reason: &'static str, message: String) {
        self.warnings.push(Notice::new(reason, message));
    }

    /// Notes each rule once, although one rule may warn of several writes. `lead` begins each message.
    pub fn note_would_deny(&mut self, lead: &str, warnings: &[Refusal]) {
        for warning in warnings {
            if (self.would_deny.iter()).all(|known| known.topic() != warning.rule()) {
                self.would_deny.push(Notice {
                    topic: Some(warning.rule().into()),
                    ..Notice::new(Notice::WOULD_BE_DENIED, format!("{lead}{warning}"))
                });
            }
        }
    }

    pub fn note(&mut self, trace: &Trace) {
        for rule in trace.rules() {
            if !self.rules.iter().any(|known| known == rule) {
                self.rules.push(rule.into());
            }
        }
    }
}
