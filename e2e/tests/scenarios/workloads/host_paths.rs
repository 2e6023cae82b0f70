//! A log collector's `hostPath` volumes.

use e2e::Tenant;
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
