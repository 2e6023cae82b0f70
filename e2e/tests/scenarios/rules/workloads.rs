//! `rules explain --pod` gives rules the pod that a workload's controller really makes.

use e2e::object::{items, merged, name, path, text};
use e2e::{ControlPlane, PlaneOptions, Version, eventually};
use regex_lite::Regex;
use serde_json::{Value, json};

const NAMESPACE: &str = "workloads";
/// This rule puts the pod that rules see into the output.
const SHOW_SOURCE: &str = "{version: 1, rules: [{name: show, kind: Pod, to: host, set: {path: seen, expression: source}}]}";

/// Returns the host pod for a manifest.
async fn explained(manifest: &Value) -> Value {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("manifest"), manifest.to_string()).unwrap();
    std::fs::write(directory.path().join("rules"), SHOW_SOURCE).unwrap();
    let output = tokio::process::Command::new(e2e::syncer_binary().unwrap())
        .args("rules explain --pod manifest --rules rules --pod-security privileged".split(' '))
        .current_dir(&directory)
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Returns a live pod with the stand-ins in place of what the cluster chose.
fn with_stand_ins(pod: &Value) -> Value {
    let (mut written, labels) = (pod.to_string(), &pod["metadata"]["labels"]);
    for key in ["pod-template-hash", "controller-revision-hash"] {
        if let Some(hash) = labels[key].as_str().and_then(|it| it.rsplit('-').next()) {
            written = written.replace(hash, "bbbbbbbbbb");
        }
    }
    for (chosen, stand_in) in [
        (
            "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
            "00000000-0000-0000-0000-000000000000",
        ),
        ("cron-job-[0-9]{8}", "cron-job-00000000"),
    ] {
        written = Regex::new(chosen)
            .unwrap()
            .replace_all(&written, stand_in)
            .into();
    }
    let mut pod: Value = serde_json::from_str(&written).unwrap();
    if labels["app"] != "stateful-set" {
        pod["metadata"]["name"] = format!("{}xxxxx", &name(&pod)[..name(&pod).len() - 5]).into();
    }
    pod
}

/// Returns the parts of a pod that a controller may change.
fn controlled(pod: &Value) -> Value {
    let fields = |of: &Value, names: &str| -> Value {
        names.split(' ').map(|it| (it, of[it].clone())).collect()
    };
    let containers = ["initContainers", "containers"]
        .iter()
        .flat_map(|list| items(&pod["spec"][list]));
    json!([
        fields(
            &pod["metadata"],
            "name generateName namespace labels annotations finalizers ownerReferences"
        ),
        fields(
            &pod["spec"],
            "hostname subdomain volumes affinity tolerations"
        ),
        Value::from_iter(containers.map(|it| json!([it["env"], it["resources"]["requests"]]))),
    ])
}

#[tokio::test]
async fn each_kind_of_workload_gives_the_pod_that_its_controller_makes() {
    let mut options = PlaneOptions::tenant(Version::tenant());
    options.scheduler = false;
    // The command runs no admission, so the server must not add a token or tolerations either.
    (options.api_server_flags)
        .push("--disable-admission-plugins=ServiceAccount,DefaultTolerationSeconds".into());
    let server = ControlPlane::start(options).await.unwrap();
    server.create_namespace(NAMESPACE).await;
    server
        .create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}))
        .await;
    let workloads =
        patch_rules::read_objects("workloads.yaml", include_str!("workloads.yaml")).unwrap();
    let placed = |workload| merged(workload, &json!({"metadata": {"namespace": NAMESPACE}}));
    let workloads: Vec<_> = workloads.into_iter().map(placed).collect();
    for workload in &workloads {
        server.create(workload).await;
        if workload["kind"] == "CronJob" {
            // A CronJob that has missed its time starts a Job at once.
            let status = json!({"status": {"lastScheduleTime": "2020-06-01T00:00:00Z"}});
            server
                .patch(&format!("{}/status", path(workload)), &status)
                .await;
        }
    }

    for workload in &workloads {
        let offline = explained(workload).await;
        let app = text(&offline["seen"]["metadata"]["labels"]["app"]);
        let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app={app}");
        let made = eventually(&format!("{app} has a pod"), async || {
            server.list(&pods).await.pop()
        })
        .await;
        // An expression finds a map of annotations even where there are none.
        let made = merged(
            with_stand_ins(&made),
            &json!({"metadata": {"annotations": {}}}),
        );

        assert_eq!(controlled(&offline["seen"]), controlled(&made), "{app}");
        assert_eq!(
            offline["metadata"],
            explained(&made).await["metadata"],
            "{app}"
        );
    }
}
