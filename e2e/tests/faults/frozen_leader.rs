//! A leader that is frozen past its Lease wakes up with old caches and a queue of old work.

use std::time::Duration;

use e2e::object::phase;
use e2e::proxy::Fault;
use e2e::{Permissions, Stage, eventually};
use futures::future::join_all;
use rustix::process::Signal;

use crate::calm::{A_WHILE, stays_calm};
use crate::cast::{Cast, assert_ran_once, assert_unharmed};
use crate::wire::Wire;

const LEADER: &str = "pod_syncer_leader";
const FLAGS: &[&str] = &["--leader-elect", "--lease-duration=9s"];

#[tokio::test]
async fn a_leader_that_was_frozen_past_its_lease_writes_nothing_when_it_wakes() {
    let stage = Stage::exclusive().await;
    stage.grant(&Permissions::least().with_leases()).await;
    let (wire, launch) = Wire::tap(&stage).await;
    let old = launch.flags(FLAGS).start().await;
    old.shows(LEADER, true).await;
    let new = stage.launch().flags(FLAGS).start().await;
    let tenant = stage.tenant().await;
    let mut cast = Cast::running(&tenant).await;

    // It is frozen with some creates sent, and more in its queue.
    wire.host
        .inject(|call| (call.is_write() && call.path.ends_with("/pods")).then_some(Fault::Hang));
    let names: Vec<_> = (0..10).map(|n| format!("brief-{n}")).collect();
    let brief = join_all(names.iter().map(|name| tenant.pod(name))).await;
    eventually("the leader is stuck, with creates queued", async || {
        let sent = wire.writes().len();
        tokio::time::sleep(Duration::from_secs(1)).await;
        let metrics = old.metrics().await;
        let queued = metrics.sum("pod_syncer_queue_depth", &[("priority", "create")]);
        (queued > 0.0 && wire.writes().len() == sent).then_some(())
    })
    .await;
    old.process().signal(Signal::STOP);

    // Those pods come and go under the new leader, so to create one now would run it again.
    new.shows(LEADER, true).await;
    let sent = wire.writes().len();
    for pod in &brief {
        pod.exit(0).await;
        assert_eq!(phase(&pod.finishes().await), "Succeeded");
        pod.force_delete_on_host().await;
    }
    cast.change_on_both_sides().await;
    cast.catches_up().await;
    wire.heal();
    wire.host.cut_connections();
    old.process().signal(Signal::CONT);

    old.ready().await;
    stays_calm(&old, A_WHILE).await;
    assert_eq!(old.metric(LEADER, &[]).await, 0.0);
    let late = &wire.writes()[sent..];
    assert!(late.is_empty(), "{late:#?}");

    new.stop().await;
    old.shows(LEADER, true).await;
    tenant.running_pod("after").await;
    tenant.comes_to_rest().await;
    assert_unharmed(&cast.steady).await;
    brief.iter().for_each(assert_ran_once);
}
