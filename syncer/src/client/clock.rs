//! Tracks a server's time, so that no decision depends on a skewed local clock.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use parking_lot::Mutex;
use tokio::time::Instant;

/// Pairs the server's last reported time with the local instant of that report. Clones share the pair.
#[derive(Clone, Default)]
pub(crate) struct ServerClock(Arc<Mutex<Option<(Timestamp, Instant)>>>);

impl ServerClock {
    /// Returns the server's time. The estimate is never ahead, and is about a second behind at most.
    pub fn now(&self) -> Timestamp {
        let reading = *self.0.lock();
        reading
            .and_then(|(time, at)| time.checked_add(at.elapsed()).ok())
            .unwrap_or_else(Timestamp::now)
    }

    /// Corrects the estimate from a reply's `Date` header.
    pub(super) fn adjust(&self, date: &str) {
        let Ok(date) = DateTimeParser::new().parse_timestamp(date) else {
            return;
        };
        // The header has whole seconds only, so a date just behind the estimate is no reason to adjust.
        let behind = self.now().duration_since(date);
        let mut reading = self.0.lock();
        if reading.is_none()
            || !(SignedDuration::ZERO..SignedDuration::from_secs(2)).contains(&behind)
        {
            *reading = Some((date, Instant::now()));
        }
    }
}
