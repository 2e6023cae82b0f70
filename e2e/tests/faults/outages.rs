//! Each API server is killed, stays down for a minute, and comes back.

use std::time::Duration;

use e2e::{ControlPlane, PlaneOptions, Request, Stage, Version};
use jiff::Timestamp;

use crate::calm::stays_calm;
use crate::cast::Cast;

const OUTAGE: Duration = Duration::from_secs(60);
/// The aim is 5 s. This bound holds on an overloaded machine, and fails a back-off without a cap.
const SLOWEST_RESUMPTION: f64 = 30.0;

/// Starts the API server, and returns when it first said that it is ready.
async fn bring_back(plane: &ControlPlane) -> Timestamp {
    let first_ready = async {
        while plane.try_get("/readyz").await.is_err() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        anyhow::Ok(Timestamp::now())
    };
    let (_, at) = tokio::try_join!(plane.start_api_server(), first_ready).unwrap();
    at
}

/// By the server's audit log. A server answers a little before it is ready, so this can be negative.
fn assert_resumed(side: &str, requests: &[Request], down: Timestamp, back: Timestamp) {
    let first = requests.iter().find(|request| {
        let to_a_pod = request.is_write() && request.resource.starts_with("pods");
        request.at > down && to_a_pod && request.code < 300
    });
    let seconds = first.unwrap().at.duration_since(back).as_secs_f64();
    println!("syncing resumed {seconds:.1} s after the {side} API server was ready");
    assert!(seconds < SLOWEST_RESUMPTION);
}

#[tokio::test]
async fn each_api_server_is_down_for_a_minute() {
    // Controllers back off for long after an outage, which would slow a pooled pair's next scenario.
    let stage = Stage::own(
        PlaneOptions::host(Version::host()),
        PlaneOptions::tenant(Version::tenant()),
    )
    .await;
    let syncer = stage.launch().start().await;
    let mut cast = Cast::running(&stage.tenant().await).await;

    stage.virtual_cluster().stop_api_server();
    let down = Timestamp::now();
    cast.change_on_host().await;
    syncer.unready("virtual: ").await;
    stays_calm(&syncer, OUTAGE).await;
    let back = bring_back(stage.virtual_cluster()).await;
    cast.host_changes_arrive().await;
    assert_resumed("virtual", &stage.virtual_requests(), down, back);

    stage.host().stop_api_server();
    let down = Timestamp::now();
    cast.change_in_virtual_cluster().await;
    syncer.unready("host: ").await;
    stays_calm(&syncer, OUTAGE).await;
    let back = bring_back(stage.host()).await;
    cast.catches_up().await;
    assert_resumed("host", &stage.host_requests(), down, back);
}
