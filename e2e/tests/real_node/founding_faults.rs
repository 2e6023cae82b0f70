//! The hard cases, on a real kubelet: QoS classes that differ, evicted Jobs, and test nodes.

use std::time::Duration;

use e2e::object::{self, exit_code, holds, phase};
use e2e::real_node::RealNode;
use e2e::{Pod, Stage};
use jiff::Timestamp;
use serde_json::{Value, json};

#[tokio::test]
async fn status_arrives_although_the_qos_classes_differ() {
    let tenant = RealNode::tenant().await;

    let pod = tenant.running_pod("web").await;

    assert_eq!(pod.on_host().await["status"]["qosClass"], "Burstable");
    assert_eq!(pod.is_ready().await["status"]["qosClass"], "BestEffort");
    tenant.container(&pod, "app").await.exit(0).await;
    assert_eq!(phase(&pod.finishes().await), "Succeeded");
    tenant.comes_to_rest().await;
    // The syncer learns from a refusal, so one would show only for whichever pod came first.
    let mut refused = tenant.stage().writes();
    refused.retain(|write| write.code == 422);
    assert!(refused.is_empty(), "{refused:#?}");
}

async fn job_finishes_despite(eviction: impl AsyncFnOnce(&Pod)) {
    let tenant = RealNode::tenant().await;
    let job = tenant.job_ignoring_disruptions("report").await;
    let first = job.running_pod().await;

    eviction(&first).await;

    let last = first.goes().await;
    assert_eq!((phase(&last), exit_code(&last)), ("Failed", Some(143)));
    assert!(holds(&last, "DisruptionTarget"), "{last}");
    let second = job.running_pod_other_than(&first).await;
    tenant.container(&second, "app").await.exit(0).await;
    job.succeeds().await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_job_finishes_through_the_eviction_of_its_host_pod() {
    job_finishes_despite(Pod::evict_on_host).await;
}

#[tokio::test]
async fn a_job_finishes_through_an_eviction_in_the_virtual_cluster() {
    job_finishes_despite(Pod::evict).await;
}

/// Beside the test objects is the mirror of the real node, which stays.
#[tokio::test]
async fn a_conformance_node_and_csi_node_live_out_their_grace() {
    let tenant = RealNode::tenant().await;
    let api = tenant.api();
    let pod = tenant.running_pod("witness").await;
    let grace = Duration::from_secs(Stage::SHARED_TEST_NODE_GRACE);

    let live_out = async |test_object: Value| {
        let created = api.create(&test_object).await;
        let path = object::path(&created);
        let label = json!({"metadata": {"labels": {"step": "patched"}}});
        api.patch(&path, &label).await;

        api.until_gone(&path).await;

        let born = object::created_at(&created);
        assert!(Timestamp::now() >= born + grace, "{path} went early");
        api.event(&created, "Expired").await;
    };
    futures::future::join_all(object::conformance_objects("real").map(live_out)).await;

    assert_eq!(pod.get().await["spec"]["nodeName"], RealNode::NAME);
    let node = format!("/api/v1/nodes/{}", RealNode::NAME);
    let (real, mirrored) = (tenant.host().get(&node).await, api.get(&node).await);
    assert!(holds(&mirrored, "Ready"), "{mirrored}");
    assert_eq!(mirrored["status"]["capacity"], real["status"]["capacity"]);
    api.get(&format!(
        "/apis/storage.k8s.io/v1/csinodes/{}",
        RealNode::NAME
    ))
    .await;
}
