//! What a tenant can do with a claim, and what it cannot.

use super::*;

pub async fn a_claim_is_bound_expanded_cloned_and_deleted(tenant: &Tenant) {
    let (api, host) = (tenant.api(), tenant.host());
    let classes = api.list(CLASSES).await;
    assert_eq!(
        Vec::from_iter(classes.iter().map(name)),
        ["kept", "late", "now"]
    );

    let bound = bound_claim(tenant, "data", json!({})).await;

    assert_eq!(bound["status"]["capacity"]["storage"], "1Gi");
    let (on_host, volume) = (
        host.get(&host_path(tenant, "data")).await,
        api.get(&volume_path(&bound)).await,
    );
    assert_eq!(on_host["metadata"]["ownerReferences"], Value::Null);
    assert_eq!(volume["spec"]["persistentVolumeReclaimPolicy"], "Delete");
    let shown = json!([classes, bound, volume]).to_string();
    for secret in [
        Provisioner::NAME,
        uid(&on_host),
        tenant.stage().host_namespace(),
    ] {
        assert!(!shown.contains(secret), "{secret} in {shown}");
    }

    let larger = json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}});
    api.patch(&object::path(&bound), &larger).await;
    api.until(&object::path(&bound), "has grown", |it| {
        it["status"]["capacity"]["storage"] == "2Gi"
    })
    .await;
    api.until(&volume_path(&bound), "has grown", |it| {
        it["spec"]["capacity"]["storage"] == "2Gi"
    })
    .await;

    bound_claim(
        tenant,
        "clone",
        json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "data"}}),
    )
    .await;
    let clone = host.get(&host_path(tenant, "clone")).await;
    assert_eq!(clone["spec"]["dataSource"]["name"], name(&on_host));

    let pod = pod_using(tenant, "db", "data", json!({})).await;
    pod.runs().await;
    api.delete(&object::path(&bound)).await;
    // Once a later claim is bound, the syncer has seen the deletion.
    bound_claim(tenant, "later", json!({})).await;
    assert!(!object::is_terminating(
        &host.get(&host_path(tenant, "data")).await
    ));
    pod.delete().await;
    api.until_gone(&object::path(&bound)).await;
    api.until_gone(&volume_path(&bound)).await;
    host.until_gone(&volume_path(&on_host)).await;
}

pub async fn a_claim_gets_no_volume_that_is_not_the_tenants(tenant: &Tenant) {
    let own = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "own"}, "spec": {
        "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/"},
        "claimRef": {"namespace": tenant.namespace(), "name": "by-hand"},
    }});
    tenant.api().create(&own).await;
    let snapshot =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "theirs"});
    let clone = json!({"kind": "PersistentVolumeClaim", "name": "absent"});
    for (name, spec, why) in [
        (
            "private",
            json!({"storageClassName": "private"}),
            "--allow-storage-class",
        ),
        (
            "classless",
            json!({"storageClassName": ""}),
            "no storage class",
        ),
        (
            "selects",
            json!({"selector": {"matchLabels": {"a": "b"}}}),
            "selector",
        ),
        (
            "names",
            json!({"volumeName": "theirs"}),
            "the host did not give it",
        ),
        (
            "by-hand",
            json!({"volumeName": "own", "storageClassName": ""}),
            "the host did not give it",
        ),
        ("restores", json!({"dataSource": snapshot}), "data source"),
        (
            "clones",
            json!({"dataSource": clone}),
            "the claim that it clones",
        ),
    ] {
        let created = tenant.create_object(claim(name, spec)).await;
        says(tenant, name, why).await;
        tenant.api().event(&created, "SyncRefused").await;
        assert_eq!(tenant.host().find(&host_path(tenant, name)).await, None);
    }
    assert_eq!(
        tenant.host().find("/api/v1/persistentvolumes/own").await,
        None
    );

    let huge = json!({"resources": {"requests": {"storage": Provisioner::TOO_LARGE}}});
    let huge = tenant.create_object(claim("huge", huge)).await;
    let path =
        tenant.path("events?fieldSelector=involvedObject.name=huge,reason=ProvisioningFailed");
    let why = format!("no room for {}/huge", tenant.namespace());
    let is_shown = async || {
        tenant
            .api()
            .list(&path)
            .await
            .into_iter()
            .find(|it| it["message"] == why)
    };
    assert_eq!(
        eventually(&why, is_shown).await["involvedObject"]["uid"],
        uid(&huge)
    );
}

pub async fn an_ephemeral_volume_goes_with_its_pod(tenant: &Tenant) {
    let template = json!({"spec": claim("", json!({"storageClassName": "late"}))["spec"]});
    let volumes = json!({"spec": {"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]}});
    let mut host_claims = Vec::new();
    for _ in 0..2 {
        let pod = tenant.pod_with("job", volumes.clone()).await;
        pod.runs().await;
        host_claims.push(tenant.host().get(&host_path(tenant, "job-scratch")).await);
        pod.delete().await;
        pod.goes().await;
    }
    assert_ne!(uid(&host_claims[0]), uid(&host_claims[1]));
    tenant
        .host()
        .until_gone(&host_path(tenant, "job-scratch"))
        .await;
}
