//! A deletion's grace period crosses to the other side.

use e2e::object::{exit_code, holds, phase};
use e2e::{Pod, Tenant, script};
use serde_json::{Value, json};

async fn pod_that_will_not_stop(tenant: &Tenant) -> Pod {
    let pod = tenant
        .scripted_pod("stubborn", script::ON_STOP, "ignore")
        .await;
    pod.runs().await;
    pod
}

fn has_grace(seconds: u32) -> impl Fn(&Value) -> bool {
    move |pod| pod["metadata"]["deletionGracePeriodSeconds"] == seconds
}

#[tokio::test]
async fn the_tenants_grace_reaches_the_host_and_so_does_a_shorter_one() {
    let tenant = Tenant::new().await;
    let pod = pod_that_will_not_stop(&tenant).await;

    for seconds in [3600, 1800] {
        pod.delete_with_grace(seconds).await;
        pod.host_until("has that grace", has_grace(seconds)).await;
    }
    tenant.comes_to_rest().await;
    assert_eq!(phase(&pod.get().await), "Running");

    pod.delete_with_grace(1).await;
    assert_eq!(exit_code(&pod.goes().await), Some(137));
    pod.goes_from_host().await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn the_hosts_grace_reaches_the_tenant() {
    let tenant = Tenant::new().await;
    let pod = pod_that_will_not_stop(&tenant).await;

    tenant
        .host()
        .delete_with_grace(&pod.host_path(), 3600)
        .await;

    let terminating = pod.until("has that grace", has_grace(3600)).await;
    assert_eq!(phase(&terminating), "Running");
    assert!(holds(&terminating, "DisruptionTarget"));
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_pod_that_was_never_scheduled_goes_from_both_sides() {
    let tenant = Tenant::new().await;
    let pod = tenant
        .pod_with(
            "choosy",
            json!({"spec": {"nodeSelector": {"pool": "none"}}}),
        )
        .await;
    pod.until("is unschedulable", |pod| {
        pod["status"]["conditions"][0]["reason"] == "Unschedulable"
    })
    .await;

    pod.delete().await;

    pod.goes().await;
    pod.goes_from_host().await;
    tenant.comes_to_rest().await;
}
