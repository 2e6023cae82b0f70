//! How a pod finds its API server, its DNS server and its own name.

use e2e::object::{condition, items, text, uid};
use e2e::{Pod, Stage, Tenant};
use serde_json::{Value, json};

use super::{app, is_warned, named, names};

const DNS_SERVICE: &str = "kube-dns-x-kube-system-x-vc";

fn variable<'a>(host_pod: &'a Value, name: &str) -> &'a Value {
    &named(&host_pod["spec"]["containers"][0]["env"], name)["value"]
}

#[tokio::test]
async fn beside_vclusters_services_a_pod_is_wired_to_the_virtual_cluster() {
    let tenant = Tenant::new().await;
    let service = async |name: &str| {
        let path = tenant.stage().host_path(&format!("services/{name}"));
        tenant.host().get(&path).await
    };
    let (api_server, dns) = (service(Stage::NAME).await, service(DNS_SERVICE).await);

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

/// A namespace on a stage whose host has nothing of vcluster's.
async fn with_bare_host(flags: &[&str]) -> Tenant {
    let stage = Stage::exclusive().await;
    stage.remove_vclusters_objects().await;
    stage.launch().flags(flags).start().await;
    stage.tenant().await
}

async fn waits_for(pod: &Pod, what: &str) {
    let says_why = |pod: &Value| text(&condition(pod, "PodScheduled")["message"]).contains(what);
    pod.until(&format!("waits for {what}"), says_why).await;
    assert_eq!(pod.host_pod_count(), 0);
}

#[tokio::test]
async fn a_pod_waits_for_its_account_its_api_server_and_its_dns_which_can_start_first() {
    let tenant = with_bare_host(&["--cluster-domain=shop.test"]).await;
    let (host, place) = (tenant.host(), tenant.stage().host_namespace());
    let service = async |name: &str| {
        let metadata = json!({"namespace": place, "name": name});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"ports": [{"port": 1}]}});
        host.create(&service).await["spec"]["clusterIP"].take()
    };
    let client = tenant.pod("client").await;
    // As vcluster's own is.
    let hardened =
        json!({"runAsUser": 1001, "capabilities": {"add": ["NET_BIND_SERVICE"], "drop": ["ALL"]}});
    let spec =
        json!({"dnsPolicy": "Default", "containers": app(json!({"securityContext": hardened}))});
    let server = tenant.pod_with("coredns", json!({"spec": spec})).await;

    waits_for(&server, "service account \"vc-workload-vc\"").await;
    is_warned(&client, "PodRefused", "service account").await;
    host.ensure_service_account(place, "vc-workload-vc").await;
    waits_for(&server, "API server").await;
    let api_address = service(Stage::NAME).await;
    server.runs().await;
    waits_for(&client, "DNS Service").await;
    let dns_address = service(DNS_SERVICE).await;

    client.runs().await;
    let host_pod = client.on_host().await;
    assert_eq!(host_pod["spec"]["serviceAccountName"], "vc-workload-vc");
    let config = &host_pod["spec"]["dnsConfig"];
    assert_eq!(config["nameservers"][0], dns_address);
    assert_eq!(config["searches"][2], "shop.test");
    assert_eq!(*variable(&host_pod, "KUBERNETES_SERVICE_HOST"), api_address);
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn the_operator_can_choose_the_hosts_own_and_the_log_says_so_once() {
    let flags = [
        "--workload-service-account=default",
        "--no-wait-for-api",
        "--no-wait-for-dns",
    ];
    let tenant = with_bare_host(&flags).await;

    for name in ["first", "second"] {
        let host_pod = tenant.running_pod(name).await.on_host().await;
        assert_eq!(host_pod["spec"]["dnsPolicy"], "ClusterFirst");
        assert_eq!(host_pod["spec"]["serviceAccountName"], "default");
        assert!(variable(&host_pod, "KUBERNETES_PORT").is_null());
    }

    assert_eq!(tenant.syncer().log().matches(DNS_SERVICE).count(), 1);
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
