//! What an operator installs for a whole cluster with no vcluster: the chart, a way to the virtual API
//! server, and CoreDNS.

use anyhow::Result;
use serde_json::{Value, json};

use super::{ADDRESS, Container, images, storage};
use crate::helm::{Helm, virtual_account};
use crate::object::{holds, merged, text};
use crate::{Api, PlaneOptions, Stage, eventually};

/// The syncer's service account in `kube-system`: the chart's on the host, and that of
/// `virtual-rbac.yaml` in the virtual cluster.
pub(super) const ACCOUNT: &str = "pod-syncer";

/// The virtual API server's address for pods, which its certificate has to name.
pub(crate) const API_SERVICE_IP: &str = "10.96.0.20";

/// Not the tenant's, so that a pod shows which DNS it has been given.
pub(crate) const HOST_DOMAIN: &str = "host.local";
pub(crate) const HOST_DNS_IP: &str = "10.96.0.10";
pub(crate) const TENANT_DNS_IP: &str = "10.96.0.21";

/// The tenant may claim the devices of this class, and the twin test publishes so many of them.
pub(crate) const DEVICE_CLASS: &str = "accelerator";
pub(crate) const DEVICES: usize = 4;

pub(super) async fn all(stage: &Stage, pod_security: Option<&str>) -> Result<()> {
    prepare_host_namespace(stage).await;
    install_chart(stage, pod_security).await?;
    syncer_container(stage).await;
    // CoreDNS is a tenant's pod. It works only if its Service, its ConfigMap, its token and its way
    // to the virtual API server all do.
    start_dns(stage.virtual_cluster(), "cluster.local", TENANT_DNS_IP).await;
    for class in storage::CLASSES {
        let path = format!("/apis/storage.k8s.io/v1/storageclasses/{class}");
        (stage.virtual_cluster().until(&path, "exists", |_| true)).await;
    }
    Ok(())
}

/// Gives the host's own pods a DNS. Without it, a pod that is answered has asked the tenant's.
pub(crate) async fn start_host_dns(host: &Api) {
    start_dns(host, HOST_DOMAIN, HOST_DNS_IP).await;
}

async fn prepare_host_namespace(stage: &Stage) {
    // Those made here have fixed addresses, and lead somewhere.
    stage.remove_vclusters_objects().await;
    let api_port = stage.virtual_cluster().address().port();
    let requests = json!({"type": "Container", "defaultRequest": {"cpu": "10m"}});
    let objects = [
        json!({"kind": "ServiceAccount", "metadata": {"name": format!("vc-workload-{}", Stage::NAME)}}),
        json!({"kind": "Service", "spec": {"clusterIP": API_SERVICE_IP, "ports": [{"port": 443}]}}),
        json!({
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"labels": {"kubernetes.io/service-name": Stage::NAME}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [ADDRESS]}],
            "ports": [{"name": "", "port": api_port}],
        }),
        // A plain pod is then BestEffort for the tenant, and Burstable on the host.
        json!({"kind": "LimitRange", "spec": {"limits": [requests]}}),
    ];
    let metadata = json!({"name": Stage::NAME, "namespace": stage.host_namespace()});
    for object in objects {
        let usual = json!({"apiVersion": "v1", "metadata": metadata});
        stage.host().create(&merged(usual, &object)).await;
    }
}

async fn install_chart(stage: &Stage, pod_security: Option<&str>) -> Result<()> {
    let kubeconfig = virtual_account(stage.virtual_cluster()).await?;
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "virtual-kubeconfig", "namespace": "kube-system"},
        "stringData": {"config": kubeconfig.text()},
    });
    stage.host().create(&secret).await;

    let mut values = json!({
        "mode": "standalone",
        "name": Stage::NAME,
        "hostNamespace": stage.host_namespace(),
        "standalone": {"kubeconfig": {"secret": "virtual-kubeconfig"}},
        "pods": {
            "hostsImage": images::APP,
            "allow": {"runtimeClasses": ["plain", "heavy"], "csiDrivers": ["example.com"], "deviceClasses": [DEVICE_CLASS], "storageClasses": storage::CLASSES},
        },
        // Tenants reach a node port at the node's own address. The host has no metrics-server.
        "kubeletApi": {"enabled": true, "keepNodeIP": true, "statsFromNodeProxy": true},
        "sync": {"claims": true, "resourceClaims": true, "services": true},
        "services": {"allow": {"types": ["NodePort", "LoadBalancer"]}},
        "nodes": {"testNodeGrace": format!("{}s", Stage::SHARED_TEST_NODE_GRACE)},
    });
    if let Some(standard) = pod_security {
        values["pods"]["security"] = standard.into();
    }
    let values = match PlaneOptions::schedules_virtually() {
        true => merged(
            values,
            &json!({"nodes": {"mode": "all"}, "pods": {"scheduler": "virtual"}}),
        ),
        false => values,
    };
    let helm = Helm::on(stage.host()).await?;
    helm.install("kube-system", &values).await
}

/// Waits until the chart's pod is ready.
pub(super) async fn syncer_container(stage: &Stage) -> Container {
    let pods = "/api/v1/namespaces/kube-system/pods?labelSelector=release=pod-syncer";
    let exists = async || stage.host().list(pods).await.pop();
    let path = crate::object::path(&eventually("the chart's pod exists", exists).await);
    let is_ready = |pod: &Value| holds(pod, "Ready");
    let pod = stage.host().until(&path, "is ready", is_ready).await;
    Container::of(
        stage.host(),
        &pod,
        text(&pod["spec"]["containers"][0]["name"]),
    )
}

/// Deletes the chart's pod, and waits until the virtual API server has found the next one's webhook.
pub(super) async fn replace_syncer(stage: &Stage) {
    let old = crate::object::path(&syncer_container(stage).await.pod().await);
    stage.host().delete(&old).await;
    stage.host().until_gone(&old).await;
    syncer_container(stage).await;
    let service = json!({"metadata": {"name": "probe"}, "spec": {"ports": [{"port": 80}]}});
    let dry_run = "/api/v1/namespaces/default/services?dryRun=All";
    let create = async || {
        stage
            .virtual_cluster()
            .try_post(dry_run, &service)
            .await
            .ok()
    };
    eventually("a Service is admitted", create).await;
}

async fn start_dns(cluster: &Api, domain: &str, address: &str) {
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": "kube-dns", "namespace": "kube-system"},
        "spec": {
            "clusterIP": address,
            "selector": {"k8s-app": "kube-dns"},
            "ports": [{"name": "udp", "port": 53, "protocol": "UDP"}, {"name": "tcp", "port": 53}],
        },
    });
    // A virtual API server refuses Services until it has loaded the syncer's webhook in full.
    let create = async || match cluster.try_create(&service).await {
        Err(refusal) if refusal.code >= 500 => None,
        reply => Some(reply.expect("kube-dns was refused")),
    };
    eventually("the Service kube-dns is admitted", create).await;

    let (rbac, read) = ("rbac.authorization.k8s.io/v1", ["list", "watch"]);
    // This is kubeadm's use of the `kubernetes` plugin. The node has no other DNS to forward to.
    let corefile = format!(
        ".:53 {{\n errors\n ready\n kubernetes {domain} in-addr.arpa ip6.arpa {{\n  pods insecure\n }}\n}}\n"
    );
    let objects = [
        json!({"kind": "ServiceAccount"}),
        json!({"kind": "ConfigMap", "data": {"Corefile": corefile}}),
        json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": {"namespace": null}, "rules": [
            {"apiGroups": [""], "resources": ["services", "namespaces"], "verbs": read},
            {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": read},
        ]}),
        json!({
            "apiVersion": rbac,
            "kind": "ClusterRoleBinding",
            "metadata": {"namespace": null},
            "roleRef": {"kind": "ClusterRole", "name": "coredns"},
            "subjects": [{"kind": "ServiceAccount", "name": "coredns", "namespace": "kube-system"}],
        }),
        json!({"kind": "Pod", "metadata": {"labels": {"k8s-app": "kube-dns"}}, "spec": {
            "serviceAccountName": "coredns",
            "dnsPolicy": "Default",
            "volumes": [{"name": "config", "configMap": {"name": "coredns"}}],
            "containers": [{
                "name": "coredns",
                "image": images::COREDNS,
                "args": ["-conf", "/etc/coredns/Corefile"],
                "volumeMounts": [{"name": "config", "mountPath": "/etc/coredns"}],
                "readinessProbe": {
                    "httpGet": {"path": "/ready", "port": 8181},
                    "periodSeconds": 2,
                    "timeoutSeconds": 30,
                },
            }],
        }}),
    ];
    let metadata = json!({"name": "coredns", "namespace": "kube-system"});
    for object in objects {
        let usual = json!({"apiVersion": "v1", "metadata": metadata});
        cluster.create(&merged(usual, &object)).await;
    }
}
