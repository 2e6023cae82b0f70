//! A tenant's Service draws no traffic that the operator has not given it.

use super::*;

pub const RULES: &str = "
version: 1
rules:
- name: name-the-namespace
  kind: Service
  to: host
  set: {path: metadata.labels.billed, value: 'yes'}
- name: no-sticky-balancers
  kind: Service
  to: host
  when: [{path: spec.loadBalancerClass, equals: example.com/dear}]
  deny: that class is too dear
- name: no-new-external-ips
  kind: Service
  to: host
  when: [{expression: oldObject == null && has(object.spec.externalIPs)}]
  deny: these will end
  warnOnly: true
";

const POOL: &str = "metallb.io/address-pool";

fn annotated(service: Value, key: &str) -> Value {
    merged(service, &json!({"metadata": {"annotations": {key: "a"}}}))
}

pub async fn what_could_draw_others_traffic_is_refused(tenant: &Tenant) {
    let balancer = |spec| service("web", merged(json!({"type": "LoadBalancer"}), &spec));
    let internal = "service.beta.kubernetes.io/aws-load-balancer-internal";
    for (service, cause) in [
        (
            service("web", json!({"externalIPs": ["192.0.2.200"]})),
            "--allow-external-ip",
        ),
        (
            balancer(json!({"loadBalancerIP": "192.0.2.200"})),
            "--allow-external-ip",
        ),
        (
            annotated(balancer(json!({})), internal),
            "--allow-service-annotation",
        ),
        (
            balancer(json!({"loadBalancerClass": "example.com/dear"})),
            "too dear",
        ),
    ] {
        assert_refused(try_create(tenant, &service).await, 403, cause);
        assert_eq!(tenant.host().find(&copy_path(tenant, "web")).await, None);
    }

    let allowed = annotated(balancer(json!({"externalIPs": ["192.0.2.1"]})), POOL);
    let created = tenant
        .create_object(annotated(
            allowed,
            "external-dns.alpha.kubernetes.io/hostname",
        ))
        .await;
    let copy = copy_matches(tenant, &created).await;
    assert_eq!(copy["metadata"]["annotations"][POOL], "a");
    assert_eq!(copy["metadata"]["labels"]["billed"], "yes");
    tenant.api().event(&created, "WouldBeDenied").await;
    assert!(!copy.to_string().contains("external-dns"), "{copy}");

    let more = json!({"externalIPs": ["192.0.2.1", "10.96.0.1"]});
    assert_refused(
        edit(tenant, &created, more).await,
        403,
        "--allow-external-ip",
    );
    tenant
        .api()
        .patch(&object::path(&created), &annotated(json!({}), internal))
        .await;
    tenant.api().event(&created, "SyncRefused").await;
    assert_eq!(tenant.host().get(&copy_path(tenant, "web")).await, copy);
}

pub async fn an_annotation_that_the_host_rewrites_is_not_fought_over(tenant: &Tenant) {
    let created = tenant
        .create_object(annotated(service("web", json!({})), POOL))
        .await;
    copy_matches(tenant, &created).await;
    let (path, on_host) = (object::path(&created), copy_path(tenant, "web"));
    let pool = |value| json!({"metadata": {"annotations": {POOL: value}}});

    tenant.host().patch(&on_host, &pool("the-hosts")).await;

    // The copy's next write shows that the syncer has seen the host's value.
    let edited = edit(tenant, &created, json!({"sessionAffinity": "ClientIP"}))
        .await
        .unwrap();
    let copy = copy_matches(tenant, &edited).await;
    assert_eq!(copy["metadata"]["annotations"][POOL], "the-hosts");
    assert_eq!(
        tenant.api().get(&path).await["metadata"]["annotations"][POOL],
        "a"
    );
    tenant.api().patch(&path, &pool("b")).await;
    let has_it = |it: &Value| it["metadata"]["annotations"][POOL] == "b";
    tenant
        .host()
        .until(&on_host, "has the tenant's new value", has_it)
        .await;
}
