//! `deny` and `--pod-security` stop creates and edits, and nothing else.

use e2e::object::{items, phase};
use e2e::{Stage, Tenant};
use serde_json::{Value, json};

use super::{is_warned, stage_with};

const DENYING: &str = r#"
rules:
  - name: pinned-images
    kind: Pod
    to: host
    when: {expression: "object.spec.containers.exists(c, c.image.endsWith(':latest'))"}
    deny: Pin the image to a version.
  - name: frozen
    kind: Pod
    to: host
    when: {expression: "'frozen' in namespaceObject.metadata.annotations"}
    deny: The namespace is frozen.
"#;
const PIN_IT: &str = "The rule pinned-images denies this: Pin the image to a version.";

fn image(image: &str) -> Value {
    json!({"spec": {"containers": [{"name": "app", "image": image}]}})
}

#[tokio::test]
async fn a_denial_lasts_as_long_as_its_cause_and_stops_no_status_or_deletion() {
    let tenant = stage_with(&[], DENYING).await.tenant().await;
    let freeze = async |value: Option<&str>| {
        let namespace = format!("/api/v1/namespaces/{}", tenant.namespace());
        let patch = json!({"metadata": {"annotations": {"frozen": value}}});
        tenant.api().patch(&namespace, &patch).await
    };
    let web = tenant.pod_with("web", image("app:latest")).await;
    is_warned(&web, "RuleDenied", PIN_IT).await;
    web.until("says why it waits", |pod| {
        (items(&pod["status"]["conditions"]).iter()).any(|condition| condition["message"] == PIN_IT)
    })
    .await;
    web.edit(image("app:1")).await;
    web.runs().await;

    let edited = tenant.running_pod("edited").await;
    edited.edit(image("app:latest")).await;
    is_warned(&edited, "RuleDenied", PIN_IT).await;
    edited
        .edit(json!({"metadata": {"labels": {"a": "b"}}}))
        .await;
    edited
        .host_until("has the label", |pod| pod["metadata"]["labels"]["a"] == "b")
        .await;

    freeze(Some("yes")).await;
    // The syncer has seen the annotation once it denies an edit for it.
    let mut round = 0;
    e2e::eventually("an edit is denied", async || {
        round += 1;
        web.edit(json!({"metadata": {"labels": {"round": round.to_string()}}}))
            .await;
        let events = web.events("RuleDenied").await;
        events
            .iter()
            .any(|event| event["message"].to_string().contains("frozen"))
            .then_some(())
    })
    .await;
    let late = tenant.pod("late").await;
    is_warned(&late, "RuleDenied", "The namespace is frozen.").await;
    edited.exit(0).await;
    assert_eq!(phase(&edited.finishes().await), "Succeeded");
    web.delete().await;
    web.goes().await;
    freeze(None).await;
    late.runs().await;

    for state in [web.host_states(), edited.host_states()].concat() {
        assert_eq!(state["spec"]["containers"][0]["image"], "app:1");
    }
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn by_default_no_pod_can_take_over_its_node() {
    let tenant = Tenant::new().await;
    let root = json!({"name": "app", "image": "a", "securityContext": {"privileged": true}});
    let disk = json!({"name": "node", "hostPath": {"path": "/"}});

    for (name, spec) in [
        ("privileged", json!({"containers": [root]})),
        ("host-path", json!({"volumes": [disk]})),
    ] {
        let pod = tenant.pod_with(name, json!({"spec": spec})).await;
        is_warned(&pod, "RuleDenied", &format!("pod-security-{name}")).await;
        assert_eq!(pod.host_pod_count(), 0);
    }
}

#[tokio::test]
async fn pod_security_refuses_pods_and_debug_containers_and_ends_no_running_pod() {
    let stage = Stage::exclusive().await;
    let launch = stage.launch().flags(&["--pod-security=privileged"]);
    launch.start().await;
    let tenant = stage.tenant().await;
    let host_pid = json!({"spec": {"hostPID": true}});
    let older = tenant.pod_with("older", host_pid.clone()).await;
    older.runs().await;
    stage.syncer().stop().await;
    let relaxing = "{version: 1, disable: [pod-security-host-ports]}";
    stage.launch().rules("rules.yaml", relaxing).start().await;

    let refused = tenant.pod_with("refused", host_pid).await;
    let mut with_port = image("app:1");
    with_port["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    let relaxed = tenant.pod_with("relaxed", with_port).await;
    is_warned(&refused, "RuleDenied", "pod-security-host-namespaces").await;
    relaxed.runs().await;

    let debug = async |name: &str, privileged: bool| {
        let container =
            json!({"name": name, "image": "a", "securityContext": {"privileged": privileged}});
        let path = format!("{}/ephemeralcontainers", relaxed.path());
        let edit = json!({"spec": {"ephemeralContainers": [container]}});
        tenant.api().strategic_patch(&path, &edit).await
    };
    debug("root", true).await;
    is_warned(&relaxed, "RuleDenied", "pod-security-privileged").await;
    debug("plain", false).await;
    relaxed
        .host_until("has a debug container", |pod| {
            pod["spec"]["ephemeralContainers"].is_array()
        })
        .await;

    older.edit(image("app:2")).await;
    is_warned(&older, "RuleDenied", "pod-security-host-namespaces").await;
    older
        .edit(json!({"metadata": {"labels": {"a": "b"}}}))
        .await;
    older
        .host_until("has the label", |pod| pod["metadata"]["labels"]["a"] == "b")
        .await;

    tenant.comes_to_rest().await;
    let debugged = relaxed.on_host().await;
    let names = items(&debugged["spec"]["ephemeralContainers"])
        .iter()
        .map(|each| &each["name"]);
    assert!(names.eq(["plain"]), "{debugged}");
    assert_eq!(refused.host_pod_count(), 0);
    assert_eq!(
        older.on_host().await["spec"]["containers"][0]["image"],
        "app:1"
    );
    assert_eq!(phase(&older.get().await), "Running");
}
