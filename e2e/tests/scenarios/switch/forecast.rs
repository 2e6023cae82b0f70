//! `doctor` names each workload that other flags would harm, and its remedy spares them.

use std::sync::Arc;

use e2e::object::{self, items, merged};
use e2e::{Launch, Scope, Stage, Tenant, eventually};
use serde_json::{Value, json};

use super::{mounting, on_host, secret};
use crate::doctor::{Report, may_list_workloads};

/// A stage on which a syncer with these flags and rules stands for the one before the switch.
async fn before(flags: &[&str], rules: &str) -> (Arc<Stage>, Tenant, Launch) {
    let stage = Stage::exclusive().await;
    let more = may_list_workloads().allow(Scope::HostNamespace, "resourcequotas", "list");
    stage.grant(&more).await;
    stage
        .launch()
        .flags(flags)
        .rules("old.yaml", &format!("{{version: 1, rules: [{rules}]}}"))
        .start()
        .await;
    let (tenant, launch) = (stage.tenant().await, stage.launch());
    launch.write_kubeconfigs();
    (stage, tenant, launch)
}

/// Waits until that many of its pods are ready.
async fn run(tenant: &Tenant, kind: &str, name: &str, spec: Value, count: u64) {
    let labels = json!({"app": name});
    let spec = merged(
        json!({"containers": [{"name": "app", "image": "app:1"}]}),
        &spec,
    );
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
    let set = tenant.create_object(json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})).await;
    let is_ready = |set: &Value| {
        ["numberReady", "readyReplicas"]
            .iter()
            .any(|it| set["status"][it] == count)
    };
    tenant
        .api()
        .until(&object::path(&set), "is ready", is_ready)
        .await;
}

/// Asserts that the one failure is this, and returns its fix.
async fn fails_with(launch: &Launch, flags: &[&str], detail: &str) -> String {
    let report = Report::of(launch, flags).await;
    assert_eq!(report.with_status("fail"), ["workloads"], "{:#}", report.0);
    let failure = report.finding("workloads", "fail");
    assert!(
        object::text(&failure["detail"]).contains(detail),
        "{failure:#}"
    );
    object::text(&failure["fix"]).into()
}

/// Runs a Deployment on a node that then gets a `NoExecute` taint, under a rule that keeps the taint hidden.
async fn before_with_a_hidden_taint(rule: &str) -> (Arc<Stage>, Tenant, Launch) {
    let (stage, tenant, launch) = before(&[], rule).await;
    let on_a = json!({"nodeSelector": {"kubernetes.io/hostname": "node-a"}});
    run(&tenant, "Deployment", "web", on_a, 1).await;
    let taint = json!({"spec": {"taints": [{"key": "example.com/pool", "effect": "NoExecute"}]}});
    stage.host().patch("/api/v1/nodes/node-a", &taint).await;
    stage.syncer().stop().await;
    (stage, tenant, launch)
}

#[tokio::test]
async fn a_taint_that_only_the_host_pod_tolerates_stays_hidden_without_its_rule() {
    let tolerate =
        "{name: a, kind: Pod, to: host, add: {path: spec.tolerations, value: {operator: Exists}}}";
    let (_stage, tenant, launch) = before_with_a_hidden_taint(tolerate).await;
    let pod = tenant.pods().await.remove(0);

    Report::of(&launch, &[]).await.assert_ok("workloads");

    launch.start().await;
    tenant.comes_to_rest().await;
    let node = tenant.api().get("/api/v1/nodes/node-a").await;
    assert!(node["spec"]["taints"].is_null(), "{node}");
    assert!(!object::is_terminating(&pod.get().await));
}

#[tokio::test]
async fn a_taint_that_would_come_to_show_evicts_until_it_is_hidden() {
    let hide = "{name: a, kind: Node, to: virtual, remove: [spec.taints]}";
    let (_stage, tenant, launch) = before_with_a_hidden_taint(hide).await;

    let detail = format!(
        "Deployment {}/web would be evicted: node node-a would show the taint example.com/pool:NoExecute",
        tenant.namespace()
    );
    let fix = fails_with(&launch, &[], &detail).await;

    let rules = format!(
        "{{version: 1, rules: [{}]}}",
        fix.strip_prefix("Add the rule ").unwrap()
    );
    let mended = launch.rules("new.yaml", &rules);
    Report::of(
        &mended,
        &["--rules", &mended.file("new.yaml").to_string_lossy()],
    )
    .await
    .assert_ok("workloads");
    mended.start().await;
    tenant.comes_to_rest().await;
    assert_eq!(
        items(&tenant.api().get("/api/v1/nodes/node-a").await["spec"]["taints"]).len(),
        0
    );
}

#[tokio::test]
async fn a_daemon_set_loses_a_node_that_goes_or_a_label_that_it_requires() {
    let label = "{name: a, kind: Node, to: virtual, set: {path: metadata.labels.disk, value: ssd}}";
    let (stage, tenant, launch) = before(&["--node-mode=all"], label).await;
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "disk", "operator": "Exists"}]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    let only_a =
        json!({"affinity": affinity, "nodeSelector": {"kubernetes.io/hostname": "node-a"}});
    run(&tenant, "DaemonSet", "agent", only_a, 1).await;
    stage.syncer().stop().await;
    let agent = format!("DaemonSet {}/agent would be", tenant.namespace());

    let fix = fails_with(
        &launch,
        &[],
        &format!("{agent} evicted: node node-a would no longer be shown"),
    )
    .await;

    assert!(fix.contains("--node-mode all"), "{fix}");
    fails_with(
        &launch,
        &["--node-mode=all"],
        &format!("{agent} unscheduled"),
    )
    .await;
    let mended = launch.rules("new.yaml", &format!("{{version: 1, rules: [{label}]}}"));
    Report::of(
        &mended,
        &[
            "--node-mode=all",
            "--rules",
            &mended.file("new.yaml").to_string_lossy(),
        ],
    )
    .await
    .assert_ok("workloads");

    let dry = stage
        .launch()
        .flags(&["--dry-run", "--node-mode=all"])
        .start()
        .await;
    dry.logs("remove metadata.labels.disk").await;
}

#[tokio::test]
async fn a_workload_that_runs_now_may_be_refused_at_its_next_rollout() {
    let any = ["--allow-csi-driver=*"];
    let (stage, tenant, launch) = before(&any, "").await;
    run(
        &tenant,
        "Deployment",
        "web",
        json!({"volumes": [{"name": "a", "csi": {"driver": "example.com"}}]}),
        1,
    )
    .await;
    tenant
        .pod_with("never", json!({"spec": {"schedulerName": "other"}}))
        .await;
    stage.syncer().stop().await;
    let refused = format!(
        "Deployment {}/web would be refused at the next rollout: ",
        tenant.namespace()
    );

    fails_with(
        &launch,
        &[],
        &format!("{refused}CSI driver \"example.com\""),
    )
    .await;

    Report::of(&launch, &any).await.assert_ok("workloads");
    let report = Report::of(&launch, &[any[0], "--pod-security=restricted"]).await;
    assert!(
        report
            .finding("workloads", "fail")
            .to_string()
            .contains(&refused)
    );
}

#[tokio::test]
async fn each_workload_that_the_defaults_would_refuse_is_named_even_if_it_has_no_pod() {
    let open = ["--pod-security=privileged", "--allow-volume-type=nfs"];
    let (stage, tenant, launch) = before(&open, "").await;
    let nfs = json!({"name": "a", "nfs": {"server": "192.0.2.1", "path": "/a"}});
    let both = json!({"hostPID": true, "volumes": [nfs]});
    run(&tenant, "Deployment", "web", both, 1).await;
    let bare = tenant.pod_with("bare", json!({"spec": {"hostIPC": true}}));
    bare.await.runs().await;
    let spec = merged(object::pod("")["spec"].take(), &json!({"volumes": [nfs]}));
    let job = json!({"spec": {"template": {"spec": spec}}});
    let spec = json!({"schedule": "0 0 * * *", "suspend": true, "jobTemplate": job});
    tenant.create_object(json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec})).await;
    stage.syncer().stop().await;

    let report = Report::of(&launch, &[]).await;

    let checks = items(&report.0["checks"]).iter();
    let failures = checks.filter(|check| check["status"] == "fail");
    let details = failures.map(|it| object::text(&it["detail"]).replace(tenant.namespace(), "ns"));
    let refused = "would be refused at the next rollout:";
    let expected = [
        format!("Deployment ns/web, Pod ns/bare {refused} The rule pod-security-host-namespaces"),
        format!("CronJob ns/nightly, Deployment ns/web {refused} Volume type \"nfs\""),
    ];
    assert_eq!(details.clone().count(), 2, "{:#}", report.0);
    for (detail, start) in details.zip(expected) {
        assert!(detail.starts_with(&start), "{detail}");
    }
    Report::of(&launch, &open).await.assert_ok("workloads");
}

#[tokio::test]
async fn copies_and_tokens_that_the_next_pods_need_count_against_a_quota() {
    let (stage, tenant, launch) = before(&[], "").await;
    tenant.create_object(secret("key")).await;
    run(
        &tenant,
        "Deployment",
        "web",
        mounting("key")["spec"].take(),
        1,
    )
    .await;
    tenant.comes_to_rest().await;
    stage.syncer().stop().await;
    // A pod of vcluster's has neither.
    for secret in stage.host().list(&stage.host_path("secrets")).await {
        stage.host().delete(&object::path(&secret)).await;
    }
    let limit = |count: &str| json!({"spec": {"hard": {"count/secrets": count}}});
    let quota = object::path(&on_host(&stage, "ResourceQuota", "tenant", limit("1")).await);
    let shows = async |count: &str| {
        let is_so = |it: &Value| {
            it["status"]["hard"]["count/secrets"] == count
                && it["status"]["used"]["count/secrets"] == "0"
        };
        stage.host().until(&quota, "is counted", is_so).await;
    };
    shows("1").await;

    let fix = fails_with(
        &launch,
        &[],
        "/web would go over a quota at the next rollout",
    )
    .await;

    assert!(fix.contains("count/secrets in that quota to 2 "), "{fix}");
    stage.host().patch(&quota, &limit("2")).await;
    shows("2").await;
    Report::of(&launch, &[]).await.assert_ok("workloads");
    launch.start().await;
    let has_both =
        async || (stage.host().list(&stage.host_path("secrets")).await.len() == 2).then_some(());
    eventually("the copy and the token fit", has_both).await;
}
