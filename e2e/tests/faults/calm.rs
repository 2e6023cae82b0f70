//! Telling a syncer that waits out a fault from one that spins on it.

use std::time::{Duration, Instant};

use e2e::Syncer;

/// Both are upper bounds, which a slow machine only makes easier to keep.
const MOST_REQUESTS_A_SECOND: f64 = 30.0;
const MOST_OF_A_CORE: f64 = 0.15;

/// Long enough for every retry to have backed off.
pub const A_WHILE: Duration = Duration::from_secs(10);

/// The syncer's own metric counts whole seconds only.
fn cpu_seconds(syncer: &Syncer) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", syncer.process().id())).unwrap();
    let user_and_system = stat
        .rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .skip(11)
        .take(2);
    let ticks: f64 = user_and_system.map(|n| n.parse::<f64>().unwrap()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}

/// Lets a fault last for `span`, and asserts that the syncer lives and does not spin meanwhile.
pub async fn stays_calm(syncer: &Syncer, span: Duration) {
    let used = async || {
        let requests = syncer.metric("pod_syncer_requests_total", &[]).await;
        assert!(requests > 0.0, "no request was counted");
        [requests, cpu_seconds(syncer)]
    };
    let (start, before) = (Instant::now(), used().await);
    tokio::time::sleep(span).await;
    let (after, seconds) = (used().await, start.elapsed().as_secs_f64());

    let [requests, cores] = [0, 1].map(|n| (after[n] - before[n]) / seconds);
    println!("under the fault: {requests:.1} requests a second, {cores:.3} of a core");
    assert!(
        requests <= MOST_REQUESTS_A_SECOND && cores <= MOST_OF_A_CORE,
        "the syncer spins"
    );
    assert_eq!(syncer.get("/healthz").await.0, 200);
}
