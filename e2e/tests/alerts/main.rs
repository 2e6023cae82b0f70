//! The chart's alerts and dashboard queries, checked by Prometheus' own `promtool`.

use std::process::Command;

use e2e::helm::{self, Helm};
use e2e::object::{items, text};
use serde_json::{Value, json};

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

#[test]
fn each_alert_fires_on_its_fault_and_not_otherwise() {
    promtool(&[
        "test",
        "rules",
        &format!("{}/tests/alerts.yaml", Helm::CHART),
    ]);
}

#[tokio::test]
async fn the_alerts_are_still_valid_once_the_chart_has_rendered_them() {
    let values = json!({"name": "vc", "monitoring": {"alerts": {"enabled": true}}});
    let objects = helm::render(&values).await.unwrap();
    let alerts = objects
        .iter()
        .find(|object| object["kind"] == "PrometheusRule");
    check(&alerts.unwrap()["spec"]);
}

/// promtool reads no dashboard, but it parses the same queries as rules.
#[test]
fn each_query_of_the_dashboard_parses() {
    let dashboard: Value =
        serde_json::from_str(include_str!("../../helm/files/dashboard.json")).unwrap();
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
