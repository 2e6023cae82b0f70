//! How a pod finds its API server, its DNS server and its own name.

use e2e::object::{items, uid};
use e2e::{Stage, Tenant};
use serde_json::{Value, json};

use super::{app, is_warned, named, names};

const DNS_SERVICE: &str = "kube-dns-x-kube-system-x-vc";

fn service(namespace: &str, name: &str, port: u16) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"ports": [{"name": "main", "port": port}]},
    })
}

fn variable<'a>(host_pod: &'a Value, name: &str) -> &'a Value {
    &named(&host_pod["spec"]["containers"][0]["env"], name)["value"]
}

#[tokio::test]
async fn beside_vclusters_services_a_pod_is_wired_to_the_virtual_cluster() {
    let stage = Stage::exclusive().await;
    let (host, place) = (stage.host(), stage.host_namespace());
    let tenant = stage.tenant().await;
    let api_server = host.create(&service(place, Stage::NAME, 443)).await;
    let dns = host.create(&service(place, DNS_SERVICE, 53)).await;
    host.service_account(place, "vc-workload-vc").await;
    stage.launch().start().await;

    let env = json!([{"name": "KUBERNETES_PORT", "value": "own"}]);
    let spec =
        json!({"containers": app(json!({"env": env})), "dnsConfig": {"searches": ["example.com"]}});
    let pod = tenant.pod_with("web", json!({"spec": spec})).await;
    let spec = json!({"enableServiceLinks": false, "dnsPolicy": "Default"});
    let unlinked = tenant.pod_with("unlinked", json!({"spec": spec})).await;

    let host_pod = pod.on_host().await;
    let (spec, api_address) = (&host_pod["spec"], &api_server["spec"]["clusterIP"]);
    assert_eq!(spec["serviceAccountName"], "vc-workload-vc");
    assert_eq!(spec["automountServiceAccountToken"], false);
    assert_eq!(spec["hostname"], "web");
    assert_eq!(spec["dnsPolicy"], "None");
    let own_domain = format!("{}.svc.cluster.local", tenant.namespace());
    assert_eq!(
        spec["dnsConfig"],
        json!({
            "nameservers": [dns["spec"]["clusterIP"]],
            "searches": [own_domain, "svc.cluster.local", "cluster.local", "example.com"],
            "options": [{"name": "ndots", "value": "5"}],
        })
    );
    assert_eq!(spec["hostAliases"][0]["ip"], *api_address);
    assert!(items(&spec["hostAliases"][0]["hostnames"]).contains(&json!("kubernetes.default.svc")));
    assert_eq!(spec["enableServiceLinks"], false);
    for (name, value) in [
        ("KUBERNETES_SERVICE_HOST", api_address.clone()),
        ("KUBERNETES_SERVICE_PORT", json!("443")),
        ("KUBERNETES_PORT", json!("own")),
    ] {
        assert_eq!(*variable(&host_pod, name), value, "{name}");
    }
    let metadata = &host_pod["metadata"];
    assert_eq!(metadata["ownerReferences"][0]["uid"], uid(&api_server));
    let safe_to_evict = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    assert_eq!(metadata["annotations"][safe_to_evict], "false");

    let unlinked = unlinked.on_host().await;
    assert_eq!(unlinked["spec"]["dnsPolicy"], "Default");
    assert_eq!(variable(&unlinked, "KUBERNETES_SERVICE_HOST"), api_address);
    assert!(unlinked["spec"]["containers"][0]["envFrom"].is_null());
    tenant.comes_to_rest().await;
    assert!(!tenant.syncer().log().contains("the host has no"));
}

#[tokio::test]
async fn with_no_dns_service_pods_start_all_the_same_and_the_log_says_so_once() {
    let tenant = Tenant::new().await;

    for name in ["first", "second"] {
        let pod = tenant.running_pod(name).await;
        assert_eq!(pod.on_host().await["spec"]["dnsPolicy"], "ClusterFirst");
    }

    assert_eq!(tenant.syncer().log().matches(DNS_SERVICE).count(), 1);
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn if_asked_to_only_the_pods_that_use_cluster_dns_wait_for_it() {
    let flags = [
        "--wait-for-dns",
        "--cluster-domain=shop.test",
        "--api-address=192.0.2.1:6443",
    ];
    let tenant = Tenant::alone(&flags).await;
    let client = tenant.pod("client").await;
    let server = json!({"spec": {"dnsPolicy": "Default"}});

    tenant.pod_with("coredns", server).await.runs().await;

    is_warned(&client, "PodRefused", "DNS").await;
    assert!(client.host_states().is_empty());
    let dns = service(tenant.stage().host_namespace(), DNS_SERVICE, 53);
    let dns = tenant.host().create(&dns).await;
    client.runs().await;
    let host_pod = client.on_host().await;
    let config = &host_pod["spec"]["dnsConfig"];
    assert_eq!(config["nameservers"][0], dns["spec"]["clusterIP"]);
    assert_eq!(config["searches"][2], "shop.test");
    assert_eq!(
        variable(&host_pod, "KUBERNETES_PORT"),
        "tcp://192.0.2.1:6443"
    );
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_subdomain_gives_the_virtual_full_name_by_a_container_that_the_tenant_never_sees() {
    let tenant = Tenant::new().await;

    let spec = json!({"hostname": "db-0", "subdomain": "db"});
    let pod = tenant.pod_with("member", json!({"spec": spec})).await;

    pod.runs().await;
    let spec = &pod.on_host().await["spec"];
    assert!(spec["hostname"] == "db-0" && spec["subdomain"].is_null());
    let full_name = format!("db-0.db.{}.svc.cluster.local", tenant.namespace());
    let writer = &spec["initContainers"][0];
    assert!(items(&writer["command"]).contains(&full_name.into()));
    let mounts = items(&spec["containers"][0]["volumeMounts"]);
    assert!(mounts.iter().any(|each| each["mountPath"] == "/etc/hosts"));
    pod.exit(0).await;
    pod.finishes().await;
    for state in pod.states() {
        let writer = names(&spec["initContainers"])[0];
        assert!(!state["status"].to_string().contains(writer), "{state}");
    }
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn the_hosts_file_writer_is_valid_wherever_its_pod_is() {
    let tenant = Tenant::alone(&[]).await;
    let bounds = json!({"type": "Container", "min": {"cpu": "50m"}, "maxLimitRequestRatio": {"cpu": "2"}, "default": {"cpu": "1"}});
    let range = json!({
        "apiVersion": "v1",
        "kind": "LimitRange",
        "metadata": {"name": "bounds", "namespace": tenant.stage().host_namespace()},
        "spec": {"limits": [bounds]},
    });
    tenant.host().create(&range).await;
    let amounts = |cpu| json!({"cpu": cpu, "memory": "8Mi"});

    for (name, request) in [("guaranteed", "100m"), ("burstable", "60m")] {
        let resources = json!({"requests": amounts(request), "limits": amounts("100m")});
        let mut spec =
            json!({"subdomain": "db", "containers": app(json!({"resources": resources}))});
        if tenant.host().version().minor() >= 34 {
            spec["resources"] = resources.clone();
        }
        let pod = tenant.pod_with(name, json!({"spec": spec})).await;

        let (shown, on_host) = (pod.runs().await, pod.on_host().await);
        assert_eq!(on_host["status"]["qosClass"], shown["status"]["qosClass"]);
        assert_eq!(on_host["spec"]["initContainers"][0]["resources"], resources);
    }
    tenant.comes_to_rest().await;
}
