//! Keeps a long run of work from starving the other tasks of its thread, such as `/healthz`.
//!
//! Tokio's own budget is not enough, because it counts operations, and one plan for a large object can take
//! as long as thousands of small plans.

use std::{future::poll_fn, pin::pin, time::Duration};

use parking_lot::Mutex;
use tokio::{task::yield_now, time::Instant};

const LENGTH: Duration = Duration::from_millis(10);

/// Records when the measured future was last polled.
pub(super) struct TimeSlice(Mutex<Instant>);

impl TimeSlice {
    pub fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    /// Runs `work`, which gets a new slice each time that it is polled.
    pub async fn measure<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            *self.0.lock() = Instant::now();
            work.as_mut().poll(context)
        })
        .await
    }

    pub fn is_spent(&self) -> bool {
        self.0.lock().elapsed() > LENGTH
    }

    pub async fn yield_if_spent(&self) {
        while self.is_spent() {
            yield_now().await;
        }
    }
}
