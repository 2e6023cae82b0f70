//! Objects that a server stores, and that are far from any usual one.

use e2e::object::{self, condition, holds, items, text};
use e2e::{Api, PATIENCE, Tenant, eventually_within};
use http::Method;
use serde_json::{Value, json};

/// Gives the object `managedFields` that are deeper than the 128 levels which `serde_json` follows.
async fn nest_managed_fields(api: &Api, path: &str) {
    const DEPTH: usize = 130;
    let fields = (0..DEPTH).fold(json!({}), |inner, _| json!({"f:deep": inner}));
    let entry = json!({
        "manager": "deep",
        "operation": "Update",
        "apiVersion": "v1",
        "fieldsType": "FieldsV1",
        "fieldsV1": fields,
    });
    let patch = json!({"metadata": {"managedFields": [entry]}});
    api.patch(path, &patch).await;
    let stored = api.request(Method::GET, path).send().await.unwrap();
    assert_eq!(
        stored.text().await.unwrap().matches("f:deep").count(),
        DEPTH
    );
}

#[tokio::test]
async fn deep_managed_fields_stall_nothing() {
    const SYSTEM: &str = "/api/v1/namespaces/kube-system";
    let tenant = Tenant::alone(&[]).await;
    let pod = tenant.running_pod("deep").await;
    nest_managed_fields(tenant.api(), &pod.path()).await;
    nest_managed_fields(tenant.host(), &pod.host_path()).await;

    // A syncer that did not see the deletion reads both pods before it fails one.
    let syncer = tenant.syncer();
    syncer.kill();
    pod.force_delete_on_host().await;
    syncer.restart().await;
    assert!(holds(&pod.goes().await, "DisruptionTarget"));

    // It reads these at each start.
    let host_namespace = format!("/api/v1/namespaces/{}", tenant.stage().host_namespace());
    nest_managed_fields(tenant.api(), SYSTEM).await;
    nest_managed_fields(tenant.host(), &host_namespace).await;
    let config = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "vc-config-vc", "namespace": tenant.stage().host_namespace()},
    });
    let config = object::path(&tenant.host().create(&config).await);
    nest_managed_fields(tenant.host(), &config).await;
    syncer.restart().await;
    tenant.running_pod("after").await;
    let doctor = syncer.launch().command("doctor").output().unwrap();
    assert!(doctor.status.success(), "{doctor:?}");

    let cleared = json!({"metadata": {"managedFields": [{}]}});
    tenant.api().patch(SYSTEM, &cleared).await;
}

#[tokio::test]
async fn a_pod_with_3000_optional_references_gets_its_host_pod() {
    const REFERENCES: usize = 3000;
    let tenant = Tenant::new().await;
    let reference = |n| json!({"configMapRef": {"name": format!("absent-{n}"), "optional": true}});
    let references: Value = (0..REFERENCES).map(reference).collect();
    let container = json!({"name": "app", "image": "app:1", "envFrom": references});

    let spec = json!({"spec": {"containers": [container]}});
    let pod = tenant.pod_with("greedy", spec).await;

    // Each reference is a request, from an unoptimised binary that other scenarios share.
    let decided = eventually_within(5 * PATIENCE, "it is scheduled or refused", async || {
        Some(pod.get().await).filter(|pod| !condition(pod, "PodScheduled").is_null())
    })
    .await;
    let scheduled = condition(&decided, "PodScheduled");
    assert_eq!(
        scheduled["status"],
        "True",
        "{}",
        text(&scheduled["message"])
    );
    let host_pod = pod.on_host().await;
    assert!(items(&host_pod["spec"]["containers"][0]["envFrom"]).len() >= REFERENCES);
    pod.delete_with_grace(0).await;
}

/// `serde_json` would fail on the key, or read its value as JSON in which more could nest without end.
#[tokio::test]
async fn a_key_that_is_special_to_serde_json_reaches_the_host_as_it_is() {
    let tenant = Tenant::alone(&["--allow-csi-driver=example.com"]).await;
    let key = "$serde_json::private::RawValue";
    let csi = json!({"driver": "example.com", "volumeAttributes": {key: "no JSON"}});

    let spec = json!({"spec": {"volumes": [{"name": "odd", "csi": csi}]}});
    let pod = tenant.pod_with("odd", spec).await;

    pod.runs().await;
    let on_host = &pod.on_host().await["spec"]["volumes"][0]["csi"];
    assert_eq!(on_host["volumeAttributes"][key], "no JSON");
    // It then comes in a list, and not on a watch.
    tenant.syncer().restart().await;
    pod.delete().await;
    pod.goes().await;
}

#[tokio::test]
async fn annotations_that_are_legal_reach_the_host_and_follow_edits() {
    let tenant = Tenant::new().await;
    let key = |index| format!("settings.example.com/option-{index}");
    let many: Value = (0..3000).map(|index| (key(index), "on")).collect();
    let long = json!({key(0): "a".repeat(130 << 10)});
    let items = json!([{"path": "all", "fieldRef": {"fieldPath": "metadata.annotations"}}]);
    let volumes = json!([{"name": "self", "downwardAPI": {"items": items}}]);

    for (name, annotations) in [("many", many), ("long", long)] {
        let rest = json!({"metadata": {"annotations": annotations}, "spec": {"volumes": volumes}});
        let pod = tenant.pod_with(name, rest).await;
        pod.runs().await;
        assert_eq!(
            pod.on_host().await["metadata"]["annotations"][key(0)],
            annotations[key(0)]
        );

        pod.edit(json!({"metadata": {"annotations": {key(0): null}}}))
            .await;
        let lacks_it = |pod: &Value| pod["metadata"]["annotations"][key(0)].is_null();
        pod.host_until("loses the annotation", lacks_it).await;
    }
    tenant.comes_to_rest().await;
}
