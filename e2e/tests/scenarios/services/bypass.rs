//! A Service that gets past the webhook never silently has someone else's address.

use e2e::object::{condition, holds, text};

use super::*;

pub async fn without_the_webhook_a_service_has_its_address_or_says_so(tenant: &Tenant) {
    let (stage, api) = (tenant.stage(), tenant.api());
    let older = tenant.create_object(service("older", json!({}))).await;
    copy_matches(tenant, &older).await;
    let port =
        json!({"type": "NodePort", "ports": [{"name": "http", "port": 80, "nodePort": 30030}]});
    let theirs = hosts_own(
        stage,
        "theirs",
        merged(json!({"clusterIP": "10.96.0.90"}), &port),
    )
    .await;

    stage.syncer().kill();

    assert_refused(
        try_create(tenant, &service("web", json!({}))).await,
        500,
        "failed calling webhook",
    );
    tenant
        .create_object(service("headless", json!({"clusterIP": "None"})))
        .await;
    let label = json!({"metadata": {"labels": {"a": "b"}}});
    api.patch(&object::path(&older), &label).await;

    api.delete(WEBHOOK).await;
    let free = service("free", json!({"clusterIP": "10.96.0.91"}));
    let free = eventually("the webhook is forgotten", async || {
        try_create(tenant, &free).await.ok()
    })
    .await;
    let taken = tenant
        .create_object(service("taken", json!({"clusterIP": "10.96.0.90"})))
        .await;
    let outside = json!({"clusterIP": "10.96.0.92", "externalIPs": ["10.96.0.1"]});
    let outside = tenant.create_object(service("outside", outside)).await;
    edit(tenant, &older, port).await.unwrap();

    stage.syncer().respawn(&[]);

    copy_matches(tenant, &free).await;
    api.until(&object::path(&free), "has its address", |it| {
        !holds(it, NO_ADDRESS)
    })
    .await;
    for (service, what, reason) in [
        (&taken, "the address 10.96.0.90", "HostRefused"),
        (&outside, "the address 10.96.0.92", "SyncRefused"),
        (&older, "the node port 30030", "HostRefused"),
    ] {
        let shown = api
            .until(&object::path(service), "has no address", |it| {
                holds(it, NO_ADDRESS)
            })
            .await;
        assert!(
            text(&condition(&shown, NO_ADDRESS)["message"]).contains(what),
            "{shown}"
        );
        api.event(service, reason).await;
    }
    assert_eq!(
        tenant.host().find(&copy_path(tenant, "outside")).await,
        None
    );
    webhook_is_called(stage).await;

    // The condition advises this for the one Service. The other gets its port once that is free.
    api.delete(&object::path(&taken)).await;
    copy_matches(
        tenant,
        &tenant.create_object(service("taken", json!({}))).await,
    )
    .await;
    stage.host().delete(&object::path(&theirs)).await;
    let path = object::path(&older);
    copy_matches(
        tenant,
        &api.until(&path, "has its port", |it| !holds(it, NO_ADDRESS))
            .await,
    )
    .await;
}
