//! This module asks the `deny` rules whether they stop a write, or warn of it.

use serde_json::Value;

use crate::{
    apply::{
        condition::all_hold,
        diff::same,
        inputs::{Inputs, Objects},
        trace::Refusal,
    },
    model::{
        cost::Budget,
        rule::{Denial, Rule},
        rules::Rules,
        target::{STATUS, Target},
    },
};

impl Rules {
    /// Returns the refusal of the first `deny` rule that stops this write or fails on it. No rule
    /// stops a status write, or an update that changes nothing.
    pub fn judge(
        &self,
        target: &Target,
        inputs: Inputs<'_>,
        current: Option<&Value>,
        desired: &Value,
    ) -> Option<Refusal> {
        let objects = Objects {
            inputs,
            current,
            desired,
        };
        self.refusals(target, objects, &Budget::new()).next()
    }

    /// Does what [`judge`](Self::judge) does, but returns every rule's refusal. Those that stop
    /// the write come first, and then those that [only warn](Refusal::is_warning).
    pub fn judge_all(
        &self,
        target: &Target,
        inputs: Inputs<'_>,
        current: Option<&Value>,
        desired: &Value,
    ) -> Vec<Refusal> {
        let objects = Objects {
            inputs,
            current,
            desired,
        };
        let mut all = Vec::from_iter(self.refusals(target, objects, &Budget::new()));
        let mut warnings = self.warnings(target, objects);
        warnings.retain(|warning| all.iter().all(|it| it.rule() != warning.rule()));
        all.append(&mut warnings);
        all
    }

    pub(crate) fn refusals(
        &self,
        target: &Target,
        objects: Objects<'_>,
        budget: &Budget,
    ) -> impl Iterator<Item = Refusal> {
        let enforced = self.denials(target).filter(|(_, it)| !it.warns_only);
        verdicts(enforced, target, objects, budget)
    }

    /// The warnings have a budget of their own, so that a rule that only warns can never make an
    /// enforced rule fail.
    pub(crate) fn warnings(&self, target: &Target, objects: Objects<'_>) -> Vec<Refusal> {
        let stricter = target.enforcing_all();
        let warning = self.denials(&stricter).filter(|(rule, denial)| {
            let is_excepted = |target| (denial.unless.as_ref()).map(|it| it.matches_target(target));
            denial.warns_only
                || !rule.covers(target)
                || is_excepted(target) != is_excepted(&stricter)
        });
        let budget = Budget::new();
        let mut all = Vec::from_iter(verdicts(warning, &stricter, objects, &budget));
        all.iter_mut().for_each(|it| it.is_warning = true);
        all
    }

    fn denials(&self, target: &Target) -> impl Iterator<Item = (&Rule, &Denial)> {
        let rules = self.0.rules.iter().filter(|rule| rule.covers(target));
        rules.filter_map(|rule| Some((&**rule, rule.denial.as_ref()?)))
    }
}

fn verdicts<'r>(
    denials: impl Iterator<Item = (&'r Rule, &'r Denial)>,
    target: &Target,
    objects: Objects<'_>,
    budget: &Budget,
) -> impl Iterator<Item = Refusal> {
    let mut denials = denials.peekable();
    // Comparing the two objects takes time, so that is done only if there is a rule to ask.
    let is_judged = denials.peek().is_some()
        && target.subresource != STATUS
        && !(objects.current).is_some_and(|current| same(current, objects.desired));
    let denials = denials.take_while(move |_| is_judged);
    denials.filter_map(
        move |(rule, denial)| match denies(rule, denial, target, objects, budget) {
            Ok(denies) => denies.then(|| Refusal::denied(rule, &denial.message)),
            Err(why) => Some(Refusal::failed(rule, why)),
        },
    )
}

fn denies(
    rule: &Rule,
    denial: &Denial,
    target: &Target,
    objects: Objects<'_>,
    budget: &Budget,
) -> Result<bool, String> {
    if !all_hold(&rule.when, objects, budget)? {
        return Ok(false);
    }
    match &denial.unless {
        Some(exception) if exception.matches_target(target) => {
            Ok(!all_hold(&exception.when, objects, budget)?)
        }
        _ => Ok(true),
    }
}
