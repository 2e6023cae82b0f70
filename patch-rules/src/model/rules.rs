//! This module defines a set of rules, from one file or several.

use std::{collections::BTreeMap, sync::Arc};

use crate::model::{
    digest::Digest,
    error::Place,
    expiry::Expiry,
    path::Path,
    rule::Rule,
    target::{Kind, PodSecurity, Side, Target},
    test_case::TestCase,
    variable::{Read, Variable},
};

/// This is a set of compiled rules. Cloning it is cheap, since clones share the rules.
#[derive(Clone, Debug, Default)]
pub struct Rules(pub(crate) Arc<Set>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Set {
    pub rules: Vec<Arc<Rule>>,
    pub expiries: Vec<Expiry>,
    pub tests: Vec<TestCase>,
    /// This holds every rule's name, disabled or not, with the place of its definition. A rule of
    /// the base file has no place, which means that a later file may replace it.
    pub names: BTreeMap<Arc<str>, Option<Place>>,
    pub usage: Usage,
    pub revision: u64,
    /// This digest covers the files after the base file.
    pub digest: Digest,
    pub file_digests: Vec<(Arc<str>, Digest)>,
}

/// These counters add up what all the files of a set use, so that limits can be enforced on the
/// total.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub files: usize,
    pub text_bytes: usize,
    pub aliased_bytes: usize,
    pub values: usize,
    pub regex_bytes: usize,
    /// While this is true, expressions are not compiled or counted on loading, but on first use.
    pub defers_expressions: bool,
}

impl Rules {
    /// Returns whether a condition or an expression on writes of this kind to this side looks into
    /// a top-level field, such as `spec`. If none does, and a write cannot change the field, all
    /// the objects may leave it out.
    pub fn looks_into(&self, kind: Kind, side: Side, field: &str) -> bool {
        let applies =
            |rule: &&Arc<Rule>| rule.kind == kind && (rule.to == side || !rule.back.is_empty());
        let mut reads = self
            .0
            .rules
            .iter()
            .filter(applies)
            .flat_map(|rule| rule.reads());
        reads.any(|read| read.variable != Variable::Namespace && read.looks_into(field))
    }

    /// Returns whether a rule for this target, on any subresource, looks into this top-level field
    /// of the [source](crate::Inputs::source).
    pub fn reads_source(&self, target: &Target, field: &str) -> bool {
        (self.reads(target)).any(|read| read.variable == Variable::Source && read.looks_into(field))
    }

    /// Returns whether a rule for this target, on any subresource, reads the
    /// [namespace](crate::Inputs::namespace).
    pub fn reads_namespace(&self, target: &Target) -> bool {
        self.reads(target)
            .any(|read| read.variable == Variable::Namespace)
    }

    /// Returns whether an expression for this target may compute a value at, above or below `path`.
    pub fn computes(&self, target: &Target, path: &Path) -> bool {
        let rules = self
            .0
            .rules
            .iter()
            .filter(|rule| rule.matches_target(target));
        rules
            .flat_map(|rule| rule.expressions())
            .any(|(written, _)| written.overlaps(path))
    }

    /// Returns whether a `remove`, `set` or `rewrite` rule covers this write. If none does, a
    /// desired object that equals the current one calls for no write.
    pub fn may_change(&self, target: &Target) -> bool {
        (self.0.rules.iter())
            .any(|rule| rule.covers(target) && !rule.keeps_current && !rule.actions.is_empty())
    }

    /// Returns a number that changes with the text of the files, and is the same in every process.
    pub fn revision(&self) -> u64 {
        self.0.revision
    }

    /// Returns 12 hex digits that stand for the `rules`, `expire` and `disable` entries of the
    /// files that [`with`](Self::with) added, in their order. Tests, comments, layout and the
    /// files' names have no part in the digest.
    pub fn digest(&self) -> String {
        self.0.digest.to_string()
    }

    /// Returns the name of each file that [`with`](Self::with) added, and the
    /// [digest](Self::digest) of that file alone.
    pub fn file_digests(&self) -> impl Iterator<Item = (&str, String)> {
        (self.0.file_digests.iter()).map(|(name, digest)| (&**name, digest.to_string()))
    }

    /// Returns the names of the rules that may [warn](crate::Refusal::is_warning), if `standard`
    /// is the Pod Security Standard that only warns.
    pub fn warning_rules(&self, standard: Option<PodSecurity>) -> impl Iterator<Item = &str> {
        let may_warn = move |rule: &&Arc<Rule>| {
            let is_selected = rule.pod_security.is_some() && rule.pod_security <= standard;
            (rule.denial.as_ref()).is_some_and(|denial| denial.warns_only || is_selected)
        };
        (self.0.rules.iter().filter(may_warn)).map(|rule| &*rule.name.text)
    }

    fn reads(&self, target: &Target) -> impl Iterator<Item = &Read> {
        let applies = |rule: &&Arc<Rule>| {
            rule.matches_target(target)
                || rule.is_reversed_on(target)
                || (rule.denial.is_some() && rule.matches_target(&target.enforcing_all()))
        };
        self.0
            .rules
            .iter()
            .filter(applies)
            .flat_map(|rule| rule.reads())
    }

    /// Returns the `tests` of all the files, in order.
    pub fn tests(&self) -> &[TestCase] {
        &self.0.tests
    }
}
