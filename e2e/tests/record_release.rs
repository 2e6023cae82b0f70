//! Records what a released binary stores in both clusters. `releases/README.md` says how to run it.

use e2e::object::{filler, holds, is_terminating, items, name, phase};
use e2e::{ControlPlane, Pod, Stage, Tenant, eventually, script};
use serde_json::{Value, json};

const GIVEN: &str = include_str!("record_release.yaml");

#[tokio::test]
async fn record() {
    let [_, file] = ["POD_SYNCER_BIN", "POD_SYNCER_RECORD_TO"]
        .map(|variable| std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}")));
    let stage = Stage::exclusive().await;
    let tenant = stage.tenant_named("shop").await;
    furnish(&tenant).await;
    stage.grant(&e2e::Permissions::least().with_leases()).await;
    let launch = stage.launch().flags(&["--leader-elect", "--wait-for-dns"]);
    let syncer = launch.start().await;

    for pod in tenant.pods().await {
        live(&tenant, &pod).await;
    }
    let label = json!({"metadata": {"labels": {"tenant.example.com/rack": "7"}}});
    for path in ["/api/v1/nodes", "/apis/storage.k8s.io/v1/csinodes"] {
        let path = format!("{path}/node-a");
        tenant.api().until(&path, "exists", |_| true).await;
        tenant.api().patch(&path, &label).await;
    }
    let replaced = tenant.path("pods/replaced");
    let replaced = tenant.pod_of(&tenant.api().get(&replaced).await);
    replaced.host_until("is deleted", is_terminating).await;
    tenant.is_quiet().await;
    // The Lease stays held, as it is while a rolling update starts the next release.
    syncer.kill();

    let record = "/api/v1/namespaces/kube-system/configmaps/pod-syncer";
    let mut virtual_objects = stored(tenant.api(), tenant.namespace()).await;
    for path in ["/api/v1/namespaces/kube-system", record] {
        virtual_objects.push(tenant.api().get(path).await);
    }
    let host_objects = stored(stage.host(), stage.host_namespace()).await;
    let recording = format!(
        "{{\"kubernetes\": \"{}\", \"recordedAt\": \"{:.0}\",\n\"host\": [\n{}\n],\n\"virtual\": [\n{}\n]}}\n",
        stage.host().version(),
        jiff::Timestamp::now(),
        lines(host_objects),
        lines(virtual_objects),
    );
    std::fs::write(file, recording).unwrap();
}

async fn furnish(tenant: &Tenant) {
    let given: Value = serde_saphyr::from_str(&GIVEN.replace("FILLER", &filler())).unwrap();
    let host = tenant.host();
    tenant.stage().kubelet().remove_node("node-b").await;
    for (path, patch) in given["hostPatches"].as_object().unwrap() {
        host.patch(path, patch).await;
    }
    for object in items(&given["virtual"]) {
        tenant.create_object(object.clone()).await;
    }
}

/// Takes a pod to the state in which it is recorded.
async fn live(tenant: &Tenant, pod: &Pod) {
    let set_condition = async |plane: &ControlPlane, path: String, kind: &str| {
        let patch = json!({"status": {"conditions": [{"type": kind, "status": "True"}]}});
        plane
            .strategic_patch(&format!("{path}/status"), &patch)
            .await;
    };
    if pod.name() == "refused" {
        pod.event("PodRefused").await;
        return;
    }
    if pod.name() == "gated" {
        pod.on_host().await;
        return;
    }
    if pod.name() == "replaced" {
        // The label that it selects comes later. The finalizer then stops its replacement half-way.
        pod.on_host().await;
        let keep = json!({"metadata": {"finalizers": ["example.com/keep"]}});
        tenant.host().patch(&pod.host_path(), &keep).await;
        return;
    }
    pod.event("Scheduled").await;
    if !pod.get().await["metadata"]["annotations"][script::EXIT_CODE].is_null() {
        assert_eq!(phase(&pod.finishes().await), "Succeeded");
        return;
    }
    pod.runs().await;
    if pod.name() == "web" {
        set_condition(tenant.api(), pod.path(), "example.com/registered").await;
        set_condition(tenant.host(), pod.host_path(), "example.com/attached").await;
        // As a host's admission would. A syncer that misreads its record of what it sent undoes this.
        let rewrite = json!({
            "metadata": {"labels": {"host.example.com/injected": "yes"}},
            "spec": {"containers": [{"name": "app", "image": "mirror.example.com/app:1"}]},
        });
        let host_path = pod.host_path();
        tenant.host().strategic_patch(&host_path, &rewrite).await;
        eventually("the host's condition shows", async || {
            holds(&pod.get().await, "example.com/attached").then_some(())
        })
        .await;
    }
    pod.is_ready().await;
}

async fn stored(plane: &ControlPlane, namespace: &str) -> Vec<Value> {
    let root = format!("/api/v1/namespaces/{namespace}");
    let mut objects = vec![plane.get(&root).await];
    let namespaced = "serviceaccounts services configmaps pods secrets events".split(' ');
    let others = [
        "/api/v1/nodes".to_owned(),
        "/apis/storage.k8s.io/v1/csinodes".to_owned(),
        format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
    ];
    let namespaced = namespaced.map(|plural| format!("{root}/{plural}"));
    for path in others.into_iter().chain(namespaced) {
        objects.extend(plane.list(&path).await);
    }
    objects
}

/// One object a line, without the server's own bookkeeping and without real tokens.
fn lines(objects: Vec<Value>) -> String {
    let line = |mut object: Value| {
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.remove("managedFields");
        metadata.remove("resourceVersion");
        if object["kind"] == "Secret" && name(&object).starts_with("token-") {
            let tokens = object["data"].as_object_mut().unwrap().values_mut();
            tokens.for_each(|token| *token = "cmVkYWN0ZWQ=".into());
        }
        object.to_string().replace(&filler(), "FILLER")
    };
    let lines: Vec<_> = objects.into_iter().map(line).collect();
    lines.join(",\n")
}
