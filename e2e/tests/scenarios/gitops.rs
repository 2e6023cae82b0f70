//! The examples in the manual's page on GitOps give each chart its file of `migrate`, unchanged.

use std::fs;

use e2e::object::{items, name, text};
use e2e::{Migration, Version, program};
use serde_json::{Value, json};

const PAGE: &str = include_str!("../../../docs/gitops.md");

/// Returns the page's YAML block whose first comment names that file.
fn example(file: &str) -> &'static str {
    let (_, rest) = PAGE.split_once(&format!("```yaml\n# {file}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

/// This is what a GitOps controller would ask of Helm.
#[derive(Debug, PartialEq)]
struct Release {
    name: String,
    namespace: String,
    chart: String,
    version: String,
    values: String,
}

/// The example must not choose vcluster's version, since the user's may be another.
fn expected(migration: &Migration) -> [Release; 2] {
    let ours = env!("CARGO_PKG_VERSION");
    [
        ("pod-syncer", "pod-syncer", ours, Migration::OURS),
        ("vc", "vcluster", "VCLUSTER_VERSION", Migration::THEIRS),
    ]
    .map(|(name, chart, version, file)| Release {
        name: name.into(),
        namespace: "team".into(),
        chart: chart.into(),
        version: version.into(),
        values: fs::read_to_string(migration.file(file)).unwrap(),
    })
}

fn migration() -> Migration {
    Migration::of(&json!({}), "registry.example.com/pod-syncer:1", &[]).unwrap()
}

#[tokio::test]
async fn the_flux_example_builds_to_two_releases_that_do_not_wait_for_each_other() {
    let migration = migration();
    for file in ["kustomization.yaml", "releases.yaml"] {
        fs::write(migration.file(file), example(file)).unwrap();
    }

    let kubectl = program("kubectl", Version::host()).await.unwrap();
    let mut build = tokio::process::Command::new(kubectl);
    build.env_clear().env("KUBECONFIG", "/dev/null");
    build.arg("kustomize").arg(migration.file("."));
    let built = build.output().await.unwrap();

    assert!(built.status.success(), "{built:?}");
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(&String::from_utf8(built.stdout).unwrap()).unwrap();
    let find = |reference: &Value| {
        let is_it = |it: &&Value| it["kind"] == reference["kind"] && reference["name"] == name(it);
        (objects.iter().find(is_it)).unwrap_or_else(|| panic!("there is no {reference}"))
    };
    let release = |object: &Value| {
        let (spec, chart) = (&object["spec"], &object["spec"]["chart"]["spec"]);
        find(&chart["sourceRef"]);
        let [from] = items(&spec["valuesFrom"]) else {
            panic!("{object} does not have one source of values")
        };
        let config_map = find(from);
        let annotations = &config_map["metadata"]["annotations"];
        let substitution = &annotations["kustomize.toolkit.fluxcd.io/substitute"];
        assert_eq!(substitution, "disabled", "Flux would empty a rule's ${{1}}");
        for field in ["dependsOn", "values", "releaseName", "targetNamespace"] {
            assert_eq!(spec[field], Value::Null, "{field}");
        }
        Release {
            name: name(object).into(),
            namespace: text(&object["metadata"]["namespace"]).into(),
            chart: text(&chart["chart"]).into(),
            version: text(&chart["version"]).into(),
            values: text(&config_map["data"][text(&from["valuesKey"])]).into(),
        }
    };
    let releases = objects.iter().filter(|it| it["kind"] == "HelmRelease");
    assert_eq!(Vec::from_iter(releases.map(release)), expected(&migration));

    // Flux waits until each release is ready, so vcluster's pod must not need the other release for that.
    assert_eq!(migration.sidecar()["readinessProbe"], Value::Null);
    let pod = &migration.values(Migration::THEIRS)["controlPlane"]["statefulSet"];
    for volume in items(&pod["persistence"]["addVolumes"]) {
        let is_optional = |source: &str| volume[source]["optional"] == true;
        assert!(
            is_optional("secret") || is_optional("configMap"),
            "{volume}"
        );
    }
}

#[test]
fn the_argo_cd_example_has_a_source_for_each_release() {
    let migration = migration();

    let application: Value = serde_saphyr::from_str(example("application.yaml")).unwrap();

    let [repository, charts @ ..] = items(&application["spec"]["sources"]) else {
        panic!("it has no sources")
    };
    let folder = format!("${}/tenant/", text(&repository["ref"]));
    let release = |source: &Value| {
        let file = text(&source["helm"]["valueFiles"][0]).strip_prefix(&folder);
        Release {
            name: text(&source["helm"]["releaseName"]).into(),
            namespace: text(&application["spec"]["destination"]["namespace"]).into(),
            chart: text(&source["chart"]).into(),
            version: text(&source["targetRevision"]).into(),
            values: fs::read_to_string(migration.file(file.unwrap())).unwrap(),
        }
    };
    let releases = Vec::from_iter(charts.iter().rev().map(release));
    assert_eq!(releases, expected(&migration));
}
