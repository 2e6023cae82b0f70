//! The in-memory server answers as real ones do, so that what the simulator proves is about them.

mod edge_cases;
mod likeness;
mod twins;

use e2e::{ControlPlane, PlaneOptions, Version};
use simulator::Side;
use twins::Twins;

/// Each has the requests of the real syncer and of all the actors.
const STORIES: u64 = 12;

async fn model_answers_as(version: Version) {
    let mut options = PlaneOptions::bare(version);
    // The simulator has admission of its own, and records requests as they leave it.
    options
        .api_server_flags
        .push("--disable-admission-plugins=ServiceAccount,DefaultTolerationSeconds,StorageObjectInUseProtection".into());
    let real = ControlPlane::start(options).await.unwrap();

    let mut twins = Twins::new(&real, Side::Host, "the edge cases".into()).await;
    for request in edge_cases::requests() {
        twins.send(&request).await;
    }
    twins.list_in_pages(edge_cases::PODS).await;
    twins.finish().await;

    let stories = std::env::var("POD_SYNCER_CONTRACT_STORIES")
        .map_or(STORIES, |count| count.parse().expect("a number of stories"));
    for seed in 0..stories {
        // A story brings its own runtime.
        let traffic = tokio::task::spawn_blocking(move || simulator::record(seed).traffic)
            .await
            .unwrap();
        for side in [Side::Host, Side::Virtual] {
            let mut twins =
                Twins::new(&real, side, format!("the {side} side of seed {seed}")).await;
            for (_, request) in traffic.iter().filter(|(to, _)| *to == side) {
                twins.send(request).await;
            }
            twins.finish().await;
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
