//! A rule that only warns stops nothing, and counts each object once.

use std::fs;

use e2e::object::{items, text};
use e2e::{Permissions, Scope, Stage, Tenant, eventually};
use serde_json::{Value, json};

use super::is_warned;

const REASON: &str = "WouldBeDenied";
const RULES: &str = r#"
rules:
  - name: pinned-images
    kind: Pod
    to: host
    when: {path: 'spec.containers[*].image', matches: ':latest$'}
    deny: Pin the image to a version.
    warnOnly: true
  - {name: no-config, kind: ConfigMap, to: host, when: {path: metadata.name, of: source, equals: app}, deny: Not this one., warnOnly: true}
  - {name: no-budgets, kind: PodDisruptionBudget, to: host, deny: No budgets., warnOnly: true}
  - {name: no-nodes, kind: Node, to: virtual, when: {expression: oldObject == null}, deny: No nodes., warnOnly: true}
"#;
const PIN_IT: &str = "The rule pinned-images would deny this: Pin the image to a version.";

fn image(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": image}]}})
}

async fn count(tenant: &Tenant, rule: &str) -> f64 {
    (tenant
        .syncer()
        .metric("pod_syncer_rule_warnings_total", &[("rule", rule)]))
    .await
}

#[tokio::test]
async fn what_would_be_denied_runs_and_is_counted_once() {
    let flags = [
        "--pod-security-warn=restricted",
        "--sync=disruption-budgets",
    ];
    let (stage, budgets) = (Stage::exclusive().await, "poddisruptionbudgets.policy");
    let permissions = Permissions::of_this_run()
        .allow(Scope::VirtualCluster, budgets, "get list watch")
        .allow(
            Scope::HostNamespace,
            budgets,
            "get list watch create patch update delete",
        );
    stage.grant(&permissions).await;
    let launch = stage.launch().flags(&flags);
    launch
        .rules("rules.yaml", &format!("version: 1{RULES}"))
        .start()
        .await;
    let tenant = stage.tenant().await;
    let scrape = tenant.syncer().metrics().await.0;
    assert!(
        scrape.contains("warnings_total{rule=\"pinned-images\""),
        "{scrape}"
    );

    let web = tenant.pod_with("web", image("app:latest")).await;
    web.runs().await;
    is_warned(&web, REASON, PIN_IT).await;
    is_warned(&web, REASON, "pod-security-run-as-non-root would deny").await;
    is_warned(&web, REASON, "pod-security-drop-capabilities would deny").await;
    let label = async |value: &str| {
        web.edit(json!({"metadata": {"labels": {"a": value}}}))
            .await;
        (web.host_until("has the label", |pod| {
            pod["metadata"]["labels"]["a"] == value
        }))
        .await
    };
    label("1").await;

    let edited = tenant.running_pod("edited").await;
    edited.edit(image("app:latest")).await;
    is_warned(&edited, REASON, PIN_IT).await;
    let has_it = |pod: &Value| pod["spec"]["containers"][0]["image"] == "app:latest";
    edited.host_until("has the image", has_it).await;

    // The host refuses this pod at each retry, since it has no such runtime class.
    let mut refused = image("app:latest");
    refused["metadata"] = json!({"labels": {"sandbox": "yes"}});
    let sandbox = "  - {name: sandbox, kind: Pod, to: host, when: {path: metadata.labels.sandbox, exists: true}, set: {path: spec.runtimeClassName, value: none}}";
    let file = tenant.syncer().launch().file("rules.yaml");
    fs::write(&file, format!("version: 1{RULES}{sandbox}")).unwrap();
    eventually("the rule is loaded", async || {
        (tenant.syncer().log().matches("rules loaded").count() > 1).then_some(())
    })
    .await;
    let retried = tenant.pod_with("retried", refused).await;
    eventually("the host has refused it twice", async || {
        let labels = [("side", "host"), ("kind", "Pod")];
        (tenant
            .syncer()
            .metric("pod_syncer_refusals_total", &labels)
            .await
            > 1.0)
            .then_some(())
    })
    .await;
    is_warned(&retried, REASON, PIN_IT).await;
    retried.delete().await;
    retried.goes().await;

    let named = json!({"name": "app"});
    (tenant.create_object(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": named})))
        .await;
    let volumes = json!({"spec": {"volumes": [{"name": "a", "configMap": named}]}});
    let mounting = tenant.pod_with("mounting", volumes).await;
    mounting.runs().await;
    is_warned(
        &mounting,
        REASON,
        "ConfigMap \"app\": The rule no-config would deny",
    )
    .await;

    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"no": "pod"}}});
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": named, "spec": spec});
    let budget = tenant.create_object(budget).await;
    tenant.api().event(&budget, REASON).await;

    let privileged = tenant
        .pod_with("privileged", json!({"spec": {"hostPID": true}}))
        .await;
    is_warned(&privileged, "RuleDenied", "pod-security-host-namespaces").await;

    tenant.comes_to_rest().await;
    let nodes = items(&tenant.api().get("/api/v1/nodes").await["items"]).len();
    for (rule, expected) in [
        ("pinned-images", 3.0),
        ("pod-security-run-as-non-root", 4.0),
        ("no-config", 1.0),
        ("no-budgets", 1.0),
        ("no-nodes", nodes as f64),
    ] {
        assert_eq!(count(&tenant, rule).await, expected, "{rule}");
    }
    assert!(privileged.events(REASON).await.is_empty());

    tenant.syncer().restart().await;
    label("2").await;
    tenant.comes_to_rest().await;
    assert_eq!(
        tenant
            .syncer()
            .metric("pod_syncer_rule_warnings_total", &[])
            .await,
        0.0
    );
    assert!(web.events(REASON).await.iter().all(|it| it["count"] == 1));

    let answer = crate::explain::answer(&tenant, "web", &["--rules", file.to_str().unwrap()]).await;
    assert!(text(&answer["warnings"][0]).ends_with(PIN_IT), "{answer:#}");
    assert_eq!(answer["lastRefusal"], Value::Null);
}
