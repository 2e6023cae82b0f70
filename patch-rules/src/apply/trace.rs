//! This module records which rule did what.

use std::{fmt, sync::Arc};

use serde_json::Value;

use crate::model::{expression::Expression, path::Path, rule::Rule};

/// A trace lists the changes that rules made to a desired object, in order, and says whether a rule
/// refuses the write.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub(crate) steps: Vec<Step>,
    pub(crate) refusal: Option<Refusal>,
    pub(crate) skipped: Vec<Refusal>,
    pub(crate) warnings: Vec<Refusal>,
    pub(crate) computed: Vec<(Arc<Expression>, Arc<Value>)>,
}

impl Trace {
    /// Returns the names of the rules that changed something, each once.
    pub fn rules(&self) -> impl Iterator<Item = &str> {
        let by_rule = self.steps.chunk_by(|a, b| Arc::ptr_eq(&a.rule, &b.rule));
        by_rule.map(|steps| steps[0].rule())
    }

    /// Returns one step for each path at which a rule changed something.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Returns why the write must not be made, if a rule denies it or failed on it.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// Returns the rules that failed on a status. They were skipped, and the write can go ahead.
    pub fn skipped(&self) -> &[Refusal] {
        &self.skipped
    }

    /// Returns the rules that would refuse the write, but only [warn](Refusal::is_warning). The
    /// list is empty if the write is refused.
    pub fn warnings(&self) -> &[Refusal] {
        &self.warnings
    }

    pub(crate) fn value_of(&self, expression: &Arc<Expression>) -> Option<&Arc<Value>> {
        let found = self
            .computed
            .iter()
            .rfind(|(known, _)| Arc::ptr_eq(known, expression));
        found.map(|(_, value)| value)
    }
}

/// A refusal says that a rule denied a write or failed on it. It displays as a sentence with the
/// rule's name and the message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    rule: Arc<str>,
    message: String,
    denied: bool,
    pub(crate) is_warning: bool,
}

impl Refusal {
    pub(crate) fn denied(rule: &Rule, message: &str) -> Self {
        Self {
            denied: true,
            ..Self::failed(rule, message.into())
        }
    }

    pub(crate) fn failed(rule: &Rule, message: String) -> Self {
        Self {
            rule: rule.name.text.clone(),
            message,
            denied: false,
            is_warning: false,
        }
    }

    /// Returns the rule's name.
    pub fn rule(&self) -> &str {
        &self.rule
    }

    /// Returns the text of the rule's `deny`, or the reason why the rule failed.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Returns whether the rule denied the write, as opposed to failing on it.
    pub fn is_denial(&self) -> bool {
        self.denied
    }

    /// Returns whether the write can be made all the same, because the rule has `warnOnly` or
    /// belongs to a standard that [only warns](crate::Target::pod_security_warn).
    pub fn is_warning(&self) -> bool {
        self.is_warning
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match (self.denied, self.is_warning) {
            (true, false) => "denies this",
            (true, true) => "would deny this",
            (false, false) => "failed",
            (false, true) => "would refuse this, since it failed",
        };
        write!(f, "The rule {} {verb}: {}", self.rule, self.message)
    }
}

/// A step is one rule's change at one of its paths. It displays as `rule: verb path`.
#[derive(Clone)]
pub struct Step {
    pub(crate) rule: Arc<Rule>,
    pub(crate) verb: &'static str,
    pub(crate) path: Path,
}

impl Step {
    /// Returns the rule's name.
    pub fn rule(&self) -> &str {
        &self.rule.name.text
    }

    /// Returns the rule's `reason`.
    pub fn reason(&self) -> Option<&str> {
        self.rule.reason.as_deref()
    }

    /// Returns the rule's verb, or `back` for the reverse of a `rewrite`.
    pub fn verb(&self) -> &str {
        self.verb
    }

    /// Returns the path as the rule gives it.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {}", self.rule(), self.verb, self.path)
    }
}

impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Step({self})")
    }
}
