//! Delays a controller's pods on a node whose kubelet keeps rejecting that controller's pods.
//!
//! A controller replaces a rejected pod at once, and the scheduler would pick the same node again.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Holds the length and the end of the last pause, by node and by the UID of the pods' controller.
#[derive(Default)]
pub(super) struct Rejections(BTreeMap<(String, String), (Duration, Instant)>);

impl Rejections {
    /// Records a rejection. Further rejections during a pause do not lengthen the pause.
    pub fn note(&mut self, node: &str, controller: &str) {
        let now = Instant::now();
        self.0.retain(|_, (_, until)| now < *until + LONGEST_PAUSE);
        let entry = self.0.entry((node.into(), controller.into()));
        let (pause, until) = entry.or_insert((FIRST_PAUSE / 2, now));
        if *until <= now {
            *pause = (*pause * 2).min(LONGEST_PAUSE);
            *until = now + *pause;
        }
    }

    pub fn pause(&self, node: &str, controller: &str) -> Option<Duration> {
        let (_, until) = self.0.get(&(node.into(), controller.into()))?;
        Some(*until - Instant::now()).filter(|left| !left.is_zero())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_pause_doubles_to_a_minute_and_is_then_forgotten() {
        let mut rejections = Rejections::default();
        for (quiet, expected) in [
            (0, 1),
            (1, 2),
            (2, 4),
            (4, 8),
            (8, 16),
            (16, 32),
            (32, 60),
            (120, 1),
        ] {
            tokio::time::advance(Duration::from_secs(quiet)).await;
            assert_eq!(rejections.pause("n1", "set"), None);
            rejections.note("n1", "set");
            rejections.note("n1", "set");
            assert_eq!(
                rejections.pause("n1", "set"),
                Some(Duration::from_secs(expected))
            );
            assert_eq!(
                rejections
                    .pause("n2", "set")
                    .or(rejections.pause("n1", "job")),
                None
            );
        }
    }
}
