//! What vcluster made comes to no harm between the two syncers.

use e2e::object::{self, merged, name, path, text, uid};
use e2e::{Migration, Stage, eventually};
use reqwest::Method;
use serde_json::{Value, json};

use super::{mounting, on_host, secret};
use crate::vcluster_hold::set_config;

#[tokio::test]
async fn only_the_syncer_can_delete_one_of_vclusters_nodes_until_a_minute_after_its_adoption() {
    let pair = e2e::Pair::of_this_run().await.unwrap();
    let stage = Stage::without_nodes(pair.into()).await;
    stage.kubelet().add_node("used").await;
    let api = stage.virtual_cluster();
    let values = Migration::of(&"{}", "a:1", &[])
        .unwrap()
        .values(Migration::THEIRS);
    api.create(
        &serde_saphyr::from_str(text(
            &values["experimental"]["deploy"]["vcluster"]["manifests"],
        ))
        .unwrap(),
    )
    .await;
    let node = async |name, labels: Value| {
        api.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}})).await
    };
    let used = node(
        "used",
        json!({"vcluster.loft.sh/fake-node": "true", "rack": "own"}),
    )
    .await;
    let gone = node("gone", json!({"vcluster.loft.sh/fake-node": "true"})).await;
    let real = node("real", json!({"vcluster.loft.sh/managed-by": "vc"})).await;
    let own = node("own", Value::Null).await;
    let may_delete = async |node: &Value| {
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "dryRun": ["All"]});
        api.send(Method::DELETE, &path(node), "application/json", &options)
            .await
            .is_ok()
    };
    eventually("the webhook is in force", async || {
        (!may_delete(&used).await).then_some(())
    })
    .await;
    assert!(!may_delete(&real).await && may_delete(&own).await);

    stage.launch().flags(&["--node-mode=all"]).start().await;

    api.until_gone(&path(&gone)).await;
    let is_adopted =
        |node: &Value| node["metadata"]["labels"]["vcluster.loft.sh/controlled-by"] == "pod-syncer";
    let adopted = api.until(&path(&used), "is adopted", is_adopted).await;
    assert_eq!(
        (uid(&adopted), &adopted["metadata"]["labels"]["rack"]),
        (uid(&used), &json!("own"))
    );
    assert!(!may_delete(&used).await, "vcluster's request may be late");

    let earlier = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(55);
    let mark = json!({"metadata": {"annotations": {"pod-syncer/adopted-at": earlier}}});
    api.patch(&path(&used), &mark).await;
    eventually("the tenant may delete it", async || {
        may_delete(&used).await.then_some(())
    })
    .await;
}

#[tokio::test]
async fn writes_wait_until_the_last_replica_from_before_the_switch_has_gone() {
    let stage = Stage::exclusive().await;
    let values = Migration::of(&"{}", "a:1", &[])
        .unwrap()
        .values(Migration::THEIRS);
    let replica = async |name, annotations: &Value| {
        let metadata =
            json!({"labels": {"app": "vcluster", "release": "vc"}, "annotations": annotations});
        on_host(
            &stage,
            "Pod",
            name,
            merged(object::pod(name), &json!({"metadata": metadata})),
        )
        .await
    };
    let old = replica("vc-0", &Value::Null).await;
    replica(
        "vc-1",
        &values["controlPlane"]["statefulSet"]["pods"]["annotations"],
    )
    .await;
    set_config(&stage, &values.to_string()).await;
    let pod = stage.tenant().await.pod("web").await;

    let syncer = stage.launch().spawn();

    syncer
        .unready("vcluster's pod vc-0 is from before the switch")
        .await;
    let writes = stage.writes_but_hold_events();
    assert!(writes.is_empty(), "{writes:#?}");
    stage.host().delete(&path(&old)).await;
    pod.runs().await;
}

#[tokio::test]
async fn what_a_pod_of_vclusters_mounts_is_copied_only_for_a_debug_container_or_a_new_pod() {
    let stage = Stage::exclusive().await;
    let tenant = stage.tenant().await;
    tenant.create_object(secret("key")).await;
    let old = tenant.pod_with("old", mounting("key")).await;
    let marks = json!({"metadata": {
        "labels": {"vcluster.loft.sh/managed-by": "vc"},
        "annotations": {
            "vcluster.loft.sh/object-name": "old",
            "vcluster.loft.sh/object-namespace": tenant.namespace(),
            "vcluster.loft.sh/object-uid": old.uid(),
        },
    }});
    let host_name = tenant.host_name("old");
    let theirs = merged(
        merged(object::pod(&host_name), &marks),
        &mounting(&tenant.host_name("key")),
    );
    on_host(&stage, "Pod", &host_name, theirs).await;
    let all = stage.host_path("secrets?labelSelector=pod-syncer/owner");
    let copies = async || {
        stage
            .host()
            .list(&all)
            .await
            .iter()
            .filter(|it| name(it).starts_with("key-"))
            .count()
    };

    stage.launch().start().await;

    old.runs().await;
    tenant.comes_to_rest().await;
    assert_eq!(copies().await, 0);
    let new = tenant.pod_with("new", mounting("key")).await;
    new.runs().await;
    assert_eq!(copies().await, 1);
    new.delete().await;
    eventually("the copy has gone", async || {
        (copies().await == 0).then_some(())
    })
    .await;

    let debugger =
        json!({"name": "debug", "image": "app:1", "envFrom": [{"secretRef": {"name": "key"}}]});
    let debug = json!({"spec": {"ephemeralContainers": [debugger]}});
    tenant
        .api()
        .strategic_patch(&format!("{}/ephemeralcontainers", old.path()), &debug)
        .await;
    old.host_until("has the debug container", |pod| {
        pod["spec"]["ephemeralContainers"].is_array()
    })
    .await;
    tenant.comes_to_rest().await;
    assert_eq!(copies().await, 1);
}
