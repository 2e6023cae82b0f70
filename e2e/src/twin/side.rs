//! One of a case's two runs: its namespace in one cluster.

use std::process::Command;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::case::{Case, Step};
use super::inside::Process;
use super::untried::dropped_fields;
use super::variables::Variables;
use crate::object::{name, path, text};
use crate::real_node::{Shell, shell};
use crate::{ControlPlane, History, Stage};

pub(super) struct Side<'a> {
    pub stage: &'a Stage,
    /// Whether this is the virtual cluster, and not the host.
    pub is_virtual: bool,
    pub namespace: String,
    pub pods: History,
    pub events: History,
    pub services: History,
    pub claims: History,
    /// The pods as the kubelet reports them, which on the host are the same.
    pub host_pods: History,
    /// The case's objects, by their paths.
    pub created: Vec<String>,
    /// A sentence for each field of those objects that the server did not store.
    pub dropped: Vec<String>,
    pub opened: Timestamp,
    /// The case, as [one text](Case::written).
    pub written: String,
    prelude: &'a str,
    variables: &'a Variables,
    shell: Shell,
}

impl<'a> Side<'a> {
    pub async fn open(
        stage: &'a Stage,
        is_virtual: bool,
        namespace: &str,
        case: &'a Case,
        variables: &'a Variables,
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
            services: History::record(api, &within("services")).await,
            claims: History::record(api, &within("persistentvolumeclaims")).await,
            host_pods: History::record(stage.host(), &host_pods).await,
            created: Vec::new(),
            dropped: Vec::new(),
            opened,
            written: case.written(),
            prelude: &case.story.prelude,
            variables,
            shell: Shell::new(api, namespace).await?,
        };
        std::os::unix::fs::symlink(std::env::current_exe()?, side.shell.home().join("e2e"))?;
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

    /// The PersistentVolumes of the namespace's claims, also of those that have gone.
    pub async fn volumes(&self) -> Vec<Value> {
        if self.claims.changes().is_empty() {
            return Vec::new();
        }
        let mut volumes = self.api().list("/api/v1/persistentvolumes").await;
        volumes.retain(|volume| volume["spec"]["claimRef"]["namespace"] == self.namespace);
        volumes
    }

    /// Creates an object in this namespace, whichever it names, or else outside any.
    pub async fn create(&mut self, object: &Value) -> Result<()> {
        let mut object = self.variables.fill_in(object)?;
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
        let script = format!("{}\n{script}", self.prelude);
        let once = async || {
            let mut sh = self.sh(step.r#in.as_deref()).await?;
            sh.envs(self.variables.0.clone());
            shell::run(sh, &script).await
        };
        match &step.prints {
            Some(wanted) => shell::until_printed(wanted, once).await,
            None => once().await,
        }
    }

    async fn sh(&self, container: Option<&str>) -> Result<Command> {
        let Some(container) = container else {
            return Ok(self.shell.command());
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

    /// Frees the node, and the names outside the namespace.
    pub async fn close(&self) {
        // A cluster must stop calling a webhook or an aggregated API before its pod goes.
        for object in self.created.iter().rev() {
            self.api().delete(object).await;
        }
        let namespace = format!("/api/v1/namespaces/{}", self.namespace);
        self.api().delete(&namespace).await;
    }
}
