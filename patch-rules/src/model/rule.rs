//! One entry under `rules`.

use std::sync::Arc;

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
    /// Empty for all.
    pub subresources: Vec<&'static str>,
    pub server: Option<Range>,
    /// The weakest standard under which it applies.
    pub pod_security: Option<PodSecurity>,
    pub when: Vec<Condition>,
    pub guards: bool,
    pub actions: Vec<Action>,
    /// What a `rewrite` does to writes in the other direction.
    pub back: Vec<Action>,
    pub denial: Option<Denial>,
}

#[derive(Clone, Debug)]
pub(crate) struct Denial {
    pub message: String,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub(crate) struct Action {
    pub verb: &'static str,
    pub edit: Edit,
    pub path: Path,
    pub place: Place,
}

impl Rule {
    /// Whether it is for this kind, side and server, whatever the subresource.
    pub fn is_aimed_at(&self, target: &Target) -> bool {
        self.kind == target.kind
            && self.to == target.side
            && self.pod_security <= target.pod_security
            && (self.server)
                .is_none_or(|range| target.server.is_some_and(|version| range.contains(version)))
    }

    pub fn covers(&self, target: &Target) -> bool {
        self.is_aimed_at(target)
            && (self.subresources.is_empty() || self.subresources.contains(&target.subresource))
    }

    /// Whether its `back` acts on this write.
    pub fn unwinds_on(&self, target: &Target) -> bool {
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

    /// All that its conditions and its computed values read.
    pub fn reads(&self) -> impl Iterator<Item = &Read> {
        let computed = self
            .expressions()
            .flat_map(|(_, expression)| expression.reads());
        self.when.iter().flat_map(Condition::reads).chain(computed)
    }

    /// The actions that bear on a write, whatever `when` says.
    pub fn actions_for(
        &self,
        target: &Target,
        creating: bool,
    ) -> impl Iterator<Item = &Action> + Clone {
        let whole = self.covers(target);
        // A Node is created with its status, which a rule for `status` must not let through.
        let status = creating
            && self.is_aimed_at(target)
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
    Set(Arc<Value>),
    /// One item of a list.
    Add(Arc<Value>),
    Compute(Arc<Expression>),
    Rewrite(Arc<Rewrite>),
}

impl Edit {
    /// Whether the verb lets the target's own value stand.
    pub fn guards(&self) -> bool {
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
