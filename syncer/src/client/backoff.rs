//! Computes the pause before a retry.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use patch_rules::Side;

use super::ErrorClass;

/// Pauses double from `first` to `longest`. Jitter adds up to 100%, so that the syncers of one host do not
/// all retry at the same moment.
#[derive(Clone, Copy)]
pub(crate) struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    const fn from_millis(first: u64, longest: u64) -> Self {
        Self {
            first: Duration::from_millis(first),
            longest: Duration::from_millis(longest),
        }
    }

    pub fn of_request(class: ErrorClass) -> Self {
        match class {
            ErrorClass::Conflict | ErrorClass::Transient => Self::from_millis(100, 10_000),
            ErrorClass::Refused => Self::from_millis(1000, 15_000),
        }
    }

    /// Returns the backoff of lists and watches. It is longer for a host, which serves many syncers.
    pub fn of_connection(side: Side) -> Self {
        match side {
            Side::Host => Self::from_millis(500, 10_000),
            Side::Virtual => Self::from_millis(250, 2000),
        }
    }

    /// Returns the pause after this many failures in a row, which is never shorter than `retry_after`.
    pub fn pause(self, failures: u32, retry_after: Option<Duration>) -> Duration {
        let first = self.first.max(retry_after.unwrap_or_default());
        let doublings = failures.saturating_sub(1).min(16);
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(first)
            .with_max_delay(self.longest.max(first))
            .with_jitter()
            .without_max_times()
            .build();
        pauses.nth(doublings as usize).unwrap_or(first)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn pauses_grow_to_a_cap_respect_the_server_and_differ() {
        let backoff = Backoff::of_request(ErrorClass::Refused);
        for (failures, asked, least) in [
            (1, 0, 1),
            (3, 0, 4),
            (u32::MAX, 0, 15),
            (1, 5, 5),
            (9, 32, 32),
        ] {
            let pause = || backoff.pause(failures, Some(Duration::from_secs(asked)));
            let pauses: BTreeSet<_> = std::iter::repeat_with(pause).take(20).collect();
            let least = Duration::from_secs(least);
            assert!(
                pauses
                    .iter()
                    .all(|pause| (least..=least * 2).contains(pause)),
                "{pauses:?}"
            );
            assert!(pauses.len() > 1, "{pauses:?}");
        }
    }
}
