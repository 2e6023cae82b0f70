//! A drain on the host keeps to the tenant's PodDisruptionBudgets, with both sides' real controllers.

use std::sync::Arc;

use e2e::object::{self, items, text, uid};
use e2e::{Permissions, PlaneOptions, Pod, Stage, Tenant, Version, eventually, script};
use serde_json::{Value, json};

const MANAGED_BY: &str = "vcluster.loft.sh/managed-by";

async fn start_syncer(stage: &Arc<Stage>) {
    let permissions = Permissions::least().with_disruption_budgets();
    stage.grant(&permissions).await;
    stage
        .launch()
        .flags(&["--sync=disruption-budgets"])
        .start()
        .await;
}

fn budget(name: &str, mut spec: Value) -> Value {
    // vcluster reserves this label, so host pods have it under another key.
    spec["selector"] = json!({"matchLabels": {"release": "web"}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
}

fn copy_path(tenant: &Tenant, name: &str) -> String {
    let (namespace, name) = (tenant.stage().host_namespace(), tenant.host_name(name));
    format!("/apis/policy/v1/namespaces/{namespace}/poddisruptionbudgets/{name}")
}

/// Asks the host what `kubectl drain` would, and returns whether it has evicted the pod.
async fn is_evicted(tenant: &Tenant, pod: &Pod) -> bool {
    let metadata = json!({"name": tenant.host_name(pod.name())});
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata});
    let path = format!("{}/eviction", pod.host_path());
    let refusal = tenant.host().try_post(&path, &eviction).await.err();
    refusal
        .inspect(|refusal| assert_eq!(refusal.code, 429, "{refusal:?}"))
        .is_none()
}

async fn start(pod: &Pod) {
    pod.edit(json!({"metadata": {"annotations": {script::WAITING: null}}}))
        .await;
    pod.is_ready().await;
}

#[tokio::test]
async fn a_drain_takes_one_pod_and_then_waits_until_its_replacement_is_ready() {
    let mut host = PlaneOptions::host(Version::host());
    host.controller_flags
        .push("--controllers=disruption".into());
    let stage = Stage::own(host, PlaneOptions::tenant(Version::tenant())).await;
    start_syncer(&stage).await;
    let (tenant, neighbour) = (stage.tenant().await, stage.tenant().await);
    let labels = json!({"release": "web"});
    let lookalike = neighbour
        .pod_with("web", json!({"metadata": {"labels": labels}}))
        .await;
    lookalike.is_ready().await;
    let metadata = json!({"labels": labels, "annotations": {script::WAITING: "ContainerCreating"}});
    let containers = &object::pod("web")["spec"]["containers"];
    let template = json!({"metadata": metadata, "spec": {"containers": containers}});
    let spec = json!({"replicas": 3, "selector": {"matchLabels": labels}, "template": template});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
    tenant.create_object(deployment).await;
    let three = async || Some(tenant.pods().await).filter(|pods| pods.len() == 3);
    let pods = eventually("there are three pods", three).await;
    for pod in &pods {
        start(pod).await;
    }
    let path = copy_path(&tenant, "web");
    let counts = async |healthy: u32, desired: u32| {
        let is_so = |copy: &Value| {
            copy["status"]["currentHealthy"] == healthy
                && copy["status"]["desiredHealthy"] == desired
        };
        tenant
            .host()
            .until(
                &path,
                &format!("has {healthy} healthy pods and wants {desired}"),
                is_so,
            )
            .await;
    };

    let source = tenant
        .create_object(budget("web", json!({"maxUnavailable": 1})))
        .await;

    counts(3, 2).await;
    assert!(is_evicted(&tenant, &pods[0]).await);
    assert!(!is_evicted(&tenant, &pods[1]).await);
    pods[0].goes().await;
    let is_new = |new: &Pod| pods.iter().all(|old| old.uid() != new.uid());
    let replacement = eventually("it is replaced", async || {
        tenant.pods().await.into_iter().find(is_new)
    })
    .await;
    replacement.on_host().await;
    counts(2, 2).await;
    tenant.comes_to_rest().await;
    assert!(!is_evicted(&tenant, &pods[1]).await);
    assert!(is_evicted(&neighbour, &lookalike).await);
    start(&replacement).await;
    counts(3, 2).await;

    for (percentage, desired, is_allowed) in [("67%", 3, false), ("66%", 2, true)] {
        let edit = json!({"spec": {"maxUnavailable": null, "minAvailable": percentage}});
        tenant.api().patch(&object::path(&source), &edit).await;
        counts(3, desired).await;
        assert_eq!(is_evicted(&tenant, &pods[1]).await, is_allowed);
    }
}

#[tokio::test]
async fn a_copy_is_repaired_goes_after_its_source_and_never_takes_anothers_place() {
    let stage = Stage::exclusive().await;
    start_syncer(&stage).await;
    let tenant = stage.tenant().await;
    let (host, path) = (tenant.host(), copy_path(&tenant, "web"));
    let mut hosts_own = budget(&tenant.host_name("web"), json!({"minAvailable": 7}));
    hosts_own["metadata"]["namespace"] = stage.host_namespace().into();
    let hosts_own = host.create(&hosts_own).await;

    let source = tenant
        .create_object(budget("web", json!({"minAvailable": 1})))
        .await;

    let event = tenant.api().event(&source, "HostNameTaken").await;
    assert!(text(&event["message"]).contains(&tenant.host_name("web")));
    assert_eq!(host.get(&path).await, hosts_own);
    host.delete(&path).await;
    let is_right = |copy: &Value| {
        copy["spec"]["minAvailable"] == 1
            && copy["spec"]["maxUnavailable"].is_null()
            && copy["metadata"]["labels"][MANAGED_BY].is_string()
    };
    let copy = host.until(&path, "is ours", is_right).await;
    assert_eq!(
        items(&copy["metadata"]["ownerReferences"])[0]["kind"],
        "Service"
    );

    // The first is what vcluster's own syncer leaves behind.
    for edit in [
        json!({"spec": {"minAvailable": null, "maxUnavailable": 1, "selector": {"matchExpressions": null}}}),
        json!({"metadata": {"labels": {MANAGED_BY: null}}}),
    ] {
        host.patch(&path, &edit).await;
        let repaired = host.until(&path, "is repaired", is_right).await;
        assert_eq!(
            (uid(&repaired), &repaired["spec"]),
            (uid(&copy), &copy["spec"])
        );
    }
    host.delete(&path).await;
    host.until(&path, "is back", is_right).await;
    tenant.comes_to_rest().await;

    tenant.syncer().kill();
    tenant.api().delete(&object::path(&source)).await;
    tenant.syncer().restart().await;
    host.until_gone(&path).await;
}
