//! An empty or a wrong cluster looks like one whose pods were all deleted, and must not be believed.

use std::time::Duration;

use e2e::object::{holds, is_terminating, phase, text, uid};
use e2e::proxy::Fault;
use e2e::{ControlPlane, Kubeconfig, PlaneOptions, Stage, Syncer, Tenant, Version, eventually};
use jiff::Timestamp;
use serde_json::json;

use crate::calm::{A_WHILE, stays_calm};
use crate::cast::{Cast, assert_unharmed};
use crate::wire::Wire;

const FLAG: &str = "--accept-pairing";
const HELD: &str = "reason=WritesHeld";

/// Like vcluster's own kubeconfig: no permission stops it, and it outlives the data in etcd.
fn all_powerful(stage: &Stage, plane: &ControlPlane) -> Kubeconfig {
    let lifetime = Duration::from_secs(3600);
    plane.certified_user(&stage.syncer_user(), "system:masters", lifetime)
}

/// Asserts that the syncer has written nothing `since` but the events that say why. Returns the flag's value.
async fn holds_its_writes(stage: &Stage, syncer: &Syncer, since: Timestamp, why: &str) -> String {
    let line = syncer.unready(FLAG).await;
    assert!(
        line.starts_with("pairing: ") && line.contains(why),
        "{line}"
    );
    let token = line.rsplit(' ').next().unwrap();
    syncer.logs(&format!("{FLAG} {token}")).await;
    let metrics = syncer.metrics().await;
    let failing = metrics.sum("pod_syncer_check_failing", &[("check", "pairing")]);
    assert_eq!(failing, 1.0);

    stays_calm(syncer, A_WHILE).await;
    let told = eventually("the operator has an event", async || {
        let namespace = &syncer.launch().host_namespace;
        let events = format!("/api/v1/namespaces/{namespace}/events?fieldSelector={HELD}");
        stage.host().list(&events).await.pop()
    });
    assert!(text(&told.await["message"]).contains("check pairing"));
    for plane in [stage.host(), stage.virtual_cluster()] {
        let events = (plane.list(&format!("/api/v1/events?fieldSelector={HELD}"))).await;
        assert!(!json!(events).to_string().contains(token), "{events:#?}");
    }
    let mut writes = stage.writes_but_hold_events();
    writes.retain(|write| write.at > since);
    assert!(writes.is_empty(), "{writes:#?}");
    token.into()
}

#[tokio::test]
async fn the_virtual_cluster_loses_its_etcd() {
    let stage = Stage::own(
        PlaneOptions::host(Version::host()),
        PlaneOptions::tenant(Version::tenant()),
    )
    .await;
    let mut launch = stage.launch();
    launch.tenant = all_powerful(&stage, stage.virtual_cluster());
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let pod = tenant.running_pod("web").await;
    tenant.comes_to_rest().await;
    let (on_host, lost) = (pod.on_host().await, Timestamp::now());

    stage.virtual_cluster().lose_etcd().await.unwrap();

    let why = "its etcd was lost";
    let token = holds_its_writes(&stage, &syncer, lost, why).await;
    // The controller that publishes the cluster's certificate still remembers the old data.
    let no_token = json!({"spec": {"automountServiceAccountToken": false}});
    let waiting = stage.tenant().await.pod_with("web", no_token).await;
    let event = waiting.event("WritesHeld").await;
    assert!(text(&event["message"]).contains("cannot confirm that this is the cluster"));
    assert!(!event.to_string().contains(stage.host_namespace()));
    // A new process remembers nothing, and a token of another pair opens nothing.
    syncer.respawn(&[FLAG, "0123456789ab"]);
    assert_eq!(holds_its_writes(&stage, &syncer, lost, why).await, token);
    let now = pod.on_host().await;
    assert!(uid(&now) == uid(&on_host) && !is_terminating(&now), "{now}");

    syncer.respawn(&[FLAG, &token]);
    pod.goes_from_host().await;
    waiting.runs().await;
    syncer.restart().await;
}

/// The likeliest mix-up, and the worst: the virtual kubeconfig leads to the host.
#[tokio::test]
async fn the_kubeconfig_is_replaced_with_another_clusters() {
    let stage = &Stage::exclusive().await;
    let (wire, launch) = Wire::tap(stage).await;
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let mut cast = Cast::running(&tenant).await;
    // Its watches are open, and it has writes to try again, which must not go to the wrong cluster.
    wire.tenant
        .inject(|call| call.is_write().then_some(Fault::Fail(500)));
    cast.change_on_host().await;
    tenant.is_quiet().await;
    let mixed_up = Timestamp::now();

    all_powerful(stage, stage.host()).write(&syncer.launch().file("virtual.kubeconfig"));
    syncer.unready(FLAG).await;
    cast.change_in_virtual_cluster().await;

    let why = "the kubeconfig is another's";
    holds_its_writes(stage, &syncer, mixed_up, why).await;
    wire.heal();
    syncer.launch().write_kubeconfigs();
    cast.catches_up().await;
}

#[tokio::test]
async fn the_host_namespace_is_the_wrong_one() {
    let tenant = Tenant::alone(&[]).await;
    let stage = tenant.stage();
    let pod = tenant.running_pod("web").await;
    tenant.syncer().stop().await;
    let mixed_up = Timestamp::now();
    let mut launch = stage.launch();
    launch.host = all_powerful(stage, stage.host());
    launch.host_namespace += "-other";
    stage.host().create_namespace(&launch.host_namespace).await;

    let syncer = launch.spawn();

    let token = holds_its_writes(stage, &syncer, mixed_up, stage.host_namespace()).await;
    assert_unharmed(&pod).await;
    syncer.respawn(&[FLAG, &token]);
    let last = pod.goes().await;
    assert!(phase(&last) == "Failed" && holds(&last, "DisruptionTarget"));
}

/// As at a switch from vcluster: pods run on both sides, and neither has a record.
#[tokio::test]
async fn the_very_first_start_has_the_wrong_cluster_or_namespace() {
    let tenant = Tenant::alone(&[]).await;
    let stage = tenant.stage();
    let pod = tenant.running_pod("web").await;
    tenant.syncer().stop().await;
    let on_host = stage.host_path("configmaps/pod-syncer-vc");
    let in_virtual = "/api/v1/namespaces/kube-system/configmaps/pod-syncer";
    assert!(stage.host().delete(&on_host).await && tenant.api().delete(in_virtual).await);
    let before = stage.writes_but_hold_events().len();

    let mut wrong_cluster = stage.launch();
    wrong_cluster.tenant = all_powerful(stage, stage.host());
    let mut wrong_namespace = stage.launch();
    wrong_namespace.host = all_powerful(stage, stage.host());
    wrong_namespace.host_namespace += "-other";
    (stage.host())
        .create_namespace(&wrong_namespace.host_namespace)
        .await;
    for launch in [wrong_cluster, wrong_namespace] {
        let syncer = launch.spawn();
        assert!(syncer.unready(FLAG).await.contains("no pod in common"));
        syncer.stop().await;
    }

    assert_eq!(stage.writes_but_hold_events().len(), before);
    stage.launch().start().await;
    assert_unharmed(&pod).await;
}
