//! A set of rules, from one file or several.

use std::{collections::BTreeMap, sync::Arc};

use crate::model::{
    error::Place,
    expiry::Expiry,
    path::Path,
    rule::Rule,
    target::{Kind, Side, Target},
    test_case::TestCase,
    variable::{Read, Variable},
};

/// Compiled rules. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Rules(pub(crate) Arc<Set>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Set {
    pub rules: Vec<Arc<Rule>>,
    pub expiries: Vec<Expiry>,
    pub tests: Vec<TestCase>,
    /// Every name, disabled or not, with its place. A base rule has none, and may be replaced.
    pub names: BTreeMap<Arc<str>, Option<Place>>,
    pub spent: Spent,
    pub revision: u64,
}

/// What all the files of a set take together, which limits bound.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    pub files: usize,
    pub text_bytes: usize,
    pub aliased_bytes: usize,
    pub values: usize,
    pub regex_bytes: usize,
    /// The file that is being read spends nothing on its expressions until they are needed.
    pub defers_expressions: bool,
}

impl Rules {
    /// Whether a condition or an expression on writes of this kind to this side looks into a
    /// top-level field, such as `spec`. If none does, and a write cannot change the field, all the
    /// objects may leave it out.
    pub fn looks_into(&self, kind: Kind, side: Side, field: &str) -> bool {
        let bears =
            |rule: &&Arc<Rule>| rule.kind == kind && (rule.to == side || !rule.back.is_empty());
        let mut reads = self
            .0
            .rules
            .iter()
            .filter(bears)
            .flat_map(|rule| rule.reads());
        reads.any(|read| read.variable != Variable::Namespace && read.looks_into(field))
    }

    /// Whether a rule for this target, on any subresource, looks into this top-level field of the
    /// [source](crate::Inputs::source).
    pub fn reads_source(&self, target: &Target, field: &str) -> bool {
        (self.reads(target)).any(|read| read.variable == Variable::Source && read.looks_into(field))
    }

    /// Whether a rule for this target, on any subresource, reads the [namespace](crate::Inputs::namespace).
    pub fn reads_namespace(&self, target: &Target) -> bool {
        self.reads(target)
            .any(|read| read.variable == Variable::Namespace)
    }

    /// Whether an expression for this target may compute a value at, above or below `path`.
    pub fn computes(&self, target: &Target, path: &Path) -> bool {
        let rules = self.0.rules.iter().filter(|rule| rule.is_aimed_at(target));
        rules
            .flat_map(|rule| rule.expressions())
            .any(|(written, _)| written.overlaps(path))
    }

    /// Whether a `remove`, `set` or `rewrite` rule covers this write. If none does, a desired object
    /// that equals the current one calls for no write.
    pub fn may_change(&self, target: &Target) -> bool {
        (self.0.rules.iter())
            .any(|rule| rule.covers(target) && !rule.guards && !rule.actions.is_empty())
    }

    /// A number that changes with the text of the files, and is the same in every process.
    pub fn revision(&self) -> u64 {
        self.0.revision
    }

    fn reads(&self, target: &Target) -> impl Iterator<Item = &Read> {
        let bears = |rule: &&Arc<Rule>| rule.is_aimed_at(target) || rule.unwinds_on(target);
        self.0
            .rules
            .iter()
            .filter(bears)
            .flat_map(|rule| rule.reads())
    }

    /// The `tests` of all the files, in order.
    pub fn tests(&self) -> &[TestCase] {
        &self.0.tests
    }
}
