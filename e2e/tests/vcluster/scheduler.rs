//! Beside a vcluster that has its virtual scheduler, and copies service accounts and priority classes.

use e2e::object::{items, merged, text};
use e2e::vcluster::Options;
use e2e::{Scheduling, eventually};
use serde_json::{Value, json};

use crate::scene::{Scene, host_pod, on_host};

fn conformance_values() -> Value {
    let values = e2e::vcluster::conformance_values().unwrap();
    // No pod of etcd runs here, and the harness's own arguments for the API server must stand.
    let here =
        json!({"controlPlane": {"backingStore": null, "distro": {"k8s": {"apiServer": null}}}});
    merged(values, &here)
}

async fn scene(chart: Value, values: Value) -> Scene {
    let options = |sidecar: &Value| Options {
        values: sidecar.clone(),
        ..Options::default()
    };
    Scene::new(chart, values, options).await
}

#[tokio::test]
async fn with_the_settings_of_its_conformance_run_doctor_passes_and_the_tenant_schedules() {
    let chart = json!({"nodes": {"mode": "all"}, "pods": {"scheduler": "virtual", "hostPriorityClasses": "synced", "security": "privileged"}});
    let scene = scene(chart, conformance_values()).await;
    scene.kubelet.add_node("node-b").await;
    scene.doctor_passes().await;
    let _syncer = scene.sidecar().await.start().await;
    let on_host = e2e::History::record(&scene.host, &on_host("pods")).await;

    let stories = Scheduling {
        tenant: &scene.tenant,
        host: &scene.host,
        host_namespace: "team",
    };
    stories.the_tenants_nodes_steer_its_pods().await;
    stories.the_tenants_scheduler_decides().await;

    let is_high = |pod: &Value| pod["spec"]["priorityClassName"] == "vcluster-high-x-team-x-vc";
    assert_eq!(on_host.states(is_high)[0]["spec"]["priority"], 3);
}

#[tokio::test]
async fn a_pod_runs_as_its_accounts_copy_and_the_proxy_knows_each_node_by_its_addresses() {
    let proxy = json!({"kubeletProxy": {"byHostname": true, "byIP": true}});
    let chart = json!({"nodes": proxy, "pods": {"hostServiceAccounts": "synced"}});
    let scene = scene(
        chart,
        json!({"sync": {"toHost": {"serviceAccounts": {"enabled": true}}}}),
    )
    .await;
    scene.doctor_passes().await;
    let _syncer = scene.sidecar().await.start().await;

    scene.run_pod("web").await;

    let account = scene.host.get(&host_pod("web")).await["spec"]["serviceAccountName"].take();
    assert_eq!(account, "default-x-shop-x-vc");
    scene.logs_and_exec_reach("web").await;
    let has_both = |node: &Value| items(&node["status"]["addresses"]).len() == 2;
    let node = scene
        .tenant
        .until("/api/v1/nodes/node-a", "has two addresses", has_both)
        .await;
    // HTTP/2 would name the server by its URL, whatever the header says.
    let way = scene.vcluster.kubeconfig().unwrap();
    let authority = reqwest::Certificate::from_pem(way.authority.as_bytes()).unwrap();
    let client = reqwest::Client::builder()
        .tls_certs_only([authority])
        .no_proxy()
        .http1_only();
    let client = client.build().unwrap();
    for address in items(&node["status"]["addresses"]) {
        let address = format!("{}:10250", text(&address["address"]));
        // There is no real kubelet, so this follows the scrape as far as the host.
        let is_scrape =
            |request: &e2e::Request| request.resource == "nodes/proxy" && request.name == "node-a";
        let before = scene.host.audit().requests(is_scrape).len();
        eventually(
            &format!("a scrape of {address} reaches the host"),
            async || {
                let scrape = client.get(format!("{}/metrics/resource", way.server));
                let scrape = scrape.bearer_auth(text(&way.user["token"]));
                scrape.header("host", &address).send().await.unwrap();
                (scene.host.audit().requests(is_scrape).len() > before).then_some(())
            },
        )
        .await;
    }

    scene.kubelet.remove_node("node-a").await;
    scene
        .host
        .until_gone(&on_host("services/vc-node-node-a"))
        .await;
}
