//! Tries seeds on every core, and explains those that fail.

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
    server::Request,
    story::{Story, shrink},
    telling::{invent, retell},
    world::Side,
};

/// A seed whose story breaks a guarantee. It displays as a whole report.
pub struct Failure {
    seed: u64,
    story: Story,
    violation: Violation,
}

impl Failure {
    /// The seed and the violation, on one line.
    pub fn summary(&self) -> String {
        format!("seed {} breaks {}", self.seed, self.violation)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let same = |violation: Violation| violation.guarantee == self.violation.guarantee;
        let story = shrink(self.story.clone(), |story| {
            retell(story, false).verdict.is_err_and(same)
        });
        let telling = retell(&story, true);
        writeln!(f, "{}\n", self.summary())?;
        writeln!(
            f,
            "Its story, shrunk from {} steps:\n{story}",
            self.story.steps.len()
        )?;
        writeln!(
            f,
            "What the syncer was told (<) and asked (>):\n{}",
            telling.transcript
        )?;
        match telling.verdict {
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

/// Tells the stories of `seeds`, until about `enough` have failed. Returns those, in order.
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
                    let (story, telling) = invent(seed);
                    if let Err(violation) = telling.verdict {
                        found().push(Failure {
                            seed,
                            story,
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

/// All that happened in one story.
pub struct Recording {
    /// The steps, with what the syncer was told and what it asked.
    pub transcript: String,
    /// Every request but the watches, the actors' too, in the order in which it was served.
    pub traffic: Vec<(Side, Request)>,
}

/// Tells the story of `seed`, whether or not it passes.
pub fn record(seed: u64) -> Recording {
    let (story, _) = invent(seed);
    let telling = retell(&story, true);
    Recording {
        transcript: format!("{}\n{}", story.setting, telling.transcript),
        traffic: telling.traffic,
    }
}
