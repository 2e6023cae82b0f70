//! This module tries seeds on every core, and explains those that fail.

use std::{
    fmt,
    num::NonZero,
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use crate::{
    oracle::Violation,
    run::{generate, replay},
    schedule::{Schedule, shrink},
    server::Request,
    world::Side,
};

/// A failure is a seed whose schedule breaks a guarantee. It displays as a full report.
pub struct Failure {
    seed: u64,
    schedule: Schedule,
    violation: Violation,
}

impl Failure {
    /// Returns the seed and the violation, on one line.
    pub fn summary(&self) -> String {
        format!("seed {} breaks {}", self.seed, self.violation)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let same = |violation: Violation| violation.guarantee == self.violation.guarantee;
        let schedule = shrink(self.schedule.clone(), |schedule| {
            replay(schedule, false).verdict.is_err_and(same)
        });
        let outcome = replay(&schedule, true);
        writeln!(f, "{}\n", self.summary())?;
        writeln!(
            f,
            "Its schedule, shrunk from {} steps:\n{schedule}",
            self.schedule.steps.len()
        )?;
        writeln!(
            f,
            "What the syncer was told (<) and asked (>):\n{}",
            outcome.transcript
        )?;
        match outcome.verdict {
            Err(violation) => writeln!(f, "That breaks {violation}")?,
            Ok(_) => writeln!(
                f,
                "That passed this time: something in the syncer is not deterministic."
            )?,
        }
        write!(
            f,
            "To see it again: cargo simulate 1 --first-seed {}",
            self.seed
        )
    }
}

/// Runs the schedules of `seeds` until about `enough` have failed, and returns the failures in the
/// order of their seeds.
pub fn search(seeds: Range<u64>, enough: usize) -> Vec<Failure> {
    let (next, failures) = (AtomicU64::new(seeds.start), Mutex::new(Vec::new()));
    let found = || {
        failures
            .lock()
            .expect("no thread panics while it holds the list")
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while found().len() < enough {
                    let seed = next.fetch_add(1, Ordering::Relaxed);
                    if !seeds.contains(&seed) {
                        break;
                    }
                    let (schedule, outcome) = generate(seed);
                    if let Err(violation) = outcome.verdict {
                        found().push(Failure {
                            seed,
                            schedule,
                            violation,
                        });
                    }
                }
            });
        }
    });
    let mut failures = std::mem::take(&mut *found());
    failures.sort_by_key(|failure| failure.seed);
    failures
}

/// A recording holds all that happened in one schedule.
pub struct Recording {
    /// The transcript lists the steps, with what the syncer was sent and what it requested.
    pub transcript: String,
    /// These are all requests but the watches, including the actors', in the order in which they
    /// were served.
    pub traffic: Vec<(Side, Request)>,
}

/// Runs and records the schedule of `seed`, whether or not it passes.
pub fn record(seed: u64) -> Recording {
    let (schedule, _) = generate(seed);
    let outcome = replay(&schedule, true);
    Recording {
        transcript: format!("{}\n{}", schedule.setting, outcome.transcript),
        traffic: outcome.traffic,
    }
}
