//! Why the syncer is not ready, and whether that holds its writes.

use std::{collections::BTreeMap, time::Duration};

use tokio::{sync::watch, time::Instant};
use tracing::{error, info};

use super::{leader::ELECT, queue::Operation};
use crate::{client::RequestError, metrics::Metrics};

/// A refused write is tried again sooner than this, so an older denial has no write behind it.
const DENIAL_LIFE: Duration = Duration::from_secs(45);

/// A readiness check that does not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailingCheck {
    name: String,
    reason: String,
    starting: bool,
}

impl FailingCheck {
    /// Such as `host`, `virtual` or `pairing`, or the name given to [`Handle::hold`](crate::Handle::hold).
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Why it fails, for a person to read.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Whether it fails only because its step of the start has not come yet.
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
    /// A start-up step that is not done yet, and no fault.
    starting: bool,
    denied_at: Option<Instant>,
}

/// By check, and by the part of it that has the problem.
type Problems = BTreeMap<(String, String), Problem>;

pub(crate) struct Health {
    problems: watch::Sender<Problems>,
    metrics: Metrics,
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
        self.set(
            check,
            part,
            Problem {
                why: why.into(),
                holds_writes: true,
                starting: true,
                denied_at: None,
            },
        );
    }

    /// The runtime has ended, as it was asked to.
    pub(super) fn stopped(&self) {
        let problem = Problem {
            why: "stopped".into(),
            holds_writes: true,
            starting: false,
            denied_at: None,
        };
        let key = ("running".into(), String::new());
        self.problems
            .send_modify(|problems| drop(problems.insert(key, problem)));
        self.metrics.set_check("running", true);
    }

    pub fn fail(&self, check: &str, part: &str, why: String, holds_writes: bool) {
        self.set(
            check,
            part,
            Problem {
                why,
                holds_writes,
                starting: false,
                denied_at: None,
            },
        );
    }

    /// True if the error is a missing permission, which stops only the requests that need it.
    pub(super) fn note_denial(&self, operation: Operation, error: &RequestError) -> bool {
        let denied = error.missing_permission().is_some();
        if denied {
            let problem = Problem {
                why: error.to_string(),
                holds_writes: false,
                starting: false,
                denied_at: Some(Instant::now()),
            };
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
                .is_some_and(|at| at.elapsed() > DENIAL_LIFE)
        }) {
            self.pass(check, part);
        }
    }

    fn set(&self, check: &str, part: &str, problem: Problem) {
        self.problems.send_if_modified(|problems| {
            // Every watch of a server that is down has the same thing to say.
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

    /// Whether this check holds the writes, be it only for a step of the start.
    pub fn is_held_by(&self, check: &str) -> bool {
        of_check(&self.problems.borrow(), check).any(|problem| problem.holds_writes)
    }

    /// Waits until there is one of [`Self::holds`].
    pub async fn until_held(&self) {
        self.until(|problems| (problems.iter()).any(|((_, part), problem)| is_hold(part, problem)))
            .await;
    }

    /// Whether some step of the start has yet to come.
    pub(super) fn is_starting(&self) -> bool {
        self.problems
            .borrow()
            .values()
            .any(|problem| problem.starting)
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
        // It fails only when the sender is dropped, which `self` prevents.
        self.problems.subscribe().wait_for(condition).await.ok();
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<Problems> {
        self.problems.subscribe()
    }

    /// Each failing check, with a fault for its reason if it has one.
    pub fn failing(&self) -> Vec<FailingCheck> {
        self.checks(|_, _| true)
    }

    /// The checks in which a fault keeps this process from writing.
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

/// A replica that is denied the Lease writes no more than one that is held.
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
