//! The namespace `team` on the real node, and what an operator does there.

use std::path::PathBuf;
use std::process::{Output, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::helm::Helm;
use e2e::object::{holds, is_terminating, items, merged, name, path, text};
use e2e::real_node::{BareNode, RealNode};
use e2e::vcluster::given;
use e2e::{
    ControlPlane, Migration, PATIENCE, Version, eventually, eventually_within, program, scratch_dir,
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::{Mutex, MutexGuard, OnceCell};

pub struct Site {
    pub host: &'static ControlPlane,
    /// What the operator gives vcluster's chart.
    pub values: Value,
    helm: Helm,
    dir: TempDir,
    _turn: MutexGuard<'static, ()>,
}

fn in_team(rest: &str) -> String {
    format!("/api/v1/namespaces/team/{rest}")
}

impl Site {
    pub async fn install(values: Value) -> Self {
        Self::prepare().await.with(values).await
    }

    /// The node has room for one at a time.
    pub async fn prepare() -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        static NODE: OnceCell<BareNode> = OnceCell::const_new();
        let _turn = TURN.lock().await;
        let host = &NODE
            .get_or_init(async || BareNode::start().await.unwrap())
            .await
            .host;
        let dir = scratch_dir("site").unwrap();
        // The pinned etcd answers its probes at another path.
        let copy = r#"cp -r "$0" chart && sed -Ei 's#path: /(livez|readyz)#path: /health#' chart/templates/etcd-statefulset.yaml"#;
        let copied = Command::new("sh")
            .args(["-c", copy])
            .arg(given("VCLUSTER_CHART").unwrap())
            .current_dir(&dir)
            .status()
            .await;
        assert!(copied.unwrap().success());
        let helm = Helm::on(host).await.unwrap();
        let site = Self {
            host,
            values: Value::Null,
            helm,
            dir,
            _turn,
        };
        site.start_afresh().await;
        site
    }

    pub fn for_values(mut self, values: Value) -> Self {
        self.values = merged(values, &BareNode::vcluster_values());
        // Nor can it serve streaming lists.
        let arguments = &mut self.values["controlPlane"]["distro"]["k8s"]["apiServer"]["extraArgs"];
        *arguments = [
            items(arguments),
            &[json!("--feature-gates=WatchList=false")],
        ]
        .concat()
        .into();
        self
    }

    pub async fn with(self, values: Value) -> Self {
        let site = self.for_values(values);
        site.add_volume().await;
        site.helm(&["install", "vc", &site.chart()], &site.values)
            .await;
        site.has_rolled_out().await;
        site
    }

    /// For vcluster's one claim.
    pub async fn add_volume(&self) {
        let folder = tempfile::tempdir().unwrap().keep();
        let spec = json!({"capacity": {"storage": "5Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": folder}});
        let metadata = json!({"generateName": "data-"});
        self.host.create(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})).await;
    }

    fn chart(&self) -> String {
        self.dir.path().join("chart").display().to_string()
    }

    async fn helm(&self, command: &[&str], values: &Value) {
        self.helm
            .run(&[command, &["-nteam"]].concat(), values)
            .await
            .unwrap();
    }

    pub async fn apply_theirs(&self, migration: &Migration) {
        self.helm(
            &[
                "upgrade",
                "-i",
                "vc",
                &self.chart(),
                &migration.flag(Migration::THEIRS),
            ],
            &Value::Null,
        )
        .await;
    }

    pub async fn apply_ours(&self, migration: &Migration) {
        self.helm(
            &[
                "upgrade",
                "-i",
                "pod-syncer",
                Helm::CHART,
                &migration.flag(Migration::OURS),
            ],
            &Value::Null,
        )
        .await;
    }

    pub async fn host_pods(&self, selector: &str) -> Vec<Value> {
        self.host
            .list(&in_team(&format!("pods?labelSelector={selector}")))
            .await
    }

    /// Waits until each pod of both releases is of its latest template, and ready.
    pub async fn has_rolled_out(&self) {
        let is_done = async || {
            let mut wanted = 0;
            for kind in ["deployments", "statefulsets"] {
                for set in self
                    .host
                    .list(&format!("/apis/apps/v1/namespaces/team/{kind}"))
                    .await
                {
                    let (status, replicas) = (&set["status"], &set["spec"]["replicas"]);
                    let is_current = status["observedGeneration"] == set["metadata"]["generation"]
                        && status["updatedReplicas"] == *replicas;
                    is_current.then_some(())?;
                    wanted += replicas.as_u64()?;
                }
            }
            let pods = self.host_pods("release").await;
            (pods.len() as u64 == wanted
                && pods
                    .iter()
                    .all(|pod| holds(pod, "Ready") && !is_terminating(pod)))
            .then_some(())
        };
        eventually_within(4 * PATIENCE, "both releases have rolled out", is_done).await;
    }

    /// Each pod that has the syncer's container, with that container.
    async fn syncers(&self) -> Vec<(Value, Value)> {
        let pods = self.host_pods("release").await.into_iter();
        let with_container = pods.filter_map(|pod| {
            let container = items(&pod["spec"]["containers"])
                .iter()
                .find(|it| it["name"] == "pod-syncer")?
                .clone();
            Some((pod, container))
        });
        with_container.collect()
    }

    pub async fn syncer_images(&self) -> Vec<String> {
        let mut images = Vec::from_iter(
            self.syncers()
                .await
                .iter()
                .map(|(_, container)| text(&container["image"]).to_owned()),
        );
        images.dedup();
        images
    }

    pub async fn is_switched(&self) {
        self.has_rolled_out().await;
        let syncers = self.syncers().await;
        assert!(!syncers.is_empty());
        for (pod, _) in syncers {
            let readyz = format!("{}:9090/proxy/readyz", path(&pod));
            eventually_within(2 * PATIENCE, &format!("{readyz} answers"), async || {
                self.host.try_get(&readyz).await.ok()
            })
            .await;
        }
    }

    pub async fn vcluster_log(&self) -> String {
        let log = self
            .host
            .try_get(&in_team("pods/vc-0/log?container=syncer"))
            .await;
        log.map(|log| text(&log).into()).unwrap_or_default()
    }

    /// Runs kubectl as the operator, in the namespace `team`, and returns what it printed.
    pub async fn operator(&self, command: &str) -> String {
        let arguments = Vec::from_iter(["-nteam"].into_iter().chain(command.split(' ')));
        let output = kubectl(self.host.admin_kubeconfig(), &arguments, b"").await;
        String::from_utf8_lossy(&output.unwrap()).into()
    }

    pub async fn doctor_passes(&self) {
        let (pod, _) = self.syncers().await.remove(0);
        let command = format!("exec {} -c pod-syncer -- pod-syncer doctor", name(&pod));
        println!("{}", self.operator(&command).await);
    }

    /// Runs a subcommand as the operator does, from outside the pod.
    async fn pod_syncer(&self, arguments: &[&str]) -> Output {
        let (file, server) = self.way_in().await;
        let mut command = Command::new(e2e::syncer_binary().unwrap());
        command.env_clear().args(arguments);
        command.args(["--name=vc", "--host-namespace=team"]);
        command
            .arg("--host-kubeconfig")
            .arg(self.host.admin_kubeconfig());
        command
            .arg("--virtual-kubeconfig")
            .arg(file)
            .args(["--virtual-server", &server]);
        command.output().await.unwrap()
    }

    /// From outside, before the switch.
    pub async fn doctor_expects_no_harm(&self, migration: &Migration) {
        let values = migration.flag(Migration::OURS);
        let output = self.pod_syncer(&["doctor", &values]).await;
        let report = String::from_utf8_lossy(&output.stdout);
        println!("{report}");
        assert!(
            output.status.success() && report.contains("ok    workloads"),
            "{output:?}"
        );
    }

    /// The tenant's kubeconfig, and the URL of vcluster's Service.
    async fn way_in(&self) -> (PathBuf, String) {
        let file = self.dir.path().join("tenant.kubeconfig");
        let exported = self
            .host
            .until(&in_team("secrets/vc-vc"), "exists", |_| true)
            .await;
        std::fs::write(
            &file,
            BASE64_STANDARD
                .decode(text(&exported["data"]["config"]))
                .unwrap(),
        )
        .unwrap();
        let service = self.host.get(&in_team("services/vc")).await;
        (
            file,
            format!("https://{}", text(&service["spec"]["clusterIP"])),
        )
    }

    /// Runs kubectl as the tenant. An error is what it printed.
    async fn kubectl(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, String> {
        let (file, server) = self.way_in().await;
        kubectl(
            file,
            &[&["--server", &server, "--request-timeout=30s"], arguments].concat(),
            input,
        )
        .await
    }

    /// Tries until it succeeds, since a Service follows its pods a moment late.
    pub async fn tenant(&self, arguments: &[&str], input: &[u8]) -> Vec<u8> {
        let succeeds = async || {
            self.kubectl(arguments, input)
                .await
                .inspect_err(|why| println!("{arguments:?}: {why}"))
                .ok()
        };
        eventually_within(
            2 * PATIENCE,
            &format!("kubectl {arguments:?} succeeds"),
            succeeds,
        )
        .await
    }

    /// Runs `go-back` until it no longer refuses, and returns the names of the pods that must restart.
    pub async fn pods_to_restart(&self) -> Vec<String> {
        let report = async || {
            let output = self.pod_syncer(&["go-back", "-ojson"]).await;
            print!("{}", String::from_utf8_lossy(&output.stderr));
            matches!(output.status.code(), Some(0 | 3)).then_some(output.stdout)
        };
        let report = eventually_within(2 * PATIENCE, "go-back goes ahead", report).await;
        let report: Value = serde_json::from_slice(&report).unwrap();
        let pods = items(&report["restart"]).iter();
        let mut names = Vec::from_iter(pods.map(|pod| text(&pod["name"]).to_owned()));
        names.sort();
        assert_eq!(report["done"], names.is_empty(), "{report}");
        names
    }

    /// Takes the manual's first step on the way back.
    pub async fn roll_back(&self) {
        self.helm(&["rollback", "vc", "1"], &Value::Null).await;
        self.helm(&["uninstall", "pod-syncer"], &Value::Null).await;
        self.has_rolled_out().await;
        let is_gone = async || {
            self.tenant(&["get", "validatingwebhookconfigurations", "-oname"], b"")
                .await
                .is_empty()
                .then_some(())
        };
        eventually_within(2 * PATIENCE, "vcluster has removed the webhook", is_gone).await;
    }

    /// Asserts that nothing of the syncer's is left, and then removes what vcluster keeps.
    pub async fn uninstall_vcluster(&self) {
        let leftovers = async || {
            let mut all = self
                .host
                .list("/apis/coordination.k8s.io/v1/namespaces/team/leases")
                .await;
            for kind in ["pods", "services", "configmaps", "secrets"] {
                all.extend(self.host.list(&in_team(kind)).await);
            }
            let is_ours = |it: &Value| {
                name(it) == "pod-syncer-vc" || it["metadata"]["labels"]["pod-syncer/owner"] == "vc"
            };
            all.retain(|it| is_ours(it) || it["kind"] == "Pod" || it["kind"] == "Service");
            all.len()
        };
        assert!(leftovers().await > 5);
        self.helm(&["uninstall", "vc"], &Value::Null).await;
        eventually("nothing of the syncer's is left", async || {
            (leftovers().await == 0).then_some(())
        })
        .await;
        let claim = in_team("persistentvolumeclaims/data-vc-0");
        self.host.delete(&claim).await;
        self.host.until_gone(&claim).await;
    }

    /// Removes what an earlier story has left, also one that failed.
    async fn start_afresh(&self) {
        let node = format!("/api/v1/nodes/{}", RealNode::NAME);
        self.host
            .patch(&node, &json!({"spec": {"taints": null}}))
            .await;
        for release in ["vc", "pod-syncer"] {
            self.helm(&["uninstall", "--ignore-not-found", release], &Value::Null)
                .await;
        }
        self.host.delete("/api/v1/namespaces/team").await;
        self.host.until_gone("/api/v1/namespaces/team").await;
        self.host.create_namespace("team").await;
    }
}

async fn kubectl(kubeconfig: PathBuf, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>, String> {
    let mut command = Command::new(program("kubectl", Version::host()).await.unwrap());
    command
        .env_clear()
        .env("HOME", std::env::temp_dir())
        .env("KUBECONFIG", kubeconfig)
        .args(arguments);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // If it ends before it has read this, its status says why.
    child.stdin.take().unwrap().write_all(input).await.ok();
    let output = child.wait_with_output().await.unwrap();
    match output.status.success() {
        true => Ok(output.stdout),
        false => Err(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()),
    }
}
