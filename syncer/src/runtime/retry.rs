//! Remembers each item's failures and last writes. None of this state is needed after a restart.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::{queue::Item, refused_fields::RefusedField};
use crate::{
    Action, Purpose,
    api::{Address, Side},
    client::{Backoff, ErrorClass},
    plan::{Notice, Plan},
};

#[derive(Default)]
pub(super) struct Retries(BTreeMap<Item, RetryState>);

impl Retries {
    pub fn get(&self, item: &Item) -> Option<&RetryState> {
        self.0.get(item)
    }

    pub fn entry(&mut self, item: &Item) -> &mut RetryState {
        self.0.entry(item.clone()).or_default()
    }

    /// Yields this key's retry state in each controller that has one.
    pub fn of_key(&self, key: &Address) -> impl Iterator<Item = &RetryState> {
        let item = |controller| Item {
            key: key.clone(),
            controller,
        };
        self.0
            .range(item(0)..=item(usize::MAX))
            .map(|(_, state)| state)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Item, &RetryState)> {
        self.0.iter()
    }

    pub fn remove(&mut self, item: &Item) {
        self.0.remove(item);
    }

    pub fn remove_if_empty(&mut self, item: &Item) {
        if self.get(item).is_some_and(RetryState::is_empty) {
            self.remove(item);
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.0.len()
    }
}

#[derive(Default)]
pub(super) struct RetryState {
    attempts: Vec<Attempt>,
    /// Counts the failed reads and the panics since the last plan.
    planning: Option<Box<Failures>>,
    /// Holds the first warning of the last plan that is more than advice.
    warning: Option<Box<Notice>>,
    /// A write has failed since the last plan, but may still have been stored.
    pub outcome_unknown: bool,
    /// A write of the last plan waits, since something keeps [undoing](super::undone) it.
    pub is_paused: bool,
    /// These fields were refused for this object alone.
    pub refused_fields: Vec<RefusedField>,
}

/// Records the last attempt at a write with one purpose on one server.
struct Attempt {
    write: (Purpose, Side),
    intent: u64,
    /// Holds the target's resource version after a successful write, or before a failed one.
    resource_version: u64,
    failures: Option<Box<Failures>>,
}

/// Counts consecutive failures, and describes the last one.
pub(super) struct Failures {
    pub count: u32,
    class: ErrorClass,
    pub retry_at: Instant,
    /// The tenant was last told this about the failures.
    pub problem: Option<Notice>,
}

impl Failures {
    fn one_more(
        earlier: Option<Box<Self>>,
        class: ErrorClass,
        retry_after: Option<Duration>,
    ) -> Box<Self> {
        let count = earlier
            .as_ref()
            .map_or(1, |earlier| earlier.count.saturating_add(1));
        Box::new(Self {
            count,
            class,
            retry_at: Instant::now() + Backoff::of_request(class).pause(count, retry_after),
            problem: earlier.and_then(|earlier| earlier.problem),
        })
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Due,
    /// The same write has already succeeded on this version, so repeating it would change nothing.
    Done,
    BackingOff {
        until: Instant,
    },
}

fn write_of(action: &Action) -> (Purpose, Side) {
    (action.purpose, action.side())
}

impl RetryState {
    pub fn is_empty(&self) -> bool {
        self.attempts.is_empty()
            && self.planning.is_none()
            && self.warning.is_none()
            && !self.outcome_unknown
            && !self.is_paused
            && self.refused_fields.is_empty()
    }

    fn failures(&self) -> impl Iterator<Item = &Failures> {
        let of_writes = self
            .attempts
            .iter()
            .filter_map(|attempt| attempt.failures.as_deref());
        of_writes.chain(self.planning.as_deref())
    }

    pub fn is_failing(&self) -> bool {
        self.is_paused || self.failures().next().is_some()
    }

    /// Says whether a failure other than a conflict is pending. Conflicts are normal, and return quickly.
    pub fn keeps_failing(&self) -> bool {
        self.failures()
            .any(|failures| failures.class != ErrorClass::Conflict)
    }

    pub fn problem(&self) -> Option<&Notice> {
        let of_failure = self
            .failures()
            .find_map(|failures| failures.problem.as_ref());
        of_failure.or(self.warning.as_deref())
    }

    pub fn problem_of(&self, action: &Action) -> Option<&Notice> {
        let failures = self.attempt(action)?.failures.as_ref()?;
        let is_backing_off = matches!(self.verdict(action), Verdict::BackingOff { .. });
        failures.problem.as_ref().filter(|_| is_backing_off)
    }

    /// Forgets the attempts at writes that the new plan no longer contains.
    pub fn planned(&mut self, plan: &Plan) {
        let is_wanted = |attempt: &Attempt| {
            plan.actions
                .iter()
                .any(|action| write_of(action) == attempt.write)
        };
        self.attempts.retain(is_wanted);
        (self.planning, self.outcome_unknown, self.is_paused) = (None, false, false);
        let mut obstacles = plan
            .warnings
            .iter()
            .filter(|it| !Notice::is_advice(it.reason));
        self.warning = obstacles.next().cloned().map(Box::new);
    }

    pub fn verdict(&self, action: &Action) -> Verdict {
        let Some(attempt) = self.attempt(action) else {
            return Verdict::Due;
        };
        let same_intent = attempt.intent == action.intent;
        let same_target = attempt.resource_version == action.seen;
        match attempt.failures.as_ref().map(|it| (it.class, it.retry_at)) {
            None if same_intent && same_target => Verdict::Done,
            Some((ErrorClass::Refused, _)) if !same_intent => Verdict::Due,
            Some((ErrorClass::Conflict, _)) if !same_target => Verdict::Due,
            Some((_, until)) if until > Instant::now() => Verdict::BackingOff { until },
            _ => Verdict::Due,
        }
    }

    /// Records a success. `resource_version` is the target's version after the write, if the reply gave it.
    pub fn succeeded(&mut self, action: &Action, resource_version: Option<u64>) {
        self.take(action);
        if let Some(resource_version) = resource_version {
            self.record(action, resource_version);
        }
    }

    pub fn failed(
        &mut self,
        action: &Action,
        class: ErrorClass,
        retry_after: Option<Duration>,
    ) -> &mut Failures {
        // A conflict on a newer version of the target restarts the count.
        let is_same = |attempt: &Attempt| {
            class != ErrorClass::Conflict || attempt.resource_version == action.seen
        };
        let earlier = self
            .take(action)
            .filter(is_same)
            .and_then(|attempt| attempt.failures);
        let attempt = self.record(action, action.seen);
        attempt
            .failures
            .insert(Failures::one_more(earlier, class, retry_after))
    }

    /// Records that a failed read or a panic prevented a plan.
    pub fn planning_failed(
        &mut self,
        class: ErrorClass,
        retry_after: Option<Duration>,
    ) -> &mut Failures {
        let earlier = self.planning.take();
        self.planning
            .insert(Failures::one_more(earlier, class, retry_after))
    }

    fn attempt(&self, action: &Action) -> Option<&Attempt> {
        self.attempts
            .iter()
            .find(|attempt| attempt.write == write_of(action))
    }

    fn take(&mut self, action: &Action) -> Option<Attempt> {
        let is_same = |attempt: &mut Attempt| attempt.write == write_of(action);
        self.attempts.extract_if(.., is_same).next()
    }

    fn record(&mut self, action: &Action, resource_version: u64) -> &mut Attempt {
        // Most items only ever have one attempt.
        self.attempts.reserve_exact(1);
        self.attempts.push_mut(Attempt {
            write: write_of(action),
            intent: action.intent,
            resource_version,
            failures: None,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::Resource;

    fn edit(resource_version: &str, value: &str) -> Action {
        let current = json!({"metadata": {"resourceVersion": resource_version}});
        let desired = json!({"metadata": {"resourceVersion": resource_version}, "spec": value});
        let target = Address::on_host(Resource::LEASE, "a");
        Action::update(target, &current, &desired).unwrap()
    }

    #[test]
    fn quiet_a_write_that_the_server_did_not_store_is_not_repeated() {
        let mut state = RetryState::default();
        state.succeeded(&edit("1", "a"), Some(2));
        assert_eq!(state.verdict(&edit("2", "a")), Verdict::Done);
        assert_eq!(state.verdict(&edit("2", "b")), Verdict::Due);
        assert_eq!(state.verdict(&edit("3", "a")), Verdict::Due);
    }

    #[tokio::test(start_paused = true)]
    async fn what_ends_a_backoff_early_depends_on_the_class_of_the_failure() {
        for (class, for_new_target, for_new_intent) in [
            (ErrorClass::Refused, false, true),
            (ErrorClass::Conflict, true, false),
            (ErrorClass::Transient, false, false),
        ] {
            let mut state = RetryState::default();
            let retry_at = state.failed(&edit("1", "a"), class, None).retry_at;
            let is_due = |action| state.verdict(&action) == Verdict::Due;
            assert_eq!(
                [edit("1", "a"), edit("2", "a"), edit("1", "b")].map(is_due),
                [false, for_new_target, for_new_intent]
            );
            tokio::time::sleep_until(retry_at).await;
            assert!(is_due(edit("1", "a")));
        }
    }
}
