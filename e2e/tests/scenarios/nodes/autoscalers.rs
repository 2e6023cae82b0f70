//! A host whose nodes come from Karpenter, which is played here by the rules in its source.

use e2e::object::{self, condition, items, name, text, uid};
use e2e::{Pod, Tenant, eventually};
use serde_json::{Value, json};

use super::{labelled, mirrored, node};

/// Returns a pod that fits only on `node-a`, which the tenant has cordoned.
async fn pod_with_no_room(tenant: &Tenant) -> Pod {
    let closed = json!({"spec": {"unschedulable": true}});
    tenant.host().patch(&node("node-b"), &closed).await;
    mirrored(tenant, "node-a").await;
    // The syncer has seen the cordon once it has put back the label that was removed with it.
    let patch = object::merged(closed, &labelled(json!({"kubernetes.io/os": null})));
    tenant.api().patch(&node("node-a"), &patch).await;
    let is_seen = |node: &Value| node["metadata"]["labels"]["kubernetes.io/os"].is_string();
    tenant
        .api()
        .until(&node("node-a"), "is seen", is_seen)
        .await;
    let pod = tenant.pod("web").await;
    pod.until("is unschedulable", is_unschedulable).await;
    pod
}

fn is_unschedulable(pod: &Value) -> bool {
    condition(pod, "PodScheduled")["reason"] == "Unschedulable" && pod["spec"]["nodeName"].is_null()
}

/// Looks at the pending pods once, as Karpenter's provisioner does. Returns whether it would add a node.
async fn karpenter_wants_a_node(tenant: &Tenant) -> bool {
    let mut wants = false;
    let pods = tenant.host().list(&tenant.stage().host_path("pods")).await;
    for pod in pods.iter().filter(|pod| is_unschedulable(pod)) {
        let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        if items(&required["nodeSelectorTerms"])
            .iter()
            .all(|term| term["matchFields"].is_null())
        {
            wants = true;
            continue;
        }
        let namespace = tenant.stage().host_namespace();
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{}.karpenter", name(pod)), "namespace": namespace},
            "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name(pod), "uid": uid(pod)},
            "type": "Warning",
            "reason": "FailedScheduling",
            "message": "Failed to schedule pod, node selector term with matchFields is not supported",
            "source": {"component": "karpenter"},
        });
        tenant.host().apply(&event).await;
    }
    wants
}

#[tokio::test]
async fn a_pod_that_fits_only_on_a_cordoned_node_brings_a_new_one() {
    let tenant = Tenant::alone(&["--node-mode=all"]).await;
    let pod = pod_with_no_room(&tenant).await;

    let wants = async || karpenter_wants_a_node(&tenant).await.then_some(());
    eventually("Karpenter wants a node", wants).await;
    tenant.syncer().restart().await;
    tenant.comes_to_rest().await;
    tenant.stage().kubelet().add_node("node-c").await;

    assert_eq!(pod.runs().await["spec"]["nodeName"], "node-c");
    let pods = tenant.stage().host_path("pods");
    let is_alone = async || (tenant.host().list(&pods).await.len() == 1).then_some(());
    eventually("the stand-ins are gone", is_alone).await;
    assert_eq!((pod.host_pod_count(), tenant.pods().await.len()), (1, 1));
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn where_the_host_refuses_a_stand_in_the_pods_event_names_the_cause() {
    let tenant = Tenant::alone(&["--node-mode=all"]).await;
    let pod = pod_with_no_room(&tenant).await;
    let metadata = json!({"name": "one-pod", "namespace": tenant.stage().host_namespace()});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": "1"}}});
    let quota = object::path(&tenant.host().create(&quota).await);
    let full = json!({"status": {"hard": {"pods": "1"}, "used": {"pods": "1"}}});
    tenant.host().patch(&format!("{quota}/status"), &full).await;

    karpenter_wants_a_node(&tenant).await;

    let event = pod.event("NoNewNode").await;
    let words = ["autoscaler", "cordoned", "exceeded quota"];
    assert!(
        words
            .iter()
            .all(|word| text(&event["message"]).contains(word)),
        "{event}"
    );
}
