//! Whatever a tenant stores, the syncer keeps within its memory, and running pods keep their status.
//!
//! The benchmark's `large` part has the same inputs at the size that would pass the chart's limit.

use std::fs;

use e2e::object::{condition, exit_code, is_terminal, items, text};
use e2e::{Pod, Stage, Tenant, eventually};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

/// The highest memory of the syncer's process so far.
fn peak_mib(tenant: &Tenant) -> u64 {
    let status = format!("/proc/{}/status", tenant.syncer().process().id());
    let status = fs::read_to_string(status).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib: u64 = line.unwrap().trim_end_matches("kB").trim().parse().unwrap();
    kib >> 10
}

fn assert_grew_by_less_than(mib: u64, idle: u64, tenant: &Tenant) {
    let grown = peak_mib(tenant).saturating_sub(idle);
    assert!(grown < mib, "the syncer grew by {grown} MiB");
}

/// The syncer compresses what it keeps, which this defeats.
fn noise(bytes: usize) -> String {
    String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(bytes))
}

async fn label_reaches_the_host(pod: &Pod, value: &str) {
    pod.edit(json!({"metadata": {"labels": {"role": value}}}))
        .await;
    let has_it = |pod: &Value| pod["metadata"]["labels"]["role"] == value;
    pod.host_until("has the label", has_it).await;
}

async fn waits_because(pod: &Pod, why: &str) {
    let says_so = |pod: &Value| text(&condition(pod, "PodScheduled")["message"]).contains(why);
    pod.until(&format!("says {why:?}"), says_so).await;
    assert_eq!(pod.host_pod_count(), 0);
}

#[tokio::test]
async fn a_running_pod_that_is_edited_past_a_limit_keeps_its_status_and_its_other_edits() {
    let tenant = Tenant::alone(&[]).await;
    let pod = tenant.running_pod("tolerant").await;
    let idle = peak_mib(&tenant);
    let mut tolerations = items(&pod.get().await["spec"]["tolerations"]).to_vec();
    tolerations.extend(vec![json!({"key": "a", "operator": "Exists"}); 30_000]);

    let edit = json!({"spec": {"tolerations": tolerations}});
    tenant.api().patch(&pod.path(), &edit).await;

    label_reaches_the_host(&pod, "primary").await;
    assert_grew_by_less_than(30, idle, &tenant);
    let event = pod.event("EditRefused").await;
    let message = text(&event["message"]);
    assert!(
        message.contains("spec.tolerations") && message.ends_with("The limit is 25000."),
        "{message}"
    );
    tenant.syncer().restart().await;
    pod.exit(3).await;
    assert_eq!(exit_code(&pod.finishes().await), Some(3));
    assert_grew_by_less_than(30, idle, &tenant);
    pod.delete().await;
    pod.goes_from_host().await;
}

#[tokio::test]
async fn a_pod_past_a_limit_is_refused_and_nothing_is_read_for_it() {
    let tenant = Tenant::alone(&[]).await;
    let idle = peak_mib(&tenant);
    let references = (0..20_000).map(|n| json!({"secretRef": {"name": format!("s{n}")}}));
    let container =
        json!({"name": "app", "image": "app:1", "envFrom": Value::from_iter(references)});

    let spec = json!({"spec": {"containers": [container]}});
    let pod = tenant.pod_with("greedy", spec).await;

    waits_because(&pod, "The limit is 25000.").await;
    tenant.running_pod("modest").await;
    let mut reads = tenant.stage().virtual_requests();
    reads.retain(|it| it.resource == "secrets" && it.namespace == tenant.namespace());
    assert_eq!(reads.len(), 0);
    assert_grew_by_less_than(30, idle, &tenant);
    pod.delete().await;
}

#[tokio::test]
async fn large_pods_run_and_end_though_they_are_not_kept() {
    let tenant = Tenant::alone(&[]).await;
    let idle = peak_mib(&tenant);
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "config"}});
    tenant.create_object(config).await;
    let mut pods = Vec::new();
    for number in 0..24 {
        let container = json!({
            "name": "app",
            "image": "app:1",
            "args": [noise(1_000_000)],
            "envFrom": [{"configMapRef": {"name": "config"}}],
        });
        let gates = Vec::from_iter((number > 1).then(|| json!({"name": "example.com/wait"})));
        let spec = json!({"spec": {"containers": [container], "schedulingGates": gates}});
        let pod = tenant.pod_with(&format!("large-{number}"), spec).await;
        pod.on_host().await;
        pods.push(pod);
    }
    assert_grew_by_less_than(45, idle, &tenant);
    let [exiting, evicted, ..] = &pods[..] else {
        unreachable!()
    };
    let on_host = exiting.on_host().await;
    let sources = items(&on_host["spec"]["containers"][0]["envFrom"]);
    let copy = text(&sources.last().unwrap()["configMapRef"]["name"]);
    let copy = tenant.stage().host_path(&format!("configmaps/{copy}"));
    let copied = tenant.host().get(&copy).await;
    evicted.runs().await;

    tenant.syncer().restart().await;

    label_reaches_the_host(exiting, "primary").await;
    exiting.exit(3).await;
    assert_eq!(exit_code(&exiting.finishes().await), Some(3));
    evicted.evict_on_host().await;
    let (last, last_on_host) = (evicted.goes().await, evicted.goes_from_host().await);
    assert!(is_terminal(&last) && exit_code(&last).is_some());
    assert_eq!(exit_code(&last), exit_code(&last_on_host));
    assert_eq!(tenant.host().get(&copy).await, copied);
    tenant.api().delete(&tenant.path("pods")).await;
}

#[tokio::test]
async fn new_pods_wait_while_the_memory_is_used_up_and_running_ones_go_on() {
    let stage = Stage::exclusive().await;
    let limit = [("POD_SYNCER_MEMORY_LIMIT", "1.5Mi")];
    stage.launch().variables(&limit).start().await;
    let tenant = stage.tenant().await;
    let (exiting, deleted) = tokio::join!(tenant.running_pod("a"), tenant.running_pod("b"));
    let service = async |number| {
        let metadata = json!({"name": format!("filler-{number}")});
        let spec = json!({"clusterIP": "None"});
        let service =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec});
        tenant.create_object(service).await;
    };
    stream::iter(0..500).for_each_concurrent(8, service).await;
    // It then has all of them.
    tenant.syncer().restart().await;

    let waiting = tenant.pod("waiting").await;

    let decided = |pod: &Value| !condition(pod, "PodScheduled").is_null();
    waiting.until("is scheduled or refused", decided).await;
    assert_eq!(waiting.host_pod_count(), 0);
    waits_because(&waiting, "no memory left").await;
    label_reaches_the_host(&exiting, "primary").await;
    exiting.exit(3).await;
    assert_eq!(exit_code(&exiting.finishes().await), Some(3));
    deleted.delete().await;
    assert!(is_terminal(&deleted.goes().await));
    assert!(tenant.api().delete(&tenant.path("services")).await);
    waiting.runs().await;
}

#[tokio::test]
async fn pods_past_the_number_that_fits_wait_outside_the_syncer_and_running_ones_go_on() {
    let stage = Stage::exclusive().await;
    // This leaves room for 102 pods that wait.
    let limit = [("POD_SYNCER_MEMORY_LIMIT", "4Mi")];
    stage.launch().variables(&limit).start().await;
    let tenant = stage.tenant().await;
    let last_in_a_list = tenant.running_pod("z").await;
    let refused =
        json!({"metadata": {"labels": {"refused": "yes"}}, "spec": {"schedulerName": "none"}});
    let create = async |n| drop(tenant.pod_with(&format!("a-{n}"), refused.clone()).await);
    stream::iter(0..102).for_each_concurrent(8, create).await;

    let waiting = tenant.pod("waiting").await;

    let event = waiting.event("SyncFailed").await;
    assert!(
        text(&event["message"]).contains("--memory-limit"),
        "{event}"
    );
    stream::iter(102..200).for_each_concurrent(8, create).await;
    tenant.syncer().restart().await;
    last_in_a_list.exit(3).await;
    assert_eq!(exit_code(&last_in_a_list.finishes().await), Some(3));
    let syncer = tenant.syncer();
    let kept = syncer.metric("pod_syncer_pods", &[("side", "virtual")]);
    assert!(kept.await <= 103.0);
    assert_eq!(waiting.host_pod_count(), 0);

    let all_refused = tenant.path("pods?labelSelector=refused");
    tenant.api().delete(&all_refused).await;
    waiting.runs().await;
}

#[tokio::test]
async fn an_annotation_that_does_not_fit_keeps_no_label_from_the_host() {
    let tenant = Tenant::new().await;
    let items = json!([{"path": "all", "fieldRef": {"fieldPath": "metadata.annotations"}}]);
    let volumes = json!([{"name": "self", "downwardAPI": {"items": items}}]);
    let pod = (tenant.pod_with("reader", json!({"spec": {"volumes": volumes}}))).await;
    pod.runs().await;

    let annotations = json!({"long": "a".repeat(132_000), "short": "1"});
    pod.edit(json!({"metadata": {"annotations": annotations}}))
        .await;

    label_reaches_the_host(&pod, "replica").await;
    let file = &pod.on_host().await["metadata"]["annotations"]["pod-syncer/annotations"];
    assert_eq!(file, "short=\"1\"");
    eventually("an event names the annotation", async || {
        let mut events = pod.events("EditRefused").await.into_iter();
        events.find(|event| text(&event["message"]).ends_with("files lack long."))
    })
    .await;
    tenant.comes_to_rest().await;
}
