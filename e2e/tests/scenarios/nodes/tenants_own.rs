//! Nodes that were not made by the syncer: the tenant's stay, and vcluster's are adopted.

use e2e::object::{merged, uid};
use e2e::{Stage, Tenant, eventually};
use serde_json::{Value, json};

use super::{csi_node, mirrored, node, own_node, taint, taint_keys};

fn own_csi_node(name: &str) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": name},
        "spec": {"drivers": []},
    })
}

#[tokio::test]
async fn only_ours_a_virtual_kubelets_node_stays_and_its_pods_are_not_sent_to_the_host() {
    let tenant = Tenant::alone(&["--test-node-grace=1s", "--node-linger=1s"]).await;
    let api = tenant.api();
    let edge = api.create(&own_node("edge")).await;
    let its_csi_node = api.create(&own_csi_node("edge")).await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "edge-only"}});
    tenant.create_object(secret).await;
    // Each kind has its own watch, so only this puts the node before the pod.
    tenant.is_quiet().await;
    let before = tenant.writes().len();

    let spec = json!({"nodeName": "edge", "imagePullSecrets": [{"name": "edge-only"}]});
    let pod = tenant.pod_with("sensor", json!({"spec": spec})).await;
    tenant.is_quiet().await;
    let status = json!({"status": {"phase": "Running", "startTime": "2024-01-01T00:00:00Z"}});
    api.patch(&format!("{}/status", pod.path()), &status).await;
    tenant.syncer().restart().await;
    pod.delete_with_grace(3600).await;

    tenant.is_quiet().await;
    let since = tenant.writes().split_off(before);
    assert!(since.is_empty(), "{since:#?}");
    assert_eq!(pod.get().await["status"]["phase"], "Running");
    assert_eq!(api.get(&node("edge")).await, edge);
    assert_eq!(api.get(&csi_node("edge")).await, its_csi_node);
}

#[tokio::test]
async fn a_pod_that_the_tenants_scheduler_puts_on_its_own_node_leaves_no_secret_on_the_host() {
    let tenant = Tenant::alone(&[]).await;
    let api = tenant.api();
    api.create(&own_node("edge")).await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "edge-only"}});
    tenant.create_object(secret).await;
    let spec = json!({"schedulerName": "own", "imagePullSecrets": [{"name": "edge-only"}]});
    let pod = tenant.pod_with("sensor", json!({"spec": spec})).await;
    tenant.is_quiet().await;

    let binding = json!({"metadata": {"name": pod.name()}, "target": {"name": "edge"}});
    let subresource = format!("{}/binding", pod.path());
    api.try_post(&subresource, &binding).await.unwrap();

    let secrets = tenant.stage().host_path("secrets");
    eventually("the host has no Secret of the tenant's", async || {
        tenant.host().list(&secrets).await.is_empty().then_some(())
    })
    .await;
    tenant.comes_to_rest().await;
    assert!(pod.host_states().is_empty());
}

#[tokio::test]
async fn only_ours_a_tenants_node_with_a_host_nodes_name_is_reported_and_not_overwritten() {
    let tenant = Tenant::alone(&["--node-mode=all"]).await;
    let api = tenant.api();
    let own = api.create(&own_node("contested")).await;

    tenant.stage().kubelet().add_node("contested").await;

    assert_eq!(api.event(&own, "NodeNameTaken").await["type"], "Warning");
    tenant.syncer().logs("NodeNameTaken").await;
    tenant.comes_to_rest().await;
    assert_eq!(api.get(&node("contested")).await, own);
    api.delete(&node("contested")).await;
    mirrored(&tenant, "contested").await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn nodes_that_vcluster_mirrored_are_adopted() {
    let stage = Stage::exclusive().await;
    let api = stage.virtual_cluster();
    let original_taints = json!([taint("since-removed").to_string()]).to_string();
    let copy = json!({
        "metadata": {
            "labels": {"type": null, "kubernetes.io/os": "linux", "since-removed": "x", "team": "shop"},
            "annotations": {
                "vcluster.loft.sh/managed-labels": "kubernetes.io/os\nsince-removed",
                "vcluster.loft.sh/original-taints": original_taints,
            },
        },
        "spec": {"providerID": "scripted://node-a", "taints": [taint("since-removed"), taint("tenants")]},
    });
    let placeholder = json!({
        "metadata": {"labels": {
            "type": null,
            "vcluster.loft.sh/fake-node": "true",
            "kubernetes.io/hostname": "fake-node-b",
        }},
        "status": {"capacity": {"cpu": "16"}},
    });
    api.create(&own_csi_node("node-a")).await;
    api.create(&merged(own_node("long-gone"), &placeholder))
        .await;
    let copy = api.create(&merged(own_node("node-a"), &copy)).await;
    let placeholder = api.create(&merged(own_node("node-b"), &placeholder)).await;

    stage.launch().flags(&["--node-mode=all"]).start().await;

    let tenant = stage.tenant().await;
    let adopted = mirrored(&tenant, "node-a").await;
    assert_eq!(uid(&adopted), uid(&copy));
    assert_eq!(adopted["metadata"]["labels"]["team"], "shop");
    assert!(adopted["metadata"]["labels"]["since-removed"].is_null());
    assert_eq!(taint_keys(&adopted), ["tenants"]);
    let adopted = api
        .until(&node("node-b"), "has the real capacity", |node| {
            node["status"]["capacity"]["cpu"] == "4k"
        })
        .await;
    assert_eq!(uid(&adopted), uid(&placeholder));
    let labels = &adopted["metadata"]["labels"];
    assert_eq!(labels["kubernetes.io/hostname"], "node-b");
    assert!(labels["vcluster.loft.sh/fake-node"].is_null());
    api.until_gone(&node("long-gone")).await;
    tenant.comes_to_rest().await;
    let drivers = json!([{"name": "disk", "nodeID": "i-1", "topologyKeys": ["zone"]}]);
    let (path, registered) = (csi_node("node-a"), json!({"spec": {"drivers": drivers}}));
    stage.host().patch(&path, &registered).await;
    api.until(&path, "follows the host's", |shown| {
        shown["spec"]["drivers"] == drivers
    })
    .await;
}
