//! What waits shows in the metrics, in `doctor` and in `status`, and costs no write at rest.

use std::path::Path;

use e2e::object::{self, items, merged, text};
use e2e::{
    ControlPlane, Permissions, PlaneOptions, Request, Stage, Syncer, Version, eventually, helm,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::doctor::Report;
use crate::workloads::host_refusals::fill_quota;

async fn status(kubeconfig: &Path, flags: &[&str]) -> std::process::Output {
    let mut command = tokio::process::Command::new(e2e::syncer_binary().unwrap());
    command
        .env_clear()
        .args(["status", "--host-kubeconfig"])
        .arg(kubeconfig)
        .args(flags);
    command.output().await.unwrap()
}

async fn tenants(host: &ControlPlane, flags: &[&str]) -> Vec<Value> {
    let output = status(&host.admin_kubeconfig(), &[flags, &["-o", "json"]].concat()).await;
    let status: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    items(&status["tenants"]).to_vec()
}

/// Waits until `status` shows exactly these groups, each as `COUNT KIND REASON`.
async fn until_waiting(stage: &Stage, expected: &[&str]) -> Value {
    eventually(&format!("status shows {expected:?}"), async || {
        let tenant = tenants(stage.host(), &["-n", stage.host_namespace()])
            .await
            .pop()?;
        let group = |it: &Value| {
            format!(
                "{} {} {}",
                it["count"],
                text(&it["kind"]),
                text(&it["reason"])
            )
        };
        (Vec::from_iter(items(&tenant["waiting"]).iter().map(group)) == expected).then_some(tenant)
    })
    .await
}

/// Returns the first line of each of doctor's findings about what waits.
async fn diagnosis(syncer: &Syncer, flags: &[&str]) -> Vec<String> {
    let report = Report::of(syncer.launch(), flags).await;
    let findings = report.findings("waiting", "warn");
    let mut lines =
        Vec::from_iter(findings.map(|it| text(&it["detail"]).lines().next().unwrap().to_owned()));
    lines.sort();
    lines
}

/// Restarts the syncer, and checks that it counts these pods again and leaves the summary as it is.
async fn assert_restart_keeps_summary(stage: &Stage, syncer: &Syncer, waiting_pods: f64) {
    let count =
        |wanted: fn(&Request) -> bool| stage.host_requests().iter().filter(|it| wanted(it)).count();
    syncer.stop().await;
    let writes = count(Request::writes_summary);
    syncer.restart().await;
    // The age grows once in each round, and a round ends with its write.
    let age = async || {
        let metrics = syncer.metrics().await;
        let is_counted = metrics.sum("pod_syncer_pods_waiting", &[]) == waiting_pods;
        is_counted.then(|| metrics.sum("pod_syncer_pods_waiting_oldest_seconds", &[]))
    };
    let first = eventually("the pods are counted", age).await;
    let is_older = async || age().await.filter(|age| *age > first);
    eventually("another round has begun", is_older).await;
    assert!(writes > 0, "the audit log shows no summary at all");
    assert_eq!(count(Request::writes_summary), writes);
}

#[tokio::test]
async fn a_restart_with_nothing_waiting_writes_no_summary() {
    let stage = Stage::exclusive().await;
    let syncer = stage.launch().start().await;
    let tenant = stage.tenant_named("waits").await;
    until_waiting(&stage, &[]).await;
    fill_quota(&stage, object::pod("probe")).await;
    let writes = || {
        stage
            .host_requests()
            .into_iter()
            .filter(Request::writes_summary)
            .count()
    };
    let has_written = async |count| (writes() >= count).then_some(());
    eventually("the audit log has the summary", async || {
        has_written(1).await
    })
    .await;
    syncer.stop().await;
    let before = writes();

    syncer.restart().await;
    // The syncer reads the record for the pairing before it is ready, and for the summary in its first round.
    let is_read = |it: &Request| it.verb == "get" && it.name == "pod-syncer-vc";
    let reads = || stage.host_requests().into_iter().filter(is_read).count();
    let for_pairing = reads();
    eventually("the summary is read", async || {
        (reads() > for_pairing).then_some(())
    })
    .await;
    // A wait counts from its second round, so at least one round with nothing waiting comes before it.
    tenant.pod("refused").await;
    until_waiting(&stage, &["1 Pod HostRefused"]).await;

    eventually("the audit log has the news", async || {
        has_written(before + 1).await
    })
    .await;
    assert_eq!(writes(), before + 1);
}

#[tokio::test]
async fn each_kind_of_wait_is_counted_and_named_until_it_ends() {
    let stage = Stage::exclusive().await;
    stage
        .grant(&Permissions::least().with_disruption_budgets().with_leases())
        .await;
    let deny = "{name: no-secrets, kind: Pod, to: host, when: {expression: 'has(object.metadata.labels.secret)'}, deny: Not here.}";
    let launch = stage
        .launch()
        .rules("rules.yaml", &format!("version: 1\nrules: [{deny}]"));
    let rules = launch.file("rules.yaml").display().to_string();
    let flags = [
        "--sync=disruption-budgets",
        "--leader-elect",
        "--rules",
        &rules,
    ];
    let syncer = launch.flags(&flags[..2]).start().await;
    let tenant = stage.tenant_named("waits").await;
    let edited = tenant.running_pod("edited").await;
    let metadata = json!({"name": "none", "namespace": stage.host_namespace()});
    let hard = json!({"count/poddisruptionbudgets.policy": "0", "configmaps": "0"});
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
        "spec": {"maxUnavailable": 1, "selector": {}}});
    let no_copies = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}});
    let no_copies = object::path(&stage.host().create(&no_copies).await);
    stage
        .host()
        .until(&no_copies, "is counted", |it| {
            it["status"]["used"].is_object()
        })
        .await;
    // Admission sees quotas in order, so once it enforces this one, it enforces both.
    let no_pods = fill_quota(&stage, object::pod("probe")).await;

    let settings =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}});
    tenant.create_object(settings).await;
    let mounts =
        json!({"spec": {"volumes": [{"name": "settings", "configMap": {"name": "settings"}}]}});
    let refused = [
        tenant.pod("a").await,
        tenant.pod("b").await,
        tenant.pod_with("c", mounts).await,
    ];
    edited
        .edit(json!({"metadata": {"labels": {"secret": "x"}}}))
        .await;
    let budget = tenant.create_object(budget).await;

    let expected = [
        "1 ConfigMap MountFailed",
        "2 Pod HostRefused",
        "1 Pod MountFailed",
        "1 Pod RuleDenied",
        "1 PodDisruptionBudget HostRefused",
    ];
    assert_eq!(until_waiting(&stage, &expected).await["state"], "Waiting");
    let metrics = syncer.metrics().await;
    let budgets = [("kind", "PodDisruptionBudget"), ("reason", "HostRefused")];
    assert_eq!(metrics.sum("pod_syncer_pods_waiting", &[]), 4.0);
    assert_eq!(metrics.sum("pod_syncer_objects_waiting", &budgets), 1.0);
    assert!(
        metrics.sum(
            "pod_syncer_pods_waiting_oldest_seconds",
            &[("reason", "HostRefused")]
        ) > 0.0
    );
    let named = [
        "HostRefused, 1 of kind PodDisruptionBudget: waits/web",
        "HostRefused, 2 of kind Pod: waits/a, waits/b",
        "MountFailed, 1 of kind ConfigMap: waits/settings",
        "MountFailed, 1 of kind Pod: waits/c",
        "RuleDenied, 1 of kind Pod: waits/edited",
    ];
    // Events are written last of all.
    for (pod, reason) in [(&refused[2], "MountFailed"), (&edited, "RuleDenied")] {
        pod.event(reason).await;
    }
    tenant.api().event(&budget, "HostRefused").await;
    assert_eq!(diagnosis(&syncer, &flags).await, named);
    assert_restart_keeps_summary(&stage, &syncer, 4.0).await;

    for quota in [no_pods, no_copies] {
        stage.host().delete(&quota).await;
    }
    edited
        .edit(json!({"metadata": {"labels": {"secret": null}}}))
        .await;
    // A new process tries at once, where this one would first finish its backoff.
    syncer.stop().await;
    syncer.restart().await;
    for pod in refused {
        pod.runs().await;
    }
    let recovered = until_waiting(&stage, &[]).await;
    assert_eq!(
        (text(&recovered["state"]), text(&recovered["version"])),
        ("Ok", env!("CARGO_PKG_VERSION"))
    );
    assert_eq!(
        syncer
            .metric(
                "pod_syncer_rules_info",
                &[("digest", text(&recovered["rules"]))]
            )
            .await,
        1.0
    );
    assert_eq!(diagnosis(&syncer, &flags).await, [""; 0]);

    tenant.is_quiet().await;

    syncer.stop().await;
    assert_eq!(until_waiting(&stage, &[]).await["state"], "Down");
    let unseen = tenant.pod("unseen").await;
    // vcluster's own syncer signs its events with the same name.
    let about = json!({"kind": "Pod", "namespace": "waits", "name": "unseen", "uid": unseen.uid()});
    let of_vcluster = json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "unseen.1"}, "involvedObject": about,
        "type": "Warning", "reason": "SyncError", "source": {"component": "pod-syncer"}});
    tenant.create_object(of_vcluster).await;
    eventually("doctor names the pod that no syncer has seen", async || {
        (diagnosis(&syncer, &flags).await == ["Queued, 1 of kind Pod: waits/unseen"]).then_some(())
    })
    .await;
}

#[tokio::test]
async fn status_finds_three_hundred_tenants_with_five_requests() {
    let host = ControlPlane::start(PlaneOptions::bare(Version::host()))
        .await
        .unwrap();
    let host = &host;
    let record = |name: &str, labels: Value| {
        let labels = merged(json!({"pod-syncer/summary": "true"}), &labels);
        let annotations = json!({"pod-syncer/summary": json!({"version": "0.1.0"}).to_string()});
        let metadata = json!({"namespace": "default", "name": format!("pod-syncer-{name}"), "labels": labels, "annotations": annotations});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
    };
    let records = stream::iter(0..300).map(|number| record(&format!("t{number}"), json!({})));
    records
        .for_each_concurrent(8, async |it| drop(host.create(&it).await))
        .await;
    for label in ["vcluster.loft.sh/managed-by", "pod-syncer/owner"] {
        host.create(&record(&label.replace('/', "."), json!({label: "vc"})))
            .await;
    }
    // No controller runs here, so neither workload gets a ready pod.
    let values = json!({"name": "t7", "hostNamespace": "default", "mode": "standalone", "standalone": {"kubeconfig": {"secret": "kubeconfig"}}});
    let rendered = helm::render(&values).await.unwrap();
    let deployment = rendered
        .into_iter()
        .find(|it| it["kind"] == "Deployment")
        .unwrap();
    host.create(&merged(
        deployment,
        &json!({"metadata": {"namespace": "default"}}),
    ))
    .await;
    let released: Value =
        serde_saphyr::from_str(include_str!("switch/d17b6d1/vcluster.yaml")).unwrap();
    let sidecar = &released["controlPlane"]["statefulSet"]["sidecarContainers"][0];
    let (labels, sidecar) = (
        json!({"app": "vcluster"}),
        merged(sidecar.clone(), &json!({"volumeMounts": null})),
    );
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [sidecar]}});
    host.create(&json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"namespace": "default", "name": "vc", "labels": labels},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}}))
    .await;

    let found = tenants(host, &[]).await;

    let worst = found[..3]
        .iter()
        .map(|it| (text(&it["state"]), text(&it["mode"])));
    assert_eq!(
        Vec::from_iter(worst),
        [
            ("Down", "standalone"),
            ("Stopped", "sidecar"),
            ("Ok", "standalone")
        ]
    );
    assert_eq!(
        (text(&found[0]["tenant"]), found.len()),
        ("default/t7", 301)
    );

    let file = host.dir().join("viewer.kubeconfig");
    let hour = std::time::Duration::from_secs(3600);
    host.certified_user("nobody", "none", hour).write(&file);
    let refused = status(&file, &[]).await;
    let why = String::from_utf8_lossy(&refused.stderr);
    assert!(
        refused.status.code() == Some(2) && why.contains("cannot list the host configmaps"),
        "{why}"
    );
    host.certified_user("operator", "system:masters", hour)
        .write(&file);
    let table = status(&file, &[]).await;
    assert_eq!(
        (
            table.status.code(),
            String::from_utf8_lossy(&table.stdout).lines().count()
        ),
        (Some(1), 302)
    );
    let requests = || host.audit().requests(|it| it.user == "operator");
    eventually("the audit log has the lists", async || {
        (requests().len() >= 5).then_some(())
    })
    .await;
    assert!(
        requests().len() == 5 && requests().iter().all(|it| it.verb == "list"),
        "{:#?}",
        requests()
    );
}
