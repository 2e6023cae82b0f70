//! The pauses of a loop that tries again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::{Instant, sleep};

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Pauses that grow from a second, with jitter, so that a fleet does not stampede a server.
pub struct Backoff {
    pauses: ExponentialBackoff,
    attempt_began: Instant,
}

impl Backoff {
    pub fn new() -> Self {
        // The jitter comes on top of the maximum, and can double a pause.
        let pauses = ExponentialBuilder::new()
            .with_jitter()
            .with_max_delay(LONGEST_PAUSE / 2)
            .without_max_times();
        Self {
            pauses: pauses.build(),
            attempt_began: Instant::now(),
        }
    }

    /// Starts over after an attempt that outlasted the longest pause.
    pub async fn pause(&mut self) {
        if self.attempt_began.elapsed() > LONGEST_PAUSE {
            *self = Self::new();
        }
        sleep(self.pauses.next().unwrap_or(LONGEST_PAUSE)).await;
        self.attempt_began = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    async fn next_pause(backoff: &mut Backoff) -> Duration {
        let start = Instant::now();
        backoff.pause().await;
        start.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_grow_differ_and_start_over_after_a_good_while() {
        let mut backoff = Backoff::new();
        let mut pauses = Vec::new();
        for _ in 0..20 {
            pauses.push(next_pause(&mut backoff).await);
        }
        sleep(LONGEST_PAUSE * 2).await;
        let after_a_good_while = next_pause(&mut backoff).await;

        assert!(pauses[0].as_secs() <= 2 && after_a_good_while.as_secs() <= 2);
        let grown: BTreeSet<_> = pauses[4..].iter().collect();
        assert!(grown.len() > 1, "{grown:?}");
        assert!(
            grown
                .iter()
                .all(|pause| (15..=30).contains(&pause.as_secs()))
        );
    }
}
