//! Mirrored nodes have the addresses of vcluster's kubelet proxy.

use e2e::object::items;
use e2e::{Permissions, Scope, Stage};
use serde_json::{Value, json};

use super::{node, running_pod_on};

#[tokio::test]
async fn a_node_has_the_proxys_host_name_and_the_ip_of_a_service_that_leads_to_it() {
    let stage = Stage::exclusive().await;
    let (api, host) = (stage.virtual_cluster(), stage.host());
    let may_create = Permissions::least().allow(Scope::HostNamespace, "services", "create");
    stage.grant(&may_create).await;
    let flags = ["--kubelet-proxy-by-hostname", "--kubelet-proxy-by-ip"];
    let syncer = stage.launch().flags(&flags).start().await;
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
    tenant.comes_to_rest().await;
    let before = tenant.writes().len();
    syncer.restart().await;
    tenant.comes_to_rest().await;
    assert_eq!(tenant.writes().len(), before);
}
