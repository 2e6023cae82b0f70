//! Tests the runtime on a paused clock, with a controller for a made-up kind.

mod by_name;
mod memory;
mod panics;
mod rig;
mod widgets;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use simulator::{Interception, Verb};
use tokio::time::{Instant, sleep};

use self::{
    rig::{Clusters, answer, until},
    widgets::{POISON, UNSURE, WIDGET},
};
use super::{Priority, queue::Item};
use crate::{
    api::{Address, Key},
    client::SERVER_WRITE_TIMEOUT,
};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

#[tokio::test(start_paused = true)]
async fn a_made_up_kind_is_synced_with_one_write_for_each_change() {
    let clusters = Clusters::new();
    clusters.create("a", "w", "old");
    let process = clusters.start(false).await;
    until(|| clusters.on_host("a.w") == "old").await;
    clusters.edit("a", "w", "new");
    until(|| clusters.on_host("a.w") == "new").await;
    clusters.delete("a", "w");
    until(|| clusters.on_host("a.w").is_null()).await;
    sleep(MINUTE).await;

    let verbs: Vec<_> = clusters.writes().iter().map(|write| write.verb).collect();
    assert_eq!(verbs, [Verb::Post, Verb::Merge, Verb::Delete]);
    assert_eq!(process.state(), 0);
}

#[tokio::test(start_paused = true)]
async fn keys_run_by_priority_and_then_in_order_of_arrival() {
    let clusters = Clusters::new();
    let process = clusters.start(false).await;
    process.runtime.health.fail("test", "", "held".into(), true);
    for name in ["z", "y", "urgent", "x"] {
        clusters.create("a", name, "1");
    }
    clusters.edit("a", "z", "2");
    sleep(SECOND).await;
    process.runtime.health.pass("test", "");
    until(|| clusters.writes().len() == 4).await;

    let names: Vec<_> = clusters
        .writes()
        .iter()
        .map(|write| write.body["metadata"]["name"].clone())
        .collect();
    assert_eq!(names, ["a.urgent", "a.z", "a.y", "a.x"]);
}

#[tokio::test(start_paused = true)]
async fn a_key_waits_until_the_watch_has_shown_its_own_write() {
    let clusters = Clusters::new();
    let _process = clusters.start(false).await;
    clusters.host.stall_watches(true);
    clusters.create("a", "w", "old");
    until(|| clusters.on_host("a.w") == "old").await;
    clusters.edit("a", "w", "new");
    sleep(5 * SECOND).await;
    assert_eq!(clusters.writes().len(), 1);

    clusters.host.stall_watches(false);
    assert!(until(|| clusters.on_host("a.w") == "new").await < SECOND);
    assert_eq!(clusters.writes().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_failing_write_backs_off_with_jitter_warns_and_recovers() {
    for (code, warning, longest) in [(403, "a/w WidgetRefused", 15), (500, "a/w SyncFailed", 10)] {
        let clusters = Clusters::new();
        let process = clusters.start(false).await;
        let tries = clusters.intercept_creates("a.", answer(code, None));
        clusters.create("a", "w", "1");
        sleep(5 * MINUTE).await;

        let pauses: Vec<_> = tries
            .lock()
            .unwrap()
            .windows(2)
            .map(|pair| pair[1] - pair[0])
            .collect();
        let (longest, last) = (longest * SECOND, &pauses[pauses.len() - 5..]);
        assert!(pauses[0] <= 2 * SECOND, "{pauses:?}");
        assert!(
            last.iter()
                .all(|pause| (longest..=2 * longest).contains(pause)),
            "{pauses:?}"
        );
        assert!(last.iter().any(|pause| *pause != last[0]), "{pauses:?}");
        assert!(process.has_warned(warning));

        clusters.host.intercept(|_| None);
        until(|| clusters.on_host("a.w") == "1").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_read_backs_off_and_warns() {
    let clusters = Clusters::new();
    let process = clusters.start(false).await;
    let is_read = |request: &simulator::Request| request.path.ends_with("/widgets/w");
    clusters
        .virtual_cluster
        .intercept(move |request| is_read(request).then(|| answer(500, None)));
    clusters.create("a", "w", UNSURE);
    sleep(2 * MINUTE).await;

    let reads = clusters
        .virtual_cluster
        .requests()
        .into_iter()
        .filter(is_read)
        .count();
    assert!((5..20).contains(&reads), "{reads}");
    assert!(process.has_warned("a/w SyncFailed"));
}

#[tokio::test(start_paused = true)]
async fn a_keys_state_goes_with_its_object() {
    // The cases are a key that backs off, a key whose request is in flight, and a key on a standby.
    for (interception, is_standby) in [
        (answer(403, None), false),
        (Interception::Delay(2 * MINUTE), false),
        (answer(403, None), true),
    ] {
        let clusters = Clusters::new();
        let first = clusters.start(true).await;
        until(|| first.runtime.leading_term().is_some()).await;
        let second = clusters.start(true).await;
        let process = if is_standby { &second } else { &first };
        clusters.intercept_creates("a.", interception);
        clusters.create("a", "w", "1");
        sleep(5 * SECOND).await;
        assert_ne!(process.state(), 0);

        clusters.delete("a", "w");
        sleep(40 * SECOND).await;
        assert_eq!(process.state(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_panic_stops_only_its_object() {
    let clusters = Clusters::new();
    let process = clusters.start(false).await;
    clusters.create("a", "bad", POISON);
    clusters.create("a", "good", "1");
    until(|| clusters.on_host("a.good") == "1").await;

    assert!(process.has_warned("a/bad SyncFailed"));
    assert!(
        process
            .metrics()
            .contains(r#"pod_syncer_panics_total{controller="widget",tenant="host/vc"} 1"#)
    );
    clusters.edit("a", "bad", "2");
    until(|| clusters.on_host("a.bad") == "2").await;
}

#[tokio::test(start_paused = true)]
async fn a_hung_or_throttled_namespace_delays_no_other_and_not_the_lease() {
    for interception in [Interception::Delay(10 * MINUTE), answer(429, Some(30))] {
        let clusters = Clusters::new();
        let process = clusters.start(true).await;
        let term = || process.runtime.leading_term();
        until(|| term().is_some()).await;
        let (first_term, tries) = (term(), clusters.intercept_creates("a.", interception));
        for index in 0..100 {
            clusters.create("a", &format!("w{index}"), "1");
        }
        sleep(25 * SECOND).await;
        clusters.create("b", "w", "1");

        assert!(until(|| clusters.on_host("b.w") == "1").await < SECOND);
        assert!(term() == first_term);
        let tries = tries.lock().unwrap().len();
        assert!((1..=4).contains(&tries), "{tries}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_is_waited_for_as_long_as_a_server_allows_it() {
    let clusters = Clusters::new();
    let process = clusters.start(false).await;
    let mut written = process.runtime.subscribe();
    clusters.intercept_creates("a.", Interception::Delay(SERVER_WRITE_TIMEOUT));
    clusters.create("a", "w", "1");
    sleep(MINUTE).await;

    assert_eq!(written.try_recv().unwrap().name(), "a.w");
    assert_eq!(clusters.writes().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_successor_knows_for_how_long_a_dead_leaders_writes_can_land() {
    let clusters = Clusters::new();
    let first = clusters.start(true).await;
    until(|| first.runtime.leading_term().is_some()).await;
    let second = clusters.start(true).await;
    sleep(MINUTE).await;
    first.task.abort();
    let died = Instant::now();
    clusters.create("a", "w", "1");
    until(|| clusters.on_host("a.w") == "1").await;

    let late_writes_until = second
        .runtime
        .inspect(|context| context.term.late_writes_until);
    assert!(late_writes_until > Some(died + SERVER_WRITE_TIMEOUT));
    assert_eq!(
        first
            .runtime
            .inspect(|context| context.term.late_writes_until),
        None
    );
}

#[tokio::test(start_paused = true)]
async fn a_host_that_is_down_is_asked_seldom() {
    let clusters = Clusters::new();
    let process = clusters.start(false).await;
    let times = Arc::new(Mutex::new(Vec::new()));
    let recorded = times.clone();
    clusters.host.intercept(move |_| {
        recorded.lock().unwrap().push(Instant::now());
        Some(answer(503, None))
    });
    sleep(5 * MINUTE).await;

    let in_last_minute = times
        .lock()
        .unwrap()
        .iter()
        .filter(|at| at.elapsed() < MINUTE)
        .count();
    assert!((3..=6).contains(&in_last_minute), "{in_last_minute}");
    assert_eq!(process.runtime.health.failing()[0].name(), "host");
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_dropped_wakes_those_who_wait_for_it() {
    let clusters = Clusters::new();
    clusters.create("a", "waiter", "1");
    let process = clusters.start(false).await;
    sleep(MINUTE).await;
    let [waiter, dropped] = ["waiter", "dropped"].map(|name| Item {
        key: Address::in_virtual(WIDGET, Key::new("a", name)),
        controller: 0,
    });
    let mut dispatcher = process.runtime.dispatcher();
    (dispatcher.schedule.wakeups).wait(&waiter, vec![dropped.key.clone()], Vec::new());
    dispatcher.finish(&dropped);

    let next = dispatcher.schedule.pop(Priority::Background);
    assert_eq!(next.map(|(item, _)| item), Some(waiter));
}
