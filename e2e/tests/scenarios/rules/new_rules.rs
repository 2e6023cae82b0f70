//! `doctor` foretells what new rules do to the pods that exist, and writes nothing.

use std::fs;

use e2e::object::{items, merged, text};
use serde_json::{Value, json};

use super::{is_warned, stage_with};
use crate::doctor::Report;

const OLD: &str = "
rules:
  - {name: tier, kind: Pod, to: host, when: {path: metadata.labels.app, equals: web}, set: {path: metadata.labels.tier, value: bronze}}
  - {name: frozen, kind: Pod, to: host, when: {path: metadata.labels.frozen, exists: true}, deny: It is frozen.}
";
const NEW: &str = "version: 1
rules:
  - {name: tier, kind: Pod, to: host, when: {path: metadata.labels.app, equals: web}, set: {path: metadata.labels.tier, value: gold}}
  - {name: mirror, kind: Pod, to: host, rewrite: {path: 'spec.containers[*].image', prefix: {from: 'web:', to: 'mirror/web:'}}}
  - {name: pinned, kind: Pod, to: host, when: {path: 'spec.containers[*].image', matches: latest}, deny: Pin it.}
  - {name: soon, kind: Pod, to: host, when: {path: metadata.labels.app, equals: web}, deny: Not for long., warnOnly: true}
  - {name: copies, kind: ConfigMap, to: host, when: {path: metadata.name, of: source, equals: app}, set: {path: metadata.labels.a, value: b}}
";

/// Returns a line for each workload of each finding about a rule.
fn lines(report: &Report, namespace: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in items(&report.0["checks"])
        .iter()
        .filter(|it| it["check"] == "new-rules")
    {
        let [status, effect, rule] = ["status", "effect", "rule"].map(|key| text(&finding[key]));
        for workload in items(&finding["workloads"]) {
            let name = text(&workload["name"]).replace(&format!("{namespace}/"), "");
            let fields = String::from_iter(
                items(&workload["fields"])
                    .iter()
                    .map(|it| format!(" {}", text(it))),
            );
            lines.push(format!(
                "{status} {effect} {rule}: {name} {}{fields}",
                workload["pods"]
            ));
        }
    }
    lines
}

fn pod(image: &str, labels: Value) -> Value {
    json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": image}]}})
}

#[tokio::test]
async fn doctor_foretells_what_new_rules_do() {
    let tenant = stage_with(&[], OLD).await.tenant().await;
    let (syncer, namespace) = (tenant.syncer(), tenant.namespace());
    let named = json!({"name": "app"});
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": named});
    tenant.create_object(config).await;
    let spec = json!({"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": pod("web:1", json!({"app": "web"}))});
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
    tenant.create_object(deployment).await;
    let web = e2e::eventually("it has two pods", async || {
        Some(tenant.pods().await).filter(|it| it.len() == 2)
    })
    .await;
    let volumes = json!({"spec": {"volumes": [{"name": "a", "configMap": named}]}});
    let latest = tenant
        .pod_with("latest", merged(pod("app:latest", json!({})), &volumes))
        .await;
    let frozen = tenant
        .pod_with("frozen", pod("app:1", json!({"frozen": "yes"})))
        .await;
    for pod in web.iter().chain([&latest]) {
        pod.runs().await;
    }
    is_warned(&frozen, "RuleDenied", "It is frozen.").await;
    tenant.comes_to_rest().await;
    let launch = syncer.launch();
    let [old, new] = ["rules.yaml", "next.yaml"].map(|name| launch.file(name));
    let (loaded, next) = (
        format!("--rules={}", old.display()),
        format!("--new-rules=rules={}", new.display()),
    );
    fs::write(&new, NEW).unwrap();
    let writes = || {
        let all = tenant.writes().into_iter();
        all.filter(|it| it.resource != "selfsubjectaccessreviews")
            .count()
    };
    let before = writes();

    let report = Report::of(launch, &[&loaded, &next]).await;

    assert_eq!(
        lines(&report, namespace),
        [
            "fail deny pinned: Pod latest 1",
            "warn warn soon: Deployment web 2",
            "warn allow frozen: Pod frozen 1",
            "warn change-now copies: Pod latest 1 metadata.labels.a of ConfigMap app",
            "warn change-now tier: Deployment web 2 metadata.labels.tier",
            "warn change-next mirror: Deployment web 2 spec.containers[name=app].image",
        ]
    );
    let denial = format!(
        "the rule pinned would deny the next pods of these workloads: Pin it.\nPod {namespace}/latest (1 pod)"
    );
    assert_eq!(report.finding("new-rules", "fail")["detail"], denial);
    let stricter = Report::of(launch, &[&loaded, "--new-pod-security=restricted"]).await;
    for check in [
        "privilege-escalation",
        "run-as-non-root",
        "seccomp-required",
        "drop-capabilities",
    ] {
        let line = format!("fail deny pod-security-{check}: Deployment web 2");
        assert!(
            lines(&stricter, namespace).contains(&line),
            "{:#}",
            stricter.0
        );
    }
    // Under its own name the file is added to the loaded one, which has a rule of the same name.
    let doubled = Report::of(
        launch,
        &[&loaded, &format!("--new-rules={}", new.display())],
    )
    .await;
    assert!(text(&doubled.finding("new-rules", "fail")["detail"]).contains("`tier` is taken"));
    assert_eq!(writes(), before);

    fs::rename(&new, &old).unwrap();

    frozen.runs().await;
    let labelled = web[0]
        .host_until("has the new tier", |it| {
            it["metadata"]["labels"]["tier"] == "gold"
        })
        .await;
    assert_eq!(labelled["spec"]["containers"][0]["image"], "web:1");
    let digest = [("digest", text(&report.finding("new-rules", "ok")["digest"]))];
    assert_eq!(syncer.metric("pod_syncer_rules_info", &digest).await, 1.0);
}
