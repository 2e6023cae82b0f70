//! Fewer wake-ups while the API servers are the bottleneck.
//!
//! Each wake-up begins with cold processor caches, which costs more than most of the work that it
//! finds. So while several slow requests are under way, the thread lets some work gather. A lone
//! change never waits.

use std::{
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

/// As many as the engine allows of creates alone.
const BUSY: usize = 4;
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
/// A moving average of how long a server takes to answer.
static LATENCY_MICROS: AtomicU64 = AtomicU64::new(0);

/// Counts a request as under way, until it is dropped.
pub struct Request(Instant);

impl Request {
    pub fn begin() -> Self {
        UNDER_WAY.fetch_add(1, Relaxed);
        Self(Instant::now())
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        UNDER_WAY.fetch_sub(1, Relaxed);
        // One request that timed out must not set the pace for long.
        let micros = self.0.elapsed().min(LONGEST_PAUSE * 8).as_micros() as u64;
        LATENCY_MICROS.store((LATENCY_MICROS.load(Relaxed) * 7 + micros) / 8, Relaxed);
    }
}

/// For when the runtime has nothing to do.
pub fn let_work_gather() {
    let latency = Duration::from_micros(LATENCY_MICROS.load(Relaxed));
    if let Some(pause) = pause(UNDER_WAY.load(Relaxed), latency) {
        std::thread::sleep(pause);
    }
}

fn pause(under_way: usize, latency: Duration) -> Option<Duration> {
    (under_way >= BUSY).then(|| (latency / 4).min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_busy_syncer_pauses_and_for_less_than_its_requests_take() {
        for (under_way, latency, expected) in [(3, 300, None), (4, 8, Some(2)), (4, 300, Some(10))]
        {
            assert_eq!(
                pause(under_way, Duration::from_millis(latency)),
                expected.map(Duration::from_millis)
            );
        }
    }
}
