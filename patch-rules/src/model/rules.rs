//! A set of rules, from one file or several.

use std::{collections::BTreeMap, sync::Arc};

use crate::model::{
    error::Place,
    expiry::Expiry,
    rule::Rule,
    target::{Kind, Side},
    test_case::TestCase,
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
}

/// What all the files of a set take together, which limits bound.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    pub files: usize,
    pub text_bytes: usize,
    pub aliased_bytes: usize,
    pub values: usize,
    pub regex_bytes: usize,
}

impl Rules {
    /// Whether a `when` on writes of this kind to this side looks into a top-level field, such as
    /// `spec`. If none does, and a write cannot change the field, both objects may leave it out.
    pub fn looks_into(&self, kind: Kind, side: Side, field: &str) -> bool {
        let bears =
            |rule: &&Arc<Rule>| rule.kind == kind && (rule.to == side || !rule.back.is_empty());
        let mut conditions = self
            .0
            .rules
            .iter()
            .filter(bears)
            .flat_map(|rule| &rule.when);
        conditions.any(|when| when.path.is_under(field))
    }

    /// The `tests` of all the files, in order.
    pub fn tests(&self) -> &[TestCase] {
        &self.0.tests
    }
}
