//! The host gets the tenant's NetworkPolicies, confined to the tenant's pods and the operator's ranges.

use e2e::object::{self, items, name, text};
use e2e::{Permissions, Scope, Stage, Tenant, eventually};
use serde_json::{Value, json};

pub fn permissions(others: Permissions) -> Permissions {
    let resource = "networkpolicies.networking.k8s.io";
    others
        .allow(
            Scope::HostNamespace,
            resource,
            "list watch create patch delete",
        )
        .allow(Scope::VirtualCluster, resource, "get list watch")
}

pub fn policy(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec})
}

fn copy_path(tenant: &Tenant, name: &str) -> String {
    let (namespace, name) = (tenant.stage().host_namespace(), tenant.host_name(name));
    format!("/apis/networking.k8s.io/v1/namespaces/{namespace}/networkpolicies/{name}")
}

/// Asks the host which pods of its namespace the selector matches.
async fn selected(stage: &Stage, selector: &Value) -> Vec<String> {
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let labels = labels.map(|(key, value)| format!("{key}={}", text(value)));
    let expressions = items(&selector["matchExpressions"]).iter().map(|it| {
        let key = text(&it["key"]);
        let values = Vec::from_iter(items(&it["values"]).iter().map(text)).join(",");
        match text(&it["operator"]) {
            "Exists" => key.into(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key}+{}+({values})", operator.to_lowercase()),
        }
    });
    let query = Vec::from_iter(labels.chain(expressions)).join(",");
    let path = stage.host_path(&format!("pods?labelSelector={query}"));
    let pods = stage.host().list(&path).await;
    pods.iter().map(|pod| name(pod).to_owned()).collect()
}

async fn create_host_pod(stage: &Stage, name: &str, labels: Value) {
    let metadata = json!({"metadata": {"namespace": stage.host_namespace(), "labels": labels}});
    let pod = object::merged(object::pod(name), &metadata);
    stage.host().create(&pod).await;
}

#[tokio::test]
async fn a_copy_reaches_only_the_tenants_pods_its_api_server_and_the_listed_ranges() {
    let stage = Stage::exclusive().await;
    stage.grant(&permissions(Permissions::of_this_run())).await;
    let flags = [
        "--sync=network-policies",
        "--allow-network-range=192.0.2.0/24",
    ];
    let rules = "{version: 1, rules: [{name: audit, kind: NetworkPolicy, to: host, set: [{path: metadata.labels.audited, value: 'yes'}]}]}";
    let launch = stage.launch().flags(&flags).rules("audit.yaml", rules);
    launch.start().await;
    let (shop, bank, host) = (stage.tenant().await, stage.tenant().await, stage.host());
    // vcluster reserves this label, so host pods have it under another key.
    let labels = json!({"release": "web", "app": "control-plane"});
    for tenant in [&shop, &bank] {
        let pod = tenant
            .pod_with("web", json!({"metadata": {"labels": labels}}))
            .await;
        pod.on_host().await;
    }
    shop.pod("db").await.on_host().await;
    create_host_pod(&stage, "api", labels).await;
    let neighbours = json!({"vcluster.loft.sh/managed-by": "other", "vcluster.loft.sh/namespace": shop.namespace()});
    create_host_pod(&stage, "neighbour", neighbours).await;
    let [db, web, banks] =
        [(&shop, "db"), (&shop, "web"), (&bank, "web")].map(|(tenant, pod)| tenant.host_name(pod));

    let of_no_team = json!({"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]});
    let of_bank = json!({"matchLabels": {"kubernetes.io/metadata.name": bank.namespace()}});
    let spec = json!({
        "podSelector": {"matchLabels": {"release": "web"}},
        "ingress": [{
            "from": [{"podSelector": {}}, {"namespaceSelector": of_bank}, {"namespaceSelector": of_no_team}],
            "ports": [{"port": "http"}],
        }],
        "egress": [{}],
    });
    let source = shop.create_object(policy("web", spec)).await;

    let path = copy_path(&shop, "web");
    let copy = host.until(&path, "exists", |_| true).await;
    let spec = &copy["spec"];
    assert_eq!(copy["metadata"]["labels"]["audited"], "yes");
    assert_eq!(selected(&stage, &spec["podSelector"]).await, [&*web]);
    let pods_of = async |peer: &Value| selected(&stage, &peer["podSelector"]).await;
    let (from, to) = (&spec["ingress"][0]["from"], &spec["egress"][0]["to"]);
    assert_eq!(pods_of(&from[0]).await, [&*db, &web]);
    assert_eq!(pods_of(&from[1]).await, [&*banks]);
    assert_eq!(pods_of(&to[0]).await.len(), 3);
    assert_eq!(
        items(to)[1..],
        [json!({"ipBlock": {"cidr": "192.0.2.0/24"}})]
    );
    assert_eq!(
        spec["ingress"][0]["ports"],
        source["spec"]["ingress"][0]["ports"]
    );
    let event = shop.api().event(&source, "PolicyNarrowed").await;
    for part in ["spec.egress[0] names no peer", "192.0.2.0/24"] {
        assert!(text(&event["message"]).contains(part), "{event}");
    }

    // A namespace's labels follow its pods, so the copy need not change.
    assert_eq!(pods_of(&from[2]).await, pods_of(&to[0]).await);
    let namespace = format!("/api/v1/namespaces/{}", bank.namespace());
    let team = json!({"metadata": {"labels": {"team": "money"}}});
    bank.api().patch(&namespace, &team).await;
    let is_left_out = async || (pods_of(&from[2]).await == [&*db, &web]).then_some(());
    eventually("the bank's pod is no peer", is_left_out).await;

    let leads_to_api = json!({"spec": {"selector": {"app": "control-plane"}, "ports": [{"port": 443, "targetPort": 6443}]}});
    let service = stage.host_path(&format!("services/{}", Stage::NAME));
    host.patch(&service, &leads_to_api).await;
    let opens_api = |copy: &Value| {
        copy["spec"]["egress"][1]["ports"] == json!([{"port": 6443, "protocol": "TCP"}])
    };
    let copy = host.until(&path, "opens the API server", opens_api).await;
    assert_eq!(pods_of(&copy["spec"]["egress"][1]["to"][0]).await, ["api"]);

    // When all that it allows is left out, the copy still isolates the pods.
    let elsewhere = json!([{"ipBlock": {"cidr": "198.51.100.0/24"}}]);
    let edit = json!({"spec": {"ingress": [{"from": elsewhere}], "egress": [{"to": elsewhere}]}});
    shop.api().patch(&object::path(&source), &edit).await;
    let isolating =
        json!({"podSelector": spec["podSelector"], "policyTypes": ["Ingress", "Egress"]});
    let isolates = |copy: &Value| copy["spec"] == isolating;
    host.until(&path, "allows nothing", isolates).await;
    host.patch(&path, &json!({"spec": {"egress": [{}]}})).await;
    host.until(&path, "is repaired", isolates).await;
    host.delete(&path).await;
    host.until(&path, "is back", isolates).await;
    shop.comes_to_rest().await;

    shop.syncer().kill();
    shop.api().delete(&object::path(&source)).await;
    shop.syncer().restart().await;
    host.until_gone(&path).await;
}
