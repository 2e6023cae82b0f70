//! The `hostPath` volumes of log collectors and backup tools.

use e2e::Tenant;
use e2e::object::{condition, text};
use serde_json::json;

use super::{app, named};

#[tokio::test]
async fn a_collector_gets_the_tenants_logs_and_the_targets_of_the_mappers_links() {
    let tenant = Tenant::alone(&["--host-path-mapper"]).await;
    let mounts = json!([{"name": "logs", "mountPath": "/var/log", "readOnly": true}]);
    let spec = json!({
        "containers": app(json!({"volumeMounts": mounts})),
        "volumes": [{"name": "logs", "hostPath": {"path": "/var/log"}}],
    });

    let pod = tenant.pod_with("collector", json!({"spec": spec})).await;

    pod.runs().await;
    let spec = &pod.on_host().await["spec"];
    let folder = |volume| &named(&spec["volumes"], volume)["hostPath"]["path"];
    let own = format!("/tmp/vcluster/{}/vc/log", tenant.stage().host_namespace());
    assert_eq!(*folder("logs"), own);
    assert_eq!(folder("pod-syncer-logs"), "/var/log");
    let real = named(&spec["containers"][0]["volumeMounts"], "pod-syncer-logs");
    assert_eq!(real["mountPath"], "/var/vcluster/physical/log");
    assert_eq!(real["readOnly"], true);
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_path_into_a_pods_folder_leads_to_its_host_pods() {
    let tenant = Tenant::new().await;
    let gated = json!({"spec": {"schedulingGates": [{"name": "example.com/later"}]}});
    let database = tenant.pod_with("database", gated).await;
    let folder = |uid: &str| format!("/var/lib/kubelet/pods/{uid}/volumes");
    let volumes = json!([{"name": "data", "hostPath": {"path": folder(database.uid())}}]);

    let backup = tenant
        .pod_with("backup", json!({"spec": {"volumes": volumes}}))
        .await;

    let says_why =
        |pod: &_| text(&condition(pod, "PodScheduled")["message"]).contains("/database\"");
    backup.until("names the pod it waits for", says_why).await;
    assert_eq!(backup.host_pod_count(), 0);
    database
        .edit(json!({"spec": {"schedulingGates": null}}))
        .await;
    backup.runs().await;
    let (database, backup) = (database.on_host().await, backup.on_host().await);
    assert_eq!(
        named(&backup["spec"]["volumes"], "data")["hostPath"]["path"],
        folder(text(&database["metadata"]["uid"]))
    );
}
