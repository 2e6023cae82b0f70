//! Mirrored nodes have the addresses of vcluster's kubelet proxy.

use e2e::object::{items, text};
use e2e::proxy::{Fault, Proxy};
use e2e::{Permissions, Scope, Stage, eventually};
use serde_json::{Value, json};

use super::{node, running_pod_on};

/// Waits until the EndpointSlices for vcluster list just these pods.
async fn until_listed(stage: &Stage, expected: &[&[&str]]) {
    let path = "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices";
    eventually(&format!("the slices list {expected:?}"), async || {
        let slices = stage.virtual_cluster().list(path).await;
        let mut listed = Vec::from_iter(slices.iter().map(|slice| {
            let endpoints = items(&slice["endpoints"]).iter();
            Vec::from_iter(endpoints.map(|it| text(&it["targetRef"]["name"])))
        }));
        listed.sort();
        (listed == expected).then_some(())
    })
    .await;
}

#[tokio::test]
async fn each_pod_on_a_node_is_listed_for_vcluster_until_it_has_gone() {
    let stage = Stage::exclusive().await;
    stage.grant(&Permissions::least().with_pod_names()).await;
    let launch = stage.launch().flags(&["--kubelet-proxy-by-hostname"]);
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let first = running_pod_on(&tenant, "first", "node-a").await;
    until_listed(&stage, &[&["first"]]).await;

    syncer.restart().await;
    running_pod_on(&tenant, "second", "node-a").await;
    until_listed(&stage, &[&["first"], &["second"]]).await;

    first.delete().await;
    until_listed(&stage, &[&["second"]]).await;
}

#[tokio::test]
async fn a_server_that_keeps_failing_the_slices_is_reported() {
    let stage = Stage::exclusive().await;
    stage.grant(&Permissions::least().with_pod_names()).await;
    let proxy = Proxy::before(stage.virtual_cluster()).await.unwrap();
    proxy.inject(|call| {
        (call.is_write() && call.path.contains("/endpointslices")).then_some(Fault::Fail(500))
    });
    let mut launch = stage.launch().flags(&["--kubelet-proxy-by-hostname"]);
    launch.tenant.server = proxy.url();
    let syncer = launch.start().await;

    running_pod_on(&stage.tenant().await, "unlisted", "node-a").await;

    let line = syncer.logs("cannot create virtual EndpointSlice").await;
    assert!(line.contains("WARN") && line.contains("500"), "{line}");
    proxy.heal();
    until_listed(&stage, &[&["unlisted"]]).await;
}

#[tokio::test]
async fn a_node_has_the_proxys_host_name_and_the_ip_of_a_service_that_leads_to_it() {
    let stage = Stage::exclusive().await;
    let (api, host) = (stage.virtual_cluster(), stage.host());
    let may_create = Permissions::least().allow(Scope::HostNamespace, "services", "create");
    stage.grant(&may_create.with_pod_names()).await;
    let flags = ["--kubelet-proxy-by-hostname", "--kubelet-proxy-by-ip"];
    host.delete(&stage.host_path("services/vc")).await;
    let launch = stage.launch().flags(&["--api-address=192.0.2.1"]);
    let syncer = launch.flags(&flags).start().await;
    let tenant = stage.tenant().await;
    running_pod_on(&tenant, "web", "node-a").await;
    let by_name = json!({"type": "Hostname", "address": "node-a.nodes.vcluster.com"});
    assert_eq!(
        api.get(&node("node-a")).await["status"]["addresses"],
        json!([by_name])
    );
    api.event(&json!({"metadata": {"name": "node-a"}}), "ProxyFailed")
        .await;

    let selector = json!({"app": "vcluster", "release": "vc"});
    let metadata = json!({"name": "vc", "namespace": stage.host_namespace()});
    let spec = json!({"selector": selector, "ports": [{"port": 443}]});
    host.create(
        &json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}),
    )
    .await;

    let path = stage.host_path("services/vc-node-node-a");
    for _ in 0..2 {
        let service = host.until(&path, "exists", |_| true).await;
        assert_eq!(service["spec"]["selector"], selector);
        assert_eq!(service["spec"]["ports"][0]["targetPort"], 8443);
        let by_ip = json!({"type": "InternalIP", "address": service["spec"]["clusterIP"]});
        let has_both =
            |node: &Value| items(&node["status"]["addresses"]) == [by_name.clone(), by_ip.clone()];
        api.until(&node("node-a"), "has both addresses", has_both)
            .await;
        host.delete(&path).await;
    }
    host.until(&path, "is back", |_| true).await;
    until_listed(&stage, &[&["web"]]).await;
    tenant.comes_to_rest().await;
    let before = tenant.writes().len();
    syncer.restart().await;
    tenant.comes_to_rest().await;
    assert_eq!(tenant.writes().len(), before);
}
