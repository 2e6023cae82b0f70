//! From vcluster's pod syncer to ours, and back, with pods running.

use std::collections::BTreeSet;

use e2e::Syncer;
use e2e::object::{name, path, text, uid};
use e2e::vcluster::Options;
use serde_json::{Value, json};

use crate::scene::{Scene, host_pod, in_shop, on_host};

const NODE: &str = "/api/v1/nodes/node-a";

#[tokio::test]
async fn from_made_up_nodes_and_back() {
    there_and_back(&[], "used").await;
}

#[tokio::test]
async fn from_real_nodes_and_back() {
    there_and_back(&["sync.fromHost.nodes.enabled=true"], "used").await;
}

#[tokio::test]
async fn from_made_up_nodes_to_placeholders_and_back() {
    there_and_back(&[], "placeholder").await;
}

async fn there_and_back(set: &[&str], node_mode: &str) {
    let set = set.iter().map(|value| value.to_string()).collect();
    let chart = json!({"nodes": {"mode": node_mode}});
    let scene = Scene::new(chart, json!({}), |_| Options {
        set,
        ..Options::default()
    })
    .await;
    let old = scene.run_pod("old").await;
    let node = scene.tenant.get(NODE).await;

    let syncer = look_before(&scene).await;
    switch(&scene, &syncer).await;

    scene.status_flows("old").await;
    scene.mounts_stay_current("old").await;
    scene.service_selects("old").await;
    scene.logs_and_exec_reach("old").await;
    let new = scene.run_pod("new").await;
    assert_marked_alike(&old, &new);
    scene.doctor_passes().await;
    assert_undisturbed(&scene, &[&old], &node).await;
    let ours = scene.copies("new").await;

    go_back(&scene, &syncer).await;

    scene.status_flows("old").await;
    scene.status_flows("new").await;
    scene.run_pod("newest").await;
    assert_undisturbed(&scene, &[&old, &new], &node).await;

    // vcluster keeps a copy of its own current, but the pod still mounts ours.
    scene.edit_mounts("new").await;
    let theirs = ours[0].replace(ours[0].rsplit('/').next().unwrap(), name(&new));
    scene
        .host
        .until(&theirs, "is current", |copy| copy["data"]["edition"] == "2")
        .await;
    assert_eq!(scene.host.get(&ours[0]).await["data"]["edition"], "1");

    assert_eq!(pods_to_restart(&scene).await, [name(&new)]);
    scene.tenant.delete(&in_shop("pods/new")).await;
    scene.host.until_gone(&host_pod("new")).await;
    scene.tenant.until_gone(&in_shop("pods/new")).await;
}

/// As the manual finds them: the host pods that name a copy or a token Secret of ours.
async fn pods_to_restart(scene: &Scene) -> Vec<String> {
    let mut ours = Vec::new();
    for resource in ["configmaps", "secrets"] {
        let labelled = on_host(&format!("{resource}?labelSelector=pod-syncer/owner=vc"));
        let found = scene.host.list(&labelled).await;
        ours.extend(found.iter().map(|copy| json!(name(copy)).to_string()));
    }
    println!("the syncer has left {ours:?}");
    let mut pods = scene.host.list(&on_host("pods")).await;
    pods.retain(|pod| {
        ours.iter()
            .any(|copy| pod["spec"].to_string().contains(copy))
    });
    pods.iter().map(|pod| name(pod).to_owned()).collect()
}

/// `doctor`, a dry run, and a syncer that is started too early: none writes, but to say that it is held.
async fn look_before(scene: &Scene) -> std::sync::Arc<Syncer> {
    scene.doctor_passes().await;
    let dry = scene.sidecar().await.flags(&["--dry-run"]).start().await;
    dry.logs("dry run: would").await;
    dry.stop().await;

    let syncer = scene.sidecar().await.spawn();
    syncer.unready("vcluster still syncs pods").await;
    scene.run_pod("meanwhile").await;
    let mut writes = scene.writes(true).concat();
    writes.retain(|write| write.resource != "leases" && !write.tells_of_a_hold());
    assert!(writes.is_empty(), "{writes:#?}");
    syncer
}

/// vcluster's pod is replaced, so its old process has ended when the sidecar starts.
async fn switch(scene: &Scene, syncer: &Syncer) {
    syncer.stop().await;
    for selector in ["fake-node=true", "managed-by=vc"] {
        let label = format!(
            "label nodes -l vcluster.loft.sh/{selector} vcluster.loft.sh/controlled-by=pod-syncer"
        );
        assert!(scene.kubectl(&label).await.status.success());
    }
    scene.vcluster.upgrade(&scene.sidecar_values).await.unwrap();
    scene.vcluster.stop();
    syncer.respawn(&[]);
    scene.vcluster.restart().await.unwrap();
    syncer.ready().await;
}

async fn go_back(scene: &Scene, syncer: &Syncer) {
    scene.vcluster.roll_back().await.unwrap();
    syncer.unready("vcluster still syncs pods").await;
    syncer.stop().await;
    scene.vcluster.restart().await.unwrap();
    let unlabel =
        "label nodes -l vcluster.loft.sh/controlled-by=pod-syncer vcluster.loft.sh/controlled-by-";
    assert!(scene.kubectl(unlabel).await.status.success());
}

/// Two pods that differ only in name, one made by each syncer.
fn assert_marked_alike(theirs: &Value, ours: &Value) {
    let marks = |pod: &Value, part: &str| -> BTreeSet<String> {
        let annotations = &pod["metadata"]["annotations"];
        let [own_name, own_uid] = ["object-name", "object-uid"]
            .map(|mark| text(&annotations[format!("vcluster.loft.sh/{mark}")]));
        let entries = pod["metadata"][part].as_object().unwrap().iter();
        entries
            .filter(|(key, _)| !key.starts_with("pod-syncer/") && !key.contains("/token-"))
            .map(|(key, value)| {
                format!(
                    "{key}={}",
                    text(value)
                        .replace(own_uid, "UID")
                        .replace(own_name, "NAME")
                )
            })
            .collect()
    };
    assert_eq!(marks(ours, "labels"), marks(theirs, "labels"));
    assert_eq!(marks(ours, "annotations"), marks(theirs, "annotations"));
    assert_eq!(
        ours["metadata"]["ownerReferences"],
        theirs["metadata"]["ownerReferences"]
    );
    for field in [
        "dnsConfig",
        "dnsPolicy",
        "serviceAccountName",
        "automountServiceAccountToken",
        "enableServiceLinks",
    ] {
        assert_eq!(ours["spec"][field], theirs["spec"][field], "{field}");
    }
}

/// A kubelet restarts a container whose spec changes, and reads vcluster's tokens from annotations.
async fn assert_undisturbed(scene: &Scene, host_pods: &[&Value], node: &Value) {
    for before in host_pods {
        let now = scene.host.get(&path(before)).await;
        assert_eq!((uid(&now), &now["spec"]), (uid(before), &before["spec"]));
        assert!(now["metadata"]["deletionTimestamp"].is_null());
        assert_eq!(now["metadata"]["labels"], before["metadata"]["labels"]);
        for (key, value) in before["metadata"]["annotations"].as_object().unwrap() {
            assert!(
                !key.contains("/token-") || now["metadata"]["annotations"][key] == *value,
                "{key} changed"
            );
        }
    }
    assert_eq!(uid(&scene.tenant.get(NODE).await), uid(node));
    for write in [scene.writes(true), scene.writes(false)].concat().concat() {
        let is_lasting = matches!(
            write.resource.as_str(),
            "pods" | "nodes" | "configmaps" | "secrets"
        );
        assert!(
            write.verb != "delete" || !is_lasting || write.code == 404,
            "{write}"
        );
    }
}
