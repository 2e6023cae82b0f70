//! A vcluster with no persistent store is a new cluster after each restart.

use std::time::Duration;

use e2e::object::uid;
use e2e::{ControlPlane, Migration, Permissions, PlaneOptions, Stage, Version};
use serde_json::json;

use crate::doctor::Report;
use crate::vcluster_hold::set_config;

const NO_STORE: &str = "
    controlPlane: {statefulSet: {persistence: {volumeClaim: {enabled: false}}}}
    networking: {advanced: {proxyKubelets: {byHostname: false, byIP: false}}}";

#[tokio::test]
async fn what_migrate_writes_pairs_with_each_new_cluster_but_not_with_anothers() {
    let [host, tenant] = [Version::host(), Version::tenant()];
    let stage = Stage::own(PlaneOptions::host(host), PlaneOptions::tenant(tenant)).await;
    stage.grant(&Permissions::of_this_run().with_leases()).await;
    let values = Migration::of(&NO_STORE, "a:1", &[]).unwrap();
    let values = values.values(Migration::THEIRS);
    set_config(&stage, &values.to_string()).await;
    // Like vcluster's own kubeconfig, it outlives the data in etcd.
    let admin = |plane: &ControlPlane| {
        plane.certified_user("syncer", "system:masters", Duration::from_hours(1))
    };
    let sidecar = || {
        let container = &values["controlPlane"]["statefulSet"]["sidecarContainers"][0];
        let mut launch = stage.launch().env_of(container);
        launch.tenant = admin(stage.virtual_cluster());
        launch
    };
    let by_default = stage.launch();
    by_default.write_kubeconfigs();
    let report = Report::of(&by_default, &[]).await;
    let fix = &report.finding("controlPlane.backingStore", "fail")["fix"];
    assert_eq!(fix, "Give --accept-new-cluster");
    // The controller that publishes the cluster's certificate outlives the data, as vcluster's does not.
    let run_web = async || {
        let tenant = stage.tenant_named("shop").await;
        let no_token = json!({"spec": {"automountServiceAccountToken": false}});
        let pod = tenant.pod_with("web", no_token).await;
        pod.runs().await;
        pod.on_host().await
    };
    let mut syncer = sidecar().start().await;
    let mut before = run_web().await;

    // A sidecar restarts with the cluster, and a standalone syncer outlives it.
    for is_sidecar in [true, false] {
        if is_sidecar {
            syncer.stop().await;
        }
        stage.virtual_cluster().lose_etcd().await.unwrap();
        if is_sidecar {
            syncer = sidecar().start().await;
        }
        let now = run_web().await;
        assert_ne!(uid(&now), uid(&before));
        before = now;
    }

    syncer.stop().await;
    let mut another_name = sidecar();
    another_name.name = "other".into();
    let mut the_host_itself = sidecar();
    the_host_itself.tenant = admin(stage.host());
    for (launch, why) in [
        (another_name, "another host namespace or name"),
        (the_host_itself, "the kubeconfig is another's"),
    ] {
        launch.spawn().unready(why).await;
    }
    let host_pods = stage.host().list(&stage.host_path("pods")).await;
    assert_eq!(Vec::from_iter(host_pods.iter().map(uid)), [uid(&before)]);
}
