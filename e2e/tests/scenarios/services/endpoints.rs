//! On the host, a Service leads only to the tenant's own pods and to the ranges that the operator allows.

use e2e::object::{items, text};

use super::*;

/// Waits until the host's slices give the Service exactly these addresses.
async fn leads_to(tenant: &Tenant, service: &str, mut expected: Vec<&str>) {
    expected.sort_unstable();
    let path = format!(
        "/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices?labelSelector=kubernetes.io/service-name={}",
        tenant.stage().host_namespace(),
        tenant.host_name(service),
    );
    let is_so = async || {
        let slices = tenant.host().list(&path).await;
        let endpoints = slices.iter().flat_map(|it| items(&it["endpoints"]));
        let mut found = Vec::from_iter(endpoints.map(|it| text(&it["addresses"][0])));
        found.sort_unstable();
        (found == expected).then_some(())
    };
    eventually(&format!("{service} leads to {expected:?}"), is_so).await;
}

pub async fn a_selector_matches_only_its_own_namespace(tenant: &Tenant, neighbour: &Tenant) {
    // vcluster reserves this label, so host pods have it under another key.
    let labels = json!({"release": "web"});
    let mut ips = Vec::new();
    for each in [neighbour, tenant] {
        let pod = each
            .pod_with("web", json!({"metadata": {"labels": labels}}))
            .await;
        ips.push(pod.is_ready().await["status"]["podIP"].clone());
    }

    let selector = merged(json!({"app": null}), &labels);
    tenant
        .create_object(service("web", json!({"selector": selector})))
        .await;

    leads_to(tenant, "web", vec![text(&ips[1])]).await;
}

pub async fn endpoints_lead_only_to_own_pods_and_allowed_ranges(tenant: &Tenant) {
    let pod = tenant.running_pod("db").await;
    let running = pod.is_ready().await;
    let (own, allowed, foreign) = (
        text(&running["status"]["podIP"]),
        "198.51.100.7",
        "10.200.0.1",
    );
    let ports = json!([{"name": "http", "port": 80}]);
    let addresses = [own, allowed, foreign].map(|ip| json!({"ip": ip}));
    let subsets = json!([{"addresses": addresses, "ports": ports}]);
    let endpoints = json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "old"}, "subsets": subsets});
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "by-hand", "labels": {"kubernetes.io/service-name": "new"}},
        "addressType": "IPv4",
        "endpoints": ([own, allowed, foreign].map(|ip| json!({"addresses": [ip]}))),
        "ports": ports,
    });

    // Both come before their Services.
    tenant.create_object(endpoints).await;
    let slice = tenant.create_object(slice).await;
    let mut services = Vec::new();
    for name in ["old", "new"] {
        services.push(
            tenant
                .create_object(service(name, json!({"selector": null})))
                .await,
        );
        leads_to(tenant, name, vec![own, allowed]).await;
    }
    let event = tenant.api().event(&slice, "SyncRefused").await;
    assert!(text(&event["message"]).contains(foreign), "{event}");

    // The address of a pod that has ended may become a neighbour's.
    pod.exit(0).await;
    leads_to(tenant, "new", vec![allowed]).await;
    tenant.api().delete(&object::path(&services[1])).await;
    leads_to(tenant, "new", vec![]).await;

    // A stranger's Service has the name that the copy would have, and must not get the tenant's endpoints.
    let strangers = service(&tenant.host_name("new"), json!({"selector": null}));
    (tenant.host())
        .try_post(&tenant.stage().host_path("services"), &strangers)
        .await
        .unwrap();
    assert_refused(
        try_create(tenant, &service("new", json!({}))).await,
        403,
        "Another object has this one's name",
    );
    leads_to(tenant, "old", vec![allowed]).await;
    leads_to(tenant, "new", vec![]).await;
}
