//! Quiet: when nothing changes, nothing is written.

use e2e::object::{is_terminating, phase};
use e2e::{Tenant, script};

#[tokio::test]
async fn a_restart_writes_nothing_whatever_state_the_pods_are_in() {
    let tenant = Tenant::alone(&[]).await;
    tenant.running_pod("running").await;
    let finished = tenant
        .scripted_pod("finished", script::EXIT_CODE, "0")
        .await;
    let waiting = tenant
        .scripted_pod("waiting", script::WAITING, "ErrImagePull")
        .await;
    let stopping = tenant
        .scripted_pod("stopping", script::ON_STOP, "ignore")
        .await;
    stopping.runs().await;
    stopping.delete_with_grace(3600).await;
    stopping.host_until("is terminating", is_terminating).await;
    assert_eq!(phase(&finished.finishes().await), "Succeeded");
    waiting
        .until("waits", |pod| {
            pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == "ErrImagePull"
        })
        .await;
    tenant.comes_to_rest().await;
    let before = tenant.writes().len();

    tenant.syncer().restart().await;

    tenant.comes_to_rest().await;
    let since = tenant.writes().split_off(before);
    assert!(since.is_empty(), "{since:#?}");
}
