//! The harness itself, with no syncer: the other scenarios prove nothing unless this holds.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use e2e::object::{self, condition, exit_code, holds, is_terminating, merged, phase, text};
use e2e::{
    Api, ControlPlane, History, PlaneOptions, Process, Stage, Version, eventually, scratch_dir,
    script,
};
use serde_json::{Value, json};

async fn host_pod(stage: &Stage, name: &str, patch: Value) -> String {
    let mut pod = merged(object::pod(name), &patch);
    pod["metadata"]["namespace"] = stage.host_namespace().into();
    object::path(&stage.host().create(&pod).await)
}

async fn running(stage: &Stage, path: &str) -> Value {
    stage
        .host()
        .until(path, "runs", |pod| phase(pod) == "Running")
        .await
}

#[tokio::test]
async fn the_kubelet_keeps_a_real_ones_order_of_events() {
    let stage = Stage::exclusive().await;
    let history = History::record(stage.host(), &stage.host_path("pods")).await;
    let pod = host_pod(&stage, "evicted", json!({})).await;
    running(&stage, &pod).await;

    stage.host().evict(&pod).await;

    let last = history
        .shows("the pod is gone", |change| change.deleted)
        .await;
    let states = history.states(|_| true);
    let mut story: Vec<_> = states
        .iter()
        .map(|pod| {
            (
                phase(pod),
                holds(pod, "DisruptionTarget"),
                is_terminating(pod),
            )
        })
        .collect();
    story.dedup();
    let expected = [
        ("Pending", false, false),
        ("Running", false, false),
        ("Running", true, false),
        ("Running", true, true),
        ("Failed", true, true),
    ];
    assert_eq!(story, expected);
    assert_eq!(exit_code(&last), Some(143));
}

#[tokio::test]
async fn the_kubelet_follows_scripts_and_edits() {
    let stage = Stage::exclusive().await;
    let (host, kubelet) = (stage.host(), stage.kubelet());
    let app = |pod: &Value| pod["status"]["containerStatuses"][0].clone();

    let scripted = json!({"metadata": {"annotations": {script::EXIT_CODE: "42"}}});
    let pod = host_pod(&stage, "scripted", scripted).await;
    host.until(&pod, "fails with 42", |pod| {
        phase(pod) == "Failed" && exit_code(pod) == Some(42)
    })
    .await;

    let cpu =
        |cpu| json!([{"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}}]);
    let gated = json!({
        "metadata": {"annotations": {script::ON_STOP: "ignore"}},
        "spec": {
            "restartPolicy": "Always",
            "readinessGates": [{"conditionType": "example.com/gate"}],
            "initContainers": [{"name": "init", "image": "init:1"}],
            "containers": cpu("1"),
        },
    });
    let pod = host_pod(&stage, "edited", gated).await;
    assert_eq!(
        condition(&running(&stage, &pod).await, "Ready")["reason"],
        "ReadinessGatesNotReady"
    );
    let open = json!({"status": {"conditions": [{"type": "example.com/gate", "status": "True"}]}});
    host.strategic_patch(&format!("{pod}/status"), &open).await;
    host.until(&pod, "is ready", |pod| holds(pod, "Ready"))
        .await;

    if host.version().minor() >= 33 {
        host.strategic_patch(
            &format!("{pod}/resize"),
            &json!({"spec": {"containers": cpu("2")}}),
        )
        .await;
        host.until(&pod, "is resized", |pod| {
            app(pod)["resources"]["requests"]["cpu"] == "2"
        })
        .await;
    }

    host.strategic_patch(
        &pod,
        &json!({"spec": {"containers": [{"name": "app", "image": "app:2"}]}}),
    )
    .await;
    let edited = host
        .until(&pod, "runs the new image", |pod| {
            app(pod)["image"] == "app:2"
        })
        .await;
    assert_eq!(app(&edited)["restartCount"], 1);
    if host.version().minor() >= 34 {
        assert_eq!(edited["status"]["observedGeneration"], 3);
    }

    let debug = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "debug:1"}]}});
    host.strategic_patch(&format!("{pod}/ephemeralcontainers"), &debug)
        .await;
    host.until(&pod, "is debugged", |pod| {
        pod["status"]["ephemeralContainerStatuses"][0]["started"] == true
    })
    .await;

    kubelet.exit(&pod, 1).await;
    host.until(&pod, "is restarted", |pod| {
        app(pod)["restartCount"] == 2 && holds(pod, "Ready")
    })
    .await;

    let history = History::record(host, &stage.host_path("pods")).await;
    host.delete_with_grace(&pod, 2).await;
    assert_eq!(
        exit_code(
            &history
                .shows("the pod is killed", |change| change.deleted)
                .await
        ),
        Some(137)
    );
}

#[tokio::test]
async fn a_paused_kubelet_does_nothing_and_then_catches_up() {
    let stage = Stage::exclusive().await;
    let [dead, alive] = Stage::NODES;
    stage.kubelet().pause(dead);

    let stuck = host_pod(&stage, "stuck", json!({"spec": {"nodeName": dead}})).await;
    running(
        &stage,
        &host_pod(&stage, "later", json!({"spec": {"nodeName": alive}})).await,
    )
    .await;
    assert_eq!(
        stage.host().get(&stuck).await["status"]["startTime"],
        Value::Null
    );

    stage.kubelet().resume(dead);
    running(&stage, &stuck).await;
}

#[tokio::test]
async fn the_syncers_user_is_limited_and_audited_across_a_restart() {
    let stage = Stage::exclusive().await;
    let config = stage.launch().host;
    let api = Api::new(
        &config.server,
        &config.authority,
        text(&config.user["token"]),
    )
    .unwrap();
    let history = History::record(stage.host(), &stage.host_path("pods")).await;

    stage.host().stop_api_server();
    assert_eq!(api.try_get("/version").await.unwrap_err().code, 0);
    stage.host().start_api_server().await.unwrap();

    api.get(&stage.host_path("pods")).await;
    assert_eq!(api.try_get("/api/v1/pods").await.unwrap_err().code, 403);
    let codes = async || {
        let codes: Vec<_> = stage
            .host_requests()
            .iter()
            .map(|request| request.code)
            .collect();
        (codes == [200, 403]).then_some(())
    };
    eventually("the audit log has both requests", codes).await;
    host_pod(
        &stage,
        "after",
        json!({"spec": {"nodeName": Stage::NODES[0]}}),
    )
    .await;
    history
        .shows("the kubelet is back", |change| {
            phase(&change.object) == "Running"
        })
        .await;
}

/// The test runs itself as the run to be killed.
#[tokio::test]
async fn nothing_outlives_a_killed_run() {
    const VICTIM: &str = "POD_SYNCER_E2E_VICTIM";
    if std::env::var_os(VICTIM).is_some() {
        let plane = ControlPlane::start(PlaneOptions::bare(Version::host()))
            .await
            .unwrap();
        let ids = ["etcd", "kube-apiserver"].map(|name| plane.server(name).unwrap().id());
        println!(
            "\nleft {}",
            json!([
                plane.dir(),
                format!("/proc/{}/exe", ids[0]),
                format!("/proc/{}/exe", ids[1])
            ])
        );
        return tokio::time::sleep(Duration::MAX).await;
    }
    let dir = scratch_dir("victim").unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([
            "--exact",
            "harness::nothing_outlives_a_killed_run",
            "--nocapture",
        ])
        .env(VICTIM, "1");
    let victim = Process::spawn(command, &dir.path().join("log")).unwrap();
    let left: Vec<String> =
        e2e::eventually_within(5 * e2e::PATIENCE, "its servers run", async || {
            victim.check_alive().unwrap();
            victim
                .log()
                .lines()
                .find_map(|line| serde_json::from_str(line.strip_prefix("left ")?).ok())
        })
        .await;
    assert!(left.iter().all(|path| Path::new(path).exists()));

    victim.kill();

    let gone = async || {
        left.iter()
            .all(|path| !Path::new(path).exists())
            .then_some(())
    };
    eventually("its servers and their folder are gone", gone).await;
}
