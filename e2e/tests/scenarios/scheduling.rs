//! Where pods go: by the host's scheduler, steered by the tenant's nodes, or by the tenant's own.

use std::sync::Arc;

use e2e::object::{self, condition, merged, phase, text, uid};
use e2e::{Permissions, PlaneOptions, Scheduling, Stage, Tenant, Version, eventually, script};
use serde_json::{Value, json};

const VIRTUAL: [&str; 2] = ["--scheduler=virtual", "--node-mode=all"];

fn stories(stage: &Stage) -> Scheduling<'_> {
    Scheduling {
        tenant: stage.virtual_cluster(),
        host: stage.host(),
        host_namespace: stage.host_namespace(),
    }
}

/// With a real scheduler on each side, and no syncer yet.
async fn with_two_schedulers() -> Arc<Stage> {
    let mut tenant = PlaneOptions::tenant(Version::tenant());
    tenant.scheduler = true;
    let stage = Stage::own(PlaneOptions::host(Version::host()), tenant).await;
    stage.grant(&Permissions::least().with_neighbours()).await;
    stage
}

fn replicas(name: &str, template: Value) -> Value {
    let labels = json!({"app": name});
    let plain = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}});
    let spec = json!({"selector": {"matchLabels": labels}, "template": merged(plain, &template)});
    json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": name}, "spec": spec})
}

#[tokio::test]
async fn with_the_hosts_scheduler_the_tenants_nodes_steer_its_pods() {
    let tenant = Tenant::alone(&["--node-mode=all"]).await;

    stories(tenant.stage())
        .the_tenants_nodes_steer_its_pods()
        .await;

    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_cordon_outlasts_its_nodes_pods_and_a_restart_and_binds_nobody_else() {
    let tenant = Tenant::alone(&["--node-linger=0s"]).await;
    let (api, node) = (tenant.api(), "/api/v1/nodes/node-a");
    let there = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-a"}}});
    let first = tenant.pod_with("first", there.clone()).await;
    first.runs().await;
    api.patch(node, &json!({"spec": {"unschedulable": true}}))
        .await;

    first.evict().await;
    first.goes().await;
    tenant.syncer().restart().await;

    let second = tenant.pod_with("second", there.clone()).await;
    let is_unschedulable =
        |pod: &Value| condition(pod, "PodScheduled")["reason"] == "Unschedulable";
    second.until("is unschedulable", is_unschedulable).await;
    let namespace = json!({"metadata": {"namespace": tenant.stage().host_namespace()}});
    let neighbour = merged(merged(object::pod("neighbour"), &there), &namespace);
    let neighbour = object::path(&tenant.host().create(&neighbour).await);
    tenant
        .host()
        .until(&neighbour, "runs", |pod| phase(pod) == "Running")
        .await;
    tenant.comes_to_rest().await;

    api.patch(node, &json!({"spec": {"unschedulable": null}}))
        .await;
    let running = second.runs().await;
    assert!(running["metadata"]["annotations"]["pod-syncer/replacing"].is_null());
    let ran: Vec<_> = second.host_states();
    let mut ran = ran.iter().filter(|pod| pod["spec"]["nodeName"].is_string());
    let only = uid(ran.next().unwrap());
    assert!(second.host_pod_count() == 2 && ran.all(|pod| uid(pod) == only));
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_virtual_scheduler_places_and_preempts() {
    let stage = with_two_schedulers().await;
    // One story is about host ports.
    let privileged = ["--pod-security=privileged"];
    (stage.launch().flags(&VIRTUAL).flags(&privileged).start()).await;

    stories(&stage).the_tenants_nodes_steer_its_pods().await;
    stories(&stage).the_tenants_scheduler_decides().await;

    stage.tenant().await.comes_to_rest().await;
    let mut creates = stage.host_requests();
    creates.retain(|request| {
        request.resource == "pods/binding" || request.resource == "nodes" && request.is_write()
    });
    assert!(creates.is_empty(), "{creates:#?}");
}

#[tokio::test]
async fn a_virtual_scheduler_does_not_get_past_the_host() {
    let stage = with_two_schedulers().await;
    let switch = stage.launch().flags(&["--node-mode=all"]).start().await;
    let tenant = stage.tenant().await;
    let (api, host) = (tenant.api(), tenant.host());
    let one_way = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-b"}}});
    let earlier = tenant.pod_with("earlier", one_way).await;
    earlier.runs().await;
    switch.kill();
    let flags = [&VIRTUAL[..], &["--allow-scheduler=hosts"]].concat();
    stage.launch().flags(&flags).start().await;

    // The host's taint and cordon hold, whatever the tenant's copy of the node says.
    let (node, named) = (
        "/api/v1/nodes/node-a",
        json!({"spec": {"nodeName": "node-a"}}),
    );
    for (pod, closed, why) in [
        (
            "tainted",
            json!({"taints": [{"key": "theirs", "effect": "NoSchedule"}]}),
            "theirs:NoSchedule",
        ),
        ("cordoned", json!({"unschedulable": true}), "unschedulable"),
    ] {
        host.patch(node, &json!({"spec": closed})).await;
        let has_it = |node: &Value| merged(node["spec"].clone(), &closed) == node["spec"];
        api.until(node, "is closed", has_it).await;
        let pod = tenant.pod_with(pod, named.clone()).await;
        assert!(text(&pod.event("PodRefused").await["message"]).contains(why));
        assert_eq!(pod.host_pod_count(), 0);
        if why == "unschedulable" {
            let set = tenant
                .create_object(replicas("pinned", named.clone()))
                .await;
            let has_failed = |pod: &Value| phase(pod) == "Failed";
            let failed = tenant
                .history()
                .shows("the replica has failed", |it| has_failed(&it.object));
            assert_eq!(
                condition(&failed.await, "DisruptionTarget")["status"],
                "True"
            );
            api.delete(&object::path(&set)).await;
        }
        host.patch(
            node,
            &json!({"spec": {"taints": null, "unschedulable": null}}),
        )
        .await;
        pod.runs().await;
    }

    let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "own"}, "handler": "own"});
    api.create(&class).await;
    let pod = tenant
        .pod_with("in-class", json!({"spec": {"runtimeClassName": "own"}}))
        .await;
    assert!(text(&pod.event("PodRefused").await["message"]).contains("Runtime class"));
    assert!(pod.get().await["spec"]["nodeName"].is_string());

    let pod = tenant
        .pod_with("hosts", json!({"spec": {"schedulerName": "hosts"}}))
        .await;
    let on_host = pod.on_host().await;
    assert!(on_host["spec"]["nodeName"].is_null());
    let binding =
        json!({"metadata": {"name": object::name(&on_host)}, "target": {"name": "node-b"}});
    host.try_post(&format!("{}/binding", pod.host_path()), &binding)
        .await
        .unwrap();
    assert_eq!(pod.runs().await["spec"]["nodeName"], "node-b");

    // Each rejection doubles the pause, so the fifth pod is at least 1 + 2 + 4 + 8 s after the first.
    let rejected = json!({"metadata": {"annotations": {script::REJECTED: "OutOfcpu"}}, "spec": {"nodeName": "node-b"}});
    let set = tenant.create_object(replicas("rejected", rejected)).await;
    let is_rejected = |pod: &Value| pod["status"]["reason"] == "OutOfcpu" && phase(pod) == "Failed";
    let five = eventually("five pods have been rejected", async || {
        let mut pods = api.list(&tenant.path("pods")).await;
        pods.retain(is_rejected);
        (pods.len() >= 5).then_some(pods)
    });
    let five = five.await;
    let mut on_host = tenant.host_history().states(is_rejected);
    on_host.sort_by_key(object::created_at);
    let took = object::created_at(&on_host[on_host.len() - 1])
        .duration_since(object::created_at(&on_host[0]));
    assert!(took.as_secs() >= 14, "{} pods in {took}", five.len());
    api.delete(&object::path(&set)).await;

    assert_eq!(
        (earlier.host_pod_count(), phase(&earlier.get().await)),
        (1, "Running")
    );
    tenant.comes_to_rest().await;
}
