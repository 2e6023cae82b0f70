//! A volume that waits for its first consumer is made in that pod's zone, whoever places the pod.

use super::*;

async fn runs_beside_its_volume(tenant: &Tenant, pod: &Pod, claim: &str, node: &str) {
    assert_eq!(pod.runs().await["spec"]["nodeName"], node);
    let bound = is_bound(tenant, claim).await;
    let on_host = tenant.host().get(&host_path(tenant, claim)).await;
    for volume in [
        tenant.api().get(&volume_path(&bound)).await,
        tenant.host().get(&volume_path(&on_host)).await,
    ] {
        let term = &volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0];
        assert_eq!(term["matchExpressions"][0]["values"], json!([node]));
    }
}

async fn a_pod_that_selects_a_zone_gets_a_volume_there(tenant: &Tenant) {
    for node in Stage::NODES {
        tenant
            .create_object(claim(node, json!({"storageClassName": null})))
            .await;
        let pod = pod_using(tenant, node, node, json!({"nodeSelector": {ZONE: node}})).await;
        runs_beside_its_volume(tenant, &pod, node, node).await;
    }
}

pub async fn a_pod_that_names_its_node_gets_a_volume_there(tenant: &Tenant) {
    a_pod_that_selects_a_zone_gets_a_volume_there(tenant).await;
    tenant
        .create_object(claim("named", json!({"storageClassName": "late"})))
        .await;
    let pod = pod_using(tenant, "named", "named", json!({"nodeName": "node-b"})).await;
    runs_beside_its_volume(tenant, &pod, "named", "node-b").await;
}

#[tokio::test]
async fn with_a_virtual_scheduler_a_volume_is_made_in_its_pods_zone() {
    let tenant = PlaneOptions {
        scheduler: true,
        ..PlaneOptions::tenant(Version::tenant())
    };
    let (stage, _provisioner) = stage_with_disks(tenant).await;
    stage
        .launch()
        .flags(&FLAGS)
        .flags(&["--scheduler=virtual", "--node-mode=all"])
        .start()
        .await;
    classes_are_shown(&stage).await;
    let tenant = stage.tenant().await;

    a_pod_that_names_its_node_gets_a_volume_there(&tenant).await;

    // The tenant's scheduler keeps a later pod to the zone of its bound volume.
    for (name, node) in [("again-a", "node-a"), ("again-b", "node-b")] {
        let pod = pod_using(&tenant, name, node, json!({})).await;
        runs_beside_its_volume(&tenant, &pod, node, node).await;
    }
    tenant.comes_to_rest().await;
}
