//! A plain pod group is gang-scheduled by the host's Kueue or Volcano, and no other tenant's pod joins it.
//!
//! Neither scheduler runs here. Each has a stand-in that does to pods what its source does, one round at a time.

use std::collections::BTreeMap;

use e2e::object::{self, condition, is_terminating, items, merged, name, phase, text};
use e2e::{PlaneOptions, Pod, Stage, Tenant, Version};
use serde_json::{Value, json};

use super::admission::{enact, in_force};
use super::is_warned;

const QUEUE: &str = "kueue.x-k8s.io/queue-name";
const GROUP: &str = "kueue.x-k8s.io/pod-group-name";
const COUNT: &str = "kueue.x-k8s.io/pod-group-total-count";
const MANAGED: &str = "kueue.x-k8s.io/managed";
const VOLCANO_GROUP: &str = "scheduling.k8s.io/group-name";
const VOLCANO_QUEUE: &str = "scheduling.volcano.sh/queue-name";

/// Returns the host namespace's pods by the value of that key, which is all that makes them a group.
async fn groups(stage: &Stage, map: &str, key: &str) -> BTreeMap<String, Vec<Value>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for pod in stage.host().list(&stage.host_path("pods")).await {
        if let Some(group) = pod["metadata"][map][key].as_str() {
            groups.entry(group.into()).or_default().push(pod);
        }
    }
    groups
}

fn is_gated(pod: &Value) -> bool {
    !items(&pod["spec"]["schedulingGates"]).is_empty()
}

/// Kueue's webhook gates each new pod that names a queue, and gives it a label and a finalizer.
async fn install_kueue(tenant: &Tenant) {
    let patch = format!(
        r#"'{QUEUE}' in object.metadata.labels ? [
            JSONPatch{{op: "add", path: "/metadata/labels/" + jsonpatch.escapeKey("{MANAGED}"), value: "true"}},
            JSONPatch{{op: "add", path: "/metadata/finalizers", value: ["{MANAGED}"]}},
            JSONPatch{{op: "add", path: "/spec/schedulingGates", value: [{{"name": "kueue.x-k8s.io/admission"}}]}}
        ] : []"#
    );
    let mutation = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": patch}});
    let spec = json!({"mutations": [mutation], "reinvocationPolicy": "Never"});
    enact(
        tenant,
        "MutatingAdmissionPolicy",
        "v1beta1",
        &["CREATE"],
        spec,
    )
    .await;
    let probe = merged(object::pod("probe"), &in_kueue_group("probe"));
    in_force(tenant, probe, |pod| pod.is_ok_and(|pod| is_gated(&pod))).await;
}

/// Kueue admits a group once it is complete, and gives its pods a flavor's node selector and tolerations.
/// It removes their finalizers only when all have succeeded.
async fn kueue_round(stage: &Stage) {
    for pods in groups(stage, "labels", GROUP).await.into_values() {
        let count = text(&pods[0]["metadata"]["annotations"][COUNT]).parse();
        let is_complete = count == Ok(pods.iter().filter(|pod| !is_terminating(pod)).count());
        let is_over = pods.iter().all(|pod| phase(pod) == "Succeeded");
        for pod in pods.iter().filter(|_| is_complete) {
            let change = |pod: &mut Value| {
                if is_over {
                    pod["metadata"]["finalizers"].take();
                } else if is_gated(pod) {
                    let spec = &mut pod["spec"];
                    spec["schedulingGates"].take();
                    spec["nodeSelector"] = json!({"kubernetes.io/hostname": "node-b"});
                    let flavor = [json!({"key": "flavor", "operator": "Exists"})];
                    spec["tolerations"] = [items(&spec["tolerations"]), &flavor].concat().into();
                }
            };
            stage.host().update(&object::path(pod), change).await;
        }
    }
}

/// Kueue preempts a pod by a condition and a deletion, and keeps its finalizer until a successor has joined.
async fn kueue_preempts(stage: &Stage, pod: &Pod) {
    let stopped = json!({"type": "TerminationTarget", "status": "True", "reason": "WorkloadEvictedDueToPreempted"});
    let status = format!("{}/status", pod.host_path());
    let patch = json!({"status": {"conditions": [stopped]}});
    stage.host().strategic_patch(&status, &patch).await;
    stage.host().delete(&pod.host_path()).await;
}

/// Volcano binds the pods of a PodGroup once there are `minMember` of them, which is two here.
async fn volcano_round(stage: &Stage, pod_groups: &[&str]) {
    for (group, pods) in groups(stage, "annotations", VOLCANO_GROUP).await {
        let is_ready = pod_groups.contains(&&*group) && pods.len() >= 2;
        let is_due = |pod: &&Value| {
            is_ready
                && pod["spec"]["schedulerName"] == "volcano"
                && pod["spec"]["nodeName"].is_null()
        };
        for pod in pods.iter().filter(is_due) {
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name(pod)}, "target": {"name": "node-b"}});
            let path = format!("{}/binding", object::path(pod));
            stage.host().try_post(&path, &binding).await.unwrap();
        }
    }
}

fn in_kueue_group(group: &str) -> Value {
    json!({"metadata": {"labels": {QUEUE: "ours", GROUP: group}, "annotations": {COUNT: "2"}}})
}

fn in_volcano_group(group: &str) -> Value {
    json!({"metadata": {"annotations": {VOLCANO_GROUP: group, VOLCANO_QUEUE: "ours"}}, "spec": {"schedulerName": "volcano"}})
}

/// Creates a pod, and waits until it has a host pod.
async fn member(tenant: &Tenant, name: &str, patch: Value) -> Pod {
    let pod = tenant.pod_with(name, patch).await;
    pod.on_host().await;
    pod
}

/// Creates the host pod of a neighbour who shares the host namespace, and returns its path.
async fn neighbours_member(stage: &Stage, name: &str, patch: Value) -> String {
    let place = json!({"metadata": {"namespace": stage.host_namespace()}});
    let pod = merged(merged(object::pod(name), &patch), &place);
    object::path(&stage.host().create(&pod).await)
}

#[tokio::test]
async fn a_group_runs_once_it_is_complete_and_only_its_own_pods_count() {
    let host = PlaneOptions::host(Version::newest());
    let stage = Stage::own(host, PlaneOptions::tenant(Version::tenant())).await;
    let flags = [
        "--allow-scheduler=volcano",
        "--allow-queue=ours",
        "--allow-pod-group=operators",
    ];
    stage.launch().flags(&flags).start().await;
    let (shop, bank) = (stage.tenant().await, stage.tenant().await);

    for (name, patch) in [
        ("kueue", json!({"metadata": {"labels": {QUEUE: "theirs"}}})),
        (
            "volcano",
            json!({"metadata": {"annotations": {VOLCANO_QUEUE: "theirs"}}}),
        ),
    ] {
        let pod = shop.pod_with(&format!("in-{name}"), patch).await;
        is_warned(&pod, "PodRefused", "--allow-queue").await;
        assert_eq!(pod.host_pod_count(), 0);
    }
    with_volcano(&shop, &bank).await;
    with_kueue(&shop, &bank).await;
    shop.comes_to_rest().await;
}

async fn with_volcano(shop: &Tenant, bank: &Tenant) {
    let stage = shop.stage();
    let first = member(shop, "v-1", in_volcano_group("mpi")).await;
    let banks = member(bank, "v-1", in_volcano_group("mpi")).await;
    let neighbours = neighbours_member(stage, "v-1", in_volcano_group("mpi")).await;
    let annotations = first.on_host().await["metadata"]["annotations"].take();
    assert_eq!(annotations[VOLCANO_QUEUE], "ours");
    let pod_groups = [text(&annotations[VOLCANO_GROUP]), "mpi", "operators"];
    volcano_round(stage, &pod_groups).await;
    assert!(first.on_host().await["spec"]["nodeName"].is_null());

    let pods = [
        first,
        member(shop, "v-2", in_volcano_group("mpi")).await,
        member(shop, "shared", in_volcano_group("operators")).await,
        member(bank, "shared", in_volcano_group("operators")).await,
    ];
    volcano_round(stage, &pod_groups).await;

    for pod in pods {
        assert_eq!(pod.runs().await["spec"]["nodeName"], "node-b");
    }
    for path in [banks.host_path(), neighbours] {
        assert!(stage.host().get(&path).await["spec"]["nodeName"].is_null());
    }
}

async fn with_kueue(shop: &Tenant, bank: &Tenant) {
    let stage = shop.stage();
    install_kueue(shop).await;
    install_kueue(bank).await;
    let on_a = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "node-a"}}});
    shop.pod_with("on-a", on_a).await.runs().await;
    let first = member(shop, "k-1", in_kueue_group("train")).await;
    let banks = member(bank, "k-1", in_kueue_group("train")).await;
    neighbours_member(stage, "k-1", in_kueue_group("train")).await;
    kueue_round(stage).await;
    assert!(is_gated(&first.on_host().await));
    let is_queued = |pod: &Value| condition(pod, "PodScheduled")["reason"] == "SchedulingGated";
    first.until("is queued", is_queued).await;

    // Any other waiting pod would now be replaced, but Kueue would never let go of this one's name.
    let cordon = json!({"spec": {"unschedulable": true}});
    shop.api().patch("/api/v1/nodes/node-a", &cordon).await;
    let probe = member(shop, "probe", in_volcano_group("probe")).await;
    let is_steered = |pod: &Value| !pod["spec"]["affinity"].is_null();
    probe.host_until("avoids the node", is_steered).await;
    let pods = [first, member(shop, "k-2", in_kueue_group("train")).await];
    kueue_round(stage).await;

    for pod in &pods {
        assert_eq!(pod.runs().await["spec"]["nodeName"], "node-b");
        pod.edit(json!({"metadata": {"labels": {"a": "b"}}})).await;
        let is_edited = |pod: &Value| pod["metadata"]["labels"]["a"] == "b";
        let on_host = pod.host_until("is edited", is_edited).await;
        assert_eq!(on_host["metadata"]["labels"][MANAGED], "true");
        assert!(
            on_host["spec"]["tolerations"]
                .to_string()
                .contains("flavor")
        );
        pod.exit(0).await;
        assert_eq!(phase(&pod.finishes().await), "Succeeded");
    }
    assert!(is_gated(&banks.on_host().await));

    let second = member(bank, "k-2", in_kueue_group("train")).await;
    kueue_round(stage).await;
    for pod in &pods {
        pod.delete().await;
        pod.goes_from_host().await;
    }
    second.runs().await;
    kueue_preempts(stage, &second).await;
    let last = second.goes().await;
    assert_eq!(condition(&last, "TerminationTarget")["status"], "True");
}
