//! Status flows: a field that the virtual server refuses holds nothing else up.

use std::sync::Arc;

use e2e::object::{exit_code, phase};
use e2e::{PlaneOptions, Pod, Stage, Tenant, Version};
use serde_json::json;

/// This run's servers if its virtual version `fits`, else new ones with `otherwise`.
async fn stage_where(fits: fn(u32) -> bool, otherwise: &str) -> Arc<Stage> {
    if fits(Version::tenant().minor()) {
        return Stage::exclusive().await;
    }
    Stage::own(
        PlaneOptions::host(Version::host()),
        PlaneOptions::tenant(otherwise.parse().unwrap()),
    )
    .await
}

async fn pod_whose_classes_differ(tenant: &Tenant, name: &str) -> Pod {
    let pod = tenant.running_pod(name).await;
    assert_eq!(pod.on_host().await["status"]["qosClass"], "Burstable");
    assert_eq!(pod.is_ready().await["status"]["qosClass"], "BestEffort");
    pod
}

async fn status_arrives_although_the_classes_differ(stage: Arc<Stage>) {
    stage.give_host_pods_default_requests().await;
    stage.launch().start().await;
    let tenant = stage.tenant().await;

    let pod = pod_whose_classes_differ(&tenant, "web").await;

    // Up to 1.31 a copied class is stored, and it is this edit that the server then refuses.
    pod.edit(json!({"spec": {"containers": [{"name": "app", "image": "app:2"}]}}))
        .await;
    pod.until("runs the new image", |pod| {
        pod["status"]["containerStatuses"][0]["image"] == "app:2"
    })
    .await;
    pod.exit(0).await;
    assert_eq!(phase(&pod.finishes().await), "Succeeded");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn qos_classes_differ_on_a_server_that_would_store_the_hosts() {
    status_arrives_although_the_classes_differ(stage_where(|minor| minor <= 31, "1.31").await)
        .await;
}

#[tokio::test]
async fn qos_classes_differ_on_a_server_that_would_refuse_the_hosts() {
    status_arrives_although_the_classes_differ(stage_where(|minor| minor >= 32, "1.32").await)
        .await;
}

/// Without its rule, `qosClass` is what the next immutable field will be.
#[tokio::test]
async fn an_immutable_field_that_no_rule_knows_is_refused_once_and_then_left_out() {
    let stage = stage_where(|minor| minor >= 32, "1.32").await;
    stage.give_host_pods_default_requests().await;
    let rules = "version: 1\ndisable: [qos-class-is-per-cluster]\n";
    let syncer = stage.launch().rules("no-qos.yaml", rules).start().await;
    let tenant = stage.tenant().await;

    let pod = pod_whose_classes_differ(&tenant, "first").await;
    pod.exit(42).await;
    assert_eq!(exit_code(&pod.finishes().await), Some(42));
    let job = tenant.job_ignoring_disruptions("report").await;
    let evicted = job.running_pod().await;
    evicted.evict_on_host().await;
    job.running_pod_other_than(&evicted).await.exit(0).await;
    job.succeeds().await;
    tenant.is_quiet().await;

    let mut refused = tenant.writes();
    refused.retain(|write| write.code == 422);
    assert_eq!(refused.len(), 1, "{refused:#?}");
    let field = [("kind", "Pod"), ("field", "status.qosClass")];
    assert_eq!(
        syncer
            .metric("pod_syncer_refused_fields_total", &field)
            .await,
        1.0
    );
    let log = syncer.log();
    let advice = log
        .lines()
        .filter(|line| line.contains("keep") && line.contains("status.qosClass"));
    assert_eq!(
        advice.count(),
        1,
        "the log should give the rule that settles it, once"
    );
}

/// A status is otherwise planned without this part of the spec.
#[tokio::test]
async fn a_rule_for_the_status_can_depend_on_the_spec() {
    let stage = Stage::exclusive().await;
    let rule = "{name: note, kind: Pod, to: virtual, subresource: status, \
        when: [{path: spec.restartPolicy, exists: true}], set: {path: status.message, value: noted}}";
    let rules = format!("version: 1\nrules: [{rule}]");
    stage.launch().rules("note.yaml", &rules).start().await;

    let pod = stage.tenant().await.running_pod("web").await;

    assert_eq!(pod.runs().await["status"]["message"], "noted");
}
