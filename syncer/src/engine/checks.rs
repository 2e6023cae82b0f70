//! Why the syncer is not ready, and whether that holds its writes.

use std::{collections::BTreeMap, time::Duration};

use tokio::{sync::watch, time::Instant};
use tracing::{error, info};

use crate::{metrics::Metrics, object::address::Address};

/// A refused write is tried again sooner than this, so an older denial has no write behind it.
const DENIAL_LIFE: Duration = Duration::from_secs(45);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Problem {
    why: String,
    holds: bool,
    /// A start-up step that is not done yet, and no fault.
    expected: bool,
    denied_at: Option<Instant>,
}

/// By check, and by the part of it that has the problem.
type Problems = BTreeMap<(String, String), Problem>;

pub(crate) struct Checks {
    problems: watch::Sender<Problems>,
    metrics: Metrics,
}

impl Checks {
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
                holds: true,
                expected: true,
                denied_at: None,
            },
        );
    }

    pub fn fail(&self, check: &str, part: &str, why: String, holds: bool) {
        self.set(
            check,
            part,
            Problem {
                why,
                holds,
                expected: false,
                denied_at: None,
            },
        );
    }

    /// A request lacks a permission. That stops only the requests which need it.
    pub(super) fn denied(&self, address: &Address, step: &str, why: String) {
        self.set(
            address.side.as_str(),
            &denial(address, step),
            Problem {
                why,
                holds: false,
                expected: false,
                denied_at: Some(Instant::now()),
            },
        );
    }

    pub(super) fn granted(&self, address: &Address, step: &str) {
        if !self.problems.borrow().is_empty() {
            self.pass(address.side.as_str(), &denial(address, step));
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
            if !said && !problem.expected {
                let why = problem.why.replace(char::is_control, " ");
                error!(
                    check,
                    "{}: {why}",
                    if problem.holds {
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
            if solved.as_ref().is_some_and(|solved| !solved.expected)
                && of_check(problems, check).all(|known| known.expected)
            {
                info!(check, "passes again");
            }
            self.metrics
                .set_check(check, of_check(problems, check).next().is_some());
            solved.is_some()
        });
    }

    pub(super) fn hold_writes(&self) -> bool {
        self.problems.borrow().values().any(|problem| problem.holds)
    }

    /// Waits until no check but `except` holds the writes.
    pub(super) async fn cleared(&self, except: &str) {
        self.until(|problems| {
            problems
                .iter()
                .all(|((check, _), problem)| check == except || !problem.holds)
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

    /// Each failing check, with its most telling reason.
    pub fn failing(&self) -> BTreeMap<String, String> {
        let problems = self.problems.borrow();
        let telling = |check: &String| {
            of_check(&problems, check)
                .min_by_key(|problem| problem.expected)
                .map(|problem| (check.clone(), problem.why.clone()))
        };
        problems
            .keys()
            .filter_map(|(check, _)| telling(check))
            .collect()
    }
}

fn of_check<'a>(problems: &'a Problems, check: &'a str) -> impl Iterator<Item = &'a Problem> {
    problems
        .iter()
        .filter(move |((name, _), _)| name == check)
        .map(|(_, problem)| problem)
}

fn denial(address: &Address, step: &str) -> String {
    format!("{step} {}", address.resource.plural())
}
