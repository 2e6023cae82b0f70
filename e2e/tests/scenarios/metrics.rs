//! The dashboard, the alerts and the manual name the metrics that the binary really exports.

use std::collections::{BTreeMap, BTreeSet};

use e2e::helm::Helm;
use e2e::object::{conformance_objects, items, text};
use e2e::{Metrics, Stage, Tenant, eventually};
use serde_json::Value;

/// Each metric's name, with the names of its labels.
type Exported = BTreeMap<String, BTreeSet<String>>;

pub fn exported(Metrics(scrape): &Metrics) -> Exported {
    let mut exported = Exported::new();
    for line in scrape.lines().filter(|line| !line.starts_with('#')) {
        let (name, rest) = line.split_once(['{', ' ']).unwrap();
        let labels = rest.split("\",").filter_map(|pair| pair.split_once("=\""));
        exported
            .entry(name.into())
            .or_default()
            .extend(labels.map(|(label, _)| label.to_owned()));
    }
    exported
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
}

/// A query's metrics exist, and have each label that it selects or groups by.
fn assert_answerable(query: &str, exported: &Exported) {
    // Prometheus adds this one.
    let mut labels = BTreeSet::from(["instance"]);
    for name in words(query).filter(|word| word.starts_with("pod_syncer_")) {
        let own = exported
            .get(name)
            .unwrap_or_else(|| panic!("{name} is not exported: {query}"));
        labels.extend(own.iter().map(String::as_str));
    }
    let groups = query
        .split(" by (")
        .skip(1)
        .flat_map(|rest| words(rest.split(')').next().unwrap()));
    let selectors = query
        .split('{')
        .skip(1)
        .flat_map(|rest| rest.split('}').next().unwrap().split(','));
    for label in groups.chain(selectors.filter_map(|matcher| words(matcher).next())) {
        assert!(
            labels.contains(label),
            "no metric has the label {label}: {query}"
        );
    }
}

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{}/{path}", Helm::CHART)).unwrap()
}

/// Some counters appear only once they have counted, so this gives each its cause.
pub async fn scrape_after_every_kind_of_trouble() -> Metrics {
    let stage = Stage::exclusive().await;
    let rule = "{name: bad-address, kind: Pod, to: virtual, subresource: status, \
        set: {path: status.podIP, value: nonsense}}";
    let launch = stage.launch().flags(&[
        "--test-node-grace=1s",
        "--pod-security-warn=restricted",
        "--log-format=json",
        "--log-level=debug",
    ]);
    let syncer = launch
        .rules("rules.yaml", &format!("version: 1\nrules: [{rule}]"))
        .start()
        .await;
    let tenant = stage.tenant().await;
    tenant.pod("a-tenants-name").await;
    stage
        .virtual_cluster()
        .create(&conformance_objects("metrics")[0])
        .await;

    let rare = ["refused_fields_total", "expired_total", "rule_hits_total"];
    let scrape = eventually("the rare counters have counted", async || {
        let scrape = syncer.metrics().await;
        rare.iter()
            .all(|name| scrape.sum(&format!("pod_syncer_{name}"), &[]) > 0.0)
            .then_some(scrape)
    });
    let scrape = scrape.await;

    assert!(!scrape.0.contains("a-tenants-name") && !scrape.0.contains(tenant.namespace()));
    assert_lines_name_both_pods(&syncer.log(), &tenant, "a-tenants-name");
    scrape
}

/// Each JSON line that mentions the pod has both of its names as fields.
fn assert_lines_name_both_pods(log: &str, tenant: &Tenant, pod: &str) {
    let about_the_pod: Vec<_> = log.lines().filter(|line| line.contains(pod)).collect();
    assert!(!about_the_pod.is_empty());
    let (name, host_name) = (
        format!("{}/{pod}", tenant.namespace()),
        tenant.host_name(pod),
    );
    for line in about_the_pod {
        let fields: Value = serde_json::from_str(line).unwrap();
        assert_eq!(fields["pod"], name, "{line}");
        assert!(text(&fields["host_pod"]).ends_with(&host_name), "{line}");
    }
}

#[tokio::test]
async fn the_dashboard_the_alerts_and_the_manual_match_what_is_exported() {
    let exported = exported(&scrape_after_every_kind_of_trouble().await);

    let dashboard: Value = serde_json::from_str(&read("files/dashboard.json")).unwrap();
    let alerts: Value = serde_saphyr::from_str(&read("files/alerts.yaml")).unwrap();
    let targets = items(&dashboard["panels"])
        .iter()
        .flat_map(|panel| items(&panel["targets"]));
    let queries: Vec<_> = targets
        .chain(items(&alerts["groups"][0]["rules"]))
        .map(|each| text(&each["expr"]))
        .collect();
    for query in &queries {
        assert_answerable(query, &exported);
    }
    assert_answerable(
        text(&dashboard["templating"]["list"][1]["query"]),
        &exported,
    );

    let family = |name: &str| {
        ["_bucket", "_sum", "_count"]
            .iter()
            .fold(name, |name, end| name.trim_end_matches(end))
            .to_owned()
    };
    let is_own = |name: &String| !name.starts_with("pod_syncer_process_");
    let families: BTreeSet<_> = exported
        .keys()
        .map(|name| family(name))
        .filter(is_own)
        .collect();
    let named_in = |text: &str| -> BTreeSet<_> {
        let names =
            words(text).filter(|word| word.starts_with("pod_syncer_") && !word.ends_with('_'));
        names.map(family).filter(is_own).collect()
    };
    assert_eq!(named_in(&read("files/dashboard.json")), families);
    assert_eq!(named_in(&read("../docs/metrics.md")), families);
}
