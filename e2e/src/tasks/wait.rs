//! Waiting for a condition.

use std::time::{Duration, Instant};

/// How long anything may take. It only tells "never" from "slowly, on an overloaded machine".
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Asks `probe` until it gives a value. Panics after [`PATIENCE`], naming `what`.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    eventually_within(PATIENCE, what, probe).await
}

/// [`eventually`], for what is slow by nature.
pub async fn eventually_within<T>(
    limit: Duration,
    what: &str,
    probe: impl AsyncFnMut() -> Option<T>,
) -> T {
    let found = poll(limit, probe).await;
    found.unwrap_or_else(|| panic!("waited {limit:?} in vain until {what}"))
}

/// Asks less and less often, since many waits share the servers.
pub(crate) async fn poll<T>(
    limit: Duration,
    mut probe: impl AsyncFnMut() -> Option<T>,
) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = probe().await;
        if found.is_some() || start.elapsed() > limit {
            return found;
        }
        let pause = (start.elapsed() / 3).clamp(Duration::from_millis(25), Duration::from_secs(1));
        tokio::time::sleep(pause).await;
    }
}
