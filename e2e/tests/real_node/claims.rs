//! What a container writes to a claim's volume stays there.

use e2e::object::{holds, uid};
use e2e::real_node::{RealNode, Shell};
use e2e::{Tenant, eventually};
use serde_json::json;

const MEMBERS: [&str; 2] = ["db-0", "db-1"];

#[tokio::test]
async fn a_stateful_sets_member_reads_its_file_after_an_eviction_and_a_restart_of_the_syncer() {
    let (node, tenant) = (RealNode::shared().await, RealNode::tenant().await);
    let shell = tenant.shell().await;
    let labels = json!({"app": "db"});
    let set = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
        "replicas": MEMBERS.len(),
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [
            {"name": "app", "image": "app:1", "volumeMounts": [{"name": "data", "mountPath": "/data"}]},
        ]}},
        "volumeClaimTemplates": [{
            "metadata": {"name": "data"},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        }],
    }});
    tenant.create_object(set).await;
    for member in MEMBERS {
        let write = format!("kubectl exec {member} -- sh -c 'echo by {member} | tee /data/note'");
        shell.prints(&write, &format!("by {member}")).await;
    }

    replace_members(&tenant).await;
    members_read_their_files(&shell).await;

    let _alone = node.restart_syncer().await;
    members_read_their_files(&shell).await;
    replace_members(&tenant).await;
    members_read_their_files(&shell).await;
    tenant.comes_to_rest().await;
}

/// Evicts each member's host pod, and waits until a new pod has taken the member's place.
async fn replace_members(tenant: &Tenant) {
    let replace = async |member: &str| {
        let path = tenant.path(&format!("pods/{member}"));
        let old = tenant.api().get(&path).await;
        let on_host = format!("pods/{}", tenant.host_name(member));
        (tenant.host().evict(&tenant.stage().host_path(&on_host))).await;
        eventually(&format!("a new {member} is ready"), async || {
            let new = tenant.api().find(&path).await?;
            (uid(&new) != uid(&old) && holds(&new, "Ready")).then_some(())
        })
        .await;
    };
    futures::future::join_all(MEMBERS.map(replace)).await;
}

async fn members_read_their_files(shell: &Shell) {
    for member in MEMBERS {
        let read = format!("kubectl exec {member} -- cat /data/note");
        shell.prints(&read, &format!("by {member}")).await;
    }
}
