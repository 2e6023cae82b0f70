//! The chart's alerts and dashboard queries, checked by Prometheus' own `promtool`.

mod fleet;

use std::process::Command;

use e2e::helm::{self, Helm};
use e2e::object::{items, text};
use serde_json::{Value, json};

const RUNBOOKS: &str = "https://wiki.example/runbooks";

fn promtool(arguments: &[&str]) {
    let output = Command::new("promtool").args(arguments).output();
    let output = output.expect("cannot run promtool: install the package prometheus");
    let [printed, errors] = [&output.stdout, &output.stderr].map(|o| String::from_utf8_lossy(o));
    assert!(output.status.success(), "{printed}{errors}");
}

fn check(rule_file: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, rule_file.to_string()).unwrap();
    promtool(&["check", "rules", &file.path().to_string_lossy()]);
}

/// Returns the rule file that the chart makes for the tenant `vc` of this namespace.
async fn rendered_alerts(host_namespace: &str) -> Value {
    let monitoring = json!({"alerts": {"enabled": true, "runbooksURL": RUNBOOKS}});
    let values = json!({"name": "vc", "hostNamespace": host_namespace, "mode": "standalone", "monitoring": monitoring,
        "standalone": {"kubeconfig": {"secret": "kubeconfig"}}});
    let mut objects = helm::render(&values).await.unwrap().into_iter();
    let alerts = objects.find(|object| object["kind"] == "PrometheusRule");
    alerts.unwrap()["spec"].take()
}

fn dashboard() -> Value {
    serde_json::from_str(include_str!("../../../helm/files/dashboard.json")).unwrap()
}

#[test]
fn each_alert_fires_on_its_fault_and_not_otherwise() {
    promtool(&[
        "test",
        "rules",
        &format!("{}/tests/alerts.yaml", Helm::CHART),
    ]);
}

#[tokio::test]
async fn each_rendered_alert_is_valid_and_links_to_its_runbook() {
    let alerts = rendered_alerts("team").await;
    check(&alerts);
    let runbooks = include_str!("../../../docs/runbooks.md");
    for rule in items(&alerts["groups"][0]["rules"]) {
        let name = text(&rule["alert"]);
        let link = format!("{RUNBOOKS}#{}", name.to_lowercase());
        assert_eq!(rule["annotations"]["runbook_url"], link);
        assert!(
            runbooks.contains(&format!("\n## {name}\n")),
            "{name} has no runbook"
        );
    }
}

/// promtool reads no dashboard, but it parses the same queries as rules.
#[test]
fn each_query_of_the_dashboard_parses() {
    let dashboard = dashboard();
    let targets = items(&dashboard["panels"])
        .iter()
        .flat_map(|panel| items(&panel["targets"]));
    let rules: Vec<_> = targets
        .map(|target| text(&target["expr"]).replace("$__rate_interval", "5m"))
        .enumerate()
        .map(|(index, query)| json!({"record": format!("query_{index}"), "expr": query}))
        .collect();
    assert!(!rules.is_empty());
    check(&json!({"groups": [{"name": "panels", "rules": rules}]}));
}
