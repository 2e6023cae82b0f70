//! The variables that a pod gets for its namespace's Services.

use e2e::object::{self, condition, items, text};
use e2e::{Pod, Tenant};
use serde_json::{Value, json};

use super::is_warned;

async fn service(tenant: &Tenant, name: &str, ports: u16) -> Value {
    let port = |number| json!({"name": format!("p{number}"), "port": number});
    let ports: Value = (1..=ports).map(port).collect();
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"ports": ports}});
    tenant.create_object(service).await
}

/// The path of the ConfigMap that is the first `envFrom` of each of the pod's containers.
async fn links_of(tenant: &Tenant, pod: &Pod) -> String {
    let host_pod = pod.on_host().await;
    let containers = items(&host_pod["spec"]["containers"]);
    let first = &containers[0]["envFrom"][0];
    assert!(containers.iter().all(|it| it["envFrom"][0] == *first));
    let name = text(&first["configMapRef"]["name"]);
    tenant.stage().host_path(&format!("configmaps/{name}"))
}

#[tokio::test]
async fn links_are_there_before_the_pod_follow_the_services_and_go_with_the_last_pod() {
    let tenant = Tenant::alone(&[]).await;
    let cart = service(&tenant, "shopping-cart", 1).await;
    service(&tenant.stage().tenant().await, "elsewhere", 1).await;
    tenant.syncer().restart().await;

    let pod = tenant.running_pod("web").await;

    let (host, path) = (tenant.host(), links_of(&tenant, &pod).await);
    let links = host.get(&path).await;
    let version = |object: &Value| {
        text(&object["metadata"]["resourceVersion"])
            .parse::<u64>()
            .unwrap()
    };
    assert!(version(&links) < version(&pod.host_states()[0]));
    let url = format!("tcp://{}:1", text(&cart["spec"]["clusterIP"]));
    assert_eq!(links["data"]["SHOPPING_CART_PORT"], url);
    assert!(links["data"]["ELSEWHERE_PORT"].is_null());

    service(&tenant, "late", 1).await;
    tenant.api().delete(&object::path(&cart)).await;
    let is_current = |links: &Value| {
        links["data"]["LATE_PORT"].is_string() && links["data"]["SHOPPING_CART_PORT"].is_null()
    };
    host.until(&path, "follows the Services", is_current).await;
    host.delete(&path).await;
    host.until(&path, "is back", is_current).await;
    tenant.comes_to_rest().await;

    pod.delete_with_grace(0).await;
    host.until_gone(&path).await;
}

#[tokio::test]
async fn links_are_stored_once_and_past_their_limit_only_pods_that_want_them_wait() {
    let tenant = Tenant::alone(&[]).await;
    service(&tenant, "wide", 1000).await;
    let container = |index| json!({"name": format!("c{index}"), "image": "app:1"});
    let containers: Value = (0..80).map(container).collect();

    let large = tenant
        .pod_with("large", json!({"spec": {"containers": containers}}))
        .await;

    large.runs().await;
    let links = tenant.host().get(&links_of(&tenant, &large).await).await;
    assert_eq!(links["data"]["WIDE_PORT_1000_TCP_PORT"], "1000");
    assert!(!large.on_host().await["spec"].to_string().contains("WIDE_"));

    let widest = service(&tenant, &"w".repeat(63), 3000).await;
    tenant.syncer().restart().await;
    let refused = tenant.pod("refused").await;
    is_warned(&refused, "PodRefused", "limit of 1 MiB").await;
    let says_why = |pod: &Value| condition(pod, "PodScheduled")["reason"] == "PodRefused";
    refused.until("says why", says_why).await;
    let unlinked = json!({"spec": {"enableServiceLinks": false}});
    tenant.pod_with("unlinked", unlinked).await.runs().await;

    tenant.api().delete(&object::path(&widest)).await;
    refused.runs().await;
}
