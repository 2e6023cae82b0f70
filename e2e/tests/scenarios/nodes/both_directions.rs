//! What the tenant adds to a mirrored node, and the part of it that goes back to the host.

use e2e::{Permissions, Scope, Stage, Tenant};
use serde_json::{Value, json};

use super::{labelled, mirrored, node, retaint, taint_keys};

fn noted(key: &str, value: Value) -> Value {
    json!({"metadata": {"labels": {key: value}, "annotations": {key: value}}})
}

fn notes(node: &Value, key: &str) -> [Value; 2] {
    ["labels", "annotations"].map(|part| node["metadata"][part][key].clone())
}

#[tokio::test]
async fn the_tenants_labels_annotations_and_taints_stay_while_the_hosts_come_and_go() {
    let tenant = Tenant::alone(&["--node-mode=all"]).await;
    let (host, api, path) = (tenant.host(), tenant.api(), node("node-a"));
    mirrored(&tenant, "node-a").await;

    api.patch(&path, &noted("team", json!("shop"))).await;
    retaint(api, "node-a", &["both", "tenants"], &[]).await;
    host.patch(&path, &noted("rack", json!("7"))).await;
    retaint(host, "node-a", &["both", "hosts"], &[]).await;

    api.until(&path, "has both sides' keys, each once", |node| {
        taint_keys(node) == ["both", "hosts", "tenants"] && notes(node, "rack") == ["7", "7"]
    })
    .await;
    api.patch(&path, &noted("rack", json!("forged"))).await;
    retaint(api, "node-a", &[], &["hosts"]).await;
    api.until(&path, "has the host's keys back", |node| {
        taint_keys(node) == ["both", "hosts", "tenants"] && notes(node, "rack") == ["7", "7"]
    })
    .await;

    // Whose key is whose must be known without the process that saw them come.
    tenant.syncer().kill();
    host.patch(&path, &noted("rack", Value::Null)).await;
    retaint(host, "node-a", &[], &["both", "hosts"]).await;
    tenant.syncer().restart().await;

    api.until(&path, "has lost the host's keys", |node| {
        taint_keys(node) == ["tenants"] && notes(node, "rack") == [Value::Null, Value::Null]
    })
    .await;
    tenant.comes_to_rest().await;
    assert_eq!(notes(&api.get(&path).await, "team"), ["shop", "shop"]);
    let mut on_host = tenant.stage().host_requests();
    on_host.retain(|request| request.is_write() && request.resource.starts_with("nodes"));
    assert!(on_host.is_empty(), "{on_host:#?}");
}

#[tokio::test]
async fn only_labels_and_taints_under_a_listed_prefix_are_written_back() {
    const OWN: &str = "shop.example.com/role";
    let stage = Stage::exclusive().await;
    let permissions = Permissions::of_this_run().allow(Scope::HostCluster, "nodes", "patch");
    stage.grant(&permissions).await;
    let flags = ["--node-mode=all", "--node-write-back=shop.example.com/"];
    stage.launch().flags(&flags).start().await;
    let tenant = stage.tenant().await;
    let (host, api, path) = (tenant.host(), tenant.api(), node("node-a"));
    mirrored(&tenant, "node-a").await;

    api.patch(&path, &noted("team", json!("shop"))).await;
    api.patch(&path, &noted(OWN, json!("db"))).await;
    retaint(api, "node-a", &[OWN, "team"], &[]).await;

    let real = host
        .until(&path, "has the tenant's taint", |node| {
            taint_keys(node) == [OWN]
        })
        .await;
    assert_eq!(notes(&real, OWN), [json!("db"), Value::Null]);
    assert_eq!(notes(&real, "team"), [Value::Null, Value::Null]);
    tenant.comes_to_rest().await;

    for (writer, reader, value) in [(host, api, "cache"), (api, host, "queue")] {
        writer.patch(&path, &labelled(json!({OWN: value}))).await;
        reader
            .until(&path, "has the other side's change", |node| {
                node["metadata"]["labels"][OWN] == value
            })
            .await;
    }

    // A node that the tenant deletes has not had its labels taken off.
    api.delete(&path).await;
    let back = mirrored(&tenant, "node-a").await;
    assert_eq!(back["metadata"]["labels"][OWN], "queue");
    assert_eq!(taint_keys(&back), [OWN]);

    api.patch(&path, &labelled(json!({OWN: null}))).await;
    retaint(api, "node-a", &[], &[OWN]).await;
    host.until(&path, "has lost them", |node| {
        taint_keys(node).is_empty() && node["metadata"]["labels"][OWN].is_null()
    })
    .await;
    tenant.comes_to_rest().await;
}
