//! What a switched vcluster keeps through a drain of its node, and gets back from a snapshot.

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::object::{exit_code, holds, is_terminal, items, merged, name, path, phase, text, uid};
use e2e::real_node::{BareNode, RealNode};
use e2e::{Migration, PATIENCE, eventually_within};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::IMAGE;
use crate::site::Site;
use crate::workloads::Workloads;

const WORKLOADS: &str = "vcluster.loft.sh/managed-by=vc";
const INDEX: &str = "batch.kubernetes.io/job-completion-index";

async fn switched(site: Site) -> Site {
    BareNode::pull_syncer(IMAGE).unwrap();
    let migration = Migration::of(&site.values, IMAGE, &[]).unwrap();
    site.apply_ours(&migration).await;
    site.add_volume().await;
    site.apply_theirs(&migration).await;
    site.is_switched().await;
    site
}

async fn get(site: &Site, namespace: &str, what: &str) -> Value {
    let json = site
        .tenant(&["-n", namespace, "get", what, "-ojson"], b"")
        .await;
    serde_json::from_slice(&json).unwrap()
}

async fn until_no_pods(site: &Site, selector: &str) {
    let are_gone = async || site.host_pods(selector).await.is_empty().then_some(());
    eventually_within(2 * PATIENCE, &format!("no pod has {selector}"), are_gone).await;
}

/// Its pods finish their work when they are told to stop: the even ones with 0, and the odd ones with 7.
/// It runs again any pod that was disrupted and has neither code.
fn job_of_twenty() -> Value {
    let script = "trap 'sleep 5; exit $((JOB_COMPLETION_INDEX % 2 * 7))' TERM; sleep inf & wait";
    let pod = json!({
        // The finalizer keeps each pod's last state in sight.
        "metadata": {"finalizers": ["example.com/keep"]},
        "spec": {"restartPolicy": "Never", "containers": [{"name": "app", "image": "app:1", "args": [script]}]},
    });
    let rules = json!([
        {"action": "FailIndex", "onExitCodes": {"operator": "In", "values": [7]}},
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
    ]);
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "report"}, "spec": {
        "completionMode": "Indexed", "completions": 20, "parallelism": 20, "backoffLimitPerIndex": 0,
        "podFailurePolicy": {"rules": rules}, "template": pod,
    }})
}

#[tokio::test]
async fn a_job_keeps_its_results_through_a_drain_that_takes_vcluster_too() {
    let site = switched(Site::prepare().await.for_values(json!({}))).await;
    let job = job_of_twenty().to_string();
    site.tenant(&["apply", "-f-"], job.as_bytes()).await;
    let all_run =
        async || (get(&site, "default", "job/report").await["status"]["ready"] == 20).then_some(());
    eventually_within(3 * PATIENCE, "the Job's pods run", all_run).await;

    let node = format!("/api/v1/nodes/{}", RealNode::NAME);
    let cordon = |is_on: bool| json!({"spec": {"unschedulable": is_on}});
    site.host.patch(&node, &cordon(true)).await;
    let pods = site.host_pods("").await;
    join_all(
        pods.iter()
            .map(async |pod| site.host.evict(&path(pod)).await),
    )
    .await;
    until_no_pods(&site, "job-name=report").await;
    site.host.patch(&node, &cordon(false)).await;
    site.is_switched().await;

    let all_ended = async || {
        let pods = get(&site, "default", "pods").await["items"].take();
        items(&pods)
            .iter()
            .take(20)
            .all(is_terminal)
            .then_some(pods)
    };
    let pods = eventually_within(2 * PATIENCE, "the Job's pods have ended", all_ended).await;
    for pod in items(&pods) {
        let index: i64 = text(&pod["metadata"]["labels"][INDEX]).parse().unwrap();
        let expected = [("Succeeded", Some(0)), ("Failed", Some(7))][usize::from(index % 2 == 1)];
        assert_eq!((phase(pod), exit_code(pod)), expected, "{pod}");
    }
    let has_ended =
        async || Some(get(&site, "default", "job/report").await).filter(|job| holds(job, "Failed"));
    let status = eventually_within(PATIENCE, "the Job has ended", has_ended).await["status"].take();
    assert_eq!([&status["succeeded"], &status["failed"]], [10, 10]);
    assert_eq!(
        items(&get(&site, "default", "pods").await["items"]).len(),
        20
    );
}

/// What `vcluster restore` does: it stops vcluster, deletes the tenant's host pods, has vcluster's own binary
/// write the snapshot to the store, and starts vcluster again.
async fn restore(site: &Site, storage: &Value) {
    let set = "/apis/apps/v1/namespaces/team/statefulsets/vc";
    let scale = async |replicas: u8| {
        site.host
            .patch(set, &json!({"spec": {"replicas": replicas}}))
            .await
    };
    let mut spec = scale(0).await["spec"]["template"]["spec"].take();
    until_no_pods(site, "app=vcluster").await;
    for pod in site.host_pods(WORKLOADS).await {
        site.host.delete(&path(&pod)).await;
    }

    let mut containers = items(&spec["containers"]).iter();
    let vcluster = containers.find(|it| it["name"] == "syncer").unwrap();
    spec["containers"] = json!([{
        "name": "restore",
        "image": vcluster["image"],
        "command": ["/vcluster", "restore"],
        "env": ([items(&vcluster["env"]), std::slice::from_ref(storage)].concat()),
        "volumeMounts": vcluster["volumeMounts"],
    }]);
    let data = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data-vc-0"}});
    spec["volumes"].as_array_mut().unwrap().push(data);
    let metadata = json!({"name": "restore", "namespace": "team"});
    let spec = merged(spec, &json!({"restartPolicy": "Never"}));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    let pod = path(&site.host.create(&pod).await);
    let ended = site.host.until(&pod, "has ended", is_terminal).await;
    let log = site.host.try_get(&format!("{pod}/log")).await;
    assert_eq!(phase(&ended), "Succeeded", "{log:?}");

    scale(1).await;
    site.is_switched().await;
}

#[tokio::test]
async fn a_restore_brings_the_pods_back() {
    // The snapshot is kept on vcluster's own volume, and etcd has another.
    let site = Site::prepare().await.for_values(json!({"controlPlane": {
        "backingStore": {"etcd": {"deploy": {"enabled": true}}},
        "statefulSet": {"persistence": {"volumeClaim": {"enabled": true}}},
    }}));
    site.add_volume().await;
    let site = switched(site).await;
    let workloads = Workloads::start(&site).await;
    let uids =
        |pods: &Value| Vec::from_iter(items(&pods["items"]).iter().map(|it| uid(it).to_owned()));
    let before = uids(&get(&site, "shop", "pods").await);

    let options = json!({"type": "container", "container": {"path": "/data/snapshot.tar.gz"}});
    let (variable, options) = (
        "VCLUSTER_STORAGE_OPTIONS",
        BASE64_STANDARD.encode(options.to_string()),
    );
    let create =
        format!("exec vc-0 -c syncer -- env {variable}={options} /vcluster snapshot create");
    site.operator(&create).await;
    let is_written = async || {
        site.vcluster_log()
            .await
            .contains("Successfully wrote snapshot")
            .then_some(())
    };
    eventually_within(PATIENCE, "the snapshot is written", is_written).await;
    site.tenant(&["-nshop", "delete", "pod", "first"], b"")
        .await;
    restore(&site, &json!({"name": variable, "value": options})).await;

    let are_ready = async || {
        let pods = get(&site, "shop", "pods").await;
        (items(&pods["items"]).iter().all(|pod| holds(pod, "Ready"))).then_some(pods)
    };
    let after = eventually_within(2 * PATIENCE, "the pods are ready again", are_ready).await;
    let names = Vec::from_iter(items(&after["items"]).iter().map(name));
    assert_eq!(uids(&after), before, "{names:?}");
    workloads.work("first").await;
}
