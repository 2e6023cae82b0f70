//! A real vcluster on a bare host control plane.
//!
//! Its own chart is installed with Helm. No kubelet runs the chart's pod, so its binary is started
//! here with the release's config and service account.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `VCLUSTER_BIN` | the server, built from vcluster's `cmd/vcluster` |
//! | `VCLUSTER_CHART` | the folder `chart` of the same source |
//!
//! It needs `unshare`, `mount` and `ip`, and either root or user namespaces.

pub(crate) mod container;
mod network;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{env, fs};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

pub use network::enter_private_network;

use crate::helm::Helm;
use crate::object::text;
use crate::servers::last_lines;
use crate::{
    Api, AuditLog, ControlPlane, Kubeconfig, Launch, PATIENCE, Stage, Version, eventually_within,
};
use container::{Container, Running};

/// How to install a [`Vcluster`].
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Values for its chart, or null.
    pub values: Value,
    /// More of them, each as Helm's `--set` takes it.
    pub set: Vec<String>,
    /// Its limit on host requests a second, with a burst of twice that. Its default is 40.
    pub qps: Option<u32>,
}

/// A running vcluster named [`Stage::NAME`], of the version [`Version::tenant`].
///
/// Its ports are fixed, so a second one waits until the first is dropped.
pub struct Vcluster {
    running: Mutex<Option<Running>>,
    container: Container,
    helm: Helm,
    chart: String,
    namespace: String,
    qps: Option<u32>,
    host: Api,
    account: Kubeconfig,
    token: String,
    audit: AuditLog,
    _turn: SemaphorePermit<'static>,
}

const NAME: &str = Stage::NAME;

impl Vcluster {
    /// Installs it in a namespace that exists, and waits until its controllers run.
    pub async fn install(host: &ControlPlane, namespace: &str, options: &Options) -> Result<Self> {
        static PORTS: Semaphore = Semaphore::const_new(1);
        network::ensure_private()?;
        let (binary, chart) = (given("VCLUSTER_BIN")?, given("VCLUSTER_CHART")?);
        let chart = chart.to_string_lossy().into_owned();
        let _turn = PORTS.acquire().await?;

        let helm = Helm::on(host).await?;
        let mut install = vec!["install", NAME, &chart, "-n", namespace];
        install.extend(options.set.iter().flat_map(|value| ["--set", value]));
        install.push("--set=telemetry.enabled=false");
        let mut values = bare_host_values();
        if !options.values.is_null() {
            json_patch::merge(&mut values, &options.values);
        }
        helm.run(&install, &values).await?;

        let container = Container::new(binary, Version::tenant()).await?;
        let account = host.service_account(namespace, &format!("vc-{NAME}")).await;
        account.write(&container.file("host.kubeconfig"));
        let token = hex::encode(rcgen::KeyPair::generate()?.public_key_raw());
        let tokens = format!("{token},admin,admin,system:masters\n");
        fs::write(container.file("tokens.csv"), tokens)?;
        fs::write(container.file("audit.json"), audit_policy().to_string())?;
        let vcluster = Self {
            running: Mutex::default(),
            audit: AuditLog::at(container.file("audit.log")),
            namespace: namespace.into(),
            qps: options.qps,
            host: Api::clone(host),
            container,
            helm,
            chart,
            account,
            token,
            _turn,
        };
        vcluster.restart().await?;
        Ok(vcluster)
    }

    /// `helm upgrade --reuse-values`. It takes effect at the next [`restart`](Self::restart).
    pub async fn upgrade(&self, values: &Value) -> Result<()> {
        let (chart, namespace) = (&self.chart, &self.namespace);
        let upgrade = ["upgrade", NAME, chart, "-n", namespace, "--reuse-values"];
        self.helm.run(&upgrade, values).await.map(drop)
    }

    /// `helm rollback`. It takes effect at the next [`restart`](Self::restart).
    pub async fn roll_back(&self) -> Result<()> {
        let rollback = ["rollback", NAME, "-n", &self.namespace];
        self.helm.run(&rollback, &Value::Null).await.map(drop)
    }

    /// Kills it and its servers. Its data stays.
    pub fn stop(&self) {
        self.running.lock().unwrap().take();
    }

    /// Starts it anew with its release's config, and waits until its controllers run.
    pub async fn restart(&self) -> Result<()> {
        self.stop();
        let config = format!("vc-config-{NAME}");
        let config = self.secret(&config, "config.yaml").await?;
        fs::write(self.container.file("config.yaml"), config)?;
        let mut env = vec![
            ("VCLUSTER_NAME", NAME.into()),
            ("POD_NAME", format!("{NAME}-0")),
            ("NAMESPACE", self.namespace.clone()),
            ("POD_NAMESPACE", self.namespace.clone()),
        ];
        if let Some(qps) = self.qps {
            env.push(("VCLUSTER_PHYSICAL_CLIENT_QPS", qps.to_string()));
            env.push(("VCLUSTER_PHYSICAL_CLIENT_BURST", (2 * qps).to_string()));
        }
        let running = self.container.start(&env).await?;
        let started = eventually_within(3 * PATIENCE, "vcluster has started", async || {
            let alive = running.unshare.check_alive().context("vcluster");
            let log = running.unshare.log();
            (alive.is_err() || log.contains("Successfully started vCluster controllers"))
                .then_some(alive)
        });
        started.await?;
        *self.running.lock().unwrap() = Some(running);
        Ok(())
    }

    /// Its process id. Its children are the API server, the controller manager and etcd.
    pub fn pid(&self) -> u32 {
        let running = self.running.lock().unwrap();
        running.as_ref().expect("vcluster is stopped").pid
    }

    /// What it has logged since it last started.
    pub fn log(&self) -> String {
        fs::read_to_string(self.container.file("vcluster.log")).unwrap_or_default()
    }

    /// The user that it, and its sidecar, are on the host.
    pub fn host_user(&self) -> String {
        format!("system:serviceaccount:{}:vc-{NAME}", self.namespace)
    }

    /// What it and its sidecar have asked of the virtual API server. Their user agents differ.
    pub fn audit(&self) -> &AuditLog {
        &self.audit
    }

    /// A tenant administrator's way in, through vcluster's proxy.
    pub fn kubeconfig(&self) -> Result<Kubeconfig> {
        Ok(Kubeconfig {
            server: "https://127.0.0.1:8443".into(),
            authority: fs::read_to_string(self.container.file("data/pki/ca.crt"))?,
            user: json!({"token": self.token}),
        })
    }

    /// A client of [`kubeconfig`](Self::kubeconfig).
    pub fn api(&self) -> Result<Api> {
        let way = self.kubeconfig()?;
        Api::new(&way.server, &way.authority, &self.token)
    }

    /// A syncer with a sidecar's credentials: vcluster's service account, and its `admin.conf`.
    pub async fn sidecar(&self) -> Result<Launch> {
        let admin = self.secret(&format!("{NAME}-certs"), "admin.conf").await?;
        let admin: Value = serde_saphyr::from_slice(&admin)?;
        let tenant = Kubeconfig {
            server: text(&admin["clusters"][0]["cluster"]["server"]).into(),
            user: admin["users"][0]["user"].clone(),
            ..self.kubeconfig()?
        };
        let kubeconfigs = [self.account.clone(), tenant];
        Ok(Launch::new(
            NAME,
            &self.namespace,
            kubeconfigs,
            Arc::default(),
        ))
    }

    async fn secret(&self, name: &str, key: &str) -> Result<Vec<u8>> {
        let path = format!("/api/v1/namespaces/{}/secrets/{name}", self.namespace);
        let secret = self.host.try_get(&path).await?;
        Ok(BASE64_STANDARD.decode(text(&secret["data"][key]))?)
    }
}

impl Drop for Vcluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = last_lines(&self.log(), 30);
            eprintln!("--- vcluster's last log lines\n{log}");
        }
    }
}

/// The values of vcluster's own conformance run, from beside its chart.
pub fn conformance_values() -> Result<Value> {
    let file = given("VCLUSTER_CHART")?.join("../conformance/v1.34/vcluster/values.yaml");
    Ok(serde_saphyr::from_str(&fs::read_to_string(file)?)?)
}

/// The path in `VCLUSTER_BIN` or `VCLUSTER_CHART`.
pub fn given(variable: &str) -> Result<PathBuf> {
    let path = env::var_os(variable).with_context(|| {
        format!(
            "{variable} is not set: docs/contributing/vcluster.md says how to test against vcluster"
        )
    })?;
    fs::canonicalize(&path).with_context(|| format!("{variable} is {}", path.display()))
}

fn bare_host_values() -> Value {
    json!({"controlPlane": {"distro": {"k8s": {
        "apiServer": {"extraArgs": [
            "--token-auth-file=/tokens.csv",
            "--audit-policy-file=/audit.json",
            "--audit-log-path=/audit.log",
            "--audit-log-maxsize=100000",
            // The pinned etcd cannot serve streaming lists.
            "--feature-gates=WatchList=false",
        ]},
        // After a restart it would wait out its own Lease.
        "controllerManager": {"extraArgs": ["--leader-elect=false"]},
    }}}})
}

fn audit_policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "users": ["kubernetes-super-admin"]}],
    })
}
