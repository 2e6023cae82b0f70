//! A server that is newer than any that was tested gets a warning, and is served.

use e2e::proxy::Fault;
use e2e::{Stage, Version};
use serde_json::json;

use crate::wire::Wire;

#[tokio::test]
async fn an_untested_newer_server_gets_a_warning_and_no_refusal() {
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    let next = format!("1.{}.0", Version::newest().minor() + 1);
    let version = json!({"gitVersion": format!("v{next}")});
    wire.tenant
        .inject(move |call| (call.path == "/version").then(|| Fault::Answer(version.clone())));

    let syncer = launch.start().await;

    let tenant = stage.tenant().await;
    tenant.running_pod("web").await;
    tenant.comes_to_rest().await;
    let log = syncer.log();
    let warnings: Vec<_> = log
        .lines()
        .filter(|line| line.contains("untested"))
        .collect();
    let [warning] = warnings[..] else {
        panic!("only the virtual server is untested, but the log has {warnings:#?}");
    };
    let tested = format!("{} to {}", Version::oldest(), Version::newest());
    for part in ["WARN", "virtual", &next, &tested] {
        assert!(warning.contains(part), "{warning}");
    }
}
