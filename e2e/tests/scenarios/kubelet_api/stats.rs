//! Usage from the host's metrics API. The pod `web` runs on `node-a`, and `db` on `node-b`.

use e2e::object::{items, name, text};
use e2e::{Stage, Tenant, eventually};
use serde_json::{Value, json};

use super::{Port, administrator};

/// A custom resource stands in for metrics-server, so that the selector and the permission are real.
fn metrics_api() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "pods.metrics.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": "metrics.k8s.io",
            "scope": "Namespaced",
            "names": {"plural": "pods", "kind": "PodMetrics"},
            "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

pub async fn show_only_the_tenants_own_containers(tenant: &Tenant) {
    let (stage, namespace) = (tenant.stage(), tenant.namespace());
    let port = Port::of(stage, &administrator(stage)).await;
    let node = tenant.api().get("/api/v1/nodes/node-a").await;
    let path = text(&node["metadata"]["annotations"]["metrics.k8s.io/resource-metrics-path"]);
    let (code, why) = port.get(path).await;
    assert!(
        code == 503 && why.contains("the host has no metrics API"),
        "{code} {why}"
    );

    tenant
        .host()
        .try_post(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &metrics_api(),
        )
        .await
        .unwrap();
    let samples = format!(
        "/apis/metrics.k8s.io/v1beta1/namespaces/{}/pods",
        stage.host_namespace()
    );
    for pod in [
        tenant.host_name("web"),
        tenant.host_name("db"),
        tenant.host_name("gone"),
        "neighbour".into(),
    ] {
        let containers = ["app", "injected"]
            .map(|name| json!({"name": name, "usage": {"cpu": "250000000n", "memory": "2048Ki"}}));
        let sample = json!({
            "apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics",
            "metadata": {"name": pod, "labels": {"vcluster.loft.sh/managed-by": Stage::NAME}},
            "timestamp": "1970-01-01T00:01:00Z", "window": "15s", "containers": containers,
        });
        eventually("the host takes a sample", async || {
            tenant.host().try_post(&samples, &sample).await.ok()
        })
        .await;
    }

    let labels = format!(r#"{{container="app",namespace="{namespace}",pod="web"}}"#);
    let series = async || {
        let (code, scrape) = port.get(path).await;
        assert_eq!(code, 200, "{scrape}");
        Vec::from_iter(
            scrape
                .lines()
                .filter(|line| !line.starts_with('#'))
                .map(String::from),
        )
    };
    let first = series().await;
    assert_eq!(first.len(), 4, "{first:?}");
    assert_eq!(
        first[0],
        format!("container_cpu_usage_seconds_total{labels} 0.000001 60000")
    );
    assert_eq!(
        first[1],
        format!("container_memory_working_set_bytes{labels} 2097152 60000")
    );
    assert!(
        first[3].starts_with("node_memory_working_set_bytes 2097152 "),
        "{first:?}"
    );

    // A quarter of a core for 20 s is 5 s of CPU.
    let later = json!({"timestamp": "1970-01-01T00:01:20Z"});
    tenant
        .host()
        .patch(&format!("{samples}/{}", tenant.host_name("web")), &later)
        .await;
    let grown = format!("container_cpu_usage_seconds_total{labels} 5.000001 80000");
    eventually("the counter grows", async || {
        (series().await[0] == grown).then_some(())
    })
    .await;

    let read = async |path| serde_json::from_str::<Value>(&port.get(path).await.1).unwrap();
    let summary = read("/nodes/node-b/stats/summary").await;
    let db = tenant.api().get(&tenant.path("pods/db")).await;
    let [pod] = items(&summary["pods"]) else {
        panic!("{summary}")
    };
    assert_eq!(
        pod["podRef"],
        json!({"namespace": namespace, "name": "db", "uid": db["metadata"]["uid"]})
    );
    assert_eq!(items(&pod["containers"]).len(), 1);
    assert_eq!(pod["containers"][0]["cpu"]["usageNanoCores"], 250_000_000);
    assert_eq!(summary["node"]["nodeName"], "node-b");
    assert_eq!(summary["node"]["memory"]["workingSetBytes"], 2 << 20);

    // A request that names no node gets all the tenant's pods, and no node's figures.
    let summary = read("/stats/summary").await;
    assert_eq!(
        (items(&summary["pods"]).len(), &summary["node"]["cpu"]),
        (2, &Value::Null)
    );
    assert_eq!(port.get("/nodes/absent/stats/summary").await.0, 404);
    assert_eq!(
        Vec::from_iter(
            items(&read("/nodes/node-a/pods").await["items"])
                .iter()
                .map(name)
        ),
        ["web"]
    );
}
