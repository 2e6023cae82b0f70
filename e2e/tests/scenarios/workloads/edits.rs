//! What a tenant can change in a pod reaches the host.

use e2e::Tenant;
use e2e::object::{condition, holds, items, phase, text, uid};
use serde_json::{Value, json};

use super::{app, config_map, content, named, names};

#[tokio::test]
async fn labels_and_annotations_are_added_changed_and_removed() {
    let tenant = Tenant::new().await;
    let both = |keys: Value| json!({"metadata": {"labels": keys, "annotations": keys}});
    let first = both(json!({"changed": "old", "removed": "old"}));
    let pod = tenant.pod_with("web", first).await;
    pod.runs().await;

    let edit = json!({"added": "new", "changed": "new", "removed": null});
    pod.edit(both(edit.clone())).await;

    pod.host_until("has the edit", |pod| {
        ["labels", "annotations"].iter().all(|map| {
            let mut keys = edit.as_object().unwrap().iter();
            keys.all(|(key, value)| pod["metadata"][map][key] == *value)
        })
    })
    .await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn images_tolerations_and_a_deadline_reach_the_same_host_pod_in_one_edit() {
    let tenant = Tenant::new().await;
    let spec = json!({"initContainers": app(json!({"name": "init"}))});
    let pod = tenant.pod_with("web", json!({"spec": spec})).await;
    let mut tolerations = items(&pod.runs().await["spec"]["tolerations"]).to_vec();
    let before = pod.on_host().await;
    tolerations[0]["tolerationSeconds"] = 7.into();
    tolerations.push(json!({"key": "spot", "operator": "Exists"}));

    let edit = json!({
        "containers": [{"name": "app", "image": "app:2"}],
        "initContainers": [{"name": "init", "image": "init:2"}],
        "tolerations": tolerations,
        "activeDeadlineSeconds": 9000,
    });
    pod.edit(json!({"spec": edit})).await;

    let after = pod
        .host_until("has the edit", |pod| {
            let spec = &pod["spec"];
            spec["containers"][0]["image"] == "app:2"
                && spec["initContainers"][0]["image"] == "init:2"
                && spec["tolerations"] == edit["tolerations"]
                && spec["activeDeadlineSeconds"] == 9000
        })
        .await;
    assert_eq!(uid(&after), uid(&before));
    pod.until("runs the new image", |pod| {
        pod["status"]["containerStatuses"][0]["image"] == "app:2"
    })
    .await;
    pod.edit(json!({"spec": {"activeDeadlineSeconds": 1}}))
        .await;
    assert_eq!(pod.finishes().await["status"]["reason"], "DeadlineExceeded");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn gates_are_lifted_one_by_one_and_selectors_added_meanwhile_place_the_pod() {
    let tenant = Tenant::new().await;
    let gates =
        |names: &[&str]| -> Value { names.iter().map(|name| json!({"name": name})).collect() };
    let gated = json!({"spec": {"schedulingGates": gates(&["quota", "placement"])}});
    let pod = tenant.pod_with("batch", gated).await;
    assert_eq!(
        names(&pod.on_host().await["spec"]["schedulingGates"]).len(),
        2
    );

    let selector = json!({"kubernetes.io/os": "linux"});
    let edit = json!({"schedulingGates": gates(&["placement"]), "nodeSelector": selector});
    tenant
        .api()
        .patch(&pod.path(), &json!({"spec": edit}))
        .await;
    pod.host_until("has one gate and the selector", |pod| {
        names(&pod["spec"]["schedulingGates"]) == ["placement"]
            && pod["spec"]["nodeSelector"] == selector
    })
    .await;

    let node_b = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["node-b"]});
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": [node_b]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});
    let edit = json!({"schedulingGates": null, "affinity": affinity});
    tenant
        .api()
        .patch(&pod.path(), &json!({"spec": edit}))
        .await;

    assert_eq!(pod.runs().await["spec"]["nodeName"], "node-b");
    assert_eq!(pod.on_host().await["spec"]["affinity"], affinity);
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn debug_containers_run_with_their_references_renamed() {
    let tenant = Tenant::new().await;
    tenant.create_object(config_map("tools", "mine")).await;
    let pod = tenant.running_pod("web").await;
    let subresource = format!("{}/ephemeralcontainers", pod.path());

    for name in ["first", "second"] {
        let from = json!([{"configMapRef": {"name": "tools"}}]);
        let debugger = json!({"name": name, "image": "shell:1", "targetContainerName": "app", "envFrom": from});
        let edit = json!({"spec": {"ephemeralContainers": [debugger]}});
        tenant.api().strategic_patch(&subresource, &edit).await;

        pod.until("runs the debugger", |pod| {
            let status = named(&pod["status"]["ephemeralContainerStatuses"], name);
            status["state"]["running"].is_object()
        })
        .await;
        let host_pod = pod.on_host().await;
        let debugger = named(&host_pod["spec"]["ephemeralContainers"], name);
        assert_eq!(debugger["targetContainerName"], "app");
        let copy = text(&debugger["envFrom"][1]["configMapRef"]["name"]);
        let copy = tenant.stage().host_path(&format!("configmaps/{copy}"));
        assert_eq!(content(&tenant.host().get(&copy).await, "key"), "mine");
    }
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn debug_containers_have_the_tenants_order_on_the_host() {
    let tenant = Tenant::new().await;
    let pod = tenant.running_pod("web").await;
    let subresource = format!("{}/ephemeralcontainers", pod.path());

    // `kubectl debug` adds a container last, but a tenant can put one anywhere.
    for names in [&["a"][..], &["a", "b"], &["c", "a", "b"]] {
        let list = names
            .iter()
            .map(|name| json!({"name": name, "image": "shell:1"}));
        let edit = json!({"spec": {"ephemeralContainers": Value::from_iter(list)}});
        tenant.api().strategic_patch(&subresource, &edit).await;

        let has_all = |pod: &Value| items(&pod["spec"]["ephemeralContainers"]).len() == names.len();
        let host_pod = pod.host_until("has the new container", has_all).await;
        let on_host = items(&host_pod["spec"]["ephemeralContainers"]).iter();
        assert_eq!(Vec::from_iter(on_host.map(|it| text(&it["name"]))), names);
    }
}

#[tokio::test]
async fn the_tenants_readiness_gate_decides_whether_the_host_finds_the_pod_ready() {
    const GATE: &str = "example.com/registered";
    let tenant = Tenant::new().await;
    let gated = json!({"spec": {"readinessGates": [{"conditionType": GATE}]}});
    let pod = tenant.pod_with("web", gated).await;
    assert!(!holds(&pod.runs().await, "Ready"));
    let subresource = format!("{}/status", pod.path());

    for status in ["True", "False", "True"] {
        let edit = json!({"status": {"conditions": [{"type": GATE, "status": status}]}});
        tenant.api().strategic_patch(&subresource, &edit).await;

        let shown = pod
            .until("is as ready as its gate", |pod| {
                condition(pod, "Ready")["status"] == status
            })
            .await;
        assert_eq!(condition(&shown, GATE)["status"], status);
        assert_eq!(condition(&pod.on_host().await, GATE)["status"], status);
    }
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn crash_only_edits_made_while_the_syncer_was_stopped_arrive() {
    let tenant = Tenant::alone(&[]).await;
    let labelled = json!({"metadata": {"labels": {"removed": "old"}}});
    let pod = tenant.pod_with("web", labelled).await;
    pod.runs().await;

    tenant.syncer().kill();
    let image = json!({"containers": [{"name": "app", "image": "app:2"}]});
    pod.edit(json!({"metadata": {"labels": {"removed": null}}, "spec": image}))
        .await;
    tenant.syncer().restart().await;

    pod.host_until("has both edits", |pod| {
        pod["metadata"]["labels"]["removed"].is_null()
            && pod["spec"]["containers"][0]["image"] == "app:2"
            && phase(pod) == "Running"
    })
    .await;
    tenant.comes_to_rest().await;
}
