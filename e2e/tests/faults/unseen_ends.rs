//! What happens while the syncer cannot look: host pods end and go, or the tenant makes a node.

use e2e::object::{exit_code, holds, is_terminating, phase, text};
use e2e::proxy::{Call, Fault};
use e2e::{ControlPlane, PlaneOptions, Pod, Request, Stage, Tenant, Version};
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::json;

use crate::wire::Wire;

async fn running_pods(tenant: &Tenant, prefix: &str, count: usize) -> Vec<Pod> {
    join_all((0..count).map(async |n| tenant.running_pod(&format!("{prefix}-{n}")).await)).await
}

/// The even ones succeed, and the odd ones fail with a code of their own.
fn outcome(n: usize) -> (&'static str, Option<i64>) {
    [("Succeeded", Some(0)), ("Failed", n.try_into().ok())][n % 2]
}

async fn end_and_are_evicted(tenant: &Tenant, pods: &[Pod]) {
    join_all(pods.iter().enumerate().map(async |(n, pod)| {
        pod.exit(outcome(n).1.unwrap().try_into().unwrap()).await;
        pod.evict_on_host().await;
        tenant.host().until_gone(&pod.host_path()).await;
    }))
    .await;
}

async fn keep_their_outcomes(pods: &[Pod]) {
    for (n, pod) in pods.iter().enumerate() {
        let last = pod.goes().await;
        assert_eq!((phase(&last), exit_code(&last)), outcome(n), "{last}");
        assert!(!holds(&last, "DisruptionTarget"), "{last}");
    }
}

/// The syncer's lists and watches of host pods since then.
fn searches(stage: &Stage, since: Timestamp) -> usize {
    let is_search = |it: &&Request| it.resource == "pods" && ["list", "watch"].contains(&&*it.verb);
    let requests = stage.host_requests();
    let searches = requests.iter().filter(is_search);
    searches.filter(|it| it.at > since).count()
}

/// Has a pod run on the host, though no write of the syncer's reaches it in the virtual cluster.
async fn runs_unmirrored(tenant: &Tenant, wire: &Wire, name: &str) -> Pod {
    (wire.tenant)
        .inject(|call| (call.is_write() && call.path.contains("/pods/")).then_some(Fault::Close));
    let pod = tenant.pod(name).await;
    pod.host_until("runs", |it| phase(it) == "Running").await;
    assert!(pod.get().await["metadata"]["annotations"].is_null());
    pod
}

#[tokio::test]
async fn a_hundred_pods_cost_a_few_requests_while_the_watch_cache_has_their_ends() {
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let mut pods = running_pods(&tenant, "worker", 100).await;
    pods.push(runs_unmirrored(&tenant, &wire, "unmirrored").await);
    syncer.kill();
    wire.heal();
    end_and_are_evicted(&tenant, &pods).await;

    let restarted = Timestamp::now();
    syncer.restart().await;

    keep_their_outcomes(&pods).await;
    assert!(pods.iter().all(|pod| pod.host_pod_count() == 1));
    let searches = searches(&stage, restarted);
    println!("101 pods took {searches} lists and watches");
    assert!(searches < 100, "{searches}");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_search_that_hangs_delays_no_other_pod() {
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let (pods, other) = (
        running_pods(&tenant, "worker", 10).await,
        tenant.running_pod("other").await,
    );
    syncer.kill();
    end_and_are_evicted(&tenant, &pods).await;

    let is_search =
        |call: &Call| call.path.ends_with("/pods") && call.query.contains("fieldSelector");
    (wire.host).inject(move |call| is_search(call).then_some(Fault::Hang));
    syncer.restart().await;
    e2e::eventually("the search has begun", async || {
        wire.host.calls(is_search).pop()
    })
    .await;
    other.exit(0).await;
    other.finishes().await;
    tenant.running_pod("new").await;

    assert_eq!(phase(&pods[0].get().await), "Running");
    wire.heal();
    wire.host.cut_connections();
    keep_their_outcomes(&pods).await;
}

async fn restart_api_server(host: &ControlPlane) {
    host.stop_api_server();
    host.start_api_server().await.unwrap();
}

/// A restart empties the server's watch cache, so the outcomes have to come from etcd.
#[tokio::test]
async fn outcomes_outlive_a_restart_of_the_hosts_api_server_until_etcd_is_compacted() {
    let host = PlaneOptions::host(Version::host());
    let stage = Stage::own(host, PlaneOptions::tenant(Version::tenant())).await;
    let (wire, launch) = Wire::tap(&stage).await;
    let syncer = launch.start().await;
    let tenant = stage.tenant().await;
    let forgotten = running_pods(&tenant, "forgotten", 1).await;
    let watched = running_pods(&tenant, "watched", 4).await;
    let mut pods = running_pods(&tenant, "older-than-the-history", 4).await;

    // The syncer is up, and has yet to come back to the host.
    wire.host.inject(|_| Some(Fault::Close));
    wire.host.cut_connections();
    end_and_are_evicted(&tenant, &forgotten).await;
    stage.host().compact_etcd().await;
    end_and_are_evicted(&tenant, &watched).await;
    restart_api_server(stage.host()).await;
    wire.heal();

    keep_their_outcomes(&watched).await;
    let lost = forgotten[0].goes().await;
    assert!(holds(&lost, "DisruptionTarget"), "{lost}");
    assert!(text(&lost["status"]["message"]).contains("outcome is unknown"));
    let made_up = syncer.metric("pod_syncer_synthesised_failures_total", &[]);
    assert_eq!(made_up.await, 1.0);

    // The syncer is down, and so knows no revision at which these pods were there.
    pods.extend(running_pods(&tenant, "young", 95).await);
    pods.push(runs_unmirrored(&tenant, &wire, "unmirrored").await);
    syncer.kill();
    wire.heal();
    end_and_are_evicted(&tenant, &pods).await;
    restart_api_server(stage.host()).await;
    let restarted = Timestamp::now();
    syncer.restart().await;

    keep_their_outcomes(&pods).await;
    assert!(pods.iter().all(|pod| pod.host_pod_count() == 1));
    let searches = searches(&stage, restarted);
    println!("100 pods took {searches} lists and watches");
    assert!(searches < 1000, "{searches}");
}

#[tokio::test]
async fn a_deleted_pod_is_left_to_the_kubelet_of_a_node_that_no_watch_has_shown() {
    let stage = Stage::exclusive().await;
    let (wire, launch) = Wire::tap(&stage).await;
    launch.start().await;
    let tenant = stage.tenant().await;
    let is_watch = |call: &Call| call.path == "/api/v1/nodes" && call.query.contains("watch=");
    (wire.tenant).inject(move |call| is_watch(call).then_some(Fault::Close));
    wire.tenant.cut_connections();
    tenant.syncer().unready("virtual: ").await;

    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "own"}});
    tenant.api().create(&node).await;
    let on = |node: &str| json!({"spec": {"nodeName": node}});
    let theirs = tenant.pod_with("theirs", on("own")).await;
    let nobodys = tenant.pod_with("nobodys", on("missing")).await;
    theirs.delete().await;
    nobodys.delete().await;

    assert_eq!(phase(&nobodys.goes().await), "Failed");
    wire.heal();
    tenant.comes_to_rest().await;
    assert!(theirs.states().iter().all(|it| phase(it) == "Pending"));
    assert!(is_terminating(&theirs.get().await));
}
