//! The `hostPath` volumes of log collectors and backup tools.

use std::path::Path;

use e2e::Tenant;
use e2e::object::{condition, text};
use serde_json::json;

use super::{app, named};

const PRIVILEGED: &str = "--pod-security=privileged";

#[tokio::test]
async fn no_spelling_subfolder_or_sub_path_leads_to_the_nodes_own_logs_or_pods() {
    let tenant = Tenant::alone(&[PRIVILEGED]).await;
    let paths = [
        ("/var/log/containers", "", "log/containers"),
        ("//var/./log//pods/", "", "log/pods"),
        ("/var/lib/kubelet/pods/other", "", "kubelet/pods/other"),
        ("/var", "log/containers", "log/containers"),
    ];
    let (mut volumes, mut mounts) = (Vec::new(), Vec::new());
    for (number, (path, sub_path, _)) in paths.iter().enumerate() {
        let name = format!("v{number}");
        volumes.push(json!({"name": name, "hostPath": {"path": path}}));
        mounts.push(json!({"name": name, "mountPath": format!("/{name}"), "subPath": sub_path}));
    }
    let spec = json!({"containers": app(json!({"volumeMounts": mounts})), "volumes": volumes});

    let pod = tenant.pod_with("collector", json!({"spec": spec})).await;

    pod.runs().await;
    let spec = &pod.on_host().await["spec"];
    let own = format!("/tmp/vcluster/{}/vc", tenant.stage().host_namespace());
    for (number, (_, _, expected)) in paths.iter().enumerate() {
        let mount = &spec["containers"][0]["volumeMounts"][number];
        let folder = &named(&spec["volumes"], text(&mount["name"]))["hostPath"]["path"];
        let mounted = Path::new(text(folder)).join(text(&mount["subPath"]));
        assert_eq!(mounted, Path::new(&own).join(expected));
    }
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_collector_gets_the_tenants_logs_and_the_targets_of_the_mappers_links() {
    let tenant = Tenant::alone(&[PRIVILEGED, "--host-path-mapper"]).await;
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
    let tenant = Tenant::alone(&[PRIVILEGED]).await;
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
