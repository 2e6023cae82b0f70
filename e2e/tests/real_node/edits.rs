//! A tenant's edits, carried out by the real kubelet.

use e2e::object::{condition, holds, phase, text};
use e2e::real_node::RealNode;
use http::Method;
use serde_json::{Value, json};

use crate::{app, running};

#[tokio::test]
async fn a_new_image_restarts_the_container() {
    let tenant = RealNode::tenant().await;
    let always = json!({"spec": {"restartPolicy": "Always"}});
    let pod = tenant.pod_with("web", always).await;
    pod.runs().await;

    pod.edit(json!({"spec": {"containers": [{"name": "app", "image": "app:2"}]}}))
        .await;

    let runs_again = |pod: &Value| app(pod)["restartCount"] == 1 && holds(pod, "Ready");
    let edited = pod.until("runs again", runs_again).await;
    assert!(text(&app(&edited)["image"]).ends_with("app:2"), "{edited}");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_debug_container_joins_the_pod_and_sees_its_processes() {
    let tenant = RealNode::tenant().await;
    let pod = tenant
        .pod_with("web", running("sleep 4242", json!({})))
        .await;
    pod.runs().await;

    let debugger = json!({
        "name": "debugger",
        "image": "app:1",
        "targetContainerName": "app",
        "env": [{"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "args": ["echo in $NAME; ps -o args; exit 3"],
    });
    let debug = json!({"spec": {"ephemeralContainers": [debugger]}});
    let subresource = format!("{}/ephemeralcontainers", pod.path());
    tenant.api().strategic_patch(&subresource, &debug).await;

    let debugger = tenant.container(&pod, "debugger").await;
    debugger.prints("in web").await;
    debugger.prints("tini-static -- sh -c sleep 4242").await;
    let debugged = pod.until("shows the debugger's exit code", |pod| {
        pod["status"]["ephemeralContainerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
    });
    assert_eq!(phase(&debugged.await), "Running");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_resize_changes_the_running_containers_limit() {
    let tenant = RealNode::tenant().await;
    let resources = |memory| {
        let requests = json!({"cpu": "10m", "memory": "16Mi"});
        json!({"resources": {"requests": requests, "limits": {"memory": memory}}})
    };
    let script = "cd /sys/fs/cgroup; \
        while :; do cat memory.max memory/memory.limit_in_bytes; sleep 1; done 2>&-";
    let pod = tenant
        .pod_with("web", running(script, resources("64Mi")))
        .await;
    let container = tenant.container(&pod, "app").await;
    container.prints(&(64 << 20).to_string()).await;
    let limit = |pod: &Value| app(pod)["resources"]["limits"]["memory"].clone();
    pod.runs().await;

    let subresource = format!("{}/resize", pod.path());
    let larger = running(script, resources("96Mi"));
    let kind = "application/strategic-merge-patch+json";
    let reply = tenant
        .api()
        .send(Method::PATCH, &subresource, kind, &larger)
        .await;

    // An older server has no such subresource, and an older kubelet's status tells a newer server
    // that its node cannot resize.
    if tenant.api().version().min(tenant.host().version()).minor() < 33 {
        return assert!(matches!(reply.unwrap_err().code, 404 | 422));
    }
    reply.unwrap();
    container.prints(&(96 << 20).to_string()).await;
    let resized = pod
        .until("shows the new limit", |pod| limit(pod) == "96Mi")
        .await;
    assert_eq!(app(&resized)["restartCount"], 0);
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_readiness_gate_opens_and_closes_the_pod() {
    let tenant = RealNode::tenant().await;
    let gated = json!({"spec": {"readinessGates": [{"conditionType": "example.com/gate"}]}});
    let pod = tenant.pod_with("web", gated).await;
    let is_gated = |pod: &Value| condition(pod, "Ready")["reason"] == "ReadinessGatesNotReady";
    let set_gate = async |status| {
        let gate =
            json!({"status": {"conditions": [{"type": "example.com/gate", "status": status}]}});
        let subresource = format!("{}/status", pod.path());
        tenant.api().strategic_patch(&subresource, &gate).await;
    };
    pod.until("waits for its gate", is_gated).await;

    set_gate("True").await;
    pod.is_ready().await;

    set_gate("False").await;
    pod.until("waits for its gate again", is_gated).await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_new_deadline_ends_the_pod() {
    let tenant = RealNode::tenant().await;
    let pod = tenant.running_pod("web").await;

    pod.edit(json!({"spec": {"activeDeadlineSeconds": 1}}))
        .await;

    assert_eq!(pod.finishes().await["status"]["reason"], "DeadlineExceeded");
    tenant.comes_to_rest().await;
}
