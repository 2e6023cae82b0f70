//! One of a case's two runs: its namespace in one cluster.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::case::{Case, Step};
use super::inside::Process;
use super::untried::dropped_fields;
use crate::object::{name, path, text};
use crate::real_node::system;
use crate::{ControlPlane, History, PATIENCE, Stage, program, scratch_dir};

/// Each try starts a `kubectl`.
const BETWEEN_TRIES: Duration = Duration::from_secs(2);

pub(super) struct Side<'a> {
    pub stage: &'a Stage,
    /// Whether this is the virtual cluster, and not the host.
    pub is_virtual: bool,
    pub namespace: String,
    pub pods: History,
    pub events: History,
    /// The pods as the kubelet reports them, which on the host are the same.
    pub host_pods: History,
    /// The case's objects, by their paths.
    pub created: Vec<String>,
    /// A sentence for each field of those objects that the server did not store.
    pub dropped: Vec<String>,
    pub opened: Timestamp,
    /// The case, as [one text](Case::written).
    pub written: String,
    /// It holds the `kubectl` that steps find.
    home: TempDir,
}

impl<'a> Side<'a> {
    pub async fn open(
        stage: &'a Stage,
        is_virtual: bool,
        namespace: &str,
        case: &Case,
    ) -> Result<Self> {
        let opened = Timestamp::now();
        let api = if is_virtual {
            stage.virtual_cluster()
        } else {
            stage.host()
        };
        api.create_namespace(namespace).await;
        let within = |rest| format!("/api/v1/namespaces/{namespace}/{rest}");
        let authority = within("configmaps/kube-root-ca.crt");
        api.until(&authority, "exists", |_| true).await;
        let host_pods = if is_virtual {
            stage.host_path(&format!(
                "pods?labelSelector=vcluster.loft.sh/namespace={namespace}"
            ))
        } else {
            within("pods")
        };
        let side = Self {
            stage,
            is_virtual,
            namespace: namespace.into(),
            pods: History::record(api, &within("pods")).await,
            events: History::record(api, &within("events")).await,
            host_pods: History::record(stage.host(), &host_pods).await,
            created: Vec::new(),
            dropped: Vec::new(),
            opened,
            written: case.written(),
            home: scratch_dir("twin")?,
        };
        let kubectl = program("kubectl", stage.host().version()).await?;
        std::os::unix::fs::symlink(kubectl, side.home.path().join("kubectl"))?;
        let mut config: Value = serde_json::from_slice(&std::fs::read(api.admin_kubeconfig())?)?;
        config["contexts"][0]["context"]["namespace"] = json!(namespace);
        std::fs::write(side.kubeconfig(), config.to_string())?;
        Ok(side)
    }

    pub fn api(&self) -> &'a ControlPlane {
        if self.is_virtual {
            self.stage.virtual_cluster()
        } else {
            self.stage.host()
        }
    }

    /// The path of something in the namespace, such as `pods`.
    pub fn path(&self, rest: &str) -> String {
        format!("/api/v1/namespaces/{}/{rest}", self.namespace)
    }

    /// Creates an object in this namespace, whichever it names, or else outside any.
    pub async fn create(&mut self, object: &Value) -> Result<()> {
        let mut object = object.clone();
        object["metadata"]["namespace"] = json!(self.namespace);
        let mut reply = self.api().try_create(&object).await;
        if reply.as_ref().is_err_and(|refusal| refusal.code == 404) {
            object["metadata"]["namespace"] = Value::Null;
            reply = self.api().try_create(&object).await;
        }
        let called = format!("{} {}", text(&object["kind"]), name(&object));
        for field in dropped_fields(&object, &reply.context(called.clone())?) {
            (self.dropped).push(format!("{called}: the API server dropped {field}"));
        }
        self.created.push(path(&object));
        Ok(())
    }

    /// Runs a step's script, again if need be until it prints what it should.
    pub async fn run(&self, script: &str, step: &Step) -> Result<String> {
        let once = async || {
            let mut command = self.shell(step.r#in.as_deref()).await?;
            command.args(["-ec", script]);
            let printed = tokio::task::spawn_blocking(move || system::output(&mut command));
            anyhow::Ok(printed.await??.trim_end().to_owned())
        };
        let Some(wanted) = &step.prints else {
            return once().await;
        };
        let start = Instant::now();
        loop {
            match once().await {
                Ok(printed) if printed == wanted.trim_end() => return Ok(printed),
                last if start.elapsed() > PATIENCE => {
                    bail!("it never printed {wanted:?}, but at last {last:?}")
                }
                _ => tokio::time::sleep(BETWEEN_TRIES).await,
            }
        }
    }

    async fn shell(&self, container: Option<&str>) -> Result<Command> {
        let Some(container) = container else {
            let (mut shell, home) = (system::command("sh"), self.home.path());
            shell.env("PATH", format!("{}:{}", home.display(), system::PATH));
            shell.env("HOME", home).env("KUBECONFIG", self.kubeconfig());
            return Ok(shell);
        };
        let (pod, container) = (container.split_once('/')).context("`in` is POD/CONTAINER")?;
        let pod = self
            .api()
            .try_get(&self.path(&format!("pods/{pod}")))
            .await?;
        let status = super::shown::container_statuses(&pod).find(|each| each["name"] == container);
        let process = status.and_then(Process::of);
        Ok(process.context("the container does not run")?.command("sh"))
    }

    fn kubeconfig(&self) -> PathBuf {
        self.home.path().join("kubeconfig")
    }

    /// Frees the node, and the names outside the namespace.
    pub async fn close(&self) {
        for object in &self.created {
            self.api().delete(object).await;
        }
        let namespace = format!("/api/v1/namespaces/{}", self.namespace);
        self.api().delete(&namespace).await;
    }
}
