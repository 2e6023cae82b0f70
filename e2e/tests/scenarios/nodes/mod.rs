//! Nodes and CSINodes: the host's in the virtual cluster, and the tenant's own beside them.

mod autoscalers;
mod both_directions;
mod clock_skew;
mod csi;
mod daemon_set;
mod disputes;
mod expiry;
mod heartbeats;
mod kubelet_proxy;
mod leases;
mod life;
mod placement;
mod tenants_own;
mod which;

use e2e::object::{items, name, text};
use e2e::{Api, Pod, Tenant};
use serde_json::{Value, json};

const NODES: &str = "/api/v1/nodes";
const CSI_NODES: &str = "/apis/storage.k8s.io/v1/csinodes";

fn node(name: &str) -> String {
    format!("{NODES}/{name}")
}

fn csi_node(name: &str) -> String {
    format!("{CSI_NODES}/{name}")
}

async fn node_names(api: &Api) -> Vec<String> {
    let nodes = api.list(NODES).await;
    nodes.iter().map(|node| name(node).into()).collect()
}

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

fn taint(key: &str) -> Value {
    json!({"key": key, "effect": "PreferNoSchedule"})
}

/// Sorted, and with any duplicates.
fn taint_keys(node: &Value) -> Vec<&str> {
    let taints = items(&node["spec"]["taints"]).iter();
    let mut keys: Vec<_> = taints.map(|taint| text(&taint["key"])).collect();
    keys.sort_unstable();
    keys
}

/// Adds and removes taints as `kubectl taint` does, leaving the others.
async fn retaint(api: &Api, name: &str, add: &[&str], remove: &[&str]) {
    api.update(&node(name), |node| {
        let mut taints = items(&node["spec"]["taints"]).to_vec();
        taints.retain(|taint| !remove.contains(&text(&taint["key"])));
        taints.extend(add.iter().map(|key| taint(key)));
        node["spec"]["taints"] = taints.into();
    })
    .await;
}

/// Waits until the node is mirrored, and rid of the taint that admission gives a new one.
async fn mirrored(tenant: &Tenant, name: &str) -> Value {
    let is_mirrored = |node: &Value| {
        node["metadata"]["labels"]["vcluster.loft.sh/controlled-by"] == "pod-syncer"
            && !taint_keys(node).contains(&"node.kubernetes.io/not-ready")
    };
    let path = node(name);
    tenant.api().until(&path, "is mirrored", is_mirrored).await
}

/// A pod that the host's scheduler has put on that node.
async fn running_pod_on(tenant: &Tenant, name: &str, node: &str) -> Pod {
    let place = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}});
    let pod = tenant.pod_with(name, place).await;
    assert_eq!(pod.runs().await["spec"]["nodeName"], node);
    pod
}

/// A Node as a tenant's own kubelet registers it.
fn own_node(name: &str) -> Value {
    let metadata = json!({"name": name, "labels": {"type": "virtual-kubelet"}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})
}
