//! Resizing a pod in place, which servers offer from 1.33.

use e2e::object::{condition, exit_code};
use e2e::{PlaneOptions, Pod, Stage, Tenant, Version, script};
use serde_json::{Value, json};

use super::{app, is_warned};

fn can_resize(version: Version) -> bool {
    version.minor() >= 33
}

/// On this run's servers where they will do. A tenant can ask only a server that can resize.
async fn tenant_on_a_host_that(resizes: bool) -> Tenant {
    let host = match Version::host() {
        version if can_resize(version) == resizes => version,
        _ if resizes => Version::newest(),
        _ => "1.32".parse().unwrap(),
    };
    let tenant = Some(Version::tenant()).filter(|version| can_resize(*version));
    let tenant = tenant.unwrap_or(Version::newest());
    if (host, tenant) == (Version::host(), Version::tenant()) {
        return Tenant::new().await;
    }
    let stage = Stage::own(PlaneOptions::host(host), PlaneOptions::tenant(tenant)).await;
    stage.launch().start().await;
    stage.tenant().await
}

fn cpu(amount: &str) -> Value {
    json!({"requests": {"cpu": amount}})
}

async fn pod_with_one_cpu(tenant: &Tenant, annotations: Value) -> Pod {
    let containers = app(json!({"resources": cpu("1")}));
    let pod = json!({"metadata": {"annotations": annotations}, "spec": {"containers": containers}});
    tenant.pod_with("web", pod).await
}

async fn resize(tenant: &Tenant, pod: &Pod, amount: &str) {
    let edit = json!({"spec": {"containers": [{"name": "app", "resources": cpu(amount)}]}});
    let subresource = format!("{}/resize", pod.path());
    tenant.api().strategic_patch(&subresource, &edit).await;
}

#[tokio::test]
async fn a_resize_reaches_the_running_container() {
    let tenant = tenant_on_a_host_that(true).await;
    let pod = pod_with_one_cpu(&tenant, json!({})).await;
    pod.runs().await;

    for amount in ["2", "1"] {
        resize(&tenant, &pod, amount).await;

        pod.until("runs with the new request", |pod| {
            let status = &pod["status"]["containerStatuses"][0];
            status["resources"] == cpu(amount) && status["restartCount"] == 0
        })
        .await;
    }
    tenant.comes_to_rest().await;
}

/// A kubelet begins a sync at each change of a pod's labels or annotations. If a resize arrives just
/// then, that sync reports `ResizeCompleted` with the old values.
#[tokio::test]
async fn no_write_wakes_the_kubelet_just_before_a_resize() {
    let tenant = tenant_on_a_host_that(true).await;
    let pod = pod_with_one_cpu(&tenant, json!({})).await;
    pod.runs().await;
    let before = pod.on_host().await;

    resize(&tenant, &pod, "2").await;

    let is_resized = |pod: &Value| pod["spec"]["containers"][0]["resources"] == cpu("2");
    let is_marked = |pod: &Value| condition(pod, "pod-syncer/resizing").is_object();
    let is_done = |pod: &Value| is_resized(pod) && !is_marked(pod);
    pod.host_until("is resized and has lost the mark", is_done)
        .await;
    tenant.comes_to_rest().await;
    for state in pod.host_states().iter().filter(|state| !is_resized(state)) {
        for map in ["labels", "annotations"] {
            assert_eq!(state["metadata"][map], before["metadata"][map]);
        }
    }
    assert!(
        !pod.states().iter().any(is_marked),
        "the tenant saw the mark"
    );
}

#[tokio::test]
async fn where_the_host_is_too_old_an_event_says_so_and_all_else_goes_on() {
    let tenant = tenant_on_a_host_that(false).await;
    // The virtual server itself refuses to resize a running container that reports no resources.
    let waiting = json!({script::WAITING: "ContainerCreating"});
    let pod = pod_with_one_cpu(&tenant, waiting).await;
    pod.on_host().await;

    resize(&tenant, &pod, "2").await;

    is_warned(&pod, "EditUnsupported", "1.33").await;
    let image = json!({"containers": [{"name": "app", "image": "app:2"}]});
    pod.edit(json!({"metadata": {"annotations": {script::WAITING: null}}, "spec": image}))
        .await;
    let host_pod = pod
        .host_until("has the new image", |pod| {
            pod["spec"]["containers"][0]["image"] == "app:2"
        })
        .await;
    assert_eq!(host_pod["spec"]["containers"][0]["resources"], cpu("1"));
    pod.exit(42).await;
    assert_eq!(exit_code(&pod.finishes().await), Some(42));
    tenant.comes_to_rest().await;
}
