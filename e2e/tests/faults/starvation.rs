//! Status flows, whatever other pods cost the syncer.

use std::time::Duration;

use e2e::Stage;
use e2e::object::exit_code;
use e2e::proxy::Fault;
use futures::{StreamExt, stream};
use serde_json::json;

use crate::calm::{A_WHILE, stays_calm};
use crate::cast::Cast;
use crate::wire::Wire;

#[tokio::test]
async fn pods_whose_writes_always_fail_or_hang_hold_up_no_other() {
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let mut cast = Cast::running(&tenant).await;
    let mut cursed = Vec::new();
    for (name, fault) in [
        ("failing", Fault::Fail(500)),
        ("forbidden", Fault::Fail(403)),
        ("conflicting", Fault::Fail(409)),
        ("hanging", Fault::Hang),
    ] {
        cursed.push((tenant.running_pod(name).await, fault));
    }

    let faults: Vec<_> = cursed
        .iter()
        .map(|(pod, fault)| (format!("{}/status", pod.path()), fault.clone()))
        .collect();
    wire.tenant.inject(move |call| {
        let found = faults.iter().find(|(path, _)| *path == call.path);
        found.map(|(_, fault)| fault.clone())
    });
    for (pod, _) in &cursed {
        pod.exit(7).await;
    }
    stays_calm(&syncer, A_WHILE).await;
    cast.change_on_both_sides().await;

    cast.host_changes_arrive().await;
    cast.virtual_changes_arrive().await;
    for (pod, _) in &cursed {
        assert_eq!(exit_code(&pod.get().await), None);
    }
    wire.heal();
    for (pod, _) in &cursed {
        assert_eq!(exit_code(&pod.finishes().await), Some(7));
    }
    cast.catches_up().await;
}

/// It asserts an order, not a speed: the status overtakes creates that were queued before it.
#[tokio::test]
async fn status_overtakes_two_thousand_new_pods() {
    const FLOOD: usize = 2000;
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let cast = Cast::running(&stage.tenant().await).await;
    let greedy = "greedy";
    stage.virtual_cluster().create_namespace(greedy).await;

    // A host with slow admission, so that the tenant is the faster.
    let slow = Fault::DelayReply(Duration::from_secs(2));
    wire.host.inject(move |call| {
        (call.is_write() && call.path.ends_with("/pods")).then(|| slow.clone())
    });
    let patch =
        json!({"metadata": {"namespace": greedy}, "spec": {"automountServiceAccountToken": false}});
    stream::iter(0..FLOOD)
        .for_each_concurrent(16, async |n| {
            let pod = e2e::object::merged(e2e::object::pod(&format!("flood-{n}")), &patch);
            stage.virtual_cluster().create(&pod).await;
        })
        .await;
    e2e::eventually("the syncer has seen the flood", async || {
        let metrics = syncer.metrics().await;
        let seen = metrics.sum("pod_syncer_pods", &[("side", "virtual")]);
        (seen > FLOOD as f64).then_some(())
    })
    .await;

    let start = std::time::Instant::now();
    cast.change_on_host().await;
    cast.host_changes_arrive().await;

    let creates = wire
        .host
        .calls(|call| call.is_write() && call.path.ends_with("/pods"));
    let waiting = FLOOD.saturating_sub(creates.len());
    println!(
        "status took {:.1?}, with {waiting} creates waiting",
        start.elapsed()
    );
    assert!(waiting > FLOOD / 2);
    assert!(waiting < FLOOD - 10, "the flood itself is starved");
}
