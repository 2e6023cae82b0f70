//! `doctor` names what a cluster with no vcluster lacks, and two syncers of one kind. Each fix that it gives is
//! then tried. The webhook would refuse other scenarios' Services, so these stories share servers of their own.

use std::sync::Arc;

use e2e::object::{self, host_name, merged, name, text};
use e2e::{Launch, Permissions, PlaneOptions, Stage, Tenant, Version, eventually};
use serde_json::{Value, json};

use crate::doctor::Report;
use crate::go_back::{go_back, operator};
use crate::network_policies::{self, policy};
use crate::vcluster_hold::set_config;

const ALL_KINDS: &str = "services,network-policies,disruption-budgets,claims";
const CLASS: &str = "/apis/storage.k8s.io/v1/storageclasses/disk";
const WEBHOOK: &str =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/pod-syncer";

fn named(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[track_caller]
fn assert_says(report: &Report, check: &str, status: &str, detail: &str, fix: &str) {
    let finding = report.finding(check, status);
    let says = text(&finding["detail"]).contains(detail) && text(&finding["fix"]).contains(fix);
    assert!(says, "{finding}");
}

/// Returns the checks that warn or fail. The virtual server of this stage can be newer than the host.
fn problems(report: &Report) -> Vec<&str> {
    let mut all = [report.with_status("fail"), report.with_status("warn")].concat();
    all.retain(|check| *check != "versions");
    all
}

#[tokio::test]
async fn each_lack_is_named_until_it_is_mended_and_go_back_removes_what_that_made() {
    // Only a newer server can be given another range while it runs.
    let mut tenant = PlaneOptions::tenant(Version::newest());
    (tenant.api_server_flags).push("--service-cluster-ip-range=10.97.0.0/24".into());
    let stage = Stage::own(PlaneOptions::host(Version::host()), tenant).await;
    let permissions = Permissions::of_this_run()
        .with_kubelet_api()
        .with_services()
        .with_claims();
    stage
        .grant(&network_policies::permissions(permissions))
        .await;
    let tenant = stage.tenant().await;
    let (bare, whole) = (operator(&stage), operator(&stage).kubelet_api());
    let whole = whole.variables(&[
        ("POD_SYNCER_SYNC", ALL_KINDS),
        ("POD_SYNCER_ALLOW_STORAGE_CLASS", "disk"),
    ]);

    every_lack_is_named(&tenant, &bare).await;
    the_ranges_are_made_to_fit(&stage, &whole).await;
    let launch = stage.launch().kubelet_api();
    let syncer = launch
        .flags(&[
            "--sync=services,network-policies,claims",
            "--allow-storage-class=disk",
        ])
        .start()
        .await;
    dns_and_a_storage_class_are_supplied(&tenant, &whole).await;
    a_second_syncer_and_a_wide_range_are_named(&stage, &whole).await;
    syncer.stop().await;
    beside_vcluster_only_work_done_twice_is_named(&stage, &bare, &whole).await;
    go_back_removes_the_leftovers(&tenant, &bare).await;
}

async fn every_lack_is_named(tenant: &Tenant, bare: &Launch) {
    let (stage, namespace) = (tenant.stage(), tenant.namespace());
    let dns = host_name("kube-dns", "kube-system", Stage::NAME);
    (stage
        .host()
        .delete(&stage.host_path(&format!("services/{dns}"))))
    .await;
    tenant
        .create_object(policy("deny", json!({"podSelector": {}})))
        .await;
    let budget = named(
        "policy/v1",
        "PodDisruptionBudget",
        "web",
        json!({"minAvailable": 1}),
    );
    tenant.create_object(budget).await;
    let backend = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    let ingress = named("networking.k8s.io/v1", "Ingress", "web", backend);
    let ingress = tenant.create_object(ingress).await;

    let report = Report::of(bare, &[]).await;

    for (check, status, detail, fix) in [
        ("dns", "fail", "pods wait for it", "--sync services"),
        ("kubelet-api", "warn", "kubectl logs", "--tls-listen"),
        ("services", "warn", "lead nowhere", "--sync services"),
        (
            "network-policies",
            "warn",
            &*format!("{namespace}/deny"),
            "--sync network-policies",
        ),
        (
            "disruption-budgets",
            "warn",
            &format!("{namespace}/web"),
            "--sync disruption-budgets",
        ),
        (
            "ingresses",
            "warn",
            &format!("{namespace}/web"),
            "ingress controller",
        ),
        ("claims", "warn", "nothing syncs", "--sync claims"),
    ] {
        assert_says(&report, check, status, detail, fix);
    }
    // An ingress controller would write this.
    let served = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
    (tenant
        .api()
        .patch(&format!("{}/status", object::path(&ingress)), &served))
    .await;
}

async fn the_ranges_are_made_to_fit(stage: &Stage, whole: &Launch) {
    let report = Report::of(whole, &[]).await;
    assert_eq!(problems(&report), ["service-range", "dns", "claims"]);
    assert_says(
        &report,
        "service-range",
        "fail",
        "10.96.0.0/16",
        "ServiceCIDR",
    );
    assert_says(
        &report,
        "dns",
        "fail",
        "pods wait for it",
        "kube-system/kube-dns",
    );
    assert_says(
        &report,
        "claims",
        "warn",
        "is refused",
        "--allow-storage-class",
    );
    report.assert_ok("pairing");

    let range = named(
        "networking.k8s.io/v1",
        "ServiceCIDR",
        "host",
        json!({"cidrs": ["10.96.0.0/16"]}),
    );
    stage.virtual_cluster().create(&range).await;

    let fits = async || {
        let report = Report::of(whole, &[]).await;
        report
            .with_status("ok")
            .contains(&"service-range")
            .then_some(())
    };
    eventually("the ranges fit", fits).await;
}

async fn dns_and_a_storage_class_are_supplied(tenant: &Tenant, whole: &Launch) {
    let (api, host) = (tenant.api(), tenant.host());
    let (labels, in_system) = (
        json!({"k8s-app": "kube-dns"}),
        json!({"metadata": {"namespace": "kube-system"}}),
    );
    let service = named(
        "v1",
        "Service",
        "kube-dns",
        json!({"selector": labels, "ports": [{"port": 53}]}),
    );
    let service = merged(service, &in_system);
    // The server calls the webhook a moment after it has stored the configuration.
    let forbidden = merged(service.clone(), &json!({"spec": {"type": "NodePort"}}));
    let is_called = async || {
        let path = "/api/v1/namespaces/kube-system/services?dryRun=All";
        (api.try_post(path, &forbidden).await.err()).filter(|it| it.code == 403)
    };
    eventually("the webhook is called", is_called).await;
    api.create(&service).await;
    let report = Report::of(whole, &[]).await;
    assert_says(&report, "dns", "warn", "no ready pod", "CoreDNS");

    api.ensure_service_account("kube-system", "default").await;
    let server = merged(object::pod("dns"), &json!({"metadata": {"labels": labels}}));
    let server = object::path(&api.create(&merged(server, &in_system)).await);
    api.until(&server, "is ready", |pod| object::holds(pod, "Ready"))
        .await;
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "disk"}, "provisioner": "example.com/disk"});
    host.create(&class).await;
    api.until(CLASS, "is shown", |_| true).await;
    let spec = json!({"storageClassName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    for name in ["data", "old"] {
        let claim = tenant
            .create_object(named("v1", "PersistentVolumeClaim", name, spec.clone()))
            .await;
        let is_on_host =
            |it: &Value| it["metadata"]["annotations"]["pod-syncer/on-host"].is_string();
        api.until(&object::path(&claim), "is on the host", is_on_host)
            .await;
    }

    // A claim that goes without its finalizer leaves its host claim over.
    let old = tenant.path("persistentvolumeclaims/old");
    tenant.syncer().kill();
    api.delete(&old).await;
    api.patch(&old, &json!({"metadata": {"finalizers": null}}))
        .await;
    tenant.syncer().restart().await;
    let name = tenant.host_name("old");
    let on_host = tenant
        .stage()
        .host_path(&format!("persistentvolumeclaims/{name}"));
    let is_left_over = |it: &Value| it["metadata"]["labels"]["pod-syncer/left-over"].is_string();
    host.until(&on_host, "is left over", is_left_over).await;
    let report = Report::of(whole, &[]).await;
    assert_says(&report, "left-over-claims", "warn", &name, "=adopt");
    host.delete(&on_host).await;
    // This host runs no controller that would remove the claim's protection.
    host.patch(&on_host, &json!({"metadata": {"finalizers": null}}))
        .await;

    let report = Report::of(whole, &[]).await;
    assert!(problems(&report).is_empty(), "{:#}", report.0);
}

async fn a_second_syncer_and_a_wide_range_are_named(stage: &Arc<Stage>, whole: &Launch) {
    let host = stage.host();
    let run_syncer = async |name: &str, more: &[&str]| {
        let mut pod = object::pod(name);
        pod["metadata"]["namespace"] = stage.host_namespace().into();
        let args = [
            "run",
            "--name=vc",
            "--host-namespace",
            stage.host_namespace(),
        ];
        pod["spec"]["containers"][0]["args"] = json!([&args, more].concat());
        object::path(&host.create(&pod).await)
    };
    let first = run_syncer("first", &["--leader-elect"]).await;
    let second = run_syncer("second", &[]).await;
    host.until(&first, "has an address", |pod| {
        pod["status"]["podIP"].is_string()
    })
    .await;
    let flags = [
        "--leader-elect",
        "--allow-network-range=10.0.0.0/8",
        "--allow-endpoint-range=192.0.2.0/24",
    ];

    let report = Report::of(whole, &flags).await;

    assert_eq!(problems(&report), ["syncers", "ranges"]);
    assert_says(
        &report,
        "syncers",
        "fail",
        "second writes without the Lease",
        "--leader-elect",
    );
    assert_says(
        &report,
        "ranges",
        "warn",
        "--allow-network-range 10.0.0.0/8",
        "outside",
    );
    host.delete_with_grace(&second, 0).await;
    let third = run_syncer("third", &["--leader-elect"]).await;
    let report = Report::of(
        whole,
        &["--leader-elect", "--allow-network-range=192.0.2.0/24"],
    )
    .await;
    assert!(problems(&report).is_empty(), "{:#}", report.0);
    for pod in [first, third] {
        host.delete_with_grace(&pod, 0).await;
    }
}

async fn beside_vcluster_only_work_done_twice_is_named(
    stage: &Stage,
    bare: &Launch,
    whole: &Launch,
) {
    let config = |is_on: bool| {
        let on = json!({"enabled": is_on});
        let kinds = json!({"services": on, "endpoints": on, "endpointSlices": on, "networkPolicies": on, "persistentVolumeClaims": on});
        let proxy = json!({"proxyKubelets": {"byHostname": is_on}});
        json!({"sync": {"toHost": kinds}, "networking": {"advanced": proxy}}).to_string()
    };
    let twice = [
        "networking.advanced.proxyKubelets.byHostname",
        "sync.toHost.endpointSlices.enabled",
        "sync.toHost.networkPolicies.enabled",
        "sync.toHost.services.enabled",
        "sync.toHost.endpoints.enabled",
        "sync.toHost.persistentVolumeClaims.enabled",
    ];
    let failures = async |launch| {
        let report = Report::of(launch, &[]).await;
        let checks = report.with_status("fail").into_iter();
        (
            Vec::from_iter(checks.filter(|it| *it != "vcluster").map(String::from)),
            report,
        )
    };
    set_config(stage, &config(true)).await;

    let (failed, report) = failures(bare).await;
    assert_eq!(failed, [""; 0]);
    for check in [
        "kubelet-api",
        "services",
        "network-policies",
        "disruption-budgets",
        "claims",
    ] {
        assert!(
            !report.0.to_string().contains(&format!("\"{check}\"")),
            "{:#}",
            report.0
        );
    }
    assert_eq!(failures(whole).await.0, twice);
    set_config(stage, &config(false)).await;
    assert_eq!(failures(whole).await.0, [""; 0]);
}

async fn go_back_removes_the_leftovers(tenant: &Tenant, operator: &Launch) {
    let (stage, host) = (tenant.stage(), tenant.host());
    let policies = format!(
        "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies",
        stage.host_namespace()
    );
    let dns = host_name("kube-dns", "kube-system", Stage::NAME);
    let [dns, authority] =
        [&*format!("services/{dns}"), "secrets/pod-syncer-vc-ca"].map(|it| stage.host_path(it));
    assert_eq!(
        name(&host.list(&policies).await[0]),
        tenant.host_name("deny")
    );
    host.get(&authority).await;
    set_config(stage, "sync: {toHost: {pods: {enabled: true}}}").await;

    assert_eq!(go_back(operator, &[]).await.0, 3);

    assert_eq!(tenant.api().find(WEBHOOK).await, None);
    assert_eq!(tenant.api().find(CLASS).await, None);
    let claim = tenant
        .api()
        .get(&tenant.path("persistentvolumeclaims/data"))
        .await;
    assert_eq!(
        claim["metadata"]["finalizers"],
        json!(["kubernetes.io/pvc-protection"])
    );
    host.get(&stage.host_path(&format!(
        "persistentvolumeclaims/{}",
        tenant.host_name("data")
    )))
    .await;
    assert_eq!(host.find(&authority).await, None);
    assert!(host.list(&policies).await.is_empty());
    let nodes = json!(tenant.api().list("/api/v1/nodes").await).to_string();
    assert!(
        nodes.contains("node-") && !nodes.contains("/metrics/resource"),
        "{nodes}"
    );
    // vcluster has taken this copy over, and would delete the tenant's Service after it.
    host.get(&dns).await;
    set_config(
        stage,
        "sync: {toHost: {pods: {enabled: true}, services: {enabled: false}}}",
    )
    .await;
    go_back(operator, &[]).await;
    assert_eq!(host.find(&dns).await, None);
    host.get(&stage.host_path("services/vc")).await;
}
