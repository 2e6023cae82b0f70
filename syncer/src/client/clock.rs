//! A server's time, so that a skewed local clock decides nothing.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use parking_lot::Mutex;
use tokio::time::Instant;

/// The server's time at an instant of ours. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct ServerClock(Arc<Mutex<Option<(Timestamp, Instant)>>>);

impl ServerClock {
    /// Never ahead of the server's own clock, and behind it by a second or so at most.
    pub fn now(&self) -> Timestamp {
        let reading = *self.0.lock();
        reading
            .and_then(|(time, at)| time.checked_add(at.elapsed()).ok())
            .unwrap_or_else(Timestamp::now)
    }

    /// Takes in a reply's `Date` header.
    pub(super) fn adjust(&self, date: &str) {
        let Ok(date) = DateTimeParser::new().parse_timestamp(date) else {
            return;
        };
        // A date is cut to the second, so one that is a little behind our reckoning says nothing new.
        let behind = self.now().duration_since(date);
        let mut reading = self.0.lock();
        if reading.is_none()
            || !(SignedDuration::ZERO..SignedDuration::from_secs(2)).contains(&behind)
        {
            *reading = Some((date, Instant::now()));
        }
    }
}
