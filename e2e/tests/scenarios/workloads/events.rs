//! The host's events for a pod, as the tenant sees them.

use std::process::Command;

use e2e::object::{self, exit_code, name, text, uid};
use e2e::{Admission, History, Pod, Tenant, Verdict, Webhook, eventually};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// A kubelet's first report of something about the container `app`. Returns the event's path.
async fn report(tenant: &Tenant, host_pod: &Value, reason: &str, message: &str) -> String {
    let (namespace, now) = (tenant.stage().host_namespace(), jiff::Timestamp::now());
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("{}.{:x}", name(host_pod), now.as_nanosecond()), "namespace": namespace},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": namespace,
            "name": name(host_pod),
            "uid": uid(host_pod),
            "fieldPath": "spec.containers{app}",
        },
        "type": "Warning",
        "reason": reason,
        "message": message,
        "source": {"component": "kubelet"},
        "count": 1,
        "firstTimestamp": format!("{now:.0}"),
        "lastTimestamp": format!("{now:.0}"),
    });
    object::path(&tenant.host().create(&event).await)
}

/// The lines of the table that ends `kubectl describe pod`.
async fn described_events(tenant: &Tenant, pod: &Pod) -> Vec<String> {
    let kubectl = e2e::program("kubectl", tenant.api().version()).await;
    let mut command = Command::new(kubectl.unwrap());
    command
        .env_clear()
        .env("HOME", tenant.api().dir())
        .env("KUBECONFIG", tenant.api().admin_kubeconfig())
        .args(["describe", "pod", pod.name(), "-n", tenant.namespace()]);
    let output = tokio::process::Command::from(command)
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let description = String::from_utf8(output.stdout).unwrap();
    let table = description
        .lines()
        .skip_while(|line| !line.starts_with("Events:"));
    table.map(String::from).collect()
}

#[tokio::test]
async fn the_real_schedulers_events_show_under_virtual_names() {
    let tenant = Tenant::new().await;
    let nowhere = json!({"spec": {"nodeSelector": {"pool": "none"}}});

    let (placed, stuck) = (
        tenant.pod("web").await,
        tenant.pod_with("stuck", nowhere).await,
    );

    let node = placed.runs().await["spec"]["nodeName"].take();
    assert_eq!(
        placed.event("Scheduled").await["message"],
        format!(
            "Successfully assigned {}/web to {}",
            tenant.namespace(),
            text(&node)
        )
    );
    let failed = stuck.event("FailedScheduling").await;
    assert_eq!(
        [&failed["reportingComponent"], &failed["action"]],
        ["default-scheduler", "Scheduling"]
    );
    let table = described_events(&tenant, &stuck).await;
    let words = [
        "Warning",
        "FailedScheduling",
        "default-scheduler",
        "nodes are available",
    ];
    let is_it = |line: &String| words.iter().all(|word| line.contains(word));
    assert!(table.iter().any(is_it), "{table:#?}");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_pods_events_keep_their_order_and_may_follow_its_end() {
    let tenant = Tenant::alone(&[]).await;
    let pod = tenant.running_pod("web").await;
    let host_pod = pod.on_host().await;
    tenant.syncer().kill();
    let steps: Vec<_> = (0..30).map(|step| step.to_string()).collect();
    for step in &steps {
        report(&tenant, &host_pod, "Step", step).await;
    }
    let shown = History::record(
        tenant.api(),
        &tenant.path("events?fieldSelector=reason=Step"),
    )
    .await;

    tenant.syncer().restart().await;

    let all = async || Some(shown.states(|_| true)).filter(|all| all.len() == steps.len());
    let all = eventually("every event is shown", all).await;
    assert_eq!(
        Vec::from_iter(all.iter().map(|event| text(&event["message"]))),
        steps
    );

    pod.delete().await;
    let gone = pod.goes().await;
    report(&tenant, &host_pod, "Killing", "Stopping container app").await;
    let last = tenant.api().event(&gone, "Killing").await;
    assert_eq!(last["involvedObject"]["uid"], pod.uid());
}

#[tokio::test]
async fn a_kubelets_events_show_once_with_their_counts_across_a_restart() {
    let tenant = Tenant::alone(&[]).await;
    let pod = tenant.running_pod("web").await;
    let host_pod = pod.on_host().await;
    let back_off = |name: &str, namespace: &str| {
        format!("Back-off restarting failed container app in pod {name}_{namespace}")
    };
    let message = back_off(name(&host_pod), tenant.stage().host_namespace());
    let repeated = report(&tenant, &host_pod, "BackOff", &message).await;
    report(&tenant, &host_pod, "Unhealthy", "Liveness probe failed").await;
    let mut predecessor = host_pod.clone();
    predecessor["metadata"]["uid"] = "of-an-earlier-pod".into();
    report(&tenant, &predecessor, "Killing", "Stopping container app").await;
    let mirror = object::path(&pod.event("BackOff").await);
    pod.event("Unhealthy").await;

    for (count, is_stopped) in [(2, false), (7, true)] {
        if is_stopped {
            tenant.syncer().kill();
        }
        tenant
            .host()
            .patch(&repeated, &json!({"count": count}))
            .await;
        if is_stopped {
            tenant.syncer().restart().await;
        }
        let is_counted = |event: &Value| event["count"] == count;
        tenant
            .api()
            .until(&mirror, "has the count", is_counted)
            .await;
    }

    tenant.comes_to_rest().await;
    let table = described_events(&tenant, &pod).await;
    let lines =
        |word: &str| -> Vec<_> { table.iter().filter(|line| line.contains(word)).collect() };
    let counts = ["BackOff", "Unhealthy", "Killing"].map(|reason| lines(reason).len());
    assert_eq!(counts, [1, 1, 0], "{table:#?}");
    let line = lines("BackOff")[0];
    assert!(
        line.contains("(x7 over ") && line.contains("kubelet"),
        "{line}"
    );
    assert!(
        line.ends_with(&back_off("web", tenant.namespace())),
        "{line}"
    );
}

#[tokio::test]
async fn status_flows_while_every_write_of_an_event_hangs() {
    const EVENTS: usize = 40;
    let tenant = Tenant::alone(&[]).await;
    let pod = tenant.running_pod("web").await;
    let (api, host_pod) = (tenant.api(), pod.on_host().await);
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": tenant.namespace()},
        "webhooks": [{
            "name": "silent.example.com",
            "clientConfig": {"url": format!("https://{}", silent.local_addr().unwrap())},
            "rules": [{
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["events"],
                "operations": ["CREATE"],
            }],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": tenant.namespace()}},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }],
    });
    let webhook = object::path(&api.create(&webhook).await);
    let call = eventually("the write of an event hangs", async || {
        report(&tenant, &host_pod, "Pulling", "Pulling image").await;
        let moment = std::time::Duration::from_millis(500);
        tokio::time::timeout(moment, silent.accept()).await.ok()
    })
    .await;
    for _ in 0..EVENTS {
        report(&tenant, &host_pod, "Unhealthy", "Probe failed").await;
    }

    pod.exit(42).await;

    assert_eq!(exit_code(&pod.finishes().await), Some(42));
    assert!(pod.events("Unhealthy").await.is_empty());
    // Each hangs for 10 s, and a status that stood in line would come after nearly all of them.
    let mut given_up = tenant.writes();
    given_up.retain(|write| write.resource == "events" && write.code >= 500);
    assert!(given_up.len() < EVENTS / 2, "{given_up:#?}");
    api.delete(&webhook).await;
    drop((call, silent));
    eventually("the events arrive after all", async || {
        (pod.events("Unhealthy").await.len() == EVENTS).then_some(())
    })
    .await;
    tenant.comes_to_rest().await;
}

async fn a_refusal_of_its_events_shows_in_the_log(pod: Value) {
    let tenant = Tenant::alone(&[]).await;
    let refusal = json!({"code": 403, "message": "no events today"});
    let admission = Admission::of("CREATE", "events", tenant.namespace());
    let deny = move || Verdict::Deny(refusal.clone());
    let webhook = Webhook::start(tenant.api(), admission, deny).await.unwrap();

    tenant.pod_with("web", pod).await;

    let line = tenant.syncer().logs("no events today").await;
    assert!(line.contains("WARN"), "{line}");
    webhook.remove().await;
}

#[tokio::test]
async fn a_server_that_refuses_the_syncers_events_shows_in_the_log() {
    let refused = json!({"spec": {"schedulerName": "not-allowed"}});
    a_refusal_of_its_events_shows_in_the_log(refused).await;
}

#[tokio::test]
async fn a_server_that_refuses_the_hosts_events_shows_in_the_log() {
    a_refusal_of_its_events_shows_in_the_log(json!({})).await;
}
