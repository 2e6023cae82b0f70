//! `pod-syncer go-back` hands the nodes back, names the pods to restart, and removes what no pod needs.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::object::{self, items, name, path, text};
use e2e::{ControlPlane, Launch, Permissions, Pod, Scope, Stage, Tenant, eventually};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::vcluster_hold::set_config;

const SWITCHED: &str = "sync: {toHost: {pods: {enabled: false}}}";
const ROLLED_BACK: &str = "sync: {toHost: {pods: {enabled: true}}}";
const WITH_BUDGETS: &str =
    "sync: {toHost: {pods: {enabled: true}, podDisruptionBudgets: {enabled: true}}}";
const OPERATOR: &str = "operator";
const NODES: [&str; 2] = ["/api/v1/nodes", "/apis/storage.k8s.io/v1/csinodes"];
const VIRTUAL_RECORD: &str = "/api/v1/namespaces/kube-system/configmaps/pod-syncer";
const BUDGET_COPY: &str = "poddisruptionbudgets/web-x-webshop-x-vc";
const SLICES: &str = "/apis/discovery.k8s.io/v1/endpointslices?labelSelector=pod-syncer/owner=vc";
const POD_NAMES: &str = "/api/v1/namespaces/kube-system/services/pod-syncer-pod-names";

/// Returns the operator's way in to both clusters.
pub fn operator(stage: &Stage) -> Launch {
    let mut launch = stage.launch();
    let admin = |plane: &ControlPlane| {
        plane.certified_user(OPERATOR, "system:masters", Duration::from_hours(1))
    };
    (launch.host, launch.tenant) = (admin(stage.host()), admin(stage.virtual_cluster()));
    launch.write_kubeconfigs();
    launch
}

/// Returns the exit code, and all that the command printed.
pub async fn go_back(launch: &Launch, flags: &[&str]) -> (i32, String) {
    let mut command = tokio::process::Command::from(launch.command("go-back"));
    let output = command.args(flags).output().await.unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    println!("$ go-back {flags:?}\n{printed}");
    (output.status.code().unwrap(), printed)
}

async fn is_refused(launch: &Launch, why: &str) {
    let (code, printed) = go_back(launch, &[]).await;
    assert!(code == 1 && printed.contains(why), "{code}: {printed}");
}

/// Returns the names of all objects in the host namespace that the command could remove.
async fn on_host(stage: &Stage) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (group, resource) in [
        ("api/v1", "configmaps"),
        ("api/v1", "secrets"),
        ("apis/coordination.k8s.io/v1", "leases"),
        ("apis/policy/v1", "poddisruptionbudgets"),
    ] {
        let list = format!("/{group}/namespaces/{}/{resource}", stage.host_namespace());
        let objects = stage.host().list(&list).await;
        names.extend((objects.iter()).map(|it| format!("{resource}/{}", name(it))));
    }
    names
}

fn count(names: &BTreeSet<String>, prefix: &str) -> usize {
    names.iter().filter(|it| it.starts_with(prefix)).count()
}

/// Plants objects that are not this syncer's: another tenant's, and vcluster's copy with a forged label.
async fn plant_lookalikes(stage: &Stage) {
    let forged = json!({"pod-syncer/owner": "vc", "vcluster.loft.sh/managed-by": "vc"});
    let neighbours = json!({"pod-syncer/owner": "neighbour"});
    for (name, labels) in [("forged", forged), ("neighbours", neighbours)] {
        let metadata = json!({"name": name, "namespace": stage.host_namespace(), "labels": labels});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        stage.host().create(&secret).await;
    }
}

/// Plants a stand-in that still waits for a node, as the syncer leaves one for Karpenter.
async fn plant_stand_in(stage: &Stage) -> Value {
    let labels = json!({"vcluster.loft.sh/managed-by": "vc", "pod-syncer/stand-in": "a"});
    let metadata = json!({"namespace": stage.host_namespace(), "labels": labels});
    let rest = json!({"metadata": metadata, "spec": {"nodeSelector": {"pool": "none"}}});
    let stand_in = object::merged(object::pod("stand-in-a-0"), &rest);
    stage.host().create(&stand_in).await
}

/// Runs a Deployment's pod with a ten-minute token and a Secret, a plain pod, and a budget.
async fn run_workloads(stage: &Arc<Stage>) -> (Tenant, [Pod; 2]) {
    let tenant = stage.tenant_named("webshop").await;
    let token = json!({"path": "vault", "audience": "vault", "expirationSeconds": 600});
    let mut spec = json!({"volumes": [
        {"name": "vault", "projected": {"sources": [{"serviceAccountToken": token}]}},
        {"name": "key", "secret": {"secretName": "key"}},
    ]});
    spec["containers"] = object::pod("web")["spec"]["containers"].take();
    let (labels, selector) = (
        json!({"app": "web"}),
        json!({"matchLabels": {"app": "web"}}),
    );
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let budget = json!({"minAvailable": 1, "selector": selector});
    let deployment = json!({"selector": selector, "template": template});
    for (version, kind, name, rest) in [
        ("v1", "Secret", "key", json!({"stringData": {"a": "1"}})),
        (
            "v1",
            "Service",
            "db",
            json!({"spec": {"ports": [{"port": 1}]}}),
        ),
        (
            "policy/v1",
            "PodDisruptionBudget",
            "web",
            json!({"spec": budget}),
        ),
        ("apps/v1", "Deployment", "web", json!({"spec": deployment})),
    ] {
        let named = json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}});
        tenant.create_object(object::merged(named, &rest)).await;
    }
    let web = eventually("the Deployment has a pod", async || {
        tenant.pods().await.pop()
    })
    .await;
    web.runs().await;
    let plain = tenant.running_pod("plain").await;
    let has_all = async || {
        let names = on_host(stage).await;
        let prefixes = ["secrets/token-", "configmaps/links-", BUDGET_COPY];
        let mirrors = tenant.api().list(NODES[1]).await;
        let has_pod_names = !tenant.api().list(SLICES).await.is_empty();
        let counts = prefixes.map(|prefix| count(&names, prefix));
        (counts == [2, 1, 1] && !mirrors.is_empty() && has_pod_names).then_some(())
    };
    eventually("the syncer has made one of each kind", has_all).await;
    (tenant, [web, plain])
}

fn operators_writes(stage: &Stage) -> Vec<e2e::Request> {
    let is_write = |request: &e2e::Request| request.user == OPERATOR && request.is_write();
    [stage.host(), stage.virtual_cluster()]
        .map(|plane| plane.audit().requests(is_write))
        .concat()
}

#[tokio::test]
async fn it_waits_for_the_rollback_and_then_for_each_pod_until_nothing_is_left() {
    let stage = Stage::exclusive().await;
    let budgets = "poddisruptionbudgets.policy";
    let permissions = (Permissions::of_this_run().with_leases().with_pod_names())
        .allow(Scope::HostNamespace, budgets, "list watch create patch")
        .allow(Scope::VirtualCluster, budgets, "get list watch");
    stage.grant(&permissions).await;
    set_config(&stage, SWITCHED).await;
    let launch = stage.launch().flags(&[
        "--leader-elect",
        "--lease-duration=10m",
        "--sync=disruption-budgets",
        "--kubelet-proxy-by-hostname",
    ]);
    let syncer = launch.start().await;
    let started = Timestamp::now().as_second();
    let (tenant, [web, plain]) = run_workloads(&stage).await;
    let (host, api, operator) = (stage.host(), tenant.api(), operator(&stage));

    is_refused(&operator, "pod syncer is still off").await;
    set_config(&stage, WITH_BUDGETS).await;
    is_refused(&operator, "holds its Lease").await;
    tenant.comes_to_rest().await;
    syncer.stop().await;
    // A pod that has finished needs nothing, so its token must go at the first run.
    plain.exit(0).await;
    plant_lookalikes(&stage).await;
    let stand_in = plant_stand_in(&stage).await;
    let mut mixed_up = self::operator(&stage);
    mixed_up.tenant = mixed_up.host.clone();
    mixed_up.write_kubeconfigs();
    is_refused(&mixed_up, "not the virtual cluster").await;
    let (code, planned) = go_back(&operator, &["--dry-run", "-ojson"]).await;
    let mut report: Value = serde_json::from_str(&planned).unwrap();
    assert_eq!((code, &report["done"]), (3, &json!(false)));
    assert!(operators_writes(&stage).is_empty());

    let (code, printed) = go_back(&operator, &[]).await;

    assert!(code == 3 && printed.contains("handed back virtual nodes/node-"));
    let changes = items(&report["changes"]).len();
    assert_eq!(changes, printed.lines().position(str::is_empty).unwrap());
    let by: Timestamp = text(&report["restart"][0]["by"].take()).parse().unwrap();
    let issued = started..=Timestamp::now().as_second();
    assert!(issued.contains(&(by.as_second() - 600)), "{by}");
    let expected = json!([{
        "namespace": tenant.namespace(),
        "name": web.name(),
        "workload": "Deployment/web",
        "by": null,
        "reasons": ["TokenExpires", "StaleConfigMap", "StaleSecret", "StaleServiceLinks"],
    }]);
    assert_eq!(report["restart"], expected);
    for node in [api.list(NODES[0]).await, api.list(NODES[1]).await].concat() {
        let labels = &node["metadata"]["labels"];
        assert_eq!(labels["vcluster.loft.sh/controlled-by"], Value::Null);
        assert_eq!(labels["vcluster.loft.sh/managed-by"], "vc");
    }
    assert_eq!(api.find(POD_NAMES).await, None);
    assert!(api.list(SLICES).await.is_empty());
    let names = on_host(&stage).await;
    let prefixes = ["secrets/token-", "secrets/key-", "leases/", BUDGET_COPY];
    assert_eq!(prefixes.map(|prefix| count(&names, prefix)), [1, 1, 0, 1]);
    for secret in host.list(&stage.host_path("secrets")).await {
        let stored = text(&secret["data"]["token-0"]);
        let token = String::from_utf8(BASE64_STANDARD.decode(stored).unwrap()).unwrap();
        let signature = token.rsplit('.').next().unwrap();
        let is_shown = |it| printed.contains(it) || planned.contains(it);
        assert!(stored.is_empty() || !(is_shown(stored) || is_shown(signature)));
    }

    assert_eq!(go_back(&operator, &[]).await.0, 3);
    assert_eq!(on_host(&stage).await, names);
    let writes = operators_writes(&stage);
    let of_pods = writes.iter().filter(|write| write.resource == "pods");
    assert!(of_pods.map(|write| &write.name).eq([name(&stand_in)]));
    host.until_gone(&path(&stand_in)).await;

    // vcluster would now pass on the tenant's restart.
    set_config(&stage, ROLLED_BACK).await;
    host.delete(&path(&web.on_host().await)).await;
    host.until_gone(&web.host_path()).await;
    assert_eq!(go_back(&operator, &["--dry-run"]).await.0, 3);
    assert_eq!(go_back(&operator, &[]).await.0, 0);

    let others = [
        "configmaps/kube-root-ca.crt",
        "secrets/forged",
        "secrets/neighbours",
        "secrets/vc-config-vc",
    ];
    assert_eq!(Vec::from_iter(on_host(&stage).await), others);
    assert_eq!(api.find(VIRTUAL_RECORD).await, None);
    let again = go_back(&operator, &[]).await;
    assert_eq!(again, (0, "Nothing of pod-syncer's is left.\n".into()));
    // The next scenario on these servers must not find the budget.
    api.delete("/apis/policy/v1/namespaces/webshop/poddisruptionbudgets")
        .await;
}
