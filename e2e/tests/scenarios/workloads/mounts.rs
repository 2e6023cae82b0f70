//! ConfigMaps and Secrets are on the host while a pod refers to them, and no longer.

use e2e::object::{self, merged, text, uid};
use e2e::{Pod, Tenant};
use serde_json::{Value, json};

use super::{config_map, content, is_warned, named, secret};

/// A pod that mounts the ConfigMap and the Secret `app`, with the paths of their copies.
async fn mounting(tenant: &Tenant, name: &str, optional: bool) -> (Pod, [String; 2]) {
    let volumes = json!([
        {"name": "settings", "configMap": {"name": "app", "optional": optional}},
        {"name": "password", "secret": {"secretName": "app", "optional": optional}},
    ]);
    let pod = json!({"spec": {"volumes": volumes}});
    let pod = tenant.pod_with(name, pod).await;
    let volumes = &pod.on_host().await["spec"]["volumes"];
    let settings = &named(volumes, "settings")["configMap"];
    let password = &named(volumes, "password")["secret"];
    assert!(settings["optional"] == optional && password["optional"] == optional);
    let copies = [
        format!("configmaps/{}", text(&settings["name"])),
        format!("secrets/{}", text(&password["secretName"])),
    ];
    (pod, copies.map(|copy| tenant.stage().host_path(&copy)))
}

/// Makes the ConfigMap and the Secret `app`, in place of any earlier ones.
async fn make_sources(tenant: &Tenant, value: &str, fields: Value) {
    for source in [config_map("app", value), secret("app", value)] {
        let place = json!({"metadata": {"namespace": tenant.namespace()}});
        let source = merged(merged(source, &place), &fields);
        tenant.api().delete(&object::path(&source)).await;
        tenant.api().create(&source).await;
    }
}

async fn hold(tenant: &Tenant, copies: &[String], value: &str) {
    for copy in copies {
        let what = format!("holds {value:?}");
        let holds = |copy: &Value| content(copy, "key") == value;
        tenant.host().until(copy, &what, holds).await;
    }
}

async fn go(tenant: &Tenant, copies: &[String]) {
    for copy in copies {
        tenant.host().until_gone(copy).await;
    }
}

#[tokio::test]
async fn copies_come_before_the_first_pod_follow_changes_and_go_after_the_last() {
    let tenant = Tenant::new().await;
    let value = tenant.namespace();
    make_sources(&tenant, value, json!({})).await;
    tenant.is_quiet().await;
    for kind in ["configmaps", "secrets"] {
        let on_host = tenant.host().list(&tenant.stage().host_path(kind)).await;
        assert!(on_host.iter().all(|copy| content(copy, "key") != value));
    }

    let (first, copies) = mounting(&tenant, "first", false).await;
    for copy in &copies {
        assert_eq!(content(&tenant.host().get(copy).await, "key"), value);
    }
    let (second, same_copies) = mounting(&tenant, "second", false).await;
    assert_eq!(copies, same_copies);

    let api = tenant.api();
    let change = json!({"data": {"key": "new"}, "binaryData": {"blob": "AP8="}});
    api.patch(&tenant.path("configmaps/app"), &change).await;
    let change = json!({"stringData": {"key": "new"}});
    api.patch(&tenant.path("secrets/app"), &change).await;
    hold(&tenant, &copies, "new").await;
    let settings = tenant.host().get(&copies[0]).await;
    assert_eq!(settings["binaryData"]["blob"], "AP8=");

    first.delete().await;
    first.goes().await;
    tenant.host().delete(&copies[0]).await;
    tenant.comes_to_rest().await;
    hold(&tenant, &copies, "new").await;
    second.delete().await;
    go(&tenant, &copies).await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn an_edit_on_the_host_is_undone_even_if_no_syncer_saw_it() {
    let tenant = Tenant::alone(&[]).await;
    let (host, syncer) = (tenant.host(), tenant.syncer());
    make_sources(&tenant, "right", json!({})).await;
    let ports = json!({"ports": [{"port": 80}]});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": ports});
    tenant.create_object(service).await;
    let (pod, copies) = mounting(&tenant, "web", false).await;
    let links = &pod.on_host().await["spec"]["containers"][0]["envFrom"][0]["configMapRef"];
    let links = (tenant.stage()).host_path(&format!("configmaps/{}", text(&links["name"])));
    let mut right = Vec::new();
    for path in copies.iter().chain([&links]) {
        right.push((path, host.get(path).await["data"].take()));
    }

    for (edit, is_seen) in [
        (json!({"data": {"key": "d3Jvbmc="}}), true),
        (json!({"data": null}), false),
        (json!({"data": {"more": "YQ=="}, "immutable": true}), true),
    ] {
        if !is_seen {
            syncer.kill();
        }
        for (path, _) in &right {
            host.patch(path, &edit).await;
        }
        if !is_seen {
            syncer.restart().await;
        }

        for (path, data) in &right {
            host.until(path, "is right again", |copy| copy["data"] == *data)
                .await;
        }
    }

    let backup = json!({"metadata": {"labels": {"backup": "daily"}}});
    host.patch(&copies[0], &backup).await;
    tenant.comes_to_rest().await;
    assert_eq!(
        host.get(&copies[0]).await["metadata"]["labels"]["backup"],
        "daily"
    );
}

#[tokio::test]
async fn copies_and_tokens_that_lose_our_label_get_it_back() {
    let tenant = Tenant::new().await;
    make_sources(&tenant, "first", json!({})).await;
    let (pod, copies) = mounting(&tenant, "web", false).await;
    pod.runs().await;
    let source = format!("{}/web", tenant.namespace());
    let is_tokens = |it: &Value| it["metadata"]["annotations"]["pod-syncer/source"] == source;
    let secrets = tenant.stage().host_path("secrets");
    let find = async || {
        tenant
            .host()
            .list(&secrets)
            .await
            .into_iter()
            .find(is_tokens)
    };
    let tokens = object::path(&e2e::eventually("the pod has its tokens", find).await);

    let unlabel = json!({"metadata": {"labels": {"pod-syncer/owner": null}}});
    for path in copies.iter().chain([&tokens]) {
        let before = tenant.host().patch(path, &unlabel).await;
        let is_ours = |it: &Value| it["metadata"]["labels"]["pod-syncer/owner"].is_string();
        let after = tenant.host().until(path, "has our label", is_ours).await;
        assert_eq!(uid(&after), uid(&before));
    }

    make_sources(&tenant, "second", json!({})).await;
    hold(&tenant, &copies, "second").await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_finished_pod_holds_nothing_against_the_hosts_quota() {
    let tenant = Tenant::new().await;
    make_sources(&tenant, "value", json!({})).await;
    let (pod, copies) = mounting(&tenant, "job", false).await;
    let volumes = &pod.on_host().await["spec"]["volumes"];
    let token = text(&volumes[2]["projected"]["sources"][0]["secret"]["name"]);
    let token = tenant.stage().host_path(&format!("secrets/{token}"));
    tenant.host().until(&token, "exists", |_| true).await;

    pod.exit(0).await;

    go(&tenant, &[&copies[..], &[token]].concat()).await;
    tenant.comes_to_rest().await;
    assert_eq!(object::phase(&pod.get().await), "Succeeded");
}

#[tokio::test]
async fn immutable_ones_that_are_made_again_are_followed() {
    let tenant = Tenant::new().await;
    make_sources(&tenant, "first", json!({"immutable": true})).await;
    let (_, copies) = mounting(&tenant, "web", false).await;

    make_sources(&tenant, "second", json!({"immutable": true})).await;

    hold(&tenant, &copies, "second").await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn missing_ones_are_missing_on_the_host_too_and_late_ones_arrive() {
    let tenant = Tenant::new().await;

    // It is the kubelet that holds a pod back for a required one, and starts it without an optional one.
    let (_, copies) = mounting(&tenant, "requires", false).await;
    mounting(&tenant, "does-without", true).await;

    for copy in &copies {
        assert_eq!(tenant.host().find(copy).await, None);
    }
    make_sources(&tenant, "late", json!({})).await;
    hold(&tenant, &copies, "late").await;
    for source in ["configmaps/app", "secrets/app"] {
        tenant.api().delete(&tenant.path(source)).await;
    }
    go(&tenant, &copies).await;
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn of_the_tenants_keys_only_the_secrets_store_drivers_passes_and_the_hosts_own_stay() {
    const USED: &str = "secrets-store.csi.k8s.io/used";
    let tenant = Tenant::new().await;
    let for_operators = json!({"metadata": {
        "labels": {USED: "true", "argocd.argoproj.io/secret-type": "cluster", "grafana_dashboard": "1"},
        "annotations": {"replicator.v1.mittwald.de/replicate-from": "kube-system/admin"},
    }});
    make_sources(&tenant, "first", for_operators).await;
    let (_, copies) = mounting(&tenant, "web", false).await;
    let [settings, password] = &copies;

    for (path, labels) in [
        (settings, json!({"pod-syncer/owner": "vc"})),
        (password, json!({"pod-syncer/owner": "vc", USED: "true"})),
    ] {
        let metadata = &tenant.host().get(path).await["metadata"];
        assert_eq!(metadata["labels"], labels);
        assert!(!metadata["annotations"].to_string().contains("replicate"));
    }

    let backup = json!({"metadata": {"labels": {"backup": "daily"}}});
    tenant.host().patch(password, &backup).await;
    let edit = json!({"metadata": {"labels": {USED: null}}, "stringData": {"key": "second"}});
    tenant.api().patch(&tenant.path("secrets/app"), &edit).await;
    hold(&tenant, &copies[1..], "second").await;
    let labels = &tenant.host().get(password).await["metadata"]["labels"];
    assert_eq!(
        *labels,
        json!({"pod-syncer/owner": "vc", "backup": "daily"})
    );
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn a_pull_secret_keeps_its_type() {
    let tenant = Tenant::new().await;
    make_sources(&tenant, "opaque", json!({})).await;
    let (_, [_, copy]) = mounting(&tenant, "web", false).await;
    let kind = "kubernetes.io/dockerconfigjson";
    let login = json!({"type": kind, "stringData": {".dockerconfigjson": "{}"}});

    tenant.api().delete(&tenant.path("secrets/app")).await;
    tenant
        .create_object(merged(secret("app", ""), &login))
        .await;

    let is_login = |copy: &Value| copy["type"] == kind;
    let copy = tenant.host().until(&copy, "is a login", is_login).await;
    assert_eq!(content(&copy, ".dockerconfigjson"), "{}");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn crash_only_what_happened_while_the_syncer_was_stopped_is_made_good() {
    let tenant = Tenant::alone(&[]).await;
    let neighbour = tenant.stage().tenant().await;
    make_sources(&tenant, "kept", json!({"immutable": true})).await;
    make_sources(&neighbour, "dropped", json!({})).await;
    let (_, kept) = mounting(&tenant, "web", false).await;
    let (last, dropped) = mounting(&neighbour, "web", false).await;
    hold(&tenant, &kept, "kept").await;
    hold(&tenant, &dropped, "dropped").await;
    let first_copy = tenant.host().get(&kept[0]).await;
    let place = json!({"metadata": {"namespace": tenant.stage().host_namespace()}});
    let hosts_own = merged(secret("app", "the host's"), &place);
    let hosts_own = tenant.host().create(&hosts_own).await;

    tenant.syncer().kill();
    last.delete_with_grace(0).await;
    make_sources(&tenant, "changed", json!({"immutable": true})).await;
    tenant.syncer().restart().await;

    go(&tenant, &dropped).await;
    hold(&tenant, &kept, "changed").await;
    tenant.comes_to_rest().await;
    assert_eq!(
        tenant.host().get(&object::path(&hosts_own)).await,
        hosts_own
    );
    assert_eq!(uid(&tenant.host().get(&kept[0]).await), uid(&first_copy));
}

#[tokio::test]
async fn secrets_that_no_pod_uses_are_not_held_in_memory() {
    const MEGABYTES: u32 = 24;
    let tenant = Tenant::alone(&[]).await;
    let resident_after = async |witness: &str| {
        make_sources(&tenant, witness, json!({})).await;
        // The watch that brings this Secret has brought every earlier one.
        let (_, copies) = mounting(&tenant, witness, false).await;
        hold(&tenant, &copies, witness).await;
        let metrics = tenant.syncer().metrics().await;
        metrics.sum("pod_syncer_process_resident_memory_bytes", &[])
    };
    let before = resident_after("before").await;
    assert!(before > 0.0);

    let megabyte = "x".repeat(1_000_000);
    for n in 0..MEGABYTES {
        let unused = secret(&format!("unused-{n}"), &megabyte);
        tenant.create_object(unused).await;
    }

    let watched = resident_after("watched").await;
    tenant.syncer().restart().await;
    let listed = resident_after("listed").await;
    let growth = watched.max(listed) - before;
    assert!(growth < f64::from(MEGABYTES) * 1e6 / 2.0, "{growth} bytes");
    let mut reads = tenant.stage().virtual_requests();
    reads.retain(|request| request.name.starts_with("unused-"));
    assert!(reads.is_empty(), "{reads:#?}");
    tenant.api().delete(&tenant.path("secrets")).await;
}

#[tokio::test]
async fn status_flows_although_a_copy_is_refused() {
    let tenant = Tenant::alone(&[]).await;
    let (pod, copies) = mounting(&tenant, "web", true).await;
    pod.runs().await;
    let quota = super::host_refusals::fill_quota(tenant.stage(), config_map("probe", "")).await;

    make_sources(&tenant, "late", json!({})).await;

    is_warned(&pod, "MountFailed", "exceeded quota").await;
    hold(&tenant, &copies[1..], "late").await;
    pod.probe(false).await;
    pod.until("is not ready", |pod| !object::holds(pod, "Ready"))
        .await;
    tenant.host().delete(&quota).await;
    hold(&tenant, &copies, "late").await;
    tenant.comes_to_rest().await;
}
