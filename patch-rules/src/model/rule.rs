//! This module defines an entry under `rules`.

use std::{slice, sync::Arc};

use serde_json::Value;

use crate::model::{
    condition::Condition,
    error::Place,
    expression::Expression,
    path::Path,
    pattern::Pattern,
    target::{Kind, NO_SUBRESOURCE, PodSecurity, STATUS, Side, Target},
    variable::Read,
    version::Range,
};

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub name: Name,
    pub reason: Option<String>,
    pub kind: Kind,
    pub to: Side,
    /// An empty list means that the rule applies to the object and to all its subresources.
    pub subresources: Vec<&'static str>,
    pub server: Option<Range>,
    /// The rule applies under this Pod Security Standard and every stricter one.
    pub pod_security: Option<PodSecurity>,
    pub when: Vec<Condition>,
    pub keeps_current: bool,
    pub actions: Vec<Action>,
    /// These actions undo a `rewrite` on writes in the other direction.
    pub back: Vec<Action>,
    pub denial: Option<Denial>,
}

#[derive(Clone, Debug)]
pub(crate) struct Denial {
    pub message: String,
    pub place: Place,
    pub unless: Option<Exception>,
    /// The write is made all the same, and the rule gives a warning.
    pub warns_only: bool,
}

/// An exception lets a write pass that its rule would deny. All of its parts must hold.
#[derive(Clone, Debug)]
pub(crate) struct Exception {
    pub server: Option<Range>,
    /// Unlike a rule, an exception does not extend to stricter standards.
    pub pod_security: Option<PodSecurity>,
    pub when: Vec<Condition>,
}

impl Exception {
    pub fn matches_target(&self, target: &Target) -> bool {
        (self.pod_security.is_none() || self.pod_security == target.pod_security)
            && is_in_range(target, self.server)
    }
}

fn is_in_range(target: &Target, range: Option<Range>) -> bool {
    range.is_none_or(|range| target.server.is_some_and(|version| range.contains(version)))
}

#[derive(Clone, Debug)]
pub(crate) struct Action {
    pub verb: &'static str,
    pub edit: Edit,
    /// This is true for a `set` that only gives a default.
    pub if_absent: bool,
    pub path: Path,
    pub place: Place,
}

impl Rule {
    /// Returns whether the rule is for the target's kind, side, server version and Pod Security
    /// Standard, whatever the subresource.
    pub fn matches_target(&self, target: &Target) -> bool {
        self.kind == target.kind
            && self.to == target.side
            && self.pod_security <= target.pod_security
            && is_in_range(target, self.server)
    }

    pub fn covers(&self, target: &Target) -> bool {
        self.matches_target(target)
            && (self.subresources.is_empty() || self.subresources.contains(&target.subresource))
    }

    /// Returns whether the rule's `back` acts on this write.
    pub fn is_reversed_on(&self, target: &Target) -> bool {
        self.kind == target.kind
            && self.to != target.side
            && self.pod_security <= target.pod_security
            && !self.back.is_empty()
    }

    pub fn expressions(&self) -> impl Iterator<Item = (&Path, &Expression)> {
        self.actions.iter().filter_map(|action| match &action.edit {
            Edit::Compute(expression) => Some((&action.path, &**expression)),
            _ => None,
        })
    }

    /// Returns the conditions under `when`, and those under `unless`.
    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        let exception = self.denial.iter().filter_map(|it| it.unless.as_ref());
        self.when.iter().chain(exception.flat_map(|it| &it.when))
    }

    /// Returns everything that the rule's conditions and values read.
    pub fn reads(&self) -> impl Iterator<Item = &Read> {
        self.placed_reads().map(|(read, _)| read)
    }

    /// Does what [`reads`](Self::reads) does, and gives each one's place in the file.
    pub fn placed_reads(&self) -> impl Iterator<Item = (&Read, &Place)> {
        let tested = self.conditions().map(|it| (it.reads(), it.place()));
        let values = self.actions.iter().filter_map(|action| match &action.edit {
            Edit::Compute(expression) => Some((expression.reads(), &expression.place)),
            Edit::Pass(read) => Some((slice::from_ref(read), &action.place)),
            _ => None,
        });
        (tested.chain(values))
            .flat_map(|(reads, place)| reads.iter().map(move |read| (read, place)))
    }

    /// Returns the actions that apply to a write, without testing `when`.
    pub fn actions_for(
        &self,
        target: &Target,
        creating: bool,
    ) -> impl Iterator<Item = &Action> + Clone {
        let whole = self.covers(target);
        // A Node is created together with its status, so rules for `status` must apply to that
        // create too.
        let status = creating
            && self.matches_target(target)
            && target.subresource == NO_SUBRESOURCE
            && self.subresources.contains(&STATUS);
        let actions = if whole || status {
            &self.actions[..]
        } else {
            &[]
        };
        actions
            .iter()
            .filter(move |action| whole || action.path.is_under(STATUS))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Keep,
    Ignore,
    Once,
    Remove,
    /// This edit takes the value that the source has at the same path.
    Pass(Read),
    Set(Arc<Value>),
    /// This edit appends one item to a list.
    Add(Arc<Value>),
    Compute(Arc<Expression>),
    Rewrite(Arc<Rewrite>),
}

impl Edit {
    /// Returns whether the verb keeps the current object's value in place of the desired one.
    pub fn keeps_current(&self) -> bool {
        matches!(self, Self::Keep | Self::Ignore | Self::Once)
    }
}

#[derive(Debug)]
pub(crate) enum Rewrite {
    Prefix { from: String, to: String },
    Regex { from: Arc<Pattern>, to: String },
}

#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub text: Arc<str>,
    pub place: Place,
}
