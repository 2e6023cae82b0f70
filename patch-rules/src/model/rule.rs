//! One entry under `rules`.

use std::sync::Arc;

use serde_json::Value;

use crate::model::{
    condition::Condition,
    error::Place,
    path::Path,
    pattern::Pattern,
    target::{Kind, NO_SUBRESOURCE, Side, Target},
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
    pub when: Vec<Condition>,
    pub guards: bool,
    pub actions: Vec<Action>,
    /// What a `rewrite` does to writes in the other direction.
    pub back: Vec<Action>,
}

#[derive(Clone, Debug)]
pub(crate) struct Action {
    pub verb: &'static str,
    pub edit: Edit,
    pub path: Path,
    pub place: Place,
}

impl Rule {
    /// The actions that bear on a write, whatever `when` says.
    pub fn actions_for(&self, target: &Target, creating: bool) -> impl Iterator<Item = &Action> {
        let aimed = self.kind == target.kind
            && self.to == target.side
            && (self.server)
                .is_none_or(|range| target.server.is_some_and(|version| range.contains(version)));
        let whole = aimed
            && (self.subresources.is_empty() || self.subresources.contains(&target.subresource));
        // A Node is created with its status, which a rule for `status` must not let through.
        let status = aimed
            && creating
            && target.subresource == NO_SUBRESOURCE
            && self.subresources.contains(&"status");
        let actions = if whole || status {
            &self.actions[..]
        } else {
            &[]
        };
        actions
            .iter()
            .filter(move |action| whole || action.path.is_under("status"))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Edit {
    Keep,
    Ignore,
    Once,
    Remove,
    Set(Value),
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
