//! On real servers, the chart's permissions are enough, and no more.

use std::sync::Arc;

use e2e::helm::{Helm, virtual_account};
use e2e::object::{items, text};
use e2e::{Kubeconfig, Migration, Stage};
use serde_json::{Value, json};

use super::standalone;

/// Runs the binary as the chart's container would run, through a pod's whole life.
async fn works_as(stage: &Arc<Stage>, account: Kubeconfig, container: &Value) {
    let mut launch = stage.launch().env_of(container);
    launch.host = account;
    launch.tenant = virtual_account(stage.virtual_cluster()).await.unwrap();
    let syncer = launch.start().await;
    let report = crate::doctor::Report::of(syncer.launch(), &[]).await;
    report.assert_ok("host-permissions");
    report.assert_ok("virtual-permissions");

    let tenant = stage.tenant().await;
    let settings =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
    tenant.create_object(settings).await;
    let volumes = json!({"spec": {"volumes": [{"name": "a", "configMap": {"name": "settings"}}]}});
    let pod = tenant.pod_with("web", volumes).await;
    pod.runs().await;
    pod.event("Scheduled").await;
    pod.edit(json!({"metadata": {"labels": {"tier": "front"}}}))
        .await;
    pod.host_until("has the label", |pod| {
        pod["metadata"]["labels"]["tier"] == "front"
    })
    .await;
    pod.delete().await;
    pod.goes().await;

    let forbidden = syncer
        .metric("pod_syncer_requests_total", &[("code", "403")])
        .await;
    assert_eq!(forbidden, 0.0);
}

async fn may(stage: &Stage, account: &str, verb: &str, resource: &str, namespace: &str) -> bool {
    let review = json!({"spec": {
        "user": format!("system:serviceaccount:{}:{account}", stage.host_namespace()),
        "resourceAttributes": {"verb": verb, "resource": resource, "namespace": namespace},
    }});
    let reply = stage
        .host()
        .try_post(
            "/apis/authorization.k8s.io/v1/subjectaccessreviews",
            &review,
        )
        .await;
    reply.unwrap()["status"]["allowed"] == true
}

/// Installs the sidecar's release, and runs its container as vcluster's service account.
async fn sidecar_works(nodes: Value) -> Arc<Stage> {
    let stage = Stage::exclusive().await;
    let namespace = stage.host_namespace();
    let values = json!({"nodes": nodes, "pods": {"dnsAddress": "10.96.0.10"}});
    let migration = Migration::with_chart_values(namespace, &json!({}), &values).unwrap();
    let helm = Helm::on(stage.host()).await.unwrap();
    helm.install(namespace, &migration.values(Migration::OURS))
        .await
        .unwrap();
    let container = &migration.sidecar();
    assert!(
        container["readinessProbe"].is_null(),
        "it would take the tenant's API server down"
    );

    works_as(
        &stage,
        stage.host().service_account(namespace, "vc-vc").await,
        container,
    )
    .await;

    assert!(!may(&stage, "vc-vc", "list", "secrets", "kube-system").await);
    assert!(!may(&stage, "vc-vc", "list", "pods", "").await);
    stage
}

#[tokio::test]
async fn a_sidecar_with_placeholders_needs_nothing_cluster_wide() {
    let stage = sidecar_works(json!({"mode": "placeholder"})).await;
    assert!(!may(&stage, "vc-vc", "list", "nodes", "").await);
}

#[tokio::test]
async fn a_sidecar_with_used_nodes_cannot_change_them() {
    let stage = sidecar_works(json!({"mode": "used"})).await;
    assert!(may(&stage, "vc-vc", "list", "nodes", "").await);
    assert!(!may(&stage, "vc-vc", "patch", "nodes", "").await);
}

#[tokio::test]
async fn a_sidecar_with_all_nodes_writes_back_what_it_is_told_to() {
    let stage = sidecar_works(json!({"mode": "all", "writeBack": ["a.test/", "b.test/"]})).await;

    let node = "/api/v1/nodes/node-b";
    stage
        .virtual_cluster()
        .until(node, "exists", |_| true)
        .await;
    stage
        .virtual_cluster()
        .patch(node, &json!({"metadata": {"labels": {"b.test/rack": "7"}}}))
        .await;
    stage
        .host()
        .until(node, "has the label", |node| {
            node["metadata"]["labels"]["b.test/rack"] == "7"
        })
        .await;
}

#[tokio::test]
async fn a_standalone_release_is_admitted_as_restricted_and_may_live_in_another_namespace() {
    let stage = Stage::exclusive().await;
    let (host, own) = (
        stage.host(),
        format!("{}-operations", stage.host_namespace()),
    );
    host.create_namespace(&own).await;
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    host.patch(&format!("/api/v1/namespaces/{own}"), &restricted)
        .await;
    let values = standalone(json!({
        "hostNamespace": stage.host_namespace(),
        "standalone": {"replicas": 2, "podDisruptionBudget": {"enabled": true}},
    }));
    let helm = Helm::on(host).await.unwrap();

    helm.install(&own, &values).await.unwrap();

    let pods = format!("/api/v1/namespaces/{own}/pods");
    let pods = host
        .until(&pods, "are two", |pods| items(&pods["items"]).len() == 2)
        .await;
    let spec = &pods["items"][0]["spec"];
    assert_eq!(
        spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"],
        true
    );
    host.get(&format!(
        "/apis/policy/v1/namespaces/{own}/poddisruptionbudgets/pod-syncer"
    ))
    .await;
    let account = host
        .service_account(&own, text(&spec["serviceAccountName"]))
        .await;
    works_as(&stage, account, &spec["containers"][0]).await;

    helm.run(&["uninstall", "pod-syncer", "-n", &own], &Value::Null)
        .await
        .unwrap();
    let role = format!(
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/pod-syncer:{}:vc",
        stage.host_namespace()
    );
    host.until_gone(&role).await;
}
