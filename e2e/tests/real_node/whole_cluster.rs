//! The chart's example of a whole cluster, installed with Helm and used through kubectl alone.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::helm::Helm;
use e2e::object::{items, merged, text, uid};
use e2e::real_node::{Container, RealNode, WHOLE_CLUSTER, import_stock_images};
use e2e::{ControlPlane, Version, eventually, program, scratch_dir};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

/// This names the release, its namespace and, in the example's values, the virtual cluster.
const NAME: &str = "shop";
const WORKLOAD: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/real_node/whole_cluster.yaml"
);

#[tokio::test]
async fn one_helm_install_gives_a_cluster_that_works_is_safe_and_outlives_an_upgrade() {
    let host = RealNode::shared().await.stage().host();
    import_stock_images().await.unwrap();
    prepare_host(host).await;

    helm(host, "install", json!({})).await;

    let tenant = Kubectl::from_secret(host, "shop-kubeconfig").await;
    is_reached_by_a_port_forward(host, &tenant).await;
    tenant.succeeds(&format!("apply -f {WORKLOAD}")).await;
    serves_by_name_and_shows_logs(&tenant, "web").await;
    a_pod_reaches_its_own_api_server(&tenant).await;
    keeps_the_tenant_out(host, &tenant).await;
    doctor_finds_nothing_wrong(host).await;
    outlives_an_upgrade(host, &tenant).await;

    let uninstall = ["uninstall", NAME, "-n", NAME];
    let helm = Helm::on(host).await.unwrap();
    helm.run(&uninstall, &Value::Null).await.unwrap();
    for kind in ["pods", "services", "secrets", "persistentvolumeclaims"] {
        let is_empty = async || host.list(&on_host(kind)).await.is_empty().then_some(());
        eventually(&format!("the host namespace has no {kind}"), is_empty).await;
    }
}

fn on_host(rest: &str) -> String {
    format!("/api/v1/namespaces/{NAME}/{rest}")
}

/// Makes a namespace that admits only `restricted` pods, and a volume, since no provisioner runs.
async fn prepare_host(host: &ControlPlane) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": NAME, "labels": labels});
    host.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        .await;
    let folder = "/var/lib/whole-cluster";
    fs::create_dir(folder).unwrap();
    let any_node = json!({"key": "kubernetes.io/hostname", "operator": "Exists"});
    let volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": "whole-cluster"},
        "spec": {
            "storageClassName": "whole-cluster",
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "5Gi"},
            "local": {"path": folder},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [any_node]}]}},
        },
    });
    host.create(&volume).await;
}

/// Installs or upgrades the example as the manual does, with `more` under `wholeCluster`.
async fn helm(host: &ControlPlane, verb: &str, more: Value) {
    let mut values = json!({
        "storage": {"className": "whole-cluster"},
        // The pinned etcd cannot serve streaming lists.
        "apiServer": {"extraArgs": ["--feature-gates=WatchList=false"]},
    });
    if host.version().minor() < 33 {
        values["serviceRange"] = "10.96.0.0/16".into();
    }
    let values = json!({"wholeCluster": merged(values, &more)});
    let mut command = vec![verb, NAME, Helm::CHART, "-n", NAME, "-f", WHOLE_CLUSTER];
    command.extend(["--wait", "--wait-for-jobs", "--timeout=8m"]);
    let helm = Helm::on(host).await.unwrap();
    if let Err(error) = helm.run(&command, &values).await {
        let pods = host.list(&on_host("pods")).await;
        let statuses = Value::from_iter(pods.iter().map(|pod| pod["status"].clone()));
        panic!("{error:#}\nThe pods' statuses are {statuses}");
    }
}

/// The kubeconfig works as it is, through the port that the manual forwards.
async fn is_reached_by_a_port_forward(host: &ControlPlane, tenant: &Kubectl) {
    let user = eventually("the forwarded port answers", async || {
        let mut forward = kubectl(&host.admin_kubeconfig(), tenant.home.path()).await;
        forward.args(["-n", NAME, "port-forward", "service/shop", "8443:443"]);
        let mut forward = forward.stdout(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(forward.stdout.take().unwrap()).lines();
        said.next_line().await.unwrap()?;
        let mut whoami = kubectl(&tenant.kubeconfig, tenant.home.path()).await;
        output(whoami.args(["auth", "whoami"])).await.ok()
    });
    let user = user.await;
    assert!(user.contains(" admin\n"), "{user}");
}

async fn serves_by_name_and_shows_logs(tenant: &Kubectl, service: &str) {
    let fetch = format!("exec deployment/web -- timeout 20 wget -qO- http://{service}/page");
    assert_eq!(tenant.succeeds(&fetch).await, "from the shop");
    let log = tenant.succeeds("logs deployment/web").await;
    assert!(log.starts_with("listening\n"), "{log}");
}

async fn a_pod_reaches_its_own_api_server(tenant: &Kubectl) {
    let whoami = tenant.succeeds("exec deployment/web -- kubectl auth whoami");
    let user = whoami.await;
    assert!(user.contains("serviceaccount:default:web"), "{user}");
}

async fn keeps_the_tenant_out(host: &ControlPlane, tenant: &Kubectl) {
    etcd_is_closed(tenant).await;
    let spec = &host.get(&on_host("pods/shop-0")).await["spec"];
    let has_token = |volume: &Value| !volume["projected"].is_null();
    assert!(!items(&spec["volumes"]).iter().any(has_token), "{spec}");

    // The tenant's pod names the Secret with the keys, and has the control plane's labels.
    let keys = tenant.succeeds("exec deployment/web -- ls /keys").await;
    assert_eq!(keys, "");
    let slices = format!(
        "/apis/discovery.k8s.io/v1/namespaces/{NAME}/endpointslices\
         ?labelSelector=kubernetes.io/service-name={NAME}"
    );
    let slices = host.list(&slices).await;
    let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
    let pods = Vec::from_iter(endpoints.map(|each| text(&each["targetRef"]["name"])));
    assert_eq!(pods, ["shop-0"]);

    let syncer = Kubectl::from_secret(host, "pod-syncer-kubeconfig").await;
    syncer.succeeds("get pods").await;
    let refusal = syncer.run("get deployments").await.unwrap_err().to_string();
    assert!(refusal.contains("Forbidden"), "{refusal}");
}

/// Only the API server listens beyond loopback, and etcd does not take the tenant's certificate.
async fn etcd_is_closed(tenant: &Kubectl) {
    let is_its_etcd = |process: &PathBuf| {
        let command = fs::read_to_string(process.join("cmdline")).unwrap_or_default();
        command.starts_with("etcd\0--data-dir=/var/lib/etcd/data")
    };
    let mut processes = fs::read_dir("/proc").unwrap().flatten().map(|it| it.path());
    let etcd = processes.find(is_its_etcd).expect("etcd does not run");
    let network = format!("--net={}/ns/net", etcd.display());
    let in_its_pod = |program: &Path, words: &str| {
        let mut nsenter = Command::new("nsenter");
        nsenter.arg(&network).arg(program).args(words.split(' '));
        nsenter.env_clear().env("PATH", "/usr/bin:/bin");
        // Over HTTP/2, the pinned etcd answers only gRPC.
        nsenter.env("DISABLE_HTTP2", "true");
        nsenter.env("KUBECONFIG", &tenant.kubeconfig);
        nsenter
    };

    let sockets = output(&mut in_its_pod("ss".as_ref(), "-Hltn"))
        .await
        .unwrap();
    let addresses = sockets.lines().map(|it| it.split_whitespace().nth(3));
    let expected = ["*:6443", "127.0.0.1:2379", "127.0.0.1:2380"];
    assert_eq!(BTreeSet::from_iter(addresses.flatten()), expected.into());

    let kubectl = program("kubectl", Version::host()).await.unwrap();
    for port in [2379, 2380] {
        let as_tenant =
            format!("get --raw=/version -s https://127.0.0.1:{port} --insecure-skip-tls-verify");
        let pair = etcd.join("root/keys/etcd").display().to_string();
        let as_server = format!(
            "{as_tenant} --kubeconfig=/dev/null --client-certificate={pair}.crt --client-key={pair}.key"
        );
        let answers = async || output(&mut in_its_pod(&kubectl, &as_server)).await.ok();
        eventually("etcd answers its own certificate", answers).await;
        let answer = output(&mut in_its_pod(&kubectl, &as_tenant)).await;
        assert!(answer.is_err(), "{port}: {answer:?}");
    }
}

async fn doctor_finds_nothing_wrong(host: &ControlPlane) {
    let path = on_host("pods?labelSelector=app.kubernetes.io/name=pod-syncer");
    let syncer = Container::of(host, &host.list(&path).await[0], "pod-syncer");
    syncer.exec(&["pod-syncer", "doctor"]).await.unwrap();
}

/// The upgrade restarts the control plane, and gives it another name.
async fn outlives_an_upgrade(host: &ControlPlane, tenant: &Kubectl) {
    let state = "get pods,services -o custom-columns=\
        :metadata.uid,:spec.clusterIP,:status.containerStatuses[*].containerID";
    let before = tenant.succeeds(state).await;
    let keys = host.get(&on_host("secrets/shop-keys")).await;
    let server = host.get(&on_host("pods/shop-0")).await;

    let more = json!({"url": "https://shop.example", "controllerManager": {"extraArgs": ["-v=1"]}});
    helm(host, "upgrade", more).await;

    assert_ne!(uid(&host.get(&on_host("pods/shop-0")).await), uid(&server));
    let now = host.get(&on_host("secrets/shop-keys")).await;
    for (file, content) in keys["data"].as_object().unwrap() {
        let is_kept = now["data"][file] == *content;
        assert_eq!(is_kept, !file.starts_with("server."), "{file}");
    }
    assert_eq!(tenant.succeeds(state).await, before);
    let by_new_name = "--tls-server-name=shop.example get namespaces";
    tenant.succeeds(by_new_name).await;
    a_pod_reaches_its_own_api_server(tenant).await;
    let expose = "expose deployment/web --name=later --port=80 --target-port=8080";
    let is_made = async || match tenant.run(expose).await {
        Err(error) if !error.to_string().contains("AlreadyExists") => None,
        _ => Some(()),
    };
    eventually("a Service can be made", is_made).await;
    serves_by_name_and_shows_logs(tenant, "later").await;
}

/// A real kubectl, with a kubeconfig that the chart made.
struct Kubectl {
    kubeconfig: PathBuf,
    /// The node reaches the API server's Service directly, so no port has to stay forwarded.
    server: String,
    home: TempDir,
}

impl Kubectl {
    async fn from_secret(host: &ControlPlane, name: &str) -> Self {
        let secret = host.get(&on_host(&format!("secrets/{name}"))).await;
        let service = host.get(&on_host("services/shop")).await;
        let home = scratch_dir("kubectl").unwrap();
        let kubeconfig = home.path().join("config");
        let content = BASE64_STANDARD.decode(text(&secret["data"]["config"]));
        fs::write(&kubeconfig, content.unwrap()).unwrap();
        Self {
            server: format!("--server=https://{}", text(&service["spec"]["clusterIP"])),
            kubeconfig,
            home,
        }
    }

    async fn run(&self, words: &str) -> Result<String> {
        let mut command = kubectl(&self.kubeconfig, self.home.path()).await;
        output(command.arg(&self.server).args(words.split_whitespace())).await
    }

    /// Repeats the command until it succeeds, and returns what it printed.
    async fn succeeds(&self, words: &str) -> String {
        let succeeds = async || {
            let outcome = self.run(words).await;
            outcome.inspect_err(|error| eprintln!("{error}")).ok()
        };
        eventually(&format!("kubectl {words} succeeds"), succeeds).await
    }
}

async fn kubectl(kubeconfig: &Path, home: &Path) -> Command {
    let mut command = Command::new(program("kubectl", Version::host()).await.unwrap());
    command.env_clear().env("KUBECONFIG", kubeconfig);
    command.env("HOME", home).kill_on_drop(true);
    command
}

async fn output(command: &mut Command) -> Result<String> {
    let output = command.output().await?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{errors}");
    Ok(String::from_utf8(output.stdout)?)
}
