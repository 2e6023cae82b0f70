//! In which order rules act on one write.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    apply::trace::{Step, Trace},
    model::{
        expiry::Expiry,
        rule::{Action, Edit, Rule},
        rules::Rules,
        target::{Kind, Target},
    },
};

/// What a desired object was made from, which decides what is still to be rewritten in it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    /// The other server's copy: everything.
    Source,
    /// The current object and a patch: what the patch changed.
    Patch,
    /// Values that were rewritten before: nothing.
    Rewritten,
}

impl Rules {
    /// Makes `desired`, a whole object, obey the rules. `current` is what the target has, or
    /// `None` for a create.
    ///
    /// `remove`, `set` and `rewrite` act in the order of the files. Then `keep`, `ignore` and
    /// `once` act, so that no rule can undo them. Nothing is allocated unless something changes, a
    /// regex runs, or the two objects have a list's items in different places.
    pub fn apply(&self, target: &Target, current: Option<&Value>, desired: &mut Value) -> Trace {
        self.run(target, current, desired, Origin::Source)
    }

    /// As [`apply`](Self::apply), without `rewrite` and `back`: for a `desired` that was made from
    /// `current`, and would otherwise be rewritten twice.
    pub fn enforce(&self, target: &Target, current: &Value, desired: &mut Value) -> Trace {
        self.run(target, Some(current), desired, Origin::Rewritten)
    }

    /// The first `expire` rule that matches the object.
    pub fn expiry(&self, kind: Kind, object: &Value) -> Option<&Expiry> {
        self.0
            .expiries
            .iter()
            .find(|expiry| expiry.matches(kind, object))
    }

    pub(crate) fn run(
        &self,
        target: &Target,
        current: Option<&Value>,
        desired: &mut Value,
        origin: Origin,
    ) -> Trace {
        let mut write = Write {
            current,
            desired,
            origin,
            trace: Trace::default(),
        };
        // Last rule first, so that a chain of rewrites unwinds.
        for rule in self.0.rules.iter().rev() {
            if rule.kind == target.kind && rule.to != target.side {
                write.obey(rule, rule.back.iter());
            }
        }
        for guards in [false, true] {
            for rule in self.0.rules.iter().filter(|rule| rule.guards == guards) {
                write.obey(rule, rule.actions_for(target, current.is_none()));
            }
        }
        write.trace
    }
}

struct Write<'a> {
    current: Option<&'a Value>,
    desired: &'a mut Value,
    origin: Origin,
    trace: Trace,
}

impl Write<'_> {
    fn obey<'a>(&mut self, rule: &Arc<Rule>, actions: impl Iterator<Item = &'a Action>) {
        let mut actions = actions.peekable();
        if actions.peek().is_none()
            || !rule
                .when
                .iter()
                .all(|when| when.holds(self.current, self.desired))
        {
            return;
        }
        for Action {
            verb, edit, path, ..
        } in actions
        {
            let changed = match (self.origin, edit, self.current) {
                (Origin::Rewritten, Edit::Rewrite(_), _) => false,
                (Origin::Patch, _, Some(current)) => {
                    edit.apply_to_patched(path, current, self.desired)
                }
                _ => edit.apply(path, self.current, self.desired),
            };
            if changed {
                self.trace.0.push(Step {
                    rule: rule.clone(),
                    verb,
                    path: path.clone(),
                });
            }
        }
    }
}

impl Expiry {
    fn matches(&self, kind: Kind, object: &Value) -> bool {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        self.kind == kind
            && self
                .name_prefix
                .as_deref()
                .is_none_or(|prefix| name.starts_with(prefix))
            && self
                .when
                .iter()
                .all(|condition| condition.holds(None, object))
    }
}
