//! CSINodes follow their nodes.

use e2e::Tenant;
use e2e::object::items;
use serde_json::{Value, json};

use super::{csi_node, running_pod_on};

fn driver(name: &str, node_id: &str, volumes: u32) -> Value {
    json!({"name": name, "nodeID": node_id, "topologyKeys": ["zone"], "allocatable": {"count": volumes}})
}

#[tokio::test]
async fn a_csi_node_comes_with_its_node_and_follows_its_drivers() {
    let tenant = Tenant::alone(&[]).await;
    let (host, api, path) = (tenant.host(), tenant.api(), csi_node("node-a"));
    let register = async |drivers: &[Value]| {
        host.patch(&path, &json!({"spec": {"drivers": drivers}}))
            .await
    };
    let shows = async |drivers: &[Value]| {
        api.until(&path, "has the host's drivers", |shown| {
            let shown = items(&shown["spec"]["drivers"]);
            shown.len() == drivers.len() && drivers.iter().all(|each| shown.contains(each))
        })
        .await
    };
    let both = [driver("disk", "i-1", 8), driver("files", "i-1", 8)];
    register(&both[..1]).await;

    running_pod_on(&tenant, "web", "node-a").await;

    shows(&both[..1]).await;
    assert_eq!(api.find(&csi_node("node-b")).await, None);
    register(&both).await;
    shows(&both).await;

    // An entry is immutable on the host too. A stopped syncer misses the moment without it.
    tenant.syncer().kill();
    let changed = [driver("disk", "i-2", 8), driver("files", "i-1", 16)];
    register(&[]).await;
    register(&changed).await;
    tenant.syncer().restart().await;
    shows(&changed).await;

    api.delete(&path).await;
    shows(&changed).await;
    register(&[]).await;
    shows(&[]).await;
    tenant.comes_to_rest().await;
    host.delete(&path).await;
    api.until_gone(&path).await;
}
