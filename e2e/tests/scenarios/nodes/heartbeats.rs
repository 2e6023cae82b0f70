//! Heartbeats alone cause no writes.

use e2e::object::name;
use e2e::{History, Tenant};
use futures::{StreamExt, stream};
use serde_json::json;

use super::{CSI_NODES, NODES, labelled, mirrored, node, taint_keys};

#[tokio::test]
async fn quiet_the_heartbeats_of_500_nodes_cause_no_write() {
    let tenant = Tenant::alone(&["--node-mode=all"]).await;
    let (api, kubelet) = (tenant.api(), tenant.stage().kubelet());
    let names: Vec<_> = (0..500).map(|n| format!("fleet-{n:03}")).collect();
    let csi_nodes = History::record(api, CSI_NODES).await;
    stream::iter(&names)
        .for_each_concurrent(8, async |name| drop(kubelet.add_node(name).await))
        .await;
    for wanted in &names {
        csi_nodes
            .shows("each has its CSINode", |change| {
                name(&change.object) == wanted
            })
            .await;
    }
    mirrored(&tenant, &names[499]).await;
    tenant.comes_to_rest().await;
    let shown = api.list(NODES).await;
    assert_eq!(shown.len(), 502);
    assert!(shown.iter().all(|node| taint_keys(node).is_empty()));
    let before = tenant.writes().len();

    stream::iter(&names)
        .for_each_concurrent(8, |name| kubelet.heartbeat(name))
        .await;

    // The same watch brings this change, so the syncer has seen every heartbeat by then.
    let (witness, seen) = (node("node-a"), labelled(json!({"seen": "yes"})));
    tenant.host().patch(&witness, &seen).await;
    api.until(&witness, "has the label", |node| {
        node["metadata"]["labels"]["seen"] == "yes"
    })
    .await;
    tenant.comes_to_rest().await;
    let since = tenant.writes().split_off(before);
    let written: Vec<_> = since.iter().map(|write| write.name.as_str()).collect();
    assert_eq!(written, ["node-a"]);
}
