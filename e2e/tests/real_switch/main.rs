//! vcluster's own chart on the real node, switched by `migrate`, upgraded, and switched back.
//!
//! Run `cargo real-switch [FILTER]`. docs/contributing/vcluster.md says what it needs.

mod recovery;
mod site;
mod workloads;

use std::time::Duration;

use e2e::object::{items, merged};
use e2e::real_node::{BareNode, RealNode};
use e2e::{Migration, PATIENCE, eventually, eventually_within};
use serde_json::{Value, json};

use self::site::Site;
use self::workloads::Workloads;

const IMAGE: &str = "docker.io/library/syncer:1";
const NEXT_IMAGE: &str = "docker.io/library/syncer:2";

/// From a switch that is complete: an upgrade, and the way back.
async fn works_upgrades_and_goes_back(
    site: &Site,
    migration: &Migration,
    workloads: &Workloads<'_>,
) {
    site.is_switched().await;
    workloads.work("first").await;
    workloads.add_client("second").await;
    workloads.work("second").await;
    workloads.knows_its_name("second").await;
    if migration.values(Migration::OURS)["nodes"]["kubeletProxy"]["byIP"] == true {
        workloads.scrape_the_kubelet("second").await;
    }
    site.doctor_passes().await;
    workloads.are_undisturbed().await;

    BareNode::pull_syncer(NEXT_IMAGE).unwrap();
    migration.upgrade(NEXT_IMAGE, &[]).unwrap();
    site.apply_ours(migration).await;
    site.apply_theirs(migration).await;
    site.is_switched().await;
    assert_eq!(site.syncer_images().await, [NEXT_IMAGE]);
    workloads.add_client("third").await;
    workloads.work("third").await;
    workloads.are_undisturbed().await;

    site.roll_back().await;
    let to_restart = site.pods_to_restart().await;
    // One story has added a client of its own since the switch.
    let usual = to_restart.iter().filter(|pod| *pod != "private");
    assert_eq!(Vec::from_iter(usual), ["second", "third"]);
    workloads.add_client("fourth").await;
    workloads.work("fourth").await;
    workloads.work("third").await;
    workloads.work("first").await;
    workloads.are_undisturbed().await;

    for pod in &to_restart {
        let delete = ["-nshop", "delete", "--ignore-not-found", "pod", pod];
        site.tenant(&delete, b"").await;
    }
    let is_done = async || site.pods_to_restart().await.is_empty().then_some(());
    eventually("nothing of the syncer's is left", is_done).await;
    workloads.work("fourth").await;
}

async fn switches_with_our_file_first(site: &Site, flags: &[&str]) {
    let workloads = Workloads::start(site).await;
    BareNode::pull_syncer(IMAGE).unwrap();
    let migration = Migration::of(&site.values, IMAGE, flags).unwrap();
    site.doctor_expects_no_harm(&migration).await;

    site.apply_ours(&migration).await;
    site.apply_theirs(&migration).await;

    works_upgrades_and_goes_back(site, &migration, &workloads).await;
}

#[tokio::test]
async fn default_values_with_vclusters_file_first_and_a_slow_pull() {
    let (image, pull) = ("docker.io/library/syncer:slow", Duration::from_mins(2));
    let site = Site::install(json!({})).await;
    let workloads = Workloads::start(&site).await;
    let migration = Migration::of(&site.values, image, &["--image-pull-secret=ours"]).unwrap();
    site.doctor_expects_no_harm(&migration).await;

    site.apply_theirs(&migration).await;
    let tried = async || {
        site.vcluster_log()
            .await
            .contains("keep-nodes.pod-syncer.invalid")
            .then_some(())
    };
    eventually_within(3 * PATIENCE, "vcluster has tried to delete its node", tried).await;
    tokio::time::sleep(pull).await;
    BareNode::pull_syncer(image).unwrap();
    site.has_rolled_out().await;
    site.apply_ours(&migration).await;

    site.is_switched().await;
    workloads.add_client("private").await;
    for pod in site.host_pods("").await {
        let has_secret = items(&pod["spec"]["imagePullSecrets"]).contains(&json!({"name": "ours"}));
        assert_eq!(
            has_secret,
            pod["metadata"]["labels"]["app"] == "vcluster",
            "{pod}"
        );
    }
    works_upgrades_and_goes_back(&site, &migration, &workloads).await;
}

#[tokio::test]
async fn a_tainted_pool() {
    let tolerations = json!([{"key": "pool", "operator": "Exists"}]);
    let site = Site::prepare().await;
    let node = format!("/api/v1/nodes/{}", RealNode::NAME);
    let dns = "/api/v1/namespaces/kube-system/pods/coredns";
    let tolerate = |pod: &mut Value| {
        pod["spec"]["tolerations"] = [items(&pod["spec"]["tolerations"]), items(&tolerations)]
            .concat()
            .into()
    };
    site.host.update(dns, tolerate).await;
    let taints = ["NoSchedule", "NoExecute"]
        .map(|effect| json!({"key": "pool", "value": "shop", "effect": effect}));
    let pool = json!({"metadata": {"labels": {"pool": "shop"}}, "spec": {"taints": taints}});
    site.host.patch(&node, &pool).await;
    let site = site
        .with(json!({
            "sync": {
                "toHost": {"pods": {"enforceTolerations": ["pool=shop:NoSchedule", "pool=shop:NoExecute"]}},
                "fromHost": {"nodes": {"enabled": true, "selector": {"labels": {"pool": "shop"}}}},
            },
            "controlPlane": {"statefulSet": {"scheduling": {"tolerations": tolerations}}},
        }))
        .await;

    switches_with_our_file_first(&site, &[]).await;
}

#[tokio::test]
async fn the_conformance_values() {
    let site = Site::install(e2e::vcluster::conformance_values().unwrap()).await;
    switches_with_our_file_first(&site, &[]).await;
}

#[tokio::test]
async fn two_replicas() {
    let replicas = json!({"statefulSet": {"highAvailability": {"replicas": 2}}});
    let etcd = json!({"backingStore": {"etcd": {"deploy": {"enabled": true}}}});
    let site = Site::install(json!({"controlPlane": merged(replicas, &etcd)})).await;
    switches_with_our_file_first(&site, &[]).await;
}

#[tokio::test]
async fn standalone() {
    let site = Site::install(json!({})).await;
    switches_with_our_file_first(&site, &["--mode=standalone"]).await;
}

#[tokio::test]
async fn an_uninstall_leaves_nothing_and_the_name_can_be_used_again() {
    let site = Site::prepare().await.for_values(json!({}));
    BareNode::pull_syncer(IMAGE).unwrap();
    let migration = Migration::of(&site.values, IMAGE, &[]).unwrap();
    site.apply_ours(&migration).await;

    for _ in 0..2 {
        site.add_volume().await;
        site.apply_theirs(&migration).await;
        site.is_switched().await;
        Workloads::start(&site).await.work("first").await;

        site.uninstall_vcluster().await;
    }
}
