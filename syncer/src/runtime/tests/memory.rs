//! Tests objects that the stores have no room for.

use simulator::{Interception, Request};
use tokio::time::sleep;

use super::{
    MINUTE, SECOND,
    rig::{Clusters, Process, until},
    widgets::{self, Widgets},
};
use crate::Options;

fn noise(bytes: usize) -> String {
    String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(bytes))
}

fn is_loan(request: &Request) -> bool {
    request.path.contains("/namespaces/") && request.path.contains("/widgets")
}

fn held(process: &Process) -> usize {
    (process.runtime).inspect(|context| context.stores.budget.held())
}

#[tokio::test(start_paused = true)]
async fn a_large_object_is_read_when_it_is_needed_and_a_small_one_never() {
    let clusters = Clusters::new();
    let process = clusters.start(false).await;
    let loans = || (clusters.virtual_cluster.requests().into_iter()).filter(is_loan);
    clusters.create("a", "w", "small");
    until(|| clusters.on_host("a.w") == "small").await;
    let (before, large) = (loans().count(), noise(100_000));
    sleep(MINUTE).await;
    assert_eq!(loans().count(), before);

    clusters.edit("a", "w", &large);
    until(|| clusters.on_host("a.w") == large).await;
    sleep(MINUTE).await;
    assert!(held(&process) < 110_000, "only the host's copy is kept");

    clusters.delete("a", "w");
    until(|| held(&process) == 0 && process.state() == 0).await;
}

#[tokio::test(start_paused = true)]
async fn stored_objects_are_abridged_to_make_room() {
    let clusters = Clusters::new();
    let options = Options {
        memory_limit: 32 << 20,
        ..Options::default()
    };
    let process =
        (clusters.start_with(options, Box::<Widgets>::default(), widgets::watches(), None)).await;
    process.runtime.health.fail("test", "", "held".into(), true);
    let spec = noise(4000);
    for number in 0..2000 {
        clusters.create("a", &format!("w{number}"), &spec);
    }
    sleep(5 * SECOND).await;

    let budget = (process.runtime).inspect(|context| context.stores.budget.clone());
    assert_eq!(budget.excess(), 0);
    assert!(budget.held() > budget.size() / 2, "no more than need be");
}

#[tokio::test(start_paused = true)]
async fn more_objects_than_fit_even_abridged_are_left_out_until_there_is_room() {
    let clusters = Clusters::new();
    let options = Options {
        memory_limit: 1 << 20,
        ..Options::default()
    };
    let process =
        (clusters.start_with(options, Box::<Widgets>::default(), widgets::watches(), None)).await;
    process.runtime.health.fail("test", "", "held".into(), true);
    let budget = (process.runtime).inspect(|context| context.stores.budget.clone());
    for number in 0..600 {
        clusters.create("a", &format!("w{number}"), "small");
    }
    // The watch fills the store in the first minute, and a new list refills it in the second.
    for _ in 0..2 {
        sleep(MINUTE).await;
        let percent = budget.held() * 100 / budget.size();
        assert!((100..125).contains(&percent), "{percent}%");
    }

    for number in 0..599 {
        clusters.delete("a", &format!("w{number}"));
    }
    process.runtime.health.pass("test", "");
    until(|| clusters.on_host("a.w599") == "small").await;
}

#[tokio::test(start_paused = true)]
async fn large_writes_that_hang_are_few_and_delay_no_small_one() {
    let clusters = Clusters::new();
    let process = clusters.start(false).await;
    let tries = clusters.intercept_creates("a.", Interception::Delay(30 * SECOND));
    let large = noise(1_000_000);
    for number in 0..6 {
        clusters.create("a", &format!("w{number}"), &large);
    }
    sleep(5 * SECOND).await;
    clusters.create("b", "w", "small");

    assert!(until(|| clusters.on_host("b.w") == "small").await < SECOND);
    assert_eq!(tries.lock().unwrap().len(), 2);
    until(|| tries.lock().unwrap().len() == 6).await;
    for number in 0..6 {
        clusters.delete("a", &format!("w{number}"));
    }
    clusters.delete("b", "w");
    until(|| process.state() == 0).await;
}
