//! The two servers' Service ranges must fit, and `default/kubernetes` leads to an API server anywhere.

use e2e::object::text;

use super::*;

#[tokio::test]
async fn ranges_that_do_not_fit_are_named_and_the_api_service_is_left_alone() {
    let stage = stage_with_ranges("10.96.0.0/16", "10.96.0.0/24").await;
    let before = stage
        .virtual_cluster()
        .until(API_SERVICE, "exists", |_| true)
        .await;

    let syncer = stage
        .launch()
        .kubelet_api()
        .flags(&["--sync=services"])
        .spawn();

    let why = syncer
        .unready("--service-cluster-ip-range=10.96.0.0/16")
        .await;
    assert!(
        why.contains("service-range") && why.contains("10.96.0.0/24"),
        "{why}"
    );
    let tenant = stage.tenant().await;
    tenant.running_pod("web").await;
    webhook_is_called(&stage).await;
    let exposed = service("web", json!({"type": "NodePort"}));
    assert_refused(
        try_create(&tenant, &exposed).await,
        403,
        "--allow-service-type",
    );
    assert_eq!(stage.virtual_cluster().get(API_SERVICE).await, before);
}

#[tokio::test]
async fn an_api_server_outside_the_host_gets_a_host_service() {
    let stage = stage_with_ranges("10.96.0.0/16", "10.96.0.0/12").await;
    let flags = ["--sync=services", "--api-address=192.0.2.10:6443"];

    stage.launch().kubelet_api().flags(&flags).start().await;

    let (host, name) = (
        stage.host(),
        object::host_name("kubernetes", "default", Stage::NAME),
    );
    let slices = format!(
        "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices",
        stage.host_namespace()
    );
    let slice = host
        .until(&format!("{slices}/{name}"), "exists", |_| true)
        .await;
    assert_eq!(
        slice["metadata"]["labels"]["kubernetes.io/service-name"],
        name
    );
    let endpoint = (
        text(&slice["endpoints"][0]["addresses"][0]),
        &slice["ports"][0]["port"],
    );
    assert_eq!(endpoint, ("192.0.2.10", &json!(6443)));
    let copy = host
        .get(&stage.host_path(&format!("services/{name}")))
        .await;
    let leads_to_it = |it: &Value| it["spec"]["clusterIP"] == copy["spec"]["clusterIP"];
    (stage.virtual_cluster())
        .until(API_SERVICE, "has the copy's address", leads_to_it)
        .await;
    stage.tenant().await.comes_to_rest().await;
}
