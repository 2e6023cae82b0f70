//! How one syncer is to be started.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tempfile::TempDir;

use super::{MemoryLimit, Syncer, syncer_binary};
use crate::object::{items, text};
use crate::servers::Port;
use crate::{Kubeconfig, scratch_dir};

/// A `pod-syncer run` that has not started yet. [`Stage::launch`](crate::Stage::launch) gives one.
pub struct Launch {
    /// `--name`.
    pub name: String,
    /// `--host-namespace`.
    pub host_namespace: String,
    /// What `--host-kubeconfig` holds. Change `server` to put a proxy between.
    pub host: Kubeconfig,
    /// What `--virtual-kubeconfig` holds.
    pub tenant: Kubeconfig,
    /// The cgroup that it runs in.
    pub memory_limit: Option<Arc<MemoryLimit>>,
    /// Another binary than the one under test.
    pub binary: Option<PathBuf>,
    pub(super) flags: Vec<String>,
    env: Vec<(String, String)>,
    tls_port: Option<Port>,
    dir: TempDir,
    started: Arc<Mutex<Vec<Arc<Syncer>>>>,
}

impl Launch {
    pub(crate) fn new(
        name: &str,
        host_namespace: &str,
        [host, tenant]: [Kubeconfig; 2],
        started: Arc<Mutex<Vec<Arc<Syncer>>>>,
    ) -> Self {
        let dir = scratch_dir("syncer").expect("cannot make a folder for the syncer");
        let (name, host_namespace) = (name.into(), host_namespace.into());
        Self {
            name,
            host_namespace,
            host,
            tenant,
            memory_limit: None,
            binary: None,
            flags: Vec::new(),
            env: Vec::new(),
            tls_port: None,
            dir,
            started,
        }
    }

    /// Adds flags.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags
            .extend(flags.iter().map(|flag| (*flag).to_owned()));
        self
    }

    /// Sets `--tls-listen` to a free port on loopback, for every subcommand. The syncer needs
    /// [these permissions](crate::Permissions::with_kubelet_api).
    pub fn kubelet_api(mut self) -> Self {
        self.tls_port = Some(Port::reserve().expect("no port for the kubelet's API"));
        let address = self.tls_address().to_string();
        self.variables(&[("POD_SYNCER_TLS_LISTEN", &address)])
    }

    /// Returns the address that [`kubelet_api`](Self::kubelet_api) chose.
    pub fn tls_address(&self) -> SocketAddr {
        let port = self.tls_port.as_ref().expect("it has no TLS port");
        (Ipv4Addr::LOCALHOST, port.number()).into()
    }

    /// Adds environment variables.
    pub fn variables(mut self, variables: &[(&str, &str)]) -> Self {
        let owned = variables
            .iter()
            .map(|&(name, value)| (name.into(), value.into()));
        self.env.extend(owned);
        self
    }

    /// Sets the flags that the chart gives that container, but for the paths and port of a pod.
    /// The syncer inherits no other variable.
    pub fn env_of(mut self, container: &Value) -> Self {
        let of_a_pod = ["_RULES", "_LISTEN", "_KUBECONFIG"];
        for variable in items(&container["env"]) {
            let (name, value) = (text(&variable["name"]), text(&variable["value"]));
            if !of_a_pod.iter().any(|end| name.ends_with(end)) {
                self.env.push((name.into(), value.into()));
            }
        }
        self
    }

    /// Adds `--rules` with a file of that name and content, at [`file`](Self::file).
    pub fn rules(self, file_name: &str, yaml: &str) -> Self {
        let path = self.file(file_name);
        std::fs::write(&path, yaml).expect("cannot write a rule file");
        self.flags(&["--rules", &path.to_string_lossy()])
    }

    /// A path in the syncer's folder, which has `host.kubeconfig` and `virtual.kubeconfig`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Writes both kubeconfigs, as starting does.
    pub fn write_kubeconfigs(&self) {
        self.host.write(&self.file("host.kubeconfig"));
        self.tenant.write(&self.file("virtual.kubeconfig"));
    }

    /// `pod-syncer SUBCOMMAND` with the connection flags alone, for `doctor` or `explain`.
    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = match &self.binary {
            Some(binary) => Command::new(binary),
            None => Command::new(syncer_binary().unwrap_or_else(|error| panic!("{error:#}"))),
        };
        command
            .env_clear()
            .envs(self.env.iter().cloned())
            .arg(subcommand);
        command.args([
            "--name",
            &self.name,
            "--host-namespace",
            &self.host_namespace,
        ]);
        command
            .arg("--host-kubeconfig")
            .arg(self.file("host.kubeconfig"));
        command
            .arg("--virtual-kubeconfig")
            .arg(self.file("virtual.kubeconfig"));
        command
    }

    /// Starts it, and waits until it is ready.
    pub async fn start(self) -> Arc<Syncer> {
        let syncer = self.spawn();
        syncer.ready().await;
        syncer
    }

    /// Starts it, and waits for nothing.
    pub fn spawn(self) -> Arc<Syncer> {
        self.write_kubeconfigs();
        self.spawn_without_kubeconfigs()
    }

    /// Starts it on whatever is at the kubeconfigs' paths, if anything.
    pub fn spawn_without_kubeconfigs(self) -> Arc<Syncer> {
        let started = self.started.clone();
        // The list must not hold itself.
        let syncer = Arc::new(Syncer::spawn(Self {
            started: Arc::default(),
            ..self
        }));
        started.lock().unwrap().push(syncer.clone());
        syncer
    }
}
