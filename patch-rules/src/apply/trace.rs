//! Which rule did what.

use std::{fmt, sync::Arc};

use crate::model::{path::Path, rule::Rule};

/// The changes that rules made to a desired object, in order.
#[derive(Clone, Debug, Default)]
pub struct Trace(pub(crate) Vec<Step>);

impl Trace {
    /// The names of the rules that changed something, each once.
    pub fn rules(&self) -> impl Iterator<Item = &str> {
        let by_rule = self.0.chunk_by(|a, b| Arc::ptr_eq(&a.rule, &b.rule));
        by_rule.map(|steps| steps[0].rule())
    }

    /// One step for each path at which a rule changed something.
    pub fn steps(&self) -> &[Step] {
        &self.0
    }
}

/// One rule's change at one of its paths. It displays as `rule: verb path`.
#[derive(Clone)]
pub struct Step {
    pub(crate) rule: Arc<Rule>,
    pub(crate) verb: &'static str,
    pub(crate) path: Path,
}

impl Step {
    /// The rule's name.
    pub fn rule(&self) -> &str {
        &self.rule.name.text
    }

    /// The rule's `reason`.
    pub fn reason(&self) -> Option<&str> {
        self.rule.reason.as_deref()
    }

    /// The rule's verb, or `back` for the reverse of a `rewrite`.
    pub fn verb(&self) -> &str {
        self.verb
    }

    /// The path as the rule gives it.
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
