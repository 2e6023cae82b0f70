//! All that the syncer makes on the host goes with vcluster's Service.

use std::sync::Arc;

use e2e::object::{name, path};
use e2e::{Permissions, Stage, Tenant, eventually};
use serde_json::{Value, json};

use super::{mounting, on_host, secret};

/// Its pods, copies, links, tokens, record and Lease.
async fn ours(stage: &Stage) -> Vec<Value> {
    let leases = format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases",
        stage.host_namespace()
    );
    let mut all = stage.host().list(&leases).await;
    for kind in ["pods", "configmaps", "secrets"] {
        all.extend(stage.host().list(&stage.host_path(kind)).await);
    }
    all.retain(|it| name(it) != "kube-root-ca.crt");
    all
}

/// A stage with a pod that needs one of each, and a syncer with these flags.
async fn busy(flags: &[&str]) -> (Arc<Stage>, Tenant, Value) {
    let stage = Stage::exclusive().await;
    stage.grant(&Permissions::of_this_run().with_leases()).await;
    let service = stage.host().get(&stage.host_path("services/vc")).await;
    stage
        .launch()
        .flags(&["--leader-elect"])
        .flags(flags)
        .start()
        .await;
    let tenant = stage.tenant().await;
    tenant.create_object(secret("key")).await;
    let linked = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": {"ports": [{"port": 1}]}});
    tenant.create_object(linked).await;
    tenant.pod_with("web", mounting("key")).await.runs().await;
    let has_links = async || {
        ours(&stage)
            .await
            .iter()
            .any(|it| name(it).starts_with("links-"))
            .then_some(())
    };
    eventually("the links are there", has_links).await;
    (stage, tenant, service)
}

#[tokio::test]
async fn nothing_is_left_or_made_again_and_a_new_cluster_can_take_the_name() {
    let (stage, tenant, service) = busy(&[]).await;

    stage.host().delete(&path(&service)).await;

    stage.syncer().unready("Service vc is deleted").await;
    tenant.pod_with("late", mounting("key")).await;
    eventually("nothing is left", async || {
        ours(&stage).await.is_empty().then_some(())
    })
    .await;
    tenant.is_quiet().await;
    assert_eq!(ours(&stage).await, [] as [Value; 0]);

    stage.syncer().stop().await;
    let other = e2e::ControlPlane::start(e2e::PlaneOptions::bare(e2e::Version::tenant()))
        .await
        .unwrap();
    let mut successor = stage.launch();
    successor.tenant = other.certified_user(
        "syncer",
        "system:masters",
        std::time::Duration::from_hours(1),
    );
    on_host(
        &stage,
        "Service",
        "vc",
        json!({"spec": {"ports": [{"port": 443}]}}),
    )
    .await;
    successor.start().await.stop().await;
    // While the Service stands, a kubeconfig for another cluster still gets no write.
    stage.launch().spawn().unready("--accept-pairing").await;
}

#[tokio::test]
async fn what_was_made_with_no_owner_gets_one_but_for_a_pod() {
    let (stage, tenant, service) = busy(&["--no-owner"]).await;
    let is_owned =
        |it: &Value| it["metadata"]["ownerReferences"][0]["uid"] == service["metadata"]["uid"];
    assert!(!ours(&stage).await.iter().any(is_owned));
    stage.syncer().stop().await;

    stage.launch().flags(&["--leader-elect"]).start().await;

    let is_settled =
        |it: &Value| is_owned(it) != (it["kind"] == "Pod" || name(it).starts_with("token-"));
    eventually("each has its owner", async || {
        ours(&stage).await.iter().all(is_settled).then_some(())
    })
    .await;
    assert_eq!(tenant.pods().await[0].host_pod_count(), 1);
}
