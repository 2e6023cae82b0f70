//! Mirrored nodes under Kubernetes' default controllers, which want a Lease of each.

use std::collections::BTreeSet;

use e2e::object::{condition, holds, text, uid};
use e2e::{Controllers, History, Permissions, PlaneOptions, Scope, Stage, Version, eventually};
use serde_json::{Value, json};

use super::{NODES, mirrored, node, running_pod_on, taint_keys};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

#[tokio::test]
async fn nodes_stay_ready_while_the_syncer_runs_and_recover_from_its_outage() {
    let mut default = PlaneOptions::tenant(Version::tenant());
    default.controllers = Some(Controllers::Default);
    default.controller_flags = vec!["--node-monitor-grace-period=15s".into()];
    let stage = Stage::own(PlaneOptions::host(Version::host()), default).await;
    let (api, host) = (stage.virtual_cluster(), stage.host());
    // As on a host of a hundred nodes. The virtual cluster's own controller wants 0.
    let ttl = json!({"metadata": {"annotations": {"node.alpha.kubernetes.io/ttl": "15"}}});
    host.patch(&node("node-a"), &ttl).await;
    let (nodes, leases) = (
        History::record(api, NODES).await,
        History::record(api, LEASES).await,
    );
    let syncer = stage
        .launch()
        .flags(&["--node-lease-interval=1s"])
        .start()
        .await;
    let tenant = stage.tenant().await;
    let pod = running_pod_on(&tenant, "web", "node-a").await;
    pod.is_ready().await;

    let outlast_the_grace = async || {
        let states = leases.states(|_| true);
        let times = states.iter().map(|lease| text(&lease["spec"]["renewTime"]));
        (BTreeSet::from_iter(times).len() > 25).then_some(())
    };
    eventually("the Lease has outlasted the grace", outlast_the_grace).await;

    tenant.comes_to_rest().await;
    assert_eq!(nodes.states(|node| !holds(node, "Ready")), [] as [Value; 0]);
    let lease = api.get(&format!("{LEASES}/node-a")).await;
    let shown = mirrored(&tenant, "node-a").await;
    assert_eq!(lease["metadata"]["ownerReferences"][0]["uid"], uid(&shown));

    syncer.kill();
    api.delete(&format!("{LEASES}/node-a")).await;
    let is_unknown = |node: &Value| condition(node, "Ready")["status"] == "Unknown";
    api.until(&node("node-a"), "is Unknown", is_unknown).await;
    pod.until("is unready", |pod| !holds(pod, "Ready")).await;
    syncer.restart().await;

    let is_well = |node: &Value| holds(node, "Ready") && taint_keys(node).is_empty();
    api.until(&node("node-a"), "is well again", is_well).await;
    pod.is_ready().await;
    tenant.comes_to_rest().await;
    assert_eq!(pod.host_pod_count(), 1);
}

#[tokio::test]
async fn without_the_permission_it_is_unready_and_does_all_else() {
    let stage = Stage::exclusive().await;
    let no_leases = Permissions::least().without(Scope::VirtualNodeLeases);
    stage.grant(&no_leases).await;
    let syncer = stage.launch().start().await;

    running_pod_on(&stage.tenant().await, "web", "node-a").await;

    syncer.unready("leases").await;
    let mut doctor = tokio::process::Command::from(syncer.launch().command("doctor"));
    let report = doctor.output().await.unwrap();
    let said = String::from_utf8_lossy(&report.stdout);
    assert!(
        !report.status.success() && said.contains("leases"),
        "{said}"
    );
}

#[tokio::test]
async fn they_can_be_switched_off() {
    let tenant = e2e::Tenant::alone(&["--node-lease-interval=0s"]).await;

    running_pod_on(&tenant, "web", "node-a").await;

    tenant.comes_to_rest().await;
    let mut requests = tenant.stage().virtual_requests();
    requests.retain(|request| request.resource == "leases");
    assert!(requests.is_empty(), "{requests:#?}");
}
