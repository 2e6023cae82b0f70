//! Other writers of a mirrored node: the tenant's controllers, and those that the host's admission outwits.

use e2e::object::{self, condition, holds, is_terminating, text};
use e2e::{Controllers, History, PlaneOptions, Stage, Tenant, Version};
use serde_json::{Value, json};

use super::{NODES, labelled, mirrored, node, running_pod_on, taint_keys};

/// Kubernetes' own PodTolerationRestriction gives each pod of a namespace the toleration, as on OpenShift.
async fn pods_stay_on_a_tainted_pool(flags: &[&str]) {
    let mut host = PlaneOptions::host(Version::host());
    (host.api_server_flags).push("--enable-admission-plugins=PodTolerationRestriction".into());
    let stage = Stage::own(host, PlaneOptions::tenant(Version::tenant())).await;
    let toleration = json!([{"key": "pool", "operator": "Exists"}]).to_string();
    let annotations = json!({"scheduler.alpha.kubernetes.io/defaultTolerations": toleration});
    let namespace = format!("/api/v1/namespaces/{}", stage.host_namespace());
    (stage.host())
        .patch(
            &namespace,
            &json!({"metadata": {"annotations": annotations}}),
        )
        .await;
    let tainted = json!({"spec": {"taints": [{"key": "pool", "effect": "NoExecute"}]}});
    for name in ["node-a", "node-b"] {
        stage.host().patch(&node(name), &tainted).await;
    }
    let syncer = stage.launch().flags(flags).start().await;
    let tenant = stage.tenant().await;

    let first = running_pod_on(&tenant, "first", "node-a").await;
    first.delete().await;
    first.goes().await;
    syncer.restart().await;
    let job = tenant.job_with("work", json!({})).await;
    let pod = job.running_pod().await;
    tenant.comes_to_rest().await;

    assert!(!is_terminating(&pod.get().await));
    pod.exit(0).await;
    job.succeeds().await;
    assert_eq!(tenant.pods().await.len(), 1);
    assert_eq!(taint_keys(&mirrored(&tenant, "node-a").await), [""; 0]);
}

#[tokio::test]
async fn a_taint_that_the_hosts_admission_tolerates_evicts_nothing() {
    pods_stay_on_a_tainted_pool(&[]).await;
}

#[tokio::test]
async fn nor_does_it_on_a_node_that_was_mirrored_before_its_first_pod() {
    pods_stay_on_a_tainted_pool(&["--node-mode=all"]).await;
}

#[tokio::test]
async fn the_node_lifecycle_controller_keeps_the_taints_that_it_derives() {
    let mut default = PlaneOptions::tenant(Version::tenant());
    default.controllers = Some(Controllers::Default);
    let stage = Stage::own(PlaneOptions::host(Version::host()), default).await;
    let rules = "{version: 1, rules: [{name: patient, kind: Pod, to: host, set: {
        path: 'spec.tolerations[key=\"node.kubernetes.io/not-ready\"]',
        value: {key: node.kubernetes.io/not-ready, operator: Exists}}}]}";
    let launch = stage.launch().flags(&["--node-mode=all"]);
    launch.rules("rules.yaml", rules).start().await;
    let tenant = stage.tenant().await;
    let (api, host) = (tenant.api(), tenant.host());
    mirrored(&tenant, "node-a").await;

    let ready = |status| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    (host.strategic_patch(&format!("{}/status", node("node-a")), &ready("False"))).await;
    // The host has not yet removed this taint, although its condition has passed.
    let stale = json!([{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]);
    host.patch(&node("node-b"), &json!({"spec": {"taints": stale}}))
        .await;

    let is_tainted = |node: &Value| taint_keys(node).contains(&"node.kubernetes.io/not-ready");
    api.until(&node("node-a"), "is tainted", is_tainted).await;
    tenant.comes_to_rest().await;
    let mut patches = tenant.writes();
    patches.retain(|write| write.resource == "nodes" && write.verb == "patch" && write.code == 200);
    assert!(patches.len() <= 4, "{patches:#?}");
    (host.strategic_patch(&format!("{}/status", node("node-a")), &ready("True"))).await;
    mirrored(&tenant, "node-a").await;
}

#[tokio::test]
async fn a_write_that_is_undone_slows_down_and_holds_up_no_other() {
    let tenant = Tenant::alone(&["--node-mode=all"]).await;
    let (api, path) = (tenant.api(), node("node-a"));
    let shown = mirrored(&tenant, "node-a").await;
    let (arch, remove) = (
        "kubernetes.io/arch",
        labelled(json!({"kubernetes.io/arch": null})),
    );
    let has_it = |node: &Value| node["metadata"]["labels"][arch].is_string();

    for _ in 0..7 {
        api.patch(&path, &remove).await;
        api.until(&path, "has its label again", has_it).await;
    }

    let event = api.event(&shown, "WriteUndone").await;
    assert!(
        text(&event["message"]).contains("metadata.labels"),
        "{event}"
    );
    let mut patches = tenant.writes();
    patches.retain(|write| write.name == "node-a" && write.code == 200);
    let [.., fourth, _, _, seventh] = &patches[..] else {
        panic!("{patches:#?}");
    };
    assert!(
        seventh.at.duration_since(fourth.at).as_secs() >= 1 + 2 + 4,
        "{patches:#?}"
    );
    api.patch(&path, &remove).await;
    tenant
        .host()
        .patch(&path, &labelled(json!({"news": "yes"})))
        .await;
    let has_news = |node: &Value| node["metadata"]["labels"]["news"] == "yes";
    assert!(has_it(&api.until(&path, "has the news", has_news).await));
}

#[tokio::test]
async fn a_problem_detectors_condition_stays_beside_the_hosts() {
    let tenant = Tenant::alone(&["--node-mode=all"]).await;
    let (api, host, path) = (tenant.api(), tenant.host(), node("node-a"));
    let status = format!("{path}/status");
    let having = |r#type| json!({"status": {"conditions": [{"type": r#type, "status": "True"}]}});
    mirrored(&tenant, "node-a").await;

    api.strategic_patch(&status, &having("KernelDeadlock"))
        .await;
    let nodes = History::record(api, NODES).await;
    host.strategic_patch(&status, &having("Maintenance")).await;
    api.until(&path, "has the host's", |it| holds(it, "Maintenance"))
        .await;
    tenant.syncer().restart().await;
    let without = json!({"status": {"conditions": [{"type": "Maintenance", "$patch": "delete"}]}});
    host.strategic_patch(&status, &without).await;

    let has_lost_it = |node: &Value| condition(node, "Maintenance").is_null();
    api.until(&path, "has lost the host's", has_lost_it).await;
    tenant.comes_to_rest().await;
    let wiped = nodes.states(|it| object::name(it) == "node-a" && !holds(it, "KernelDeadlock"));
    assert_eq!(wiped, [] as [Value; 0]);
}
