//! Each version of vcluster's chart takes what `migrate` writes for it, on a real host with a full quota.

use std::path::{Path, PathBuf};
use std::time::Duration;

use e2e::helm::Helm;
use e2e::object::{items, text};
use e2e::vcluster::given;
use e2e::{Migration, Stage};
use serde_json::{Value, json};

/// Returns the charts in `VCLUSTER_CHARTS`, whose folders are named after their versions, or else `VCLUSTER_CHART`.
fn charts() -> Vec<(String, PathBuf)> {
    let Some(folder) = std::env::var_os("VCLUSTER_CHARTS") else {
        return vec![("0.36.1".into(), given("VCLUSTER_CHART").unwrap())];
    };
    let entries = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut charts = Vec::from_iter(
        entries.map(|it| (it.file_name().to_string_lossy().replace('v', ""), it.path())),
    );
    charts.sort();
    charts
}

fn images(pod: &Value) -> Vec<&str> {
    let containers = ["initContainers", "containers"].map(|list| items(&pod["spec"][list]));
    let theirs = containers
        .into_iter()
        .flatten()
        .filter(|it| it["name"] != "pod-syncer");
    theirs.map(|it| text(&it["image"])).collect()
}

/// Installs the chart, switches it, and returns its row of the manual's table.
async fn switch(stage: &Stage, version: &str, source: &Path) -> String {
    let (host, namespace) = (stage.host(), format!("v{}", version.replace('.', "-")));
    let (helm, folder) = (
        Helm::on(host).await.unwrap(),
        e2e::scratch_dir("chart").unwrap(),
    );
    let [source, folder] = [source, folder.path()].map(Path::to_string_lossy);
    let package = ["package", &source, "--version", version, "-d", &folder];
    helm.run(&package, &Value::Null).await.unwrap();
    let chart = format!("{folder}/vcluster-{version}.tgz");
    let upgrade = ["upgrade", "-i", "vc", &chart, "-n", &namespace];
    let minor: u32 = version.split('.').nth(1).unwrap().parse().unwrap();
    let mut values = json!({"telemetry": {"enabled": false}, "controlPlane": {"statefulSet": {"resources": {"limits": {"cpu": 2}}}}});
    let flag = format!("--chart-version={version}");
    let mut flags = vec![flag.as_str()];
    if minor < 30 {
        let why = Migration::of(&values, "a:1", &flags)
            .unwrap_err()
            .to_string();
        assert!(why.contains("--mode standalone"), "{why}");
        assert_eq!(
            why.contains("k8s.version"),
            (21..25).contains(&minor),
            "{why}"
        );
        flags.extend([
            "--mode=standalone",
            "--ignore=sync.toHost.endpointSlices.enabled",
        ]);
    }
    if (21..25).contains(&minor) {
        values["controlPlane"]["distro"] = json!({"k8s": {"version": "v1.31.4"}});
    }
    host.create_namespace(&namespace).await;
    helm.run(&upgrade, &values).await.unwrap();
    // The manual reads the version from this line.
    let metadata = ["get", "metadata", "vc", "-n", &namespace];
    let metadata = helm.run(&metadata, &Value::Null).await.unwrap();
    assert!(
        metadata.contains(&format!("\nVERSION: {version}\n")),
        "{metadata}"
    );
    let path = |rest| format!("/api/v1/namespaces/{namespace}/{rest}");
    let before = host.until(&path("pods/vc-0"), "exists", |_| true).await;
    // vcluster's container uses all of this, so only a standalone syncer gets room of its own.
    let (pods, cpu) = if minor < 30 {
        ("2", "2500m")
    } else {
        ("1", "2")
    };
    let mut hard = json!({"pods": pods, "limits.cpu": cpu});
    if minor >= 30 {
        hard["limits.memory"] = "4Gi".into();
        hard["requests.memory"] = "256Mi".into();
    }
    let metadata = json!({"name": "full", "namespace": namespace});
    host.create(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": hard}})).await;
    let is_counted = |it: &Value| it["status"]["used"]["pods"] == "1";
    host.until(&path("resourcequotas/full"), "is counted", is_counted)
        .await;

    let migration = Migration::of(&values, "a:1", &flags).unwrap();
    let mut launch = stage.launch();
    launch.host_namespace.clone_from(&namespace);
    launch.host = host.certified_user("operator", "system:masters", Duration::from_hours(1));
    launch.write_kubeconfigs();
    let mut doctor = tokio::process::Command::from(launch.command("doctor"));
    let report = doctor
        .arg(migration.flag(Migration::OURS))
        .output()
        .await
        .unwrap()
        .stdout;
    let report = String::from_utf8_lossy(&report);
    for check in ["vcluster-chart", "vcluster-pod", "quota"] {
        assert!(
            report.contains(&format!("ok    {check}:")),
            "{version}: {report}"
        );
    }
    helm.install(&namespace, &migration.values(Migration::OURS))
        .await
        .unwrap();
    helm.run(&upgrade, &migration.values(Migration::THEIRS))
        .await
        .unwrap();

    let is_switched = |pod: &Value| pod["metadata"]["annotations"]["pod-syncer/switched"] == "true";
    let after = host
        .until(&path("pods/vc-0"), "is switched", is_switched)
        .await;
    let has_syncer = |pods: &Value| pods.to_string().contains(r#""image":"a:1""#);
    host.until(&path("pods"), "have a syncer", has_syncer).await;
    assert_eq!(images(&after), images(&before), "{version}");
    // `migrate` knows every setting that has a default.
    let defaults = std::fs::read_to_string(format!("{source}/values.yaml")).unwrap();
    let why = Migration::of(&defaults, "a:1", &flags)
        .err()
        .map(|why| why.to_string());
    assert!(
        !why.as_ref()
            .is_some_and(|why| why.contains("no such setting")),
        "{version}: {why:?}"
    );
    format!(
        "| {version} | {} | {} |",
        migration.values(Migration::OURS)["mode"],
        images(&after).join(" ")
    )
}

#[tokio::test]
async fn the_switch_changes_no_image_of_vclusters() {
    let stage = Stage::exclusive().await;
    for (version, source) in charts() {
        println!("{}", switch(&stage, &version, &source).await);
    }
}
