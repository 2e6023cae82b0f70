//! How real containers end and fail, as the tenant sees it.

use e2e::object::{exit_code, holds, merged, phase, text};
use e2e::real_node::RealNode;
use e2e::{Pod, eventually};
use serde_json::{Value, json};

use crate::{app, running};

/// Waits until the tenant sees that the kubelet has said so more than once, in a single event.
async fn repeated_event(pod: &Pod, reason: &str) -> Value {
    let what = format!("{reason} has a count above 1");
    let (event, events) = eventually(&what, async || {
        let events = pod.events(reason).await;
        let is_repeated = |event: &&Value| event["count"].as_i64() > Some(1);
        Some((events.iter().find(is_repeated)?.clone(), events))
    })
    .await;
    let alike = |other: &&Value| other["message"] == event["message"];
    assert_eq!(events.iter().filter(alike).count(), 1, "{events:#?}");
    assert_eq!(event["type"], "Warning");
    assert_eq!(event["source"]["component"], "kubelet");
    event
}

#[tokio::test]
async fn a_container_exits_with_42_and_the_tenant_sees_42() {
    let tenant = RealNode::tenant().await;
    let script = "printf farewell > /dev/termination-log; exit 42";

    let pod = tenant.pod_with("answer", running(script, json!({}))).await;

    let last = pod.finishes().await;
    assert_eq!((phase(&last), exit_code(&last)), ("Failed", Some(42)));
    assert_eq!(app(&last)["state"]["terminated"]["message"], "farewell");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_crash_loop_shows_in_the_status_and_as_an_event() {
    let tenant = RealNode::tenant().await;
    let always = json!({"spec": {"restartPolicy": "Always"}});

    let crasher = merged(running("exit 7", json!({})), &always);
    let pod = tenant.pod_with("crasher", crasher).await;

    let backs_off = |pod: &Value| app(pod)["state"]["waiting"]["reason"] == "CrashLoopBackOff";
    let looping = pod.has_been("backing off", backs_off).await;
    assert_eq!(phase(&looping), "Running");
    assert_eq!(app(&looping)["lastState"]["terminated"]["exitCode"], 7);
    pod.until("has restarted twice", |pod| {
        app(pod)["restartCount"].as_i64() >= Some(2)
    })
    .await;
    let event = repeated_event(&pod, "BackOff").await;
    let virtual_name = format!("pod crasher_{}(", tenant.namespace());
    assert!(text(&event["message"]).contains(&virtual_name), "{event}");

    pod.delete().await;
    assert_eq!(phase(&pod.goes().await), "Failed");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_failing_probe_shows_as_an_event_until_it_passes() {
    let tenant = RealNode::tenant().await;
    let probe = json!({
        "exec": {"command": ["test", "-e", "/well"]},
        "periodSeconds": 2,
        "timeoutSeconds": 60,
    });
    let patient = running("sleep inf", json!({"readinessProbe": probe}));
    let pod = tenant.pod_with("patient", patient).await;

    let event = repeated_event(&pod, "Unhealthy").await;
    assert!(
        text(&event["message"]).starts_with("Readiness probe failed"),
        "{event}"
    );
    assert!(!holds(&pod.runs().await, "Ready"));

    let app = tenant.container(&pod, "app").await;
    app.exec(&["touch", "/well"]).await.unwrap();
    pod.is_ready().await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_deleted_pod_has_its_grace_and_its_own_exit_code() {
    let tenant = RealNode::tenant().await;
    let script =
        "trap 'echo stopping' TERM; mkfifo /exit; echo up; sleep inf & wait; exit $(cat /exit)";
    let pod = tenant.pod_with("careful", running(script, json!({}))).await;
    let app = tenant.container(&pod, "app").await;
    app.prints("up").await;
    pod.runs().await;

    pod.delete_with_grace(600).await;

    app.prints("stopping").await;
    assert_eq!(phase(&pod.get().await), "Running");
    app.exit(0).await;
    let last = pod.goes().await;
    assert_eq!((phase(&last), exit_code(&last)), ("Succeeded", Some(0)));
    tenant.comes_to_rest().await;
}
