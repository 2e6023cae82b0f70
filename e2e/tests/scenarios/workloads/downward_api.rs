//! Through the downward API a container sees its virtual pod.

use e2e::Tenant;
use e2e::object::text;
use serde_json::{Value, json};

use super::{app, named};

/// What a kubelet gives for a reference to one label or annotation.
fn read<'a>(host_pod: &'a Value, source: &Value) -> &'a str {
    let path = text(&source["fieldRef"]["fieldPath"]);
    let parts = path
        .strip_prefix("metadata.")
        .and_then(|path| path.strip_suffix("']")?.split_once("['"));
    let (map, key) = parts.unwrap_or_else(|| panic!("{path} is the host pod's own"));
    text(&host_pod["metadata"][map][key])
}

#[tokio::test]
async fn a_container_sees_its_virtual_name_namespace_uid_labels_and_service_account() {
    let tenant = Tenant::new().await;
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "shop"}});
    tenant.create_object(account).await;
    let field = |path: &str| json!({"fieldPath": path});
    let variable = |name: &str, path| json!({"name": name, "valueFrom": {"fieldRef": field(path)}});
    let file = |path| json!({"items": [{"path": "file", "fieldRef": field(path)}]});
    let env = [
        variable("NAME", "metadata.name"),
        variable("NAMESPACE", "metadata.namespace"),
        variable("UID", "metadata.uid"),
        variable("ACCOUNT", "spec.serviceAccountName"),
        variable("RELEASE", "metadata.labels['release']"),
        variable("NOTE", "metadata.annotations['note']"),
    ];
    let pod = json!({
        "metadata": {"labels": {"app": "web", "release": "stable"}, "annotations": {"note": "hello"}},
        "spec": {
            "serviceAccountName": "shop",
            "containers": app(json!({"env": env})),
            "initContainers": app(json!({"name": "init", "env": env})),
            "volumes": [
                {"name": "labels", "downwardAPI": file("metadata.labels")},
                {"name": "annotations", "projected": {"sources": [{"downwardAPI": file("metadata.annotations")}]}},
            ],
        },
    });

    let pod = tenant.pod_with("web", pod).await;

    let host_pod = pod.on_host().await;
    for list in ["containers", "initContainers"] {
        for (name, value) in [
            ("NAME", "web"),
            ("NAMESPACE", tenant.namespace()),
            ("UID", pod.uid()),
            ("ACCOUNT", "shop"),
            ("RELEASE", "stable"),
            ("NOTE", "hello"),
        ] {
            let variable = named(&host_pod["spec"][list][0]["env"], name);
            assert_eq!(read(&host_pod, &variable["valueFrom"]), value);
        }
    }
    let volumes = &host_pod["spec"]["volumes"];
    let labels = &named(volumes, "labels")["downwardAPI"]["items"][0];
    let annotations = &named(volumes, "annotations")["projected"]["sources"][0];
    let annotations = &annotations["downwardAPI"]["items"][0];
    assert_eq!(read(&host_pod, labels), "app=\"web\"\nrelease=\"stable\"");
    assert_eq!(read(&host_pod, annotations), "note=\"hello\"");

    pod.edit(json!({"metadata": {"labels": {"release": null}, "annotations": {"note": "bye"}}}))
        .await;
    pod.host_until("has the new files", |pod| {
        read(pod, labels) == "app=\"web\"" && read(pod, annotations) == "note=\"bye\""
    })
    .await;
    tenant.comes_to_rest().await;
}
