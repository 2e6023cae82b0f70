//! A host claim is deleted only when the tenant has deleted that very claim, and is never replaced.

use super::*;

const LEFT_OVER: &str = "pod-syncer/left-over";

async fn is_left_over(tenant: &Tenant, name: &str) -> Value {
    let is_so = |it: &Value| it["metadata"]["labels"][LEFT_OVER] == "true";
    tenant
        .host()
        .until(&host_path(tenant, name), "is left over", is_so)
        .await
}

async fn adopt(tenant: &Tenant, name: &str) {
    let label = json!({"metadata": {"labels": {LEFT_OVER: "adopt"}}});
    tenant.host().patch(&host_path(tenant, name), &label).await;
}

pub async fn a_vanished_claim_is_not_replaced(tenant: &Tenant) {
    let bound = bound_claim(tenant, "data", json!({})).await;

    tenant.host().delete(&host_path(tenant, "data")).await;

    says(tenant, "data", "not replaced by an empty volume").await;
    let pod = pod_using(tenant, "db", "data", json!({})).await;
    pod.event("PodRefused").await;
    assert_eq!(tenant.host().find(&host_path(tenant, "data")).await, None);
    assert!(!object::is_terminating(
        &tenant.api().get(&object::path(&bound)).await
    ));

    // The condition advises this.
    tenant.api().delete(&object::path(&bound)).await;
    tenant.api().until_gone(&object::path(&bound)).await;
    bound_claim(tenant, "data", json!({})).await;
    pod.runs().await;
}

pub async fn a_retained_volume_outlives_its_claim(tenant: &Tenant) {
    let (api, host) = (tenant.api(), tenant.host());
    let by_class = bound_claim(tenant, "by-class", json!({"storageClassName": "kept"})).await;
    let on_host = host.get(&host_path(tenant, "by-class")).await;
    api.delete(&object::path(&by_class)).await;
    let is_retained = |it: &Value| {
        it["status"]["phase"] == "Released"
            && it["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    };
    host.until(&volume_path(&on_host), "is retained", is_retained)
        .await;
    api.until(&volume_path(&by_class), "is retained", is_retained)
        .await;

    let by_tenant = bound_claim(tenant, "data", json!({})).await;
    let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    api.patch(&volume_path(&by_tenant), &retain).await;
    api.delete(&object::path(&by_tenant)).await;
    let kept = is_left_over(tenant, "data").await;

    // A new claim of that name gets the data only from the operator.
    api.until_gone(&object::path(&by_tenant)).await;
    tenant.create_object(claim("data", json!({}))).await;
    says(tenant, "data", "an earlier claim of this name").await;
    let pod = pod_using(tenant, "db", "data", json!({})).await;
    pod.event("PodRefused").await;
    assert_eq!(pod.host_pod_count(), 0);
    adopt(tenant, "data").await;
    is_bound(tenant, "data").await;
    pod.runs().await;
    assert_eq!(uid(&host.get(&host_path(tenant, "data")).await), uid(&kept));
}

/// vcluster leaves a host claim that its Service owns, and a made-up volume with the host volume's name.
pub async fn vclusters_claim_stays_attached(tenant: &Tenant) {
    let (api, host, stage) = (tenant.api(), tenant.host(), tenant.stage());
    let source = tenant
        .create_object(claim("old", json!({"volumeName": "from-vcluster"})))
        .await;
    let reference = json!({"namespace": tenant.namespace(), "name": "old", "uid": uid(&source)});
    let made_up = json!({"apiVersion": "v1", "kind": "PersistentVolume",
        "metadata": {"name": "from-vcluster", "labels": {"vcluster.loft.sh/fake-pv": "true"},
            "annotations": {"pv.kubernetes.io/provisioned-by": "fake-pv-provisioner"}},
        "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "flexVolume": {"driver": "fake"},
            "storageClassName": "now", "persistentVolumeReclaimPolicy": "Delete", "claimRef": reference,
        },
    });
    api.create(&made_up).await;
    let owner = host.get(&stage.host_path("services/vc")).await;
    let marks = json!({"metadata": {
        "namespace": stage.host_namespace(),
        "labels": {"vcluster.loft.sh/managed-by": Stage::NAME},
        "annotations": {
            "vcluster.loft.sh/object-name": "old",
            "vcluster.loft.sh/object-namespace": tenant.namespace(),
            "vcluster.loft.sh/object-uid": uid(&source),
        },
        "ownerReferences": [{"apiVersion": "v1", "kind": "Service", "name": "vc", "uid": uid(&owner)}],
    }});
    let old = host
        .create(&merged(claim(&tenant.host_name("old"), json!({})), &marks))
        .await;

    pod_using(tenant, "db", "old", json!({})).await.runs().await;

    let is_unowned = |it: &Value| it["metadata"]["ownerReferences"].is_null();
    assert_eq!(
        uid(&host
            .until(&object::path(&old), "has no owner", is_unowned)
            .await),
        uid(&old)
    );
    assert_eq!(
        is_bound(tenant, "old").await["spec"]["volumeName"],
        "from-vcluster"
    );
}

fn stateful_set() -> Value {
    let labels = json!({"app": "db"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": object::pod("db")["spec"]["containers"]}});
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": {
        "replicas": 3,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": template,
        "volumeClaimTemplates": [claim("data", json!({"storageClassName": "late"}))],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
    }})
}

/// Waits until the member is ready with its own host pod, and returns the UIDs of that pod and its host claim.
async fn member(tenant: &Tenant, number: usize) -> [String; 2] {
    let (name, stage) = (format!("db-{number}"), tenant.stage());
    let is_ready = async || {
        let pod = tenant
            .api()
            .find(&tenant.path(&format!("pods/{name}")))
            .await?;
        let on_host = tenant
            .host()
            .find(&stage.host_path(&format!("pods/{}", tenant.host_name(&name))))
            .await?;
        let is_pair =
            on_host["metadata"]["annotations"]["vcluster.loft.sh/object-uid"] == uid(&pod);
        (is_pair && holds(&pod, "Ready") && !object::is_terminating(&on_host)).then_some(on_host)
    };
    let pod = eventually(&format!("{name} is ready"), is_ready).await;
    let claim = format!("data-{name}");
    assert_eq!(
        pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"],
        tenant.host_name(&claim)
    );
    is_bound(tenant, &claim).await;
    [
        uid(&pod).into(),
        uid(&tenant.host().get(&host_path(tenant, &claim)).await).into(),
    ]
}

pub async fn a_stateful_set_keeps_its_claims(tenant: &Tenant) {
    let (stage, api) = (tenant.stage(), tenant.api());
    let members =
        async || futures::future::join_all([0, 1, 2].map(|number| member(tenant, number))).await;
    let set = object::path(&tenant.create_object(stateful_set()).await);
    let first = members().await;
    let has_the_same_claims = async || {
        let now = members().await;
        assert!(
            now.iter()
                .zip(&first)
                .all(|(now, first)| now[1] == first[1]),
            "{now:?} {first:?}"
        );
        now
    };

    for pod in tenant.pods().await {
        pod.evict_on_host().await;
        pod.goes().await;
    }
    let drained = has_the_same_claims().await;
    assert!(
        drained
            .iter()
            .zip(&first)
            .all(|(now, first)| now[0] != first[0])
    );

    tenant.is_quiet().await;
    let before = stage.writes().len();
    stage.syncer().restart().await;
    tenant.is_quiet().await;
    let writes = stage.writes().split_off(before);
    assert!(writes.is_empty(), "a restart wrote {writes:#?}");

    api.back_up_etcd().unwrap();
    bound_claim(tenant, "newer", json!({})).await;
    stage.syncer().stop().await;
    api.restore_etcd().await.unwrap();
    stage.syncer().restart().await;
    is_left_over(tenant, "newer").await;
    assert_eq!(has_the_same_claims().await, drained);

    api.patch(&set, &json!({"spec": {"replicas": 2}})).await;
    tenant
        .host()
        .until_gone(&host_path(tenant, "data-db-2"))
        .await;

    // The operator pairs the host namespace with an empty cluster, and the tenant installs its database again.
    let lost = jiff::Timestamp::now();
    stage.syncer().stop().await;
    api.start_over().await.unwrap();
    stage.grant(&permissions()).await;
    let mut launch = stage
        .launch()
        .flags(&FLAGS)
        .flags(&["--scheduler=host", "--accept-new-cluster"]);
    launch.tenant = api
        .service_account("kube-system", stage.host_namespace())
        .await;
    launch.start().await;
    classes_are_shown(stage).await;
    is_left_over(tenant, "data-db-0").await;
    api.create_namespace(tenant.namespace()).await;
    tenant
        .create_object(merged(stateful_set(), &json!({"spec": {"replicas": 1}})))
        .await;
    says(tenant, "data-db-0", "an earlier claim of this name").await;
    adopt(tenant, "data-db-0").await;
    assert_eq!(member(tenant, 0).await[1], first[0][1]);
    is_left_over(tenant, "data-db-1").await;
    let mut deletes = stage.host_requests();
    deletes.retain(|it| {
        it.at > lost && it.verb == "delete" && it.resource == "persistentvolumeclaims"
    });
    assert!(deletes.is_empty(), "{deletes:#?}");
}
