//! `versions.json` is the one table of Kubernetes versions. Whatever repeats it must agree with it.

use std::fs;
use std::path::Path;
use std::process::Command;

use e2e::Version;
use serde_json::{Value, json};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn yaml(path: &str) -> Value {
    serde_saphyr::from_str(&read(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
}

fn each(text: impl Fn(Version) -> String) -> Vec<String> {
    Version::all().into_iter().map(text).collect()
}

/// The rows of the first table under one of the manual's headings, its header first.
fn table_under(heading: &str) -> Vec<Vec<String>> {
    let page = read("docs/compatibility.md");
    let (_, section) = page.split_once(&format!("## {heading}\n")).unwrap();
    let lines = section.lines().skip_while(|line| !line.starts_with('|'));
    lines
        .take_while(|line| line.starts_with('|'))
        .filter(|line| !line.contains("---"))
        .map(|line| line.trim_matches('|').split('|'))
        .map(|cells| cells.map(|cell| cell.trim().into()).collect())
        .collect()
}

fn column(table: &[Vec<String>], n: usize) -> Vec<String> {
    table[1..].iter().map(|row| row[n].clone()).collect()
}

/// The chart and the syncer name only the two ends.
#[test]
fn the_table_has_no_gap() {
    let minors: Vec<_> = Version::all().into_iter().map(Version::minor).collect();
    let range = Version::oldest().minor()..=Version::newest().minor();
    assert_eq!(minors, range.collect::<Vec<_>>());
}

/// `-0` admits versions such as `v1.29.4-eks-1`. An upper bound would refuse a newer server.
#[test]
fn the_chart_takes_the_oldest_version_and_any_newer() {
    let wanted = format!(">={}.0-0", Version::oldest());
    assert_eq!(yaml("helm/Chart.yaml")["kubeVersion"], wanted);
}

#[test]
fn the_syncer_calls_these_versions_tested() {
    let wanted = format!("{} to {}", Version::oldest(), Version::newest());
    assert_eq!(pod_syncer::TESTED_VERSIONS.to_string(), wanted);
}

#[test]
fn the_github_matrix_has_any_host_with_any_virtual_cluster() {
    let workflow = yaml(".github/workflows/matrix.yml");
    let all = each(|version| version.to_string());
    assert_eq!(
        workflow["jobs"]["scenarios"]["strategy"]["matrix"],
        json!({"host": all, "virtual": all})
    );
}

#[tokio::test]
async fn the_github_workflows_pass_actionlint() {
    let workflows = fs::read_dir(Path::new(ROOT).join(".github/workflows")).unwrap();
    let output = Command::new(e2e::tool("actionlint").await.unwrap())
        .args(workflows.map(|file| file.unwrap().path()))
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{said}\n{output:?}");
}

#[test]
fn the_manual_lists_each_pinned_release() {
    let table = table_under("Tested versions");
    assert_eq!(column(&table, 0), each(|version| version.to_string()));
    assert_eq!(column(&table, 1), each(|version| version.release().into()));
}

#[test]
fn the_manuals_results_have_a_row_and_a_column_for_each_version() {
    let table = table_under("Results");
    assert_eq!(column(&table, 0), each(|version| version.to_string()));
    assert_eq!(table[0][1..], each(|version| format!("Virtual {version}")));
}
