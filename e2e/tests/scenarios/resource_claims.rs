//! The host's scheduler gives the tenant's pods the host's devices, through copies of their resource claims.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use e2e::devices::{self, claim, claims_path, template, using_claim, using_template};
use e2e::object::{self, condition, is_terminating, items, merged, name, phase, text, uid};
use e2e::{History, Permissions, PlaneOptions, Pod, Stage, Tenant, Version, eventually};
use serde_json::{Value, json};

use crate::doctor::Report;

const FLAGS: [&str; 2] = ["--sync=resource-claims", "--allow-device-class=gpu,nic"];
const CLASSES: &str = "/apis/resource.k8s.io/v1/deviceclasses";

/// The host has two GPUs on each of two nodes, a NIC for all nodes, and TPUs that the tenant may not have.
async fn stage(has_virtual_scheduler: bool) -> Arc<Stage> {
    let mut host = PlaneOptions::host(Version::newest());
    let mut tenant = PlaneOptions::tenant(Version::newest());
    (host.controller_flags).push("--controllers=resourceclaim-controller".into());
    tenant.scheduler = has_virtual_scheduler;
    for options in [&mut host, &mut tenant] {
        (options.api_server_flags).push("--feature-gates=ResourceHealthStatus=true".into());
    }
    let stage = Stage::own(host, tenant).await;
    devices::publish(stage.host(), "gpu", &Stage::NODES, 2).await;
    devices::publish(stage.host(), "tpu", &Stage::NODES, 1).await;
    devices::publish(stage.host(), "nic", &[], 1).await;
    let permissions = match has_virtual_scheduler {
        true => Permissions::least().with_neighbours(),
        false => Permissions::least(),
    };
    stage.grant(&permissions.with_resource_claims()).await;
    stage
}

fn claim_path(tenant: &Tenant, name: &str) -> String {
    format!("{}/{name}", claims_path(tenant.namespace()))
}

fn copy_path(tenant: &Tenant, name: &str) -> String {
    let copies = claims_path(tenant.stage().host_namespace());
    format!("{copies}/{}", tenant.host_name(name))
}

fn is_allocated(claim: &Value) -> bool {
    !claim["status"]["allocation"].is_null()
}

/// Waits until the tenant's claim is reserved for just these pods, and returns it.
async fn is_reserved(tenant: &Tenant, name: &str, pods: &[&Pod]) -> Value {
    let wanted = BTreeSet::from_iter(pods.iter().map(|pod| (pod.name(), pod.uid())));
    let is_so = |claim: &Value| {
        let users = items(&claim["status"]["reservedFor"]).iter();
        BTreeSet::from_iter(users.map(|it| (text(&it["name"]), text(&it["uid"])))) == wanted
    };
    let path = claim_path(tenant, name);
    tenant.api().until(&path, "is reserved", is_so).await
}

async fn is_refused(pod: &Pod, why: &str) {
    let says_why = |pod: &Value| text(&condition(pod, "PodScheduled")["message"]).contains(why);
    pod.until(why, says_why).await;
}

async fn no_device_is_allocated(stage: &Stage) {
    let path = "/apis/resource.k8s.io/v1/resourceclaims";
    for plane in [stage.host(), stage.virtual_cluster()] {
        let is_free = async || (!plane.list(path).await.iter().any(is_allocated)).then_some(());
        eventually("no claim is allocated", is_free).await;
    }
}

#[tokio::test]
async fn pods_get_the_hosts_devices_and_give_them_back() {
    let stage = stage(false).await;
    let launch = stage.launch().flags(&FLAGS).flags(&["--scheduler=host"]);
    let rules = "{version: 1, disable: [device-health-is-gated]}";
    launch.rules("health.yaml", rules).start().await;

    the_tenant_sees_only_the_allowed_classes(&stage).await;
    (Report::of(stage.syncer().launch(), &FLAGS).await).assert_ok("resource-claims");
    a_claim_for_anything_else_is_refused(&stage.tenant().await).await;
    two_pods_share_a_claim(&stage.tenant().await).await;
    a_claim_is_never_served_by_anothers_copy(&stage.tenant().await).await;
    a_pod_that_names_its_node_gets_a_device_there(&stage.tenant().await).await;
    eight_jobs_share_four_devices(&stage.tenant().await).await;
}

async fn the_tenant_sees_only_the_allowed_classes(stage: &Stage) {
    let (host, tenant) = (stage.host(), stage.virtual_cluster());
    let gpu = format!("{CLASSES}/gpu");
    let config =
        json!([{"opaque": {"driver": "gpu.example.com", "parameters": {"secret": "operators"}}}]);
    let selectors = json!([{"cel": {"expression": "device.driver.startsWith('gpu.')"}}]);
    let edit = json!({"spec": {"config": config, "selectors": selectors}});
    host.patch(&gpu, &edit).await;
    let follows = |class: &Value| class["spec"] == json!({"selectors": selectors});
    tenant.until(&gpu, "follows the host's", follows).await;
    tenant.delete(&gpu).await;
    tenant.until(&gpu, "is back", follows).await;
    let nic = format!("{CLASSES}/nic");
    tenant.until(&nic, "is shown", |_| true).await;
    assert_eq!(tenant.list(CLASSES).await.len(), 2);
    host.delete(&nic).await;
    tenant.until_gone(&nic).await;
}

async fn a_claim_for_anything_else_is_refused(tenant: &Tenant) {
    let admins = json!({"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}});
    let namespace = format!("/api/v1/namespaces/{}", tenant.namespace());
    tenant.api().patch(&namespace, &admins).await;
    let of = |class| json!({"name": class, "deviceClassName": class});
    let request = |it: Value| json!({"requests": [merged(json!({"name": "device"}), &it)]});
    let config = json!([{"opaque": {"driver": "gpu.example.com", "parameters": {"a": "b"}}}]);
    let admin = json!({"exactly": {"deviceClassName": "gpu", "adminAccess": true}});
    for (name, devices, why) in [
        (
            "class",
            request(json!({"exactly": {"deviceClassName": "tpu"}})),
            "\"tpu\"",
        ),
        (
            "second",
            request(json!({"firstAvailable": [of("gpu"), of("tpu")]})),
            "\"tpu\"",
        ),
        ("admin", request(admin), "admin access"),
        ("config", json!({"config": config}), "--allow-device-config"),
    ] {
        let claim = merged(claim(name, "gpu"), &json!({"spec": {"devices": devices}}));
        let claim = tenant.create_object(claim).await;
        let pod = tenant.pod_with(name, using_claim(name)).await;

        let event = tenant.api().event(&claim, "SyncRefused").await;
        assert!(text(&event["message"]).contains(why), "{event}");
        is_refused(&pod, why).await;
        assert_eq!(pod.host_pod_count(), 0);
        assert_eq!(tenant.host().find(&copy_path(tenant, name)).await, None);
    }
}

async fn two_pods_share_a_claim(tenant: &Tenant) {
    let first = tenant.pod_with("first", using_claim("shared")).await;
    tenant.create_object(claim("shared", "gpu")).await;
    let second = tenant.pod_with("second", using_claim("shared")).await;
    let node = first.runs().await["spec"]["nodeName"].clone();
    assert_eq!(second.runs().await["spec"]["nodeName"], node);

    let shown = is_reserved(tenant, "shared", &[&first, &second]).await;
    let copy = copy_path(tenant, "shared");
    let mut allocation = tenant.host().get(&copy).await["status"]["allocation"].take();
    assert!(allocation.to_string().contains("operators"));
    allocation = merged(allocation, &json!({"devices": {"config": null}}));
    assert_eq!(shown["status"]["allocation"], allocation);

    // A driver reports on the device, and the kubelet on its health.
    let device = &allocation["devices"]["results"][0];
    let ready = json!({"type": "Ready", "status": "True", "reason": "Up", "message": "with a neighbour", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    let report = json!({"request": null, "conditions": [ready], "data": {"with": "a neighbour"}});
    let report = json!({"status": {"devices": [merged(device.clone(), &report)]}});
    tenant
        .host()
        .patch(&format!("{copy}/status"), &report)
        .await;
    let path = claim_path(tenant, "shared");
    let is_up = |claim: &Value| claim["status"]["devices"][0]["conditions"][0]["reason"] == "Up";
    let shown = tenant.api().until(&path, "shows the report", is_up).await;
    assert!(!shown.to_string().contains("neighbour"), "{shown}");
    let health = json!([{"name": "claim:device", "resources": [{"resourceID": "gpu", "health": "Unhealthy"}]}]);
    let health_of =
        |pod: &Value| pod["status"]["containerStatuses"][0]["allocatedResourcesStatus"].clone();
    (tenant
        .host()
        .update(&format!("{}/status", first.host_path()), |pod| {
            pod["status"]["containerStatuses"][0]["allocatedResourcesStatus"] = health.clone()
        }))
    .await;
    (first.until("shows the health", |pod| health_of(pod) == health)).await;
    tenant.comes_to_rest().await;

    first.exit(0).await;
    is_reserved(tenant, "shared", &[&second]).await;
    tenant.syncer().kill();
    second.exit(0).await;
    let is_free = |claim: &Value| !is_allocated(claim) && claim["metadata"]["finalizers"].is_null();
    tenant.host().until(&copy, "is given back", is_free).await;
    tenant.syncer().restart().await;
    tenant.api().until(&path, "is free", is_free).await;

    // As on any cluster, a claim that is deleted stays until its last pod has ended.
    let third = tenant.pod_with("third", using_claim("shared")).await;
    is_reserved(tenant, "shared", &[&third]).await;
    tenant.api().delete(&path).await;
    let late = tenant.pod_with("late", using_claim("shared")).await;
    is_refused(&late, "is being deleted").await;
    assert!(is_allocated(&tenant.host().get(&copy).await));
    third.exit(0).await;
    tenant.api().until_gone(&path).await;
    tenant.host().until_gone(&copy).await;
}

async fn a_claim_is_never_served_by_anothers_copy(tenant: &Tenant) {
    let (path, copy) = (claim_path(tenant, "mine"), copy_path(tenant, "mine"));
    let place = json!({"metadata": {"namespace": tenant.stage().host_namespace()}});
    let strangers = merged(claim(&tenant.host_name("mine"), "tpu"), &place);
    let strangers = tenant.host().create(&strangers).await;
    let source = tenant.create_object(claim("mine", "gpu")).await;
    let old = tenant.pod_with("old", using_claim("mine")).await;
    tenant.api().event(&source, "HostNameTaken").await;
    is_refused(&old, "to reach the host").await;
    assert_eq!(old.host_pod_count(), 0);
    assert_eq!(tenant.host().get(&copy).await, strangers);
    tenant.host().delete(&copy).await;
    is_reserved(tenant, "mine", &[&old]).await;

    tenant.syncer().kill();
    let unprotected = json!({"metadata": {"finalizers": null}});
    tenant.api().patch(&path, &unprotected).await;
    tenant.api().delete(&path).await;
    let again = tenant.create_object(claim("mine", "gpu")).await;
    let new = tenant.pod_with("new", using_claim("mine")).await;
    tenant.syncer().restart().await;
    tenant.api().event(&again, "HostNameTaken").await;
    (tenant.host().until(&copy, "is deleted", is_terminating)).await;
    assert_eq!(new.host_pod_count(), 0);
    assert!(!is_allocated(&tenant.api().get(&path).await));
    old.exit(0).await;
    is_reserved(tenant, "mine", &[&new]).await;
    new.exit(0).await;
}

async fn a_pod_that_names_its_node_gets_a_device_there(tenant: &Tenant) {
    tenant.create_object(template("gpu", "gpu")).await;
    for node in Stage::NODES {
        // A pod may name only a node that the tenant has been shown.
        let selects = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": node}}});
        let plain = tenant.pod_with(&format!("on-{node}"), selects).await;
        plain.runs().await;
        let names = merged(using_template("gpu"), &json!({"spec": {"nodeName": node}}));
        let pod = tenant.pod_with(node, names).await;

        let statuses = pod.runs().await["status"]["resourceClaimStatuses"].take();
        let claim = is_reserved(tenant, text(&statuses[0]["resourceClaimName"]), &[&pod]).await;
        assert_eq!(
            claim["status"]["allocation"]["devices"]["results"][0]["pool"],
            node
        );
        assert_eq!(pod.host_pod_count(), 1);
        pod.exit(0).await;
    }
    no_device_is_allocated(tenant.stage()).await;
}

async fn eight_jobs_share_four_devices(tenant: &Tenant) {
    let copies = claims_path(tenant.stage().host_namespace());
    let claims = History::record(tenant.api(), &claims_path(tenant.namespace())).await;
    tenant.create_object(template("gpu", "gpu")).await;
    let mut jobs = Vec::new();
    for number in 0..8 {
        let patch = json!({"spec": {"template": using_template("gpu")}});
        jobs.push(tenant.job_with(&format!("job-{number}"), patch).await);
    }

    for is_syncer_down in [true, false] {
        let running = eventually("four pods run, and no other can", async || {
            let pods = tenant.api().list(&tenant.path("pods")).await;
            let is_placed =
                |pod: &&Value| condition(pod, "PodScheduled")["reason"] != "Unschedulable";
            let placed = pods.iter().filter(is_placed);
            let live = Vec::from_iter(placed.filter(|pod| phase(pod) != "Succeeded").cloned());
            let all_run = live.iter().all(|pod| phase(pod) == "Running");
            (pods.len() == 8 && live.len() == 4 && all_run).then_some(live)
        })
        .await;
        let mut in_use = BTreeMap::new();
        for pod in &running {
            let name = text(&pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"]);
            let claim = is_reserved(tenant, name, &[&tenant.pod_of(pod)]).await;
            let device = &claim["status"]["allocation"]["devices"]["results"][0];
            assert_eq!(device["pool"], pod["spec"]["nodeName"]);
            in_use.insert(device.to_string(), copy_path(tenant, name));
        }
        assert_eq!(in_use.len(), 4);

        if is_syncer_down {
            tenant.syncer().kill();
        }
        for pod in &running {
            tenant.pod_of(pod).exit(0).await;
        }
        if is_syncer_down {
            for copy in in_use.values() {
                let is_free = |copy: &Value| !is_allocated(copy);
                tenant.host().until(copy, "is given back", is_free).await;
            }
            tenant.syncer().restart().await;
        }
        for pod in &running {
            tenant.pod_of(pod).finishes().await;
        }
    }

    for job in jobs {
        job.succeeds().await;
    }
    let pods = tenant.pods().await;
    assert!(pods.len() == 8 && pods.iter().all(|pod| pod.host_pod_count() == 1));
    let made = claims.states(|_| true);
    assert_eq!(BTreeSet::from_iter(made.iter().map(uid)).len(), 8);
    for claim in &made {
        tenant.api().until_gone(&object::path(claim)).await;
        let copy = format!("{copies}/{}", tenant.host_name(name(claim)));
        tenant.host().until_gone(&copy).await;
    }
    no_device_is_allocated(tenant.stage()).await;
    tenant.comes_to_rest().await;
    assert!(!tenant.syncer().log().contains("WriteUndone"));
}

#[tokio::test]
async fn with_a_virtual_scheduler_the_host_places_such_a_pod() {
    let stage = stage(true).await;
    let virtually = ["--scheduler=virtual", "--node-mode=all"];
    stage.launch().flags(&FLAGS).flags(&virtually).start().await;
    let tenant = stage.tenant().await;

    for class in ["gpu", "nic"] {
        tenant.create_object(claim(class, class)).await;
        let mut pods = Vec::new();
        // The later pods find the claim allocated, so the virtual scheduler could place them too.
        for number in 0..3 {
            let name = format!("{class}-{number}");
            pods.push(tenant.pod_with(&name, using_claim(class)).await);
            is_reserved(&tenant, class, &Vec::from_iter(&pods)).await;
        }
        for pod in &pods {
            let node = pod.runs().await["spec"]["nodeName"].take();
            assert_eq!(pod.on_host().await["spec"]["nodeName"], node);
        }
    }
    let own = merged(
        using_claim("gpu"),
        &json!({"spec": {"schedulerName": "own"}}),
    );
    let own = tenant.pod_with("own", own).await;
    is_refused(&own, "Only a scheduler of the host can place").await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn on_a_server_without_the_api_the_flag_says_so_and_the_rest_goes_on() {
    let host = PlaneOptions::host(Version::oldest());
    let stage = Stage::own(host, PlaneOptions::tenant(Version::newest())).await;
    stage
        .grant(&Permissions::of_this_run().with_resource_claims())
        .await;
    let syncer = stage.launch().flags(&FLAGS).start().await;
    let tenant = stage.tenant().await;

    let why = "host cluster does not serve";
    let line = syncer.logs("--sync resource-claims has no effect").await;
    assert!(line.contains(why), "{line}");
    let claim = tenant.create_object(claim("gpu", "gpu")).await;
    is_refused(&tenant.pod_with("gpu", using_claim("gpu")).await, why).await;
    let event = tenant.api().event(&claim, "SyncRefused").await;
    assert!(text(&event["message"]).contains(why), "{event}");
    tenant.running_pod("plain").await;
    syncer.ready().await;
    let report = Report::of(syncer.launch(), &FLAGS).await;
    let finding = report.finding("resource-claims", "warn");
    assert!(text(&finding["detail"]).contains(why), "{finding}");
}
