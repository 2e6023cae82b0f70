//! A DaemonSet, run by the virtual cluster's real controller on mirrored nodes.

use e2e::object::{self, name, text};
use e2e::{PATIENCE, Stage, Tenant, eventually_within};
use serde_json::{Value, json};

use super::{labelled, mirrored, node, node_names, running_pod_on, taint_keys};

/// A DaemonSet whose pods have this spec, and a container.
fn agents(mut spec: Value) -> Value {
    let labels = json!({"app": "agent"});
    spec["containers"] = json!([{"name": "agent", "image": "agent:1"}]);
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": "agent"},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    })
}

async fn runs_one(tenant: &Tenant, agents: Value) {
    let path = object::path(&tenant.create_object(agents).await);
    let has_one = |set: &Value| set["status"]["numberReady"] == 1;
    tenant.api().until(&path, "has a ready pod", has_one).await;
}

#[tokio::test]
async fn a_taint_that_a_rule_tolerates_is_hidden_and_keeps_no_daemon_set_off() {
    let stage = Stage::exclusive().await;
    let taints = json!([
        {"key": "pool", "value": "shop", "effect": "NoSchedule"},
        {"key": "pool", "value": "shop", "effect": "NoExecute"},
        {"key": "old", "effect": "PreferNoSchedule"},
    ]);
    let tainted = json!({"spec": {"taints": taints}});
    stage.host().patch(&node("node-a"), &tainted).await;
    let rules = "{version: 1, rules: [{name: pool, kind: Pod, to: host,
        set: {path: 'spec.tolerations[key=pool]', value: {key: pool, value: shop}}}]}";
    stage.launch().rules("rules.yaml", rules).start().await;
    let tenant = stage.tenant().await;

    running_pod_on(&tenant, "web", "node-a").await;

    assert_eq!(taint_keys(&mirrored(&tenant, "node-a").await), ["old"]);
    runs_one(&tenant, agents(json!({}))).await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_daemon_set_that_selects_linux_runs_on_a_placeholder() {
    let tenant = Tenant::alone(&["--node-mode=placeholder"]).await;
    running_pod_on(&tenant, "web", "node-a").await;

    let on_linux = json!({"nodeSelector": {"kubernetes.io/os": "linux"}});
    runs_one(&tenant, agents(on_linux)).await;

    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_daemon_set_gets_exactly_one_running_pod_on_each_selected_node() {
    let tenant = Tenant::alone(&["--node-selector=pool=shop", "--node-linger=1s"]).await;
    let (api, kubelet) = (tenant.api(), tenant.stage().kubelet());
    let in_pool = labelled(json!({"pool": "shop"}));
    tenant.host().patch(&node("node-a"), &in_pool).await;
    kubelet.add_node_with("node-c", &in_pool).await;

    let agents = tenant.create_object(agents(json!({}))).await;

    let runs_on = async |nodes: &[&str]| {
        api.until(&object::path(&agents), "is ready on each node", |set| {
            ["desiredNumberScheduled", "numberReady"]
                .iter()
                .all(|count| set["status"][count] == nodes.len())
        })
        .await;
        for (plane, pods) in [
            (api, tenant.path("pods")),
            (tenant.host(), tenant.stage().host_path("pods")),
        ] {
            let pods = plane.list(&pods).await;
            let mut places: Vec<_> = pods
                .iter()
                .map(|pod| (text(&pod["spec"]["nodeName"]), object::phase(pod)))
                .collect();
            places.sort_unstable();
            let wanted: Vec<_> = nodes.iter().map(|node| (*node, "Running")).collect();
            assert_eq!(places, wanted);
        }
    };
    runs_on(&["node-a", "node-c"]).await;
    kubelet.add_node_with("node-d", &in_pool).await;
    runs_on(&["node-a", "node-c", "node-d"]).await;
    tenant.comes_to_rest().await;
    let changes = tenant.history().changes();
    let mut ever: Vec<_> = changes.iter().map(|each| name(&each.object)).collect();
    ever.sort_unstable();
    ever.dedup();
    assert_eq!(ever.len(), 3, "{ever:?}");

    let out_of_pool = labelled(json!({"pool": null}));
    tenant.host().patch(&node("node-d"), &out_of_pool).await;
    api.until_gone(&node("node-d")).await;
    has_host_pods(&tenant, 2).await;
    runs_on(&["node-a", "node-c"]).await;
}

#[tokio::test]
async fn a_daemon_sets_pod_does_not_keep_its_node_mirrored() {
    let tenant = Tenant::alone(&["--node-linger=1s"]).await;
    let web = running_pod_on(&tenant, "web", "node-a").await;
    runs_one(&tenant, agents(json!({}))).await;

    web.delete().await;

    tenant.api().until_gone(&node("node-a")).await;
    has_host_pods(&tenant, 0).await;
    tenant.comes_to_rest().await;
    assert!(tenant.pods().await.is_empty() && node_names(tenant.api()).await.is_empty());
}

/// The pod garbage collector takes about a minute to remove a missing node's pods.
async fn has_host_pods(tenant: &Tenant, count: usize) {
    let pods = tenant.stage().host_path("pods");
    let has_them = async || (tenant.host().list(&pods).await.len() == count).then_some(());
    eventually_within(2 * PATIENCE, "the missing node's agent is gone", has_them).await;
}
