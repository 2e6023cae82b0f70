//! A host that is older than the virtual cluster drops the fields that it does not know.

use e2e::object::{condition, text};
use e2e::{PlaneOptions, Stage, Version};
use serde_json::json;

use super::{app, is_warned};

#[tokio::test]
async fn a_dropped_field_is_named_and_a_pod_that_would_lose_isolation_does_not_run() {
    let host = PlaneOptions::host(Version::oldest());
    let stage = Stage::own(host, PlaneOptions::tenant(Version::newest())).await;
    let accepts = "{version: 1, rules: [{name: shared-users, kind: Pod, to: host,
        when: [{path: metadata.labels.exposed, exists: true}], remove: spec.hostUsers}]}";
    stage.launch().rules("rules.yaml", accepts).start().await;
    let tenant = stage.tenant().await;
    let armor = json!({"securityContext": {"appArmorProfile": {"type": "RuntimeDefault"}}});

    for (name, spec, field) in [
        ("users", json!({"hostUsers": false}), "spec.hostUsers"),
        (
            "limits",
            json!({"resources": {"limits": {"cpu": "1"}}}),
            "spec.resources.limits",
        ),
        (
            "armor",
            json!({"containers": app(armor)}),
            "appArmorProfile of app",
        ),
    ] {
        let pod = tenant.pod_with(name, json!({"spec": spec})).await;

        is_warned(&pod, "HostRefused", field).await;
        pod.until("says why it waits", |pod| {
            text(&condition(pod, "PodScheduled")["message"]).contains(field)
        })
        .await;
        assert_eq!(pod.host_pod_count(), 0);
    }

    let requests = json!({"spec": {"resources": {"requests": {"cpu": "1"}}}});
    let pod = tenant.pod_with("requests", requests).await;
    is_warned(&pod, "FieldsDropped", "spec.resources.").await;
    pod.runs().await;

    let exposed = json!({"metadata": {"labels": {"exposed": "yes"}}, "spec": {"hostUsers": false}});
    for pod in [
        tenant.pod_with("exposed", exposed).await,
        tenant.pod("plain").await,
    ] {
        pod.runs().await;
        pod.event("Scheduled").await;
        assert!(pod.events("FieldsDropped").await.is_empty());
    }
}

#[tokio::test]
async fn a_host_that_keeps_the_isolation_runs_the_pod() {
    let tenant = Stage::shared_with_newest_host().await.tenant().await;

    let pod = tenant
        .pod_with("web", json!({"spec": {"hostUsers": false}}))
        .await;

    let asked = pod.runs().await;
    assert_eq!(
        pod.on_host().await["spec"]["hostUsers"],
        asked["spec"]["hostUsers"]
    );
    tenant.comes_to_rest().await;
    assert!(pod.events("FieldsDropped").await.is_empty());
}
