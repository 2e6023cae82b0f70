//! From vcluster's pod syncer to ours, and back, with pods running.

use std::collections::BTreeSet;

use e2e::object::{name, path, text, uid};
use e2e::vcluster::Options;
use e2e::{Syncer, eventually};
use serde_json::{Value, json};

use crate::scene::{Scene, host_pod, in_shop};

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
    // One story is enough to show that the objects for the kubelet proxy go too.
    let has_proxy = !set.is_empty();
    let set = set.iter().map(|value| value.to_string()).collect();
    let chart = json!({"nodes": {"mode": node_mode, "kubeletProxy": {"byHostname": has_proxy}}});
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

    until_host_lists_pod_names(&scene, has_proxy).await;

    go_back(&scene, &syncer).await;

    until_host_lists_pod_names(&scene, false).await;
    scene.status_flows("old").await;
    scene.status_flows("new").await;
    scene.run_pod("newest").await;
    assert_undisturbed(&scene, &[&old, &new], &node).await;

    // vcluster keeps a copy of its own current, but the pod still mounts ours. It makes no such copy for a pod
    // that it first learnt of from the kubelet proxy's EndpointSlices.
    scene.edit_mounts("new").await;
    if !has_proxy {
        let theirs = ours[0].replace(ours[0].rsplit('/').next().unwrap(), name(&new));
        let is_current = |copy: &Value| copy["data"]["edition"] == "2";
        scene.host.until(&theirs, "is current", is_current).await;
    }
    scene.mounts_stay_current("newest").await;
    assert_eq!(scene.host.get(&ours[0]).await["data"]["edition"], "1");

    // This stands for a mirrored node whose host node went while nobody looked after it.
    let labels = json!({"vcluster.loft.sh/controlled-by": "pod-syncer"});
    let metadata = json!({"name": "gone", "labels": labels});
    let gone = json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata});
    scene.tenant.create(&gone).await;

    let (code, printed) = scene.go_back().await;
    scene.tenant.until_gone(&path(&gone)).await;
    let listed = Vec::from_iter(
        printed
            .split_whitespace()
            .filter(|it| it.starts_with("shop/")),
    );
    assert_eq!((code, listed), (3, vec!["shop/new"]));
    scene.tenant.delete(&in_shop("pods/new")).await;
    scene.host.until_gone(&host_pod("new")).await;
    scene.tenant.until_gone(&in_shop("pods/new")).await;

    assert_eq!(scene.go_back().await.0, 0);
    for copy in &ours {
        assert_eq!(scene.host.find(copy).await, None);
    }
    // vcluster's copies and the tenant's originals are still there.
    for copy in scene.copies("old").await {
        scene.host.get(&copy).await;
    }
    scene.tenant.get(&in_shop("configmaps/new")).await;
    scene.tenant.get(&in_shop("secrets/new")).await;
    scene.logs_and_exec_reach("old").await;
}

/// vcluster copies the syncer's EndpointSlices for the kubelet proxy to the host.
async fn until_host_lists_pod_names(scene: &Scene, expected: bool) {
    let slices = "/apis/discovery.k8s.io/v1/namespaces/team/endpointslices";
    let is_so = |slices: &Value| slices.to_string().contains("pod-syncer-pod-names") == expected;
    scene.host.until(slices, "follow the syncer's", is_so).await;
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
    assert_eq!(scene.go_back().await.0, 1);
    scene.vcluster.roll_back().await.unwrap();
    syncer.unready("vcluster still syncs pods").await;
    syncer.stop().await;
    scene.vcluster.restart().await.unwrap();
    let code = async || Some(scene.go_back().await.0).filter(|code| *code != 1);
    assert_eq!(eventually("the syncer's Lease has ended", code).await, 3);
    let labels = &scene.tenant.get(NODE).await["metadata"]["labels"];
    assert_eq!(labels["vcluster.loft.sh/controlled-by"], Value::Null);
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
