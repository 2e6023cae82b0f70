//! These tests check that the in-memory server answers as real ones do, so that the simulator's
//! results hold for real servers.

mod comparison;
mod copied_kinds;
mod edge_cases;
mod server_pair;
mod webhook;

use e2e::{ControlPlane, PlaneOptions, Version};
use server_pair::ServerPair;
use simulator::Side;

/// The traffic of this many schedules is replayed. Each has the requests of the real syncer and of
/// all the actors.
const SCHEDULES: u64 = 12;
/// This is the first seed whose schedule has resource claims, which only servers from 1.34 know.
const WITH_DEVICES: u64 = 12;

async fn model_answers_as(version: Version) {
    let mut options = PlaneOptions::bare(version);
    // These plugins are off because the simulator has its own admission, and records each request
    // after it.
    options
        .api_server_flags
        .push("--disable-admission-plugins=ServiceAccount,DefaultTolerationSeconds,StorageObjectInUseProtection,MutatingAdmissionWebhook".into());
    let real = ControlPlane::start(options).await.unwrap();

    let mut servers = ServerPair::new(&real, Side::Host, "the edge cases".into()).await;
    for request in [edge_cases::requests(), copied_kinds::requests()].concat() {
        servers.send(&request).await;
    }
    servers.list_in_pages(edge_cases::PODS).await;
    servers.finish().await;

    let schedules = std::env::var("POD_SYNCER_CONTRACT_SCHEDULES").map_or(SCHEDULES, |count| {
        count.parse().expect("a number of schedules")
    });
    for seed in (0..schedules).chain([WITH_DEVICES]) {
        // A schedule starts its own Tokio runtime, so it must run on another thread.
        let traffic = tokio::task::spawn_blocking(move || simulator::record(seed).traffic)
            .await
            .unwrap();
        let has_devices = (traffic.iter()).any(|(_, it)| it.path.contains("resource.k8s.io"));
        if has_devices && version.minor() < 34 {
            continue;
        }
        for side in [Side::Host, Side::Virtual] {
            let mut servers =
                ServerPair::new(&real, side, format!("the {side} side of seed {seed}")).await;
            for (_, request) in traffic.iter().filter(|(to, _)| *to == side) {
                servers.send(request).await;
            }
            servers.finish().await;
        }
    }
}

#[tokio::test]
async fn the_model_answers_as_a_real_host_server_does() {
    model_answers_as(Version::host()).await;
}

#[tokio::test]
async fn the_model_answers_as_the_oldest_real_server_does() {
    model_answers_as(Version::oldest()).await;
}
