//! A tenant never reaches a host object by naming it: each reference is renamed, dropped or refused.

use e2e::object::{host_name, merged, name, text};
use e2e::{Api, Stage, Tenant};
use serde_json::{Value, json};

use super::{app, config_map, content, is_warned, named, secret};

/// The JSON pointer of each string that is `wanted`.
fn places_of(wanted: &str, value: &Value, here: &str) -> Vec<String> {
    let below = |(key, value): (String, &Value)| places_of(wanted, value, &format!("{here}/{key}"));
    match value {
        Value::Array(items) => {
            let items = items.iter().enumerate();
            items
                .flat_map(|(index, item)| below((index.to_string(), item)))
                .collect()
        }
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| below((key.clone(), field)))
            .collect(),
        _ if value == wanted => vec![here.into()],
        _ => Vec::new(),
    }
}

/// Those that lead to the API server come first, and would shift the indices of the pod's own.
fn without_api_variables(mut host_pod: Value) -> Value {
    for list in ["containers", "initContainers"] {
        let env = host_pod["spec"][list][0]["env"].as_array_mut().unwrap();
        env.retain(|variable| !text(&variable["name"]).starts_with("KUBERNETES_"));
    }
    host_pod
}

#[tokio::test]
async fn only_ours_each_config_map_and_secret_that_a_pod_names_is_the_tenants_own() {
    let tenant = Tenant::alone(&["--allow-volume-type=*"]).await;
    tenant.create_object(config_map("settings", "mine")).await;
    tenant.create_object(secret("password", "mine")).await;
    let (settings, password) = (json!({"name": "settings"}), json!({"name": "password"}));
    let variables = json!({
        "env": [
            {"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "key"}}},
            {"name": "B", "valueFrom": {"secretKeyRef": {"name": "password", "key": "key"}}},
        ],
        "envFrom": [{"configMapRef": settings}, {"secretRef": password}],
    });
    let spec = json!({
        "containers": app(variables.clone()),
        "initContainers": app(merged(variables, &json!({"name": "init"}))),
        "imagePullSecrets": [password],
        // Their ConfigMap would shift the indices of `envFrom`.
        "enableServiceLinks": false,
        "volumes": [
            {"name": "a", "configMap": settings},
            {"name": "b", "secret": {"secretName": "password"}},
            {"name": "c", "projected": {"sources": [{"configMap": settings}, {"secret": password}]}},
            {"name": "d", "azureFile": {"secretName": "password", "shareName": "s"}},
            {"name": "e", "cephfs": {"monitors": ["m"], "secretRef": password}},
            {"name": "f", "cinder": {"volumeID": "v", "secretRef": password}},
            {"name": "g", "flexVolume": {"driver": "d", "secretRef": password}},
            {"name": "h", "iscsi": {"targetPortal": "t", "iqn": "iqn.2001-04.com.example:a", "lun": 0, "secretRef": password}},
            {"name": "i", "rbd": {"monitors": ["m"], "image": "i", "secretRef": password}},
            {"name": "j", "scaleIO": {"gateway": "g", "system": "s", "volumeName": "v", "secretRef": password}},
            {"name": "k", "storageos": {"volumeName": "v", "secretRef": password}},
        ],
    });

    let pod = tenant.pod_with("web", json!({"spec": spec})).await;

    let host_pod = without_api_variables(pod.on_host().await);
    for (kind, source, count) in [("configmaps", "settings", 6), ("secrets", "password", 15)] {
        let places = places_of(source, &spec, "/spec");
        assert_eq!(places.len(), count);
        for place in places {
            let renamed = text(host_pod.pointer(&place).unwrap());
            assert_ne!(renamed, source, "{place}");
            let path = tenant.stage().host_path(&format!("{kind}/{renamed}"));
            assert_eq!(content(&tenant.host().get(&path).await, "key"), "mine");
        }
    }
    tenant.comes_to_rest().await;
}

/// The host's claim as vcluster makes it for `namespace/claim`.
async fn claim_on_host(stage: &Stage, namespace: &str, claim: &str) -> Value {
    let metadata = json!({
        "name": host_name(claim, namespace, Stage::NAME),
        "namespace": stage.host_namespace(),
        "labels": {"vcluster.loft.sh/managed-by": Stage::NAME},
        "annotations": {"vcluster.loft.sh/object-name": claim, "vcluster.loft.sh/object-namespace": namespace},
    });
    let claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": metadata,
        "spec": claim_spec(),
    });
    stage.host().create(&claim).await
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

#[tokio::test]
async fn a_pod_waits_for_its_claims_and_mounts_them_under_their_host_names() {
    let tenant = Tenant::new().await;
    let volumes = json!([
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec()}}},
    ]);
    let pod = tenant
        .pod_with("db", json!({"spec": {"volumes": volumes}}))
        .await;
    let data = claim_on_host(tenant.stage(), tenant.namespace(), "data").await;
    is_warned(&pod, "PodRefused", "waits for claim").await;
    assert!(pod.host_states().is_empty());

    let scratch = claim_on_host(tenant.stage(), tenant.namespace(), "db-scratch").await;

    let host_pod = pod.on_host().await;
    for (volume, claim) in [("data", data), ("scratch", scratch)] {
        assert_eq!(
            *named(&host_pod["spec"]["volumes"], volume),
            json!({"name": volume, "persistentVolumeClaim": {"claimName": name(&claim)}})
        );
    }
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn only_ours_a_claim_that_is_another_namespaces_is_refused() {
    let stage = Stage::shared().await;
    let tenant = stage.tenant_named("b-x-claims").await;
    let theirs = claim_on_host(&stage, "claims", "a-x-b").await;
    assert_eq!(name(&theirs), tenant.host_name("a"));

    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "a"}}]);
    let pod = tenant
        .pod_with("db", json!({"spec": {"volumes": volumes}}))
        .await;

    tenant.comes_to_rest().await;
    let events = tenant.path("events?fieldSelector=reason=PodRefused,type=Warning");
    let is_the_refusal = |event: &Value| text(&event["message"]).contains("another claim");
    e2e::eventually("the tenant is told", async || {
        let events = tenant.api().list(&events).await;
        events.into_iter().find(is_the_refusal)
    })
    .await;
    assert!(pod.host_states().is_empty());
}

async fn define_classes(api: &Api, name: &str, priority: u32) {
    let metadata = json!({"name": name});
    let priority_class = json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": metadata,
        "value": priority,
    });
    let runtime_class = json!({
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": metadata,
        "handler": name,
        "overhead": {"podFixed": {"memory": format!("{priority}Mi")}},
    });
    api.apply(&priority_class).await;
    api.apply(&runtime_class).await;
}

/// Admission learns of a new class through a watch.
async fn pod_of_new_classes(tenant: &Tenant, name: &str, spec: Value) -> e2e::Pod {
    let patch = json!({"metadata": {"namespace": tenant.namespace()}, "spec": spec});
    let pod = merged(e2e::object::pod(name), &patch);
    let created = e2e::eventually(&format!("the virtual server takes {pod}"), async || {
        tenant.api().try_create(&pod).await.ok()
    })
    .await;
    tenant.pod_of(&created)
}

#[tokio::test]
async fn only_ours_what_the_operator_has_not_allowed_is_dropped_or_refused() {
    let tenant = Tenant::new().await;
    define_classes(tenant.host(), "forbidden", 900).await;
    define_classes(tenant.api(), "forbidden", 7).await;

    let urgent = json!({"priorityClassName": "forbidden"});
    let urgent = pod_of_new_classes(&tenant, "urgent", urgent).await;
    urgent.runs().await;
    let spec = &urgent.on_host().await["spec"];
    assert!(spec["priorityClassName"].is_null() && spec["priority"] == 0);

    let volume = |kind: &str, source: Value| json!({"volumes": [{"name": "v", kind: source}]});
    let refusals = [
        (
            json!({"runtimeClassName": "forbidden"}),
            "--allow-runtime-class",
        ),
        (json!({"schedulerName": "batch"}), "--allow-scheduler"),
        (
            volume("csi", json!({"driver": "vault"})),
            "--allow-csi-driver",
        ),
        (
            volume("glusterfs", json!({"endpoints": "hosts", "path": "p"})),
            "glusterfs",
        ),
        (
            volume("nfs", json!({"server": "192.0.2.1", "path": "/a"})),
            "--allow-volume-type",
        ),
        (json!({"nodeName": "control-plane"}), "control-plane"),
    ];
    for (n, (spec, why)) in refusals.into_iter().enumerate() {
        let pod = pod_of_new_classes(&tenant, &format!("refused-{n}"), spec).await;
        is_warned(&pod, "PodRefused", why).await;
    }
    tenant.comes_to_rest().await;
    let sent = tenant.host_history().changes();
    assert!(
        sent.iter()
            .all(|each| name(&each.object) == tenant.host_name("urgent"))
    );
}

#[tokio::test]
async fn what_the_operator_allows_reaches_the_host_with_the_hosts_own_values() {
    let tenant = Tenant::alone(&[
        "--allow-priority-class=allowed",
        "--allow-runtime-class=allowed",
        "--allow-scheduler=batch",
        "--allow-csi-driver=vault",
    ])
    .await;
    define_classes(tenant.host(), "allowed", 900).await;
    define_classes(tenant.api(), "allowed", 7).await;
    tenant.create_object(secret("login", "mine")).await;
    let csi = json!({"driver": "vault", "nodePublishSecretRef": {"name": "login"}});
    let asked = json!({
        "priorityClassName": "allowed",
        "runtimeClassName": "allowed",
        "schedulerName": "batch",
        "volumes": [{"name": "v", "csi": csi}],
    });

    let pod = pod_of_new_classes(&tenant, "special", asked.clone()).await;

    let spec = &pod.on_host().await["spec"];
    for field in ["priorityClassName", "runtimeClassName", "schedulerName"] {
        assert_eq!(spec[field], asked[field]);
    }
    assert_eq!(spec["priority"], 900);
    assert_eq!(spec["overhead"]["memory"], "900Mi");
    let login = text(&named(&spec["volumes"], "v")["csi"]["nodePublishSecretRef"]["name"]);
    let login = tenant.stage().host_path(&format!("secrets/{login}"));
    assert_eq!(content(&tenant.host().get(&login).await, "key"), "mine");
    tenant.comes_to_rest().await;
}

#[tokio::test]
async fn what_names_nothing_passes_through_as_it_is() {
    let tenant = Tenant::new().await;
    let container = json!({
        "command": ["serve"],
        "ports": [{"containerPort": 80}],
        "resources": {"limits": {"cpu": "1"}},
        "lifecycle": {"preStop": {"exec": {"command": ["drain"]}}},
        "readinessProbe": {"grpc": {"port": 80}},
    });
    let spec = json!({
        "containers": app(container),
        "initContainers": app(json!({"name": "helper", "restartPolicy": "Always"})),
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "dnsPolicy": "Default",
        "hostname": "own",
        "hostAliases": [{"ip": "192.0.2.1", "hostnames": ["db"]}],
        "os": {"name": "linux"},
        "securityContext": {"fsGroup": 7, "sysctls": [{"name": "kernel.shm_rmid_forced", "value": "1"}]},
        "shareProcessNamespace": true,
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    });

    let pod = tenant.pod_with("web", json!({"spec": spec})).await;

    let (mut own, mut on_host) = (pod.runs().await, pod.on_host().await);
    // All that the host pod has besides is its account and its way to the cluster's servers.
    on_host = without_api_variables(on_host);
    on_host["spec"]["hostAliases"].as_array_mut().unwrap().pop();
    for list in ["containers", "initContainers"] {
        own["spec"][list][0]["env"] = json!([]);
    }
    for field in ["serviceAccount", "serviceAccountName"] {
        own["spec"][field] = "vc-workload-vc".into();
    }
    assert_eq!(own["spec"], on_host["spec"]);
    tenant.comes_to_rest().await;
}
