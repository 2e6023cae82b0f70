//! A DaemonSet, run by the virtual cluster's real controller on mirrored nodes.

use e2e::object::{self, name, text};
use e2e::{Tenant, eventually};
use serde_json::json;

use super::{labelled, node};

#[tokio::test]
async fn a_daemon_set_gets_exactly_one_running_pod_on_each_selected_node() {
    let tenant = Tenant::alone(&["--node-selector=pool=shop", "--node-linger=1s"]).await;
    let (api, kubelet) = (tenant.api(), tenant.stage().kubelet());
    let in_pool = labelled(json!({"pool": "shop"}));
    tenant.host().patch(&node("node-a"), &in_pool).await;
    kubelet.add_node_with("node-c", &in_pool).await;
    let labels = json!({"app": "agent"});
    let containers = json!([{"name": "agent", "image": "agent:1"}]);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});

    let agents = tenant
        .create_object(json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": "agent"},
            "spec": {"selector": {"matchLabels": labels}, "template": template},
        }))
        .await;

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

    // Its own pod must not hold a node in the tenant's view for ever.
    let out_of_pool = labelled(json!({"pool": null}));
    tenant.host().patch(&node("node-d"), &out_of_pool).await;
    let agent = tenant.path("pods?fieldSelector=spec.nodeName=node-d");
    let agent = tenant.pod_of(&api.list(&agent).await[0]);
    agent.evict_on_host().await;
    agent.goes().await;
    api.until_gone(&node("node-d")).await;
    // The controller may have made a replacement first. It does not watch for deleted nodes, and
    // removes such a pod only when it next looks at the set.
    api.patch(&object::path(&agents), &labelled(json!({"seen": "again"})))
        .await;
    eventually("no pod is left waiting for that node", async || {
        (tenant.pods().await.len() == 2).then_some(())
    })
    .await;
    runs_on(&["node-a", "node-c"]).await;
}
