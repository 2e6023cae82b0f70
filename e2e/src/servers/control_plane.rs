//! One cluster's servers, and a pair of clusters.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::KeyPair;
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::certificates::Authority;
use super::claim::Claim;
use super::{
    AuditLog, Kubeconfig, PlaneOptions, Port, Process, Version, audit, flags, last_lines, program,
    scratch_dir, tool,
};
use crate::object::text;
use crate::tasks::wait::poll;
use crate::{Api, PATIENCE};

/// A host cluster and a virtual one.
pub struct Pair {
    /// Where pods run.
    pub host: ControlPlane,
    /// The virtual cluster.
    pub tenant: ControlPlane,
}

impl Pair {
    /// Starts both at once.
    pub async fn start(host: PlaneOptions, tenant: PlaneOptions) -> Result<Self> {
        let (host, tenant) =
            tokio::try_join!(ControlPlane::start(host), ControlPlane::start(tenant))?;
        Ok(Self { host, tenant })
    }

    /// A usual host and virtual cluster, of this run's versions.
    pub async fn of_this_run() -> Result<Self> {
        let host = PlaneOptions::host(Version::host());
        Self::start(host, PlaneOptions::tenant(Version::tenant())).await
    }
}

/// etcd, an API server with TLS, RBAC and an audit log, and perhaps controllers and a scheduler.
///
/// Dropping it ends them. It dereferences to the administrator's [`Api`].
pub struct ControlPlane {
    options: PlaneOptions,
    api: Api,
    audit: AuditLog,
    authority: Authority,
    address: SocketAddr,
    etcd_url: String,
    /// Each by its program's name. They end before their ports and folder are given up.
    servers: Mutex<Vec<(&'static str, Arc<Process>)>>,
    /// The API server's, and etcd's for clients and for peers.
    ports: [Port; 3],
    dir: TempDir,
}

const API_SERVER: &str = "kube-apiserver";

impl ControlPlane {
    /// Fetches the servers if need be, starts them, and waits until they work.
    pub async fn start(options: PlaneOptions) -> Result<Self> {
        tokio::try_join!(tool("etcd"), program(API_SERVER, options.version))?;
        let _turn = Claim::turn_to_start().await;
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let address = SocketAddr::new(options.address, ports[0].number());
        let etcd_url = format!("http://127.0.0.1:{}", ports[1].number());
        let dir = scratch_dir("plane")?;
        let authority = Authority::new()?;
        let token = hex::encode(KeyPair::generate()?.public_key_raw());
        let plane = Self {
            api: Api::new(&format!("https://{address}"), &authority.pem(), &token)?,
            audit: AuditLog::at(dir.path().join("audit.log")),
            servers: Mutex::default(),
            ports,
            options,
            authority,
            address,
            etcd_url,
            dir,
        };
        plane.write_files(&token)?;
        plane.start_etcd().await?;
        plane.start_api_server().await?;
        plane.check_version().await?;
        plane.start_controllers().await?;
        Ok(plane)
    }

    fn write_files(&self, token: &str) -> Result<()> {
        let server = self.authority.server(self.options.certificate_names())?;
        let year = Duration::from_secs(365 * 24 * 3600);
        let to_kubelets =
            (self.authority).client("kube-apiserver-kubelet-client", "system:masters", year)?;
        let accounts = KeyPair::generate()?;
        for (name, content) in [
            ("ca.crt", self.authority.pem()),
            ("server.crt", server.certificate),
            ("server.key", server.key),
            ("kubelet-client.crt", to_kubelets.certificate),
            ("kubelet-client.key", to_kubelets.key),
            ("accounts.key", accounts.serialize_pem()),
            ("accounts.pub", accounts.public_key_pem()),
            (
                "tokens.csv",
                format!("{token},admin,admin,system:masters\n"),
            ),
            ("audit-policy.json", audit::policy().to_string()),
        ] {
            fs::write(self.dir().join(name), content)?;
        }
        self.kubeconfig(json!({"token": token}))
            .write(&self.admin_kubeconfig());
        Ok(())
    }

    async fn start_etcd(&self) -> Result<()> {
        let [_, client, peer] = self.ports.each_ref().map(Port::number);
        let flags = flags::etcd(&self.etcd_url, &format!("http://127.0.0.1:{peer}"));
        self.spawn("etcd", &tool("etcd").await?, flags)?;
        // An API server that finds no etcd waits whole seconds before it tries again.
        let listens = async || TcpStream::connect(("127.0.0.1", client)).await.is_ok();
        self.wait_for("etcd", listens).await
    }

    /// Starts the API server again after [`stop_api_server`](Self::stop_api_server), on the same
    /// port and data, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<()> {
        if self.server(API_SERVER).is_none() {
            let flags = self.options.api_server(self.address.port(), &self.etcd_url);
            self.spawn_kubernetes(API_SERVER, flags).await?;
        }
        let paths = [
            "/readyz",
            "/api/v1/namespaces/kube-system",
            "/api/v1/namespaces/default",
            "/api/v1/namespaces/kube-node-lease",
        ];
        for path in paths {
            self.wait_for_path(API_SERVER, path).await?;
        }
        Ok(())
    }

    /// Kills the API server. etcd and the controllers stay.
    pub fn stop_api_server(&self) {
        self.stop(API_SERVER);
    }

    fn stop(&self, program: &str) {
        if let Some(server) = self.server(program) {
            let mut servers = self.servers.lock().unwrap();
            servers.retain(|(name, _)| *name != program);
            server.kill();
        }
    }

    /// Starts etcd and the API server again with no data, as after the loss of a volume.
    pub async fn lose_etcd(&self) -> Result<()> {
        self.stop_api_server();
        self.stop("etcd");
        fs::remove_dir_all(self.dir().join("etcd"))?;
        self.start_etcd().await?;
        self.start_api_server().await
    }

    /// Copies etcd's data, for [`restore_etcd`](Self::restore_etcd).
    pub fn back_up_etcd(&self) -> Result<()> {
        let etcd = self.server("etcd").context("etcd is not running")?;
        etcd.signal(Signal::STOP);
        let mut copy = Command::new("cp");
        let status = copy
            .args(["-r", "etcd", "backup"])
            .current_dir(self.dir())
            .status();
        etcd.signal(Signal::CONT);
        ensure!(status?.success(), "cannot copy etcd's data");
        Ok(())
    }

    /// Starts every server again, with the data of the backup.
    pub async fn restore_etcd(&self) -> Result<()> {
        self.start_again_with(Some("backup")).await
    }

    /// Starts every server again with no data, as a new cluster at the same address.
    pub async fn start_over(&self) -> Result<()> {
        self.start_again_with(None).await
    }

    async fn start_again_with(&self, data: Option<&str>) -> Result<()> {
        for server in [
            "kube-scheduler",
            "kube-controller-manager",
            API_SERVER,
            "etcd",
        ] {
            self.stop(server);
        }
        let folder = self.dir().join("etcd");
        fs::remove_dir_all(&folder)?;
        data.map_or(Ok(()), |data| fs::rename(self.dir().join(data), folder))?;
        self.start_etcd().await?;
        self.start_api_server().await?;
        self.start_controllers().await
    }

    /// A program from `POD_SYNCER_E2E_BIN_DIR` could be any version.
    async fn check_version(&self) -> Result<()> {
        let (wanted, reply) = (self.version(), self.api.try_get("/version").await?);
        let found = text(&reply["gitVersion"]);
        ensure!(
            found.starts_with(&format!("v{wanted}.")),
            "wanted kube-apiserver {wanted}, but it is {found}"
        );
        Ok(())
    }

    async fn start_controllers(&self) -> Result<()> {
        if self.options.scheduler {
            self.spawn_kubernetes("kube-scheduler", flags::scheduler())
                .await?;
        }
        if let Some(controllers) = self.options.controllers {
            let name = "kube-controller-manager";
            self.spawn_kubernetes(name, self.options.controller_manager(controllers))
                .await?;
            let its_work = "/api/v1/namespaces/default/serviceaccounts/default";
            self.wait_for_path(name, its_work).await?;
        }
        Ok(())
    }

    async fn spawn_kubernetes(&self, name: &'static str, flags: Vec<String>) -> Result<()> {
        self.spawn(name, &program(name, self.version()).await?, flags)
    }

    fn spawn(&self, name: &'static str, program: &Path, flags: Vec<String>) -> Result<()> {
        let mut command = Command::new(program);
        command
            .args(flags)
            .current_dir(self.dir())
            .env_clear()
            .env("GOGC", self.options.gogc.to_string());
        let process = Process::spawn(command, &self.dir().join(format!("{name}.log")))?;
        self.servers.lock().unwrap().push((name, Arc::new(process)));
        Ok(())
    }

    async fn wait_for_path(&self, name: &str, path: &str) -> Result<()> {
        let exists = async || self.api.try_get(path).await.is_ok();
        self.wait_for(name, exists).await
    }

    async fn wait_for(&self, name: &str, works: impl AsyncFn() -> bool) -> Result<()> {
        let outcome = poll(2 * PATIENCE, async || match self.check_alive() {
            Ok(()) => works().await.then_some(Ok(())),
            ended => Some(ended),
        });
        outcome.await.with_context(|| {
            let log = self
                .server(name)
                .map(|server| server.log())
                .unwrap_or_default();
            format!(
                "{name} did not come up; its log ends:\n{}",
                last_lines(&log, 20)
            )
        })?
    }

    /// An error with the end of its log, if a server has ended by itself.
    pub fn check_alive(&self) -> Result<()> {
        let servers = self.servers.lock().unwrap();
        servers
            .iter()
            .try_for_each(|(name, server)| server.check_alive().context(*name))
    }

    /// A running server, by its program's name.
    pub fn server(&self, program: &str) -> Option<Arc<Process>> {
        let servers = self.servers.lock().unwrap();
        servers
            .iter()
            .find(|(name, _)| *name == program)
            .map(|(_, server)| server.clone())
    }

    /// Its Kubernetes version.
    pub fn version(&self) -> Version {
        self.options.version
    }

    /// Where the API server listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// etcd's client URL, which is plain HTTP on loopback.
    pub fn etcd_url(&self) -> &str {
        &self.etcd_url
    }

    /// The folder with `ca.crt`, `server.crt`, `server.key` and each server's log.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// What every user but the administrator has asked of the API server.
    pub fn audit(&self) -> &AuditLog {
        &self.audit
    }

    /// The administrator's kubeconfig file.
    pub fn admin_kubeconfig(&self) -> PathBuf {
        self.dir().join("admin.kubeconfig")
    }

    /// A kubeconfig with a token of that service account, which is made if it is missing.
    pub async fn service_account(&self, namespace: &str, name: &str) -> Kubeconfig {
        self.api.ensure_service_account(namespace, name).await;
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let request = json!({"spec": {"expirationSeconds": 30 * 24 * 3600}});
        let reply = self
            .api
            .try_post(&path, &request)
            .await
            .expect("no token was issued");
        self.kubeconfig(json!({"token": reply["status"]["token"]}))
    }

    /// A kubeconfig with a client certificate that expires after `lifetime`.
    pub fn certified_user(&self, user: &str, group: &str, lifetime: Duration) -> Kubeconfig {
        let identity = self
            .authority
            .client(user, group, lifetime)
            .expect("cannot sign a certificate");
        self.kubeconfig(json!({
            "client-certificate-data": BASE64_STANDARD.encode(identity.certificate),
            "client-key-data": BASE64_STANDARD.encode(identity.key),
        }))
    }

    fn kubeconfig(&self, user: Value) -> Kubeconfig {
        Kubeconfig {
            server: format!("https://{}", self.address),
            authority: self.authority.pem(),
            user,
        }
    }
}

impl std::ops::Deref for ControlPlane {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
