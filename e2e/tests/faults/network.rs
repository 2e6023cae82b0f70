//! Watches that cannot go on, connections that go silent, and servers that ask for patience.

use std::process::Command;
use std::time::{Duration, Instant};

use e2e::object::text;
use e2e::proxy::{Call, Fault};
use e2e::relay::Relay;
use e2e::{ControlPlane, PATIENCE, PlaneOptions, Stage, Version, eventually, eventually_within};
use serde_json::json;

use crate::calm::{A_WHILE, stays_calm};
use crate::cast::Cast;
use crate::wire::Wire;

async fn revision(plane: &ControlPlane) -> String {
    let list = plane.get("/api/v1/pods?limit=1").await;
    text(&list["metadata"]["resourceVersion"]).into()
}

async fn compact(plane: &ControlPlane) {
    let output = Command::new(e2e::tool("etcdctl").await.unwrap())
        .env_clear()
        .args(["--command-timeout=2m", "--endpoints", plane.etcd_url()])
        .args(["compact", &revision(plane).await])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[tokio::test]
async fn history_is_compacted_while_the_syncer_is_cut_off() {
    // A watch cache would go on serving what etcd has dropped.
    let uncached = |mut options: PlaneOptions| {
        options.api_server_flags.push("--watch-cache=false".into());
        options
    };
    let stage = Stage::own(
        uncached(PlaneOptions::host(Version::host())),
        uncached(PlaneOptions::tenant(Version::tenant())),
    )
    .await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let mut cast = Cast::running(&stage.tenant().await).await;
    let planes = [stage.host(), stage.virtual_cluster()];

    wire.break_with(Fault::Close);
    let last_seen = [revision(planes[0]).await, revision(planes[1]).await];
    cast.change_on_both_sides().await;
    for (plane, last_seen) in planes.into_iter().zip(last_seen) {
        compact(plane).await;
        let watch =
            format!("/api/v1/pods?watch=true&timeoutSeconds=60&resourceVersion={last_seen}");
        assert_eq!(plane.get(&watch).await["object"]["code"], 410);
    }
    wire.heal();

    cast.catches_up().await;
    stays_calm(&syncer, A_WHILE).await;
}

/// As when a firewall between forgets its connections, and tells neither end.
#[tokio::test]
async fn every_connection_goes_silent() {
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let mut cast = Cast::running(&stage.tenant().await).await;

    for proxy in wire.both() {
        proxy.silence_connections();
    }
    let silenced = Instant::now();
    cast.change_on_both_sides().await;

    stays_calm(&syncer, A_WHILE).await;
    cast.host_changes_arrive().await;
    println!("status flowed {:.1?} after the silence", silenced.elapsed());
    cast.catches_up().await;
}

/// The watch of a node is not renewed for half an hour, so only a ping can show that it is dead.
#[tokio::test]
async fn a_pinged_connection_goes_silent() {
    let stage = Stage::exclusive().await;
    let (relay, mut launch) = (Relay::before(stage.host()).await.unwrap(), stage.launch());
    launch.host.server = relay.url();
    launch.start().await;
    let mut cast = Cast::running(&stage.tenant().await).await;
    let node = cast.steady.get().await["spec"]["nodeName"].clone();
    let node = format!("/api/v1/nodes/{}", text(&node));

    relay.silence_connections();
    let silenced = Instant::now();
    let label = json!({"metadata": {"labels": {"rack": "new"}}});
    stage.host().patch(&node, &label).await;
    cast.change_on_both_sides().await;

    eventually_within(2 * PATIENCE, "the node's label arrives", async || {
        let shown = stage.virtual_cluster().get(&node).await;
        (shown["metadata"]["labels"]["rack"] == "new").then_some(())
    })
    .await;
    println!("it arrived {:.1?} after the silence", silenced.elapsed());
    cast.catches_up().await;
}

#[tokio::test]
async fn both_servers_answer_429_with_retry_after() {
    // Longer than the syncer would wait of its own accord.
    const RETRY_AFTER: u64 = 5;
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let mut cast = Cast::running(&stage.tenant().await).await;

    let status = format!("{}/status", cast.exiting.path());
    let throttled = status.clone();
    wire.tenant.inject(move |call| {
        let is_write = call.is_write() && call.path == throttled;
        is_write.then_some(Fault::Throttle(RETRY_AFTER))
    });
    let start = Instant::now();
    cast.change_on_host().await;
    let tries = eventually("the status has been tried again", async || {
        let wanted = |call: &Call| call.path == status && call.at > start;
        Some(wire.tenant.calls(wanted)).filter(|tries| tries.len() > 1)
    })
    .await;
    let pause = tries[1].at - tries[0].at;
    assert!(pause >= Duration::from_secs(RETRY_AFTER), "{pause:?}");

    wire.break_with(Fault::Throttle(RETRY_AFTER));
    cast.change_in_virtual_cluster().await;
    syncer.unready("429").await;
    stays_calm(&syncer, A_WHILE).await;
    wire.heal();
    cast.catches_up().await;
}

#[tokio::test]
async fn a_write_is_made_and_its_reply_is_lost() {
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    launch.start().await;
    let mut cast = Cast::running(&stage.tenant().await).await;

    wire.host.inject(|call| {
        (call.is_write() && call.path.contains("/pods")).then_some(Fault::LoseReply)
    });
    cast.change_on_both_sides().await;

    cast.catches_up().await;
}
