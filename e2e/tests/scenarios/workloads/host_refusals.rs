//! A pod that the host will not take: the tenant is told, the syncer backs off, and it starts later.

use std::time::Duration;

use e2e::object::{self, collection_path, merged};
use e2e::{Pod, Stage, Tenant, eventually};
use serde_json::{Value, json};

use super::{app, is_warned};

/// Admission learns of a quota or a label through a watch. A dry run shows when it has.
async fn until_refused(stage: &Stage, probe: Value, why: &str) {
    let probe = merged(
        probe,
        &json!({"metadata": {"namespace": stage.host_namespace()}}),
    );
    let path = format!("{}?dryRun=All", collection_path(&probe));
    eventually(&format!("the host refuses with {why:?}"), async || {
        let refusal = stage.host().try_post(&path, &probe).await.err()?;
        refusal.message.contains(why).then_some(())
    })
    .await;
}

/// Leaves no room in the host namespace for objects like `probe`, and returns the quota's path.
pub async fn fill_quota(stage: &Stage, probe: Value) -> String {
    let resource = collection_path(&probe).replace("/api/v1/", "");
    let quota = json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "full", "namespace": stage.host_namespace()},
        "spec": {"hard": {resource: "0"}},
    });
    let quota = stage.host().create(&quota).await;
    until_refused(stage, probe, "exceeded quota").await;
    object::path(&quota)
}

/// A pod mounts its namespace's root CA. If that came after the pod, it would earn the pod a fresh try.
async fn tenant_with_root_ca() -> Tenant {
    let tenant = Tenant::alone(&[]).await;
    let root_ca = tenant.path("configmaps/kube-root-ca.crt");
    let exists = |it: &Value| it["data"].is_object();
    tenant.api().until(&root_ca, "exists", exists).await;
    tenant
}

async fn is_refused_less_and_less_often(tenant: &Tenant, pod: &Pod, why: &str) {
    is_warned(pod, "HostRefused", why).await;
    // A change that does not concern the host's reason must not bring the next try forward.
    let status = json!({"status": {"message": "still waiting"}});
    let subresource = format!("{}/status", pod.path());
    tenant.api().patch(&subresource, &status).await;
    let tries = eventually("the syncer has tried three times", async || {
        let mut tries = tenant.writes();
        tries.retain(|write| write.resource == "pods" && write.code == 403);
        (tries.len() >= 3).then_some(tries)
    })
    .await;
    assert!(
        tries[1].at >= tries[0].at + Duration::from_secs(1),
        "{tries:#?}"
    );
    assert!(
        tries[2].at >= tries[1].at + Duration::from_secs(2),
        "{tries:#?}"
    );
    let warnings = tenant.path("events?fieldSelector=reason=HostRefused");
    let warnings = tenant.api().list(&warnings).await;
    assert_eq!(warnings.len(), 1, "{warnings:#?}");
    let message = object::text(&warnings[0]["message"]);
    assert!(
        !message.contains(&tenant.host_name(pod.name())),
        "{message}"
    );
}

#[tokio::test]
async fn a_pod_over_quota_starts_once_there_is_room() {
    let tenant = tenant_with_root_ca().await;
    let quota = fill_quota(tenant.stage(), object::pod("probe")).await;

    let pod = tenant.pod("web").await;

    is_refused_less_and_less_often(&tenant, &pod, "exceeded quota").await;
    let room = json!({"spec": {"hard": {"pods": "1"}}});
    tenant.host().patch(&quota, &room).await;
    pod.runs().await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_pod_that_pod_security_refuses_starts_once_the_level_is_lowered() {
    let tenant = tenant_with_root_ca().await;
    let namespace = format!("/api/v1/namespaces/{}", tenant.stage().host_namespace());
    let enforce = async |level: &str| {
        let labels = json!({"pod-security.kubernetes.io/enforce": level});
        let patch = json!({"metadata": {"labels": labels}});
        tenant.host().patch(&namespace, &patch).await;
    };
    enforce("restricted").await;
    until_refused(tenant.stage(), object::pod("probe"), "PodSecurity").await;

    let pod = tenant.pod("web").await;

    is_refused_less_and_less_often(&tenant, &pod, "violates PodSecurity").await;
    // What the syncer adds to a pod, here for its subdomain and its token, passes the same level.
    let context = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let spec = json!({"subdomain": "db", "containers": app(json!({"securityContext": context}))});
    let restricted = tenant.pod_with("restricted", json!({"spec": spec})).await;
    restricted.runs().await;
    enforce("baseline").await;
    pod.runs().await;
    tenant.comes_to_rest().await;
}
