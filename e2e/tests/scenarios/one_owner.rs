//! One owner: each field has one side that decides it.

use e2e::Tenant;
use e2e::object::{holds, items};
use serde_json::{Value, json};

#[tokio::test]
async fn a_tenant_who_overwrites_ready_is_corrected_and_the_host_is_untouched() {
    let tenant = Tenant::new().await;
    let pod = tenant.running_pod("web").await;

    for truth in [true, false] {
        let host_pod = pod.probe(truth).await;
        pod.until("shows the probe's result", |pod| {
            holds(pod, "Ready") == truth
        })
        .await;

        let status = if truth { "False" } else { "True" };
        let lie = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
        let lied = tenant
            .api()
            .strategic_patch(&format!("{}/status", pod.path()), &lie)
            .await;

        assert_eq!(holds(&lied, "Ready"), !truth);
        pod.until("is corrected", |pod| holds(pod, "Ready") == truth)
            .await;
        assert_eq!(pod.on_host().await, host_pod);
    }
    tenant.comes_to_rest().await;
}

fn generation(value: &Value) -> i64 {
    value.as_i64().unwrap_or_default()
}

#[tokio::test]
async fn observed_generation_never_runs_ahead_of_the_virtual_pods_generation() {
    let tenant = Tenant::new().await;
    let pod = tenant.running_pod("web").await;

    // Each of the host's own edits counts there, and not in the virtual cluster.
    for seconds in [9000, 8000, 7000] {
        tenant
            .host()
            .patch(
                &pod.host_path(),
                &json!({"spec": {"activeDeadlineSeconds": seconds}}),
            )
            .await;
    }
    pod.probe(false).await;
    pod.until("is not ready", |pod| !holds(pod, "Ready")).await;
    pod.edit(json!({"spec": {"containers": [{"name": "app", "image": "app:2"}]}}))
        .await;
    pod.is_ready().await;

    // Older servers do not store it.
    if tenant.host().version().min(tenant.api().version()).minor() >= 34 {
        assert_eq!(pod.on_host().await["status"]["observedGeneration"], 5);
        pod.until("has observed the tenant's edit", |pod| {
            pod["status"]["observedGeneration"] == 2
        })
        .await;
    }
    tenant.comes_to_rest().await;
    for state in pod.states() {
        for observer in items(&state["status"]["conditions"])
            .iter()
            .chain([&state["status"]])
        {
            assert!(
                generation(&observer["observedGeneration"])
                    <= generation(&state["metadata"]["generation"]),
                "{state}"
            );
        }
    }
}

#[tokio::test]
async fn labels_and_annotations_reach_the_host_under_vclusters_name_and_marks() {
    let tenant = Tenant::new().await;
    let metadata =
        json!({"labels": {"app": "web"}, "annotations": {"example.com/note": "a \"b\"\nc"}});

    let pod = tenant.pod_with("web", json!({"metadata": metadata})).await;

    let (running, host_pod) = (pod.runs().await, pod.on_host().await);
    let Value::Object(sent) = &host_pod["metadata"] else {
        panic!("{host_pod}")
    };
    assert_eq!(sent["name"], format!("web-x-{}-x-vc", tenant.namespace()));
    assert_eq!(sent["labels"]["app"], "web");
    assert_eq!(
        sent["annotations"]["example.com/note"],
        metadata["annotations"]["example.com/note"]
    );
    assert_eq!(
        sent["annotations"]["vcluster.loft.sh/object-namespace"],
        tenant.namespace()
    );
    assert_eq!(
        sent["annotations"]["vcluster.loft.sh/object-kind"],
        "/v1, Kind=Pod"
    );
    assert_eq!(running["spec"]["nodeName"], host_pod["spec"]["nodeName"]);
    assert_eq!(running["status"]["podIP"], host_pod["status"]["podIP"]);
    tenant
        .api()
        .get(&format!(
            "/api/v1/nodes/{}",
            e2e::object::text(&running["spec"]["nodeName"])
        ))
        .await;
    tenant.comes_to_rest().await;
}
