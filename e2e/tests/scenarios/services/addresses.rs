//! A Service has the cluster IPs and node ports of its copy from the moment that it exists.

use e2e::{History, object::uid};

use super::*;

pub async fn a_create_returns_the_hosts_address(tenant: &Tenant) {
    for (name, spec, families) in [
        ("plain", json!({}), json!(["IPv4"])),
        (
            "chosen",
            json!({"clusterIP": "10.96.0.77"}),
            json!(["IPv4"]),
        ),
        ("six", json!({"ipFamilies": ["IPv6"]}), json!(["IPv6"])),
        (
            "both",
            json!({"ipFamilyPolicy": "PreferDualStack"}),
            json!(["IPv4", "IPv6"]),
        ),
        ("node-port", json!({"type": "NodePort"}), json!(["IPv4"])),
    ] {
        let created = tenant.create_object(service(name, spec)).await;
        assert_eq!(created["spec"]["ipFamilies"], families);
        let on_host = tenant.host().get(&copy_path(tenant, name)).await;
        assert_eq!(created["spec"]["clusterIPs"], on_host["spec"]["clusterIPs"]);
        copy_matches(tenant, &created).await;
        assert_eq!(tenant.api().get(&object::path(&created)).await, created);
    }

    let theirs = hosts_own(tenant.stage(), "taken", json!({"clusterIP": "10.96.0.78"})).await;
    let taken = service("taken", json!({"clusterIP": theirs["spec"]["clusterIP"]}));
    assert_refused(try_create(tenant, &taken).await, 422, "already allocated");
    let dry_run = tenant.path("services?dryRun=All");
    tenant
        .api()
        .try_post(&dry_run, &service("dry", json!({"type": "NodePort"})))
        .await
        .unwrap();
    tenant
        .create_object(service("headless", json!({"clusterIP": "None"})))
        .await;
    let alias = json!({"type": "ExternalName", "externalName": "example.com"});
    tenant.create_object(service("alias", alias)).await;
    for name in ["taken", "dry", "headless", "alias"] {
        assert_eq!(tenant.host().find(&copy_path(tenant, name)).await, None);
    }
}

pub async fn a_name_can_be_generated_taken_or_used_again(tenant: &Tenant) {
    let unnamed = json!({"metadata": {"name": null, "generateName": "web-"}});
    let generated = try_create(tenant, &merged(service("web", json!({})), &unnamed))
        .await
        .unwrap();
    copy_matches(tenant, &generated).await;

    let on_port = |name| {
        service(
            name,
            json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30010}]}),
        )
    };
    let first = tenant.create_object(on_port("db")).await;
    let copy = copy_matches(tenant, &first).await;
    let refusal = try_create(tenant, &service("db", json!({})))
        .await
        .unwrap_err();
    assert_eq!(refusal.status["reason"], "AlreadyExists");
    assert_eq!(tenant.host().get(&copy_path(tenant, "db")).await, copy);

    tenant.api().delete(&object::path(&first)).await;
    let second = tenant.create_object(on_port("db")).await;
    copy_matches(tenant, &second).await;
    tenant.api().delete(&object::path(&second)).await;
    tenant.host().until_gone(&copy_path(tenant, "db")).await;
    tenant.create_object(on_port("renamed")).await;
}

pub async fn edits_keep_and_add_addresses(tenant: &Tenant) {
    let created = tenant.create_object(service("web", json!({}))).await;
    let first_copy = copy_matches(tenant, &created).await;
    let edited = async |spec| {
        let edited = edit(tenant, &created, spec).await.unwrap();
        assert_eq!(edited["spec"]["clusterIP"], created["spec"]["clusterIP"]);
        assert_eq!(uid(&copy_matches(tenant, &edited).await), uid(&first_copy));
        edited
    };

    edited(json!({"sessionAffinity": "ClientIP"})).await;
    let dual = edited(json!({"ipFamilyPolicy": "RequireDualStack"})).await;
    assert_eq!(dual["spec"]["ipFamilies"], json!(["IPv4", "IPv6"]));
    let single = json!({"ipFamilyPolicy": "SingleStack", "ipFamilies": ["IPv4"], "clusterIPs": created["spec"]["clusterIPs"]});
    edited(single).await;
    let exposed = edited(json!({"type": "NodePort"})).await;

    let taken = json!({"ports": [{"name": "http", "port": 80, "nodePort": 30020}]});
    hosts_own(
        tenant.stage(),
        "port",
        merged(json!({"type": "NodePort"}), &taken),
    )
    .await;
    assert_refused(
        edit(tenant, &created, taken).await,
        422,
        "already allocated",
    );

    // `kubectl replace` sends the manifest as it was written, with nothing that a server has allocated.
    let manifest = service("web", json!({"type": "NodePort"}));
    let path = object::path(&created);
    let replaced = tenant
        .api()
        .update(&path, |it| it["spec"] = manifest["spec"].clone())
        .await;
    assert_eq!(replaced["spec"]["ports"], exposed["spec"]["ports"]);
    copy_matches(tenant, &replaced).await;

    let alias = json!({"type": "ExternalName", "externalName": "example.com"});
    edit(tenant, &created, alias).await.unwrap();
    tenant.host().until_gone(&copy_path(tenant, "web")).await;
    let routed = json!({"type": "ClusterIP", "externalName": null});
    copy_matches(tenant, &edit(tenant, &created, routed).await.unwrap()).await;
}

pub async fn a_load_balancer_comes_and_goes(tenant: &Tenant) {
    let local = json!({"type": "LoadBalancer", "externalTrafficPolicy": "Local"});
    let created = tenant.create_object(service("web", local)).await;
    assert!(created["spec"]["healthCheckNodePort"].is_number());
    copy_matches(tenant, &created).await;
    let (path, on_host) = (object::path(&created), copy_path(tenant, "web"));
    let finalizer =
        json!({"metadata": {"finalizers": ["service.kubernetes.io/load-balancer-cleanup"]}});
    tenant.host().patch(&on_host, &finalizer).await;

    let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.9"}]}}});
    tenant
        .host()
        .patch(&format!("{on_host}/status"), &status)
        .await;
    let has_ingress = |it: &Value| it["status"]["loadBalancer"]["ingress"][0]["ip"] == "192.0.2.9";
    tenant
        .api()
        .until(&path, "has its load balancer", has_ingress)
        .await;

    for policy in ["Cluster", "Local"] {
        let edited = edit(tenant, &created, json!({"externalTrafficPolicy": policy}))
            .await
            .unwrap();
        assert_eq!(
            edited["spec"]["healthCheckNodePort"].is_number(),
            policy == "Local"
        );
        copy_matches(tenant, &edited).await;
    }
    let inside = edit(tenant, &created, json!({"type": "ClusterIP"}))
        .await
        .unwrap();
    assert_eq!(inside["spec"]["ports"][0]["nodePort"], Value::Null);
    let copy = copy_matches(tenant, &inside).await;
    assert!(!has_ingress(&copy) && !has_ingress(&tenant.api().get(&path).await));

    tenant.api().delete(&path).await;
    tenant
        .host()
        .until(&on_host, "is deleted", object::is_terminating)
        .await;
    assert_refused(
        try_create(tenant, &service("web", json!({}))).await,
        409,
        "still removing",
    );
    let released = json!({"metadata": {"finalizers": null}});
    tenant.host().patch(&on_host, &released).await;
    copy_matches(
        tenant,
        &tenant.create_object(service("web", json!({}))).await,
    )
    .await;
}

/// The tenant's own admission comes after the syncer's, and may refuse what the host has already stored.
pub async fn a_request_that_is_refused_later_leaves_nothing(tenant: &Tenant) {
    let kept = tenant.create_object(service("kept", json!({}))).await;
    copy_matches(tenant, &kept).await;
    let on_host = History::record(tenant.host(), &tenant.stage().host_path("services")).await;
    // A quota that has no status yet is not enforced.
    let hard = json!({"services.nodeports": "0"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "ports"}, "spec": {"hard": hard}});
    let quota = object::path(&tenant.create_object(quota).await);
    tenant
        .api()
        .until(&quota, "is counted", |it| it["status"]["used"] == hard)
        .await;
    let exposed = service("refused", json!({"type": "NodePort"}));
    let dry_run = tenant.path("services?dryRun=All");
    eventually("the quota is enforced", async || {
        tenant.api().try_post(&dry_run, &exposed).await.err()
    })
    .await;

    assert_refused(try_create(tenant, &exposed).await, 403, "exceeded quota");
    assert_refused(
        edit(tenant, &kept, json!({"type": "NodePort"})).await,
        403,
        "exceeded quota",
    );

    let host_name = tenant.host_name("refused");
    on_host
        .shows("the reservation is deleted", |it| {
            it.deleted && name(&it.object) == host_name
        })
        .await;
    for state in on_host.states(|it| name(it) == host_name) {
        assert_eq!(state["spec"]["selector"], Value::Null);
    }
    copy_matches(tenant, &kept).await;
}
