//! The tenant's claims get volumes on the host, with both sides' real volume controllers.

mod data;
mod life;
mod placement;

use std::sync::Arc;

use e2e::{
    Controllers, Permissions, PlaneOptions, Pod, Provisioner, Stage, Tenant, Version, eventually,
    object::{self, condition, holds, merged, name, text, uid},
};
use serde_json::{Value, json};

const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
const NOT_ON_HOST: &str = "pod-syncer/NotOnHost";
const ZONE: &str = "topology.kubernetes.io/zone";
const FLAGS: [&str; 2] = ["--sync=claims", "--allow-storage-class=late,now,kept"];

/// Each node is in the zone of its own name. The tenant may use `late`, which is its default and waits for the
/// first consumer, `now`, and `kept`, which retains its volumes.
async fn stage_with_disks(mut tenant: PlaneOptions) -> (Arc<Stage>, Provisioner) {
    let mut host = PlaneOptions::host(Version::host());
    (host.controller_flags)
        .push("--controllers=persistentvolume-binder,pvc-protection,pv-protection".into());
    tenant.controllers = Some(Controllers::Default);
    // On a busy machine a restart can outlast the usual grace, and the pods would then be marked unready.
    (tenant.controller_flags).push("--node-monitor-grace-period=1h".into());
    let stage = Stage::own(host, tenant).await;
    for node in Stage::NODES {
        let zone = json!({"metadata": {"labels": {ZONE: node}}});
        stage
            .host()
            .patch(&format!("/api/v1/nodes/{node}"), &zone)
            .await;
    }
    for class in [
        Provisioner::class("late", "WaitForFirstConsumer"),
        Provisioner::class("now", "Immediate"),
        merged(
            Provisioner::class("kept", "Immediate"),
            &json!({"reclaimPolicy": "Retain"}),
        ),
        Provisioner::class("private", "Immediate"),
    ] {
        stage.host().create(&class).await;
    }
    stage.grant(&permissions()).await;
    let provisioner = Provisioner::start(stage.host(), Provisioner::csi).await;
    (stage, provisioner)
}

fn permissions() -> Permissions {
    Permissions::least().with_neighbours().with_claims()
}

/// Waits until the virtual API server gives a claim the default class, which it does once it has seen that.
async fn classes_are_shown(stage: &Stage) {
    let (api, path) = (
        stage.virtual_cluster(),
        "/api/v1/namespaces/default/persistentvolumeclaims?dryRun=All",
    );
    for class in ["late", "now", "kept"] {
        api.until(&format!("{CLASSES}/{class}"), "exists", |_| true)
            .await;
    }
    let has_default = async || {
        let claim = api
            .try_post(path, &claim("probe", json!({"storageClassName": null})))
            .await
            .ok()?;
        (claim["spec"]["storageClassName"] == "late").then_some(())
    };
    eventually("the default class is known", has_default).await;
}

fn claim(name: &str, spec: Value) -> Value {
    let usual = json!({"storageClassName": "now", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": merged(usual, &spec)})
}

fn claim_path(tenant: &Tenant, name: &str) -> String {
    tenant.path(&format!("persistentvolumeclaims/{name}"))
}

fn host_path(tenant: &Tenant, name: &str) -> String {
    (tenant.stage()).host_path(&format!(
        "persistentvolumeclaims/{}",
        tenant.host_name(name)
    ))
}

fn volume_path(claim: &Value) -> String {
    format!(
        "/api/v1/persistentvolumes/{}",
        text(&claim["spec"]["volumeName"])
    )
}

async fn is_bound(tenant: &Tenant, name: &str) -> Value {
    let is_so = |it: &Value| it["status"]["phase"] == "Bound" && !holds(it, NOT_ON_HOST);
    tenant
        .api()
        .until(&claim_path(tenant, name), "is bound", is_so)
        .await
}

async fn bound_claim(tenant: &Tenant, name: &str, spec: Value) -> Value {
    tenant.create_object(claim(name, spec)).await;
    is_bound(tenant, name).await
}

async fn says(tenant: &Tenant, name: &str, why: &str) {
    let is_so = |it: &Value| text(&condition(it, NOT_ON_HOST)["message"]).contains(why);
    tenant
        .api()
        .until(&claim_path(tenant, name), why, is_so)
        .await;
}

async fn pod_using(tenant: &Tenant, name: &str, claim: &str, spec: Value) -> Pod {
    let volumes =
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]});
    tenant
        .pod_with(name, json!({"spec": merged(volumes, &spec)}))
        .await
}

#[tokio::test]
async fn claims_get_volumes_and_no_data_is_lost() {
    let tenant = PlaneOptions {
        scheduler: false,
        ..PlaneOptions::tenant(Version::tenant())
    };
    let (stage, _provisioner) = stage_with_disks(tenant).await;
    stage
        .launch()
        .flags(&FLAGS)
        .flags(&["--scheduler=host"])
        .start()
        .await;
    classes_are_shown(&stage).await;

    let new = async || stage.tenant().await;
    tokio::join!(
        async { life::a_claim_is_bound_expanded_cloned_and_deleted(&new().await).await },
        async { life::a_claim_gets_no_volume_that_is_not_the_tenants(&new().await).await },
        async { life::an_ephemeral_volume_goes_with_its_pod(&new().await).await },
        async { placement::a_pod_that_names_its_node_gets_a_volume_there(&new().await).await },
        async { data::a_vanished_claim_is_not_replaced(&new().await).await },
        async { data::a_retained_volume_outlives_its_claim(&new().await).await },
        async { data::vclusters_claim_stays_attached(&new().await).await },
    );
    let tenant = new().await;
    tenant.comes_to_rest().await;
    data::a_stateful_set_keeps_its_claims(&tenant).await;
}
