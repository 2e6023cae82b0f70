//! What a node shows must agree with where the host's scheduler would put a pod.

use e2e::object::{self, merged, text};
use e2e::{Permissions, Stage, Tenant};
use serde_json::{Value, json};

use super::{labelled, mirrored, node, running_pod_on};

#[tokio::test]
async fn a_placeholders_hostname_selects_its_node_whatever_the_hosts_label_is() {
    let tenant = Tenant::alone(&["--node-mode=placeholder"]).await;
    running_pod_on(&tenant, "first", "node-a").await;
    let other = labelled(json!({"kubernetes.io/hostname": "ip-10-0-0-1"}));
    tenant.host().patch(&node("node-a"), &other).await;
    let label =
        mirrored(&tenant, "node-a").await["metadata"]["labels"]["kubernetes.io/hostname"].take();
    let by = |operator| {
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": operator, "values": [label]}]});
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        json!({"spec": {"affinity": {"nodeAffinity": required}}})
    };

    running_pod_on(&tenant, "selects", text(&label)).await;
    for (name, operator, place) in [("in", "In", "node-a"), ("not-in", "NotIn", "node-b")] {
        let pod = tenant.pod_with(name, by(operator)).await;
        assert_eq!(pod.runs().await["spec"]["nodeName"], place);
    }
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn neighbours_take_the_room_that_the_hosts_scheduler_gives_them() {
    let stage = Stage::exclusive().await;
    stage.grant(&Permissions::least().with_neighbours()).await;
    (stage
        .launch()
        .flags(&["--scheduler=virtual", "--node-mode=all"])
        .start())
    .await;
    let (api, host) = (stage.virtual_cluster(), stage.host());
    stage.kubelet().pause("node-a");
    let asking = |cpu| json!({"requests": {"cpu": cpu}});
    let neighbour = async |name, spec, status| {
        let app = json!({"name": "app", "image": "app:1", "resources": asking("100")});
        let pod = json!({"metadata": {"namespace": stage.host_namespace()}, "spec": merged(json!({"containers": [app]}), &spec)});
        let path = object::path(&host.create(&merged(object::pod(name), &pod)).await);
        host.patch(&format!("{path}/status"), &json!({"status": status}))
            .await;
    };
    let running_with = |cpu| {
        let app = json!({"name": "app", "image": "app:1", "imageID": "", "ready": true, "restartCount": 0,
            "allocatedResources": {"cpu": cpu}, "resources": asking(cpu)});
        json!({"containerStatuses": [app]})
    };
    let infeasible = json!({"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]});

    let bound = json!({"nodeName": "node-a"});
    neighbour(
        "too-large",
        bound.clone(),
        merged(running_with("1"), &infeasible),
    )
    .await;
    neighbour("shrinking", bound, running_with("1000")).await;
    neighbour(
        "nominated",
        json!({"schedulerName": "other"}),
        json!({"nominatedNodeName": "node-a"}),
    )
    .await;

    // Of 4,000 CPUs, the three take 1, 1,000 and 100.
    let has_room = |node: &Value| node["status"]["allocatable"]["cpu"] == "2899";
    api.until(&node("node-a"), "has what is left", has_room)
        .await;
}
