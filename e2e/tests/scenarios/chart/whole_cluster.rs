//! What the example of a whole cluster does with no host to ask. The real node's tests install it.

use e2e::helm::{Helm, render};
use e2e::object::merged;
use e2e::real_node::WHOLE_CLUSTER;
use serde_json::{Value, json};

fn example(more: &Value) -> Value {
    let file = std::fs::read_to_string(WHOLE_CLUSTER).unwrap();
    let host = json!({"wholeCluster": {"serviceRange": "10.43.0.0/16", "clusterIP": "10.43.0.11"}});
    merged(merged(serde_saphyr::from_str(&file).unwrap(), &host), more)
}

#[tokio::test]
async fn it_lints_and_gives_its_domain_to_the_api_server_and_to_coredns() {
    let values = example(&json!({"pods": {"clusterDomain": "shop.internal"}}));
    let helm = Helm::offline().await.unwrap();
    let lint = ["lint", "--strict", Helm::CHART];
    helm.run(&lint, &values).await.unwrap();

    let objects = Value::from(render(&values).await.unwrap()).to_string();

    assert!(objects.contains("issuer=https://kubernetes.default.svc.shop.internal"));
    assert!(objects.contains("kubernetes shop.internal in-addr.arpa"));
    assert!(!objects.contains("cluster.local"));
}

#[tokio::test]
async fn what_it_cannot_find_out_or_use_is_refused_by_name() {
    let within = |values| json!({"wholeCluster": values});
    for (values, complaint) in [
        (within(json!({"serviceRange": ""})), "serviceRange"),
        (within(json!({"clusterIP": ""})), "clusterIP"),
        (within(json!({"url": "shop.example"})), "url"),
        (within(json!({"etcd": null})), "etcd"),
        (json!({"mode": "sidecar"}), "mode: standalone"),
        (json!({"hostNamespace": "elsewhere"}), "hostNamespace"),
        (json!({"sync": {"services": false}}), "sync.services"),
    ] {
        let error = render(&example(&values)).await.unwrap_err().to_string();
        let (_, said) = error.split_once("Error").unwrap();
        assert!(said.contains(complaint), "{values}: {error}");
    }
}
