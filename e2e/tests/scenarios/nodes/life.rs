//! When a mirrored node comes, goes and is replaced.

use std::time::{Duration, Instant};

use e2e::object::{is_terminating, name, phase, uid};
use e2e::{History, Tenant};
use serde_json::json;

use super::{
    NODES, csi_node, labelled, mirrored, node, node_names, retaint, running_pod_on, taint_keys,
};

#[tokio::test]
async fn it_goes_some_time_after_its_last_pod_and_never_while_a_virtual_pod_is_bound() {
    let tenant = Tenant::alone(&["--node-linger=3s"]).await;
    let api = tenant.api();
    let nodes = History::record(api, NODES).await;
    let held = running_pod_on(&tenant, "held", "node-a").await;
    let last = running_pod_on(&tenant, "last", "node-b").await;
    held.edit(json!({"metadata": {"finalizers": ["example.com/hold"]}}))
        .await;
    held.force_delete_on_host().await;
    held.until("is terminating", is_terminating).await;

    let left = Instant::now();
    last.force_delete_on_host().await;

    nodes.shows("a node goes", |change| change.deleted).await;
    api.until_gone(&csi_node("node-b")).await;
    tenant.comes_to_rest().await;
    let mut gone = nodes.changes();
    gone.retain(|change| change.deleted);
    let [gone] = &gone[..] else {
        panic!("{gone:#?}")
    };
    assert_eq!(name(&gone.object), "node-b");
    assert!(gone.at >= left + Duration::from_secs(3));

    api.patch(&held.path(), &json!({"metadata": {"finalizers": null}}))
        .await;
    api.until_gone(&node("node-a")).await;
    api.until_gone(&csi_node("node-a")).await;
}

#[tokio::test]
async fn it_stays_for_the_tenants_label_which_steers_the_next_pod() {
    for mode in ["--node-mode=used", "--node-mode=placeholder"] {
        let tenant = Tenant::alone(&[mode, "--node-linger=0s"]).await;
        let api = tenant.api();
        let mut first = Vec::new();
        for (pod, node) in [("labelled", "node-b"), ("plain", "node-a")] {
            first.push(running_pod_on(&tenant, pod, node).await);
        }
        let ssd = json!({"disk": "ssd"});
        api.patch(&node("node-b"), &labelled(ssd.clone())).await;

        for pod in first {
            pod.delete().await;
            pod.goes().await;
        }
        api.until_gone(&node("node-a")).await;
        tenant.syncer().restart().await;
        tenant.comes_to_rest().await;

        assert_eq!(node_names(api).await, ["node-b"], "{mode}");
        let next = json!({"spec": {"nodeSelector": ssd}});
        let next = tenant.pod_with("next", next).await;
        assert_eq!(next.runs().await["spec"]["nodeName"], "node-b");
        next.delete().await;
        next.goes().await;
        if mode.ends_with("used") {
            tenant.stage().kubelet().remove_node("node-b").await;
        } else {
            api.patch(&node("node-b"), &labelled(json!({"disk": null})))
                .await;
        }
        api.until_gone(&node("node-b")).await;
    }
}

#[tokio::test]
async fn it_goes_with_the_hosts_node_once_no_virtual_pod_is_bound() {
    let tenant = Tenant::alone(&["--node-mode=all", "--node-linger=1h"]).await;
    let (api, kubelet) = (tenant.api(), tenant.stage().kubelet());
    let pod = running_pod_on(&tenant, "web", "node-a").await;
    let in_use = mirrored(&tenant, "node-a").await;
    mirrored(&tenant, "node-b").await;

    kubelet.remove_node("node-a").await;
    kubelet.remove_node("node-b").await;

    api.until_gone(&node("node-b")).await;
    api.until_gone(&csi_node("node-b")).await;
    assert_eq!(uid(&api.get(&node("node-a")).await), uid(&in_use));
    // As the host's pod garbage collector does, after 40 s.
    pod.force_delete_on_host().await;
    assert_eq!(phase(&pod.goes().await), "Failed");
    api.until_gone(&node("node-a")).await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn deleted_by_the_tenant_while_in_use_it_is_back_and_its_pod_runs_on() {
    let tenant = Tenant::alone(&[]).await;
    let pod = running_pod_on(&tenant, "web", "node-a").await;
    let first = mirrored(&tenant, "node-a").await;

    tenant.api().delete(&node("node-a")).await;
    let deleted = Instant::now();

    assert_ne!(uid(&mirrored(&tenant, "node-a").await), uid(&first));
    let pod_garbage_collectors_patience = Duration::from_secs(40);
    assert!(deleted.elapsed() < pod_garbage_collectors_patience);
    tenant.comes_to_rest().await;
    tenant.api().get(&csi_node("node-a")).await;
    assert!(!is_terminating(&pod.is_ready().await));
}

#[tokio::test]
async fn a_host_node_replaced_under_its_name_is_followed() {
    let tenant = Tenant::alone(&[]).await;
    let (api, kubelet) = (tenant.api(), tenant.stage().kubelet());
    let pod = running_pod_on(&tenant, "web", "node-a").await;
    mirrored(&tenant, "node-a").await;
    api.patch(&node("node-a"), &labelled(json!({"team": "shop"})))
        .await;
    retaint(api, "node-a", &["tenants"], &[]).await;

    for (provider, range) in [
        ("cloud://second", None),
        ("cloud://second", Some("10.1.0.0/24")),
        ("cloud://second", Some("10.2.0.0/24")),
        ("cloud://third", Some("10.2.0.0/24")),
    ] {
        let machine = json!({"spec": {"providerID": provider, "podCIDR": range}});
        kubelet.remove_node("node-a").await;
        kubelet.add_node_with("node-a", &machine).await;

        let shown = api
            .until(&node("node-a"), "is the new machine", |node| {
                node["spec"]["providerID"] == provider
                    && node["spec"]["podCIDR"].as_str() == range
                    && taint_keys(node) == ["tenants"]
            })
            .await;
        assert_eq!(shown["metadata"]["labels"]["team"], "shop");
    }
    tenant.comes_to_rest().await;
    api.get(&csi_node("node-a")).await;
    assert!(!is_terminating(&pod.is_ready().await));
}
