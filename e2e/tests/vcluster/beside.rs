//! A vcluster that has had the sidecar from its first day.

use e2e::object::{self, conformance_objects, host_name, merged, name, path, phase, uid};
use e2e::vcluster::Options;
use serde_json::{Value, json};

use crate::scene::{Scene, host_pod, in_shop, on_host};

async fn scene(chart: Value) -> Scene {
    let with_sidecar = |values: &Value| Options {
        values: values.clone(),
        ..Options::default()
    };
    Scene::new(chart, json!({}), with_sidecar).await
}

#[tokio::test]
async fn services_claims_logs_and_exec_find_our_pods() {
    let scene = scene(json!({})).await;
    let _syncer = scene.sidecar().await.start().await;

    scene.run_pod("web").await;
    scene.service_selects("web").await;
    scene.logs_and_exec_reach("web").await;
    scene.doctor_passes().await;

    let long = "a-name-that-is-too-long-for-the-host-once-vcluster-has-added-to-it";
    let in_shop_namespace = json!({"metadata": {"namespace": "shop"}});
    scene
        .tenant
        .create(&merged(object::pod(long), &in_shop_namespace))
        .await;
    scene
        .tenant
        .until(&in_shop(&format!("pods/{long}")), "runs", |pod| {
            phase(pod) == "Running"
        })
        .await;
    scene.logs_and_exec_reach(long).await;

    let dns = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";
    scene
        .tenant
        .until(dns, "is ready", |dns| dns["status"]["readyReplicas"] == 1)
        .await;

    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": "data", "namespace": "shop"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    scene.tenant.create(&claim).await;
    let data = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let volume = json!({"spec": {"volumes": [data]}});
    scene
        .tenant
        .create(&merged(
            merged(object::pod("db"), &in_shop_namespace),
            &volume,
        ))
        .await;
    let db = scene.host.until(&host_pod("db"), "exists", |_| true).await;
    let claim = host_name("data", "shop", "vc");
    assert_eq!(
        db["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"],
        claim
    );
    scene
        .host
        .get(&on_host(&format!("persistentvolumeclaims/{claim}")))
        .await;
}

#[tokio::test]
async fn neither_touches_what_is_the_others_even_when_vcluster_restarts() {
    let scene = scene(json!({"nodes": {"testNodeGrace": "1h"}})).await;
    let syncer = scene.sidecar().await.start().await;
    let web = scene.run_pod("web").await;
    let mut lasting = vec![scene.tenant.get("/api/v1/nodes/node-a").await];
    for object in conformance_objects("abcde") {
        lasting.push(scene.tenant.create(&object).await);
    }

    scene.vcluster.stop();
    syncer.unready("virtual").await;
    scene.vcluster.restart().await.unwrap();
    syncer.ready().await;

    // Now vcluster copies what the pod mounts as well, and its events.
    let theirs = ["configmaps", "secrets"].map(|kind| on_host(&format!("{kind}/{}", name(&web))));
    scene.mounts_stay_current("web").await;
    scene.status_flows("web").await;
    for copy in &theirs {
        scene.host.until(copy, "exists", |_| true).await;
    }
    scene.run_pod("later").await;
    let scheduled = in_shop("events?fieldSelector=involvedObject.name=web,reason=Scheduled");
    assert_eq!(scene.tenant.list(&scheduled).await.len(), 1);

    for object in &lasting {
        assert_eq!(uid(&scene.tenant.get(&path(object)).await), uid(object));
    }
    let ours = scene.copies("web").await;
    let [on_host, in_tenant] = scene.writes(false);
    let is_to = |write: &e2e::Request, paths: &[String]| {
        paths
            .iter()
            .any(|path| path.ends_with(&format!("{}/{}", write.resource, write.name)))
    };
    assert!(on_host.iter().any(|write| is_to(write, &theirs)));
    for write in on_host {
        assert!(
            !write.resource.starts_with("pods") && !is_to(&write, &ours),
            "vcluster: {write}"
        );
    }
    for write in in_tenant {
        let is_ours = ["pods", "nodes", "csinodes"]
            .iter()
            .any(|kind| write.resource.starts_with(kind));
        assert!(!is_ours, "vcluster: {write}");
    }
    let [on_host, _] = scene.writes(true);
    assert!(on_host.iter().any(|write| is_to(write, &ours)));
    for write in on_host {
        assert!(!is_to(&write, &theirs), "the syncer: {write}");
    }
}
