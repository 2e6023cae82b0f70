//! Which host nodes the tenant sees, and how much of each.

use std::collections::BTreeSet;

use e2e::object::{condition, holds, text};
use e2e::{Permissions, Scope, Stage, Tenant};
use serde_json::{Value, json};

use super::{
    CSI_NODES, labelled, mirrored, node, node_names, own_node, retaint, running_pod_on, taint,
    taint_keys,
};

#[tokio::test]
async fn by_default_the_nodes_that_run_its_pods_as_they_really_are() {
    let tenant = Tenant::alone(&[]).await;
    let (host, api, path) = (tenant.host(), tenant.api(), node("node-a"));
    host.patch(&path, &labelled(json!({"zone": "north"}))).await;
    retaint(host, "node-a", &["spot"], &[]).await;

    running_pod_on(&tenant, "web", "node-a").await;

    let real = host.get(&path).await;
    let has_its_spec = |shown: &Value| shown["spec"] == real["spec"];
    let shown = api.until(&path, "has the host's spec", has_its_spec).await;
    assert_eq!(node_names(api).await, ["node-a"]);
    for (key, value) in real["metadata"]["labels"].as_object().unwrap() {
        assert_eq!(shown["metadata"]["labels"][key], *value);
    }
    assert_eq!(shown["spec"]["taints"], json!([taint("spot")]));
    for field in ["capacity", "allocatable", "addresses", "nodeInfo"] {
        assert_eq!(shown["status"][field], real["status"][field]);
    }
    assert_eq!(shown["status"]["conditions"], real["status"]["conditions"]);
    assert!(real["status"]["images"].is_array() && shown["status"]["images"].is_null());

    let pressure = json!({"type": "DiskPressure", "status": "True", "reason": "Full"});
    let status =
        json!({"status": {"conditions": [pressure], "capacity": {"example.com/gpu": "2"}}});
    host.strategic_patch(&format!("{path}/status"), &status)
        .await;
    host.patch(&path, &json!({"spec": {"unschedulable": true}}))
        .await;
    api.until(&path, "follows the host's", |node| {
        condition(node, "DiskPressure")["reason"] == "Full"
            && node["status"]["capacity"]["example.com/gpu"] == "2"
            && node["spec"]["unschedulable"] == true
    })
    .await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn the_host_is_asked_only_for_the_nodes_in_use_while_those_are_few() {
    let tenant = Tenant::alone(&[]).await;
    let watched = || {
        let mut asked = tenant.stage().host_requests();
        asked.retain(|request| request.verb == "watch" && request.resource.ends_with("nodes"));
        BTreeSet::from_iter(
            asked
                .into_iter()
                .map(|it| format!("{}/{}", it.resource, it.name)),
        )
    };
    running_pod_on(&tenant, "first", "node-a").await;
    tenant.comes_to_rest().await;
    assert_eq!(
        Vec::from_iter(watched()),
        ["csinodes/node-a", "nodes/node-a"]
    );

    for number in 0..30 {
        tenant
            .api()
            .create(&own_node(&format!("own-{number}")))
            .await;
    }
    running_pod_on(&tenant, "second", "node-b").await;
    let labels = labelled(json!({"rack": "new"}));
    tenant.host().patch(&node("node-a"), &labels).await;

    let follows = |node: &Value| node["metadata"]["labels"]["rack"] == "new";
    (tenant.api().until(&node("node-a"), "follows", follows)).await;
    assert!(watched().contains("nodes/"), "{:?}", watched());
}

#[tokio::test]
async fn all_nodes_with_their_images_if_asked_for_and_as_the_rules_say() {
    let stage = Stage::exclusive().await;
    let labels = labelled(json!({"cost.example.com/hourly": "3", "zone": "north"}));
    stage.host().patch(&node("node-b"), &labels).await;
    retaint(stage.host(), "node-b", &["billing", "spot"], &[]).await;
    let rules = r#"
version: 1
rules:
  - {name: hide-costs, kind: Node, to: virtual, remove: ['metadata.labels["cost.example.com/*"]']}
  - {name: hide-billing, kind: Node, to: virtual, remove: ['spec.taints[key=billing]']}
  - {name: hide-addresses, kind: Node, to: virtual, remove: [status.addresses]}
"#;
    let launch = stage.launch().flags(&["--node-mode=all", "--node-images"]);
    launch.rules("nodes.yaml", rules).start().await;
    let tenant = stage.tenant().await;

    mirrored(&tenant, "node-a").await;
    let shown = mirrored(&tenant, "node-b").await;

    assert_eq!(shown["status"]["images"][0]["names"], json!(["app:1"]));
    assert_eq!(shown["metadata"]["labels"]["zone"], "north");
    assert_eq!(taint_keys(&shown), ["spot"]);
    assert!(shown["status"]["addresses"].is_null(), "{shown}");
    assert!(shown["metadata"]["labels"]["cost.example.com/hourly"].is_null());
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_selector_mirrors_the_nodes_that_match_and_confines_pods_to_them() {
    let flags = ["--node-selector=pool=a,zone in (x,y)", "--node-linger=1s"];
    let tenant = Tenant::alone(&flags).await;
    let (host, api) = (tenant.host(), tenant.api());
    for (name, zone) in [("node-a", "x"), ("node-b", "z")] {
        let labels = labelled(json!({"pool": "a", "zone": zone}));
        host.patch(&node(name), &labels).await;
    }
    mirrored(&tenant, "node-a").await;

    let anywhere = tenant.running_pod("anywhere").await;
    let inside = json!({"spec": {"nodeName": "node-a"}});
    tenant.pod_with("inside", inside).await.runs().await;
    let outside = json!({"key": "zone", "operator": "In", "values": ["z"]});
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": [outside]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});
    let by_affinity = json!({"spec": {"affinity": affinity}});
    let by_affinity = tenant.pod_with("by-affinity", by_affinity).await;
    let by_name = json!({"spec": {"nodeName": "node-b"}});
    let by_name = tenant.pod_with("by-name", by_name).await;

    assert_eq!(anywhere.get().await["spec"]["nodeName"], "node-a");
    let refusal = by_name.event("PodRefused").await;
    assert_eq!(refusal["type"], "Warning");
    assert!(text(&refusal["message"]).contains("node-b"), "{refusal}");
    by_affinity
        .until("is unschedulable", |pod| {
            condition(pod, "PodScheduled")["reason"] == "Unschedulable"
        })
        .await;
    assert!(by_name.host_states().is_empty());
    assert_eq!(node_names(api).await, ["node-a"]);
    by_name.delete_with_grace(0).await;

    for (zone, is_selected) in [("y", true), ("w", false)] {
        host.patch(&node("node-b"), &labelled(json!({"zone": zone})))
            .await;
        if is_selected {
            mirrored(&tenant, "node-b").await;
        } else {
            api.until_gone(&node("node-b")).await;
        }
    }
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_placeholder_is_a_ready_linux_node_and_needs_no_cluster_wide_permission() {
    let stage = Stage::exclusive().await;
    let permissions = Permissions::of_this_run().without(Scope::HostCluster);
    stage.grant(&permissions).await;
    let flags = ["--node-mode=placeholder", "--node-linger=1s"];
    stage.launch().flags(&flags).start().await;
    let tenant = stage.tenant().await;

    let pod = running_pod_on(&tenant, "web", "node-a").await;

    let shown = mirrored(&tenant, "node-a").await;
    assert!(holds(&shown, "Ready"));
    assert_eq!(shown["spec"], json!({}));
    let (labels, status) = (&shown["metadata"]["labels"], &shown["status"]);
    assert_eq!(labels["kubernetes.io/os"], "linux");
    assert_eq!(labels["kubernetes.io/arch"], "amd64");
    assert_eq!(labels["kubernetes.io/hostname"], "node-a");
    assert_eq!(status["allocatable"]["pods"], "110");
    let version = format!("v{}", stage.host().version().release());
    assert_eq!(status["nodeInfo"]["kubeletVersion"], version);
    assert!(status["addresses"].is_null());
    tenant.comes_to_rest().await;
    assert_eq!(node_names(tenant.api()).await, ["node-a"]);
    assert!(tenant.api().list(CSI_NODES).await.is_empty());

    pod.delete().await;
    tenant.api().until_gone(&node("node-a")).await;
    let mut asked = stage.host_requests();
    asked.retain(|request| request.resource.contains("nodes"));
    assert!(asked.is_empty(), "{asked:#?}");
}
