//! Tracks why the syncer is not ready, and whether each reason holds its writes.

use std::{collections::BTreeMap, time::Duration};

use tokio::{sync::watch, time::Instant};
use tracing::{error, info};

use super::{leader::ELECT, queue::Operation};
use crate::{client::RequestError, metrics::Metrics};

/// A denied write is retried within this time, so an older denial belongs to no pending write.
const DENIAL_TTL: Duration = Duration::from_secs(45);

/// Describes a readiness check that does not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailingCheck {
    name: String,
    reason: String,
    starting: bool,
}

impl FailingCheck {
    /// Returns the name, such as `host` or `pairing`, or one given to [`Handle::hold`](crate::Handle::hold).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns why the check fails, for a person to read.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Says whether the check fails only because a startup step has not finished yet.
    pub fn is_starting(&self) -> bool {
        self.starting
    }

    #[cfg(test)]
    pub(crate) fn named(name: &str) -> Self {
        Self {
            name: name.into(),
            reason: String::new(),
            starting: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Problem {
    why: String,
    holds_writes: bool,
    /// The problem is an unfinished startup step, and not a fault.
    starting: bool,
    denied_at: Option<Instant>,
}

/// The key is the name of the check, and the part of the check that has the problem.
type Problems = BTreeMap<(String, String), Problem>;

pub(crate) struct Health {
    problems: watch::Sender<Problems>,
    metrics: Metrics,
}

impl Problem {
    fn new(why: String, holds_writes: bool) -> Self {
        Self {
            why,
            holds_writes,
            starting: false,
            denied_at: None,
        }
    }
}

impl Health {
    pub(super) fn new(metrics: Metrics) -> Self {
        Self {
            problems: watch::Sender::default(),
            metrics,
        }
    }

    /// Holds the writes until `part` passes.
    pub(super) fn pending(&self, check: &str, part: &str, why: &str) {
        let mut problem = Problem::new(why.into(), true);
        problem.starting = true;
        self.set(check, part, problem);
    }

    /// Keeps the syncer unready until the check passes or fails, and holds no write.
    pub fn unchecked(&self, check: &str, why: &str) {
        let mut problem = Problem::new(why.into(), false);
        problem.starting = true;
        self.set(check, "", problem);
    }

    /// Waits until this check does not hold the writes.
    pub async fn until_cleared(&self, check: &str) {
        self.until(|problems| of_check(problems, check).all(|problem| !problem.holds_writes))
            .await;
    }

    /// Records that the runtime has stopped on request.
    pub(super) fn stopped(&self) {
        let problem = Problem::new("stopped".into(), true);
        let key = ("running".into(), String::new());
        self.problems
            .send_modify(|problems| drop(problems.insert(key, problem)));
        self.metrics.set_check("running", true);
    }

    pub fn fail(&self, check: &str, part: &str, why: String, holds_writes: bool) {
        self.set(check, part, Problem::new(why, holds_writes));
    }

    /// Fails a check and returns true if the error is a missing permission. Other writes continue.
    pub(super) fn record_denial(&self, operation: Operation, error: &RequestError) -> bool {
        let denied = error.missing_permission().is_some();
        if denied {
            let mut problem = Problem::new(error.to_string(), false);
            problem.denied_at = Some(Instant::now());
            self.set(operation.side.as_str(), &denial(operation), problem);
        }
        denied
    }

    pub(super) fn granted(&self, operation: Operation) {
        if !self.problems.borrow().is_empty() {
            self.pass(operation.side.as_str(), &denial(operation));
        }
    }

    pub(super) fn forget_old_denials(&self) {
        let problems = self.problems.borrow().clone();
        for ((check, part), _) in problems.iter().filter(|(_, problem)| {
            problem
                .denied_at
                .is_some_and(|at| at.elapsed() > DENIAL_TTL)
        }) {
            self.pass(check, part);
        }
    }

    fn set(&self, check: &str, part: &str, problem: Problem) {
        self.problems.send_if_modified(|problems| {
            // All watches of a server that is down report the same error, so it is logged only once.
            let said = of_check(problems, check).any(|known| known.why == problem.why);
            if !said && !problem.starting {
                let why = problem.why.replace(char::is_control, " ");
                error!(
                    check,
                    "{}: {why}",
                    if problem.holds_writes {
                        "holding all writes"
                    } else {
                        "not ready"
                    }
                );
            }
            problems.insert((check.into(), part.into()), problem.clone()) != Some(problem)
        });
        self.metrics.set_check(check, true);
    }

    pub fn pass(&self, check: &str, part: &str) {
        self.problems.send_if_modified(|problems| {
            let solved = problems.remove(&(check.into(), part.into()));
            if solved.as_ref().is_some_and(|solved| !solved.starting)
                && of_check(problems, check).all(|known| known.starting)
            {
                info!(check, "passes again");
            }
            self.metrics
                .set_check(check, of_check(problems, check).next().is_some());
            solved.is_some()
        });
    }

    pub(super) fn holds_writes(&self) -> bool {
        self.problems
            .borrow()
            .values()
            .any(|problem| problem.holds_writes)
    }

    /// Says whether this check holds the writes, even if only for a startup step.
    pub fn is_held_by(&self, check: &str) -> bool {
        of_check(&self.problems.borrow(), check).any(|problem| problem.holds_writes)
    }

    /// Waits until [`Self::holds`] is not empty.
    pub async fn until_held(&self) {
        self.until(|problems| (problems.iter()).any(|((_, part), problem)| is_hold(part, problem)))
            .await;
    }

    pub(super) fn is_starting(&self) -> bool {
        self.problems
            .borrow()
            .values()
            .any(|problem| problem.starting && problem.holds_writes)
    }

    /// Waits until no check but `except` holds the writes.
    pub(super) async fn cleared(&self, except: &str) {
        self.until(|problems| {
            problems
                .iter()
                .all(|((check, _), problem)| check == except || !problem.holds_writes)
        })
        .await;
    }

    pub async fn ready(&self) {
        self.until(Problems::is_empty).await;
    }

    async fn until(&self, condition: impl FnMut(&Problems) -> bool) {
        // The wait fails only if the sender is dropped, and `self` owns the sender.
        self.problems.subscribe().wait_for(condition).await.ok();
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Problems> {
        self.problems.subscribe()
    }

    /// Returns each failing check once. A fault takes precedence over a startup step as the reason.
    pub fn failing(&self) -> Vec<FailingCheck> {
        self.checks(|_, _| true)
    }

    /// Returns the checks in which a fault keeps this process from writing.
    pub fn holds(&self) -> Vec<FailingCheck> {
        self.checks(is_hold)
    }

    fn checks(&self, counts: fn(&str, &Problem) -> bool) -> Vec<FailingCheck> {
        let problems = self.problems.borrow();
        let mut failing: Vec<_> = (problems.iter())
            .filter(|((_, part), problem)| counts(part, problem))
            .map(|((check, _), problem)| FailingCheck {
                name: check.clone(),
                reason: problem.why.clone(),
                starting: problem.starting,
            })
            .collect();
        failing.sort_by(|a, b| (&a.name, a.starting).cmp(&(&b.name, b.starting)));
        failing.dedup_by(|next, kept| next.name == kept.name);
        failing
    }
}

/// Says whether the problem is a fault that stops writes, which includes being denied access to the Lease.
fn is_hold(part: &str, problem: &Problem) -> bool {
    !problem.starting && (problem.holds_writes || part.starts_with(ELECT))
}

fn of_check<'a>(problems: &'a Problems, check: &'a str) -> impl Iterator<Item = &'a Problem> {
    problems
        .iter()
        .filter(move |((name, _), _)| name == check)
        .map(|(_, problem)| problem)
}

fn denial(operation: Operation) -> String {
    format!("{} {}", operation.name, operation.resource.plural())
}
