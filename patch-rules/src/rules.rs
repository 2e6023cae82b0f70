//! A set of rules: how files join, and in which order rules act.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    Error, Expiry, Kind, Side, Step, Target, TestCase, Trace,
    edit::Edit,
    error::{Place, did_you_mean, quote},
    fields::Name,
    file::File,
    rule::{Action, Rule},
};

/// Compiled rules. Clones share them.
#[derive(Clone, Debug, Default)]
pub struct Rules(pub(crate) Arc<Set>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Set {
    pub rules: Vec<Arc<Rule>>,
    pub expiries: Vec<Expiry>,
    tests: Vec<TestCase>,
    /// Every name, disabled or not, with its place. A base rule has none, and may be replaced.
    names: BTreeMap<Arc<str>, Option<Place>>,
}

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
    /// Compiles the base file, whose rules later files may replace by name.
    ///
    /// # Errors
    /// The first fault in `yaml`. `file_name` only names it in messages: nothing is read from disk.
    pub fn parse(file_name: &str, yaml: &str) -> Result<Self, Error> {
        let mut set = Set::default();
        set.add(File::read(file_name, yaml)?)?;
        set.names.values_mut().for_each(|place| *place = None);
        Ok(Self(Arc::new(set)))
    }

    /// These rules, and then a later file's. It may replace a base rule by taking its name, and
    /// `disable` any earlier rule.
    ///
    /// # Errors
    /// As for [`parse`](Self::parse), and for a name that another later file has.
    pub fn with(&self, file_name: &str, yaml: &str) -> Result<Self, Error> {
        let mut set = Set::clone(&self.0);
        set.add(File::read(file_name, yaml)?)?;
        Ok(Self(Arc::new(set)))
    }

    /// Makes `desired`, a whole object, obey the rules. `current` is what the target has, or
    /// `None` for a create.
    ///
    /// `remove`, `set` and `rewrite` act in the order of the files. Then `keep`, `ignore` and
    /// `once` act, so that no rule can undo them. Nothing is allocated unless something changes or
    /// a regex runs.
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

impl Set {
    fn add(&mut self, file: File) -> Result<(), Error> {
        for name in &file.disable {
            self.check_disabled(name)?;
        }
        let disabled: BTreeSet<_> = file.disable.iter().map(|name| &name.text).collect();
        let mut gone: BTreeSet<_> = disabled.iter().copied().cloned().collect();
        let rule_names = file.rules.iter().map(|rule| &rule.name);
        for Name { text, place } in
            rule_names.chain(file.expiries.iter().map(|expiry| &expiry.name))
        {
            if disabled.contains(text) {
                return Err(place.error(format!(
                    "`{text}` is both defined and disabled; to replace a rule, its name is enough"
                )));
            }
            if let Some(Some(first)) = self.names.insert(text.clone(), Some(place.clone())) {
                return Err(
                    place.error(format!("the name `{text}` is taken by the rule at {first}"))
                );
            }
            gone.insert(text.clone());
        }
        let mut test_names = BTreeSet::new();
        if let Some(test) = file
            .tests
            .iter()
            .find(|test| !test_names.insert(test.name()))
        {
            return Err(test.place.error(format!(
                "an earlier test is named {} too",
                quote(test.name())
            )));
        }

        self.rules.retain(|rule| !gone.contains(&rule.name.text));
        self.expiries
            .retain(|expiry| !gone.contains(&expiry.name.text));
        self.rules.extend(file.rules.into_iter().map(Arc::new));
        self.expiries.extend(file.expiries);
        self.tests.extend(file.tests);
        Ok(())
    }

    fn check_disabled(&self, name: &Name) -> Result<(), Error> {
        if self.names.contains_key(&name.text) {
            return Ok(());
        }
        let advice = did_you_mean(&name.text, self.names.keys().map(|known| &**known));
        Err(name.place.error(format!(
            "no built-in rule or earlier file has the name {}{}",
            quote(&name.text),
            advice.unwrap_or_default()
        )))
    }
}
