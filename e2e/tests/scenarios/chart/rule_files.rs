//! Helm merges a fleet's rule files with a tenant's and with `migrate`'s, and the syncer says which it has loaded.

use std::fs;
use std::path::Path;

use e2e::helm::{Helm, render};
use e2e::object::{items, text};
use e2e::{Migration, Stage, Syncer, eventually};
use serde_json::{Value, json};

use super::standalone;
use crate::doctor::Report;

/// Returns a file whose rule adds a toleration with this key, so that a host pod shows the order of the files.
/// It ends in a block with no line break, so any byte that the chart adds would change its digest.
fn tolerating(key: &str) -> String {
    format!(
        "version: 1
rules:
  - name: {key}
    kind: Pod
    to: host
    add: {{path: spec.tolerations, value: {{key: {key}, operator: Exists}}}}
    reason: |
      It is a test."
    )
}

/// Returns the digest that `rules check` prints for a file with this text.
fn digest_of(rules: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, rules).unwrap();
    let mut check = std::process::Command::new(e2e::syncer_binary().unwrap());
    let output = check
        .args(["rules", "check"])
        .arg(file.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    printed.split_whitespace().next_back().unwrap().into()
}

/// Does a kubelet's part for the ConfigMap's volume, and returns the file's text.
async fn mount(stage: &Stage, file: &Path) -> String {
    let stored = (stage
        .host()
        .get(&stage.host_path("configmaps/pod-syncer.rules")))
    .await;
    let (rules, draft) = (
        text(&stored["data"]["rules.yaml"]),
        file.with_extension("new"),
    );
    fs::write(&draft, rules).unwrap();
    fs::rename(draft, file).unwrap();
    rules.into()
}

/// Waits until the syncer shows this digest and no other, and returns the names of its files.
async fn comes_to_load(syncer: &Syncer, digest: &str) -> Vec<String> {
    let scrape = eventually(&format!("the digest is {digest}"), async || {
        let scrape = syncer.metrics().await;
        (scrape.sum("pod_syncer_rules_info", &[("digest", digest)]) == 1.0).then_some(scrape)
    })
    .await;
    assert_eq!(scrape.sum("pod_syncer_rules_info", &[]), 1.0);
    let files = (scrape.0.lines()).filter(|line| line.starts_with("pod_syncer_rule_file_info"));
    let name = |line: &str| Some(line.split_once("file=\"")?.1.split_once('"')?.0.into());
    let mut names = Vec::from_iter(files.filter_map(name));
    names.sort();
    names
}

fn keys(host_pod: &Value) -> Vec<&str> {
    let keys = items(&host_pod["spec"]["tolerations"])
        .iter()
        .map(|it| text(&it["key"]));
    keys.filter(|key| !key.contains('/')).collect()
}

#[tokio::test]
async fn a_fleets_files_and_a_tenants_come_and_go_under_a_running_syncer() {
    let stage = Stage::exclusive().await;
    let namespace = stage.host_namespace();
    let vcluster =
        json!({"sync": {"toHost": {"pods": {"enforceTolerations": ["vcluster:NoSchedule"]}}}});
    let own = json!({"rules": tolerating("last"), "ruleFiles": {"tenant": tolerating("tenant")}});
    let migration = Migration::with_chart_values(namespace, &vcluster, &own).unwrap();
    let on_windows = format!("\u{feff}{}", tolerating("fleet").replace('\n', "\r\n"));
    let fleet = json!({"ruleFiles": {"fleet": on_windows, "extra": tolerating("extra")}});
    fs::write(migration.file("fleet.yaml"), fleet.to_string()).unwrap();
    let helm = Helm::on(stage.host()).await.unwrap();
    let launch = stage.launch();
    let file = launch.file("rules.yaml");
    let values = ["fleet.yaml", Migration::OURS].map(|name| migration.flag(name));
    let upgrade = async |more: Value| {
        let command = [
            "upgrade",
            "-i",
            "pod-syncer",
            Helm::CHART,
            "-n",
            namespace,
            &values[0],
            &values[1],
        ];
        helm.run(&command, &more).await.unwrap();
        mount(&stage, &file).await
    };

    let first = digest_of(&upgrade(Value::Null).await);
    let syncer = launch
        .flags(&["--rules", file.to_str().unwrap()])
        .start()
        .await;

    assert_eq!(
        comes_to_load(&syncer, &first).await,
        ["extra", "fleet", "migrate", "rules", "tenant"]
    );
    for (name, key) in [("fleet", "fleet"), ("rules", "last")] {
        let labels = [("file", name), ("digest", &digest_of(&tolerating(key)))];
        assert_eq!(
            syncer.metric("pod_syncer_rule_file_info", &labels).await,
            1.0,
            "{name}"
        );
    }
    let tenant = stage.tenant().await;
    let before = tenant.running_pod("before").await.on_host().await;
    assert_eq!(
        keys(&before),
        ["vcluster", "extra", "fleet", "tenant", "last"]
    );

    // `doctor` merges the same values as Helm does, and foretells the next digest.
    let next = json!({"ruleFiles": {"extra": null, "zone": "{version: 1, disable: [fleet]}"}});
    fs::write(migration.file("next.yaml"), next.to_string()).unwrap();
    let report = Report::of(
        syncer.launch(),
        &[&values[0], &values[1], &migration.flag("next.yaml")],
    )
    .await;
    let foretold = text(&report.finding("rules", "ok")["detail"])
        .rsplit(' ')
        .next()
        .unwrap();

    upgrade(next).await;

    assert_eq!(
        comes_to_load(&syncer, foretold).await,
        ["fleet", "migrate", "rules", "tenant", "zone"]
    );
    let after = tenant.running_pod("after").await.on_host().await;
    assert_eq!(keys(&after), ["vcluster", "tenant", "last"]);

    upgrade(json!({"ruleFiles": {"fleet": "version: 1\nrulez: []\n"}})).await;

    syncer.shows("pod_syncer_rules_load_failed", true).await;
    syncer.logs("fleet:2:1").await;
    comes_to_load(&syncer, foretold).await;
}

#[tokio::test]
async fn in_either_mode_only_the_config_map_changes_and_one_text_stays_as_it_is() {
    for mut values in [json!({"name": "vc"}), standalone(json!({}))] {
        values["rules"] = tolerating("only").into();
        let plain = render(&values).await.unwrap();
        values["ruleFiles"] = json!({"fleet": tolerating("fleet")});
        let named = render(&values).await.unwrap();

        let changed = Vec::from_iter(plain.iter().filter(|object| !named.contains(object)));
        assert_eq!(changed.len(), 1, "{changed:#?}");
        assert_eq!(
            changed[0]["data"],
            json!({"rules.yaml": tolerating("only")})
        );
    }
}
