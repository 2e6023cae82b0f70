//! A real container's output, and commands in it.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::system;
use crate::object::{items, name, path, text};
use crate::{Api, ControlPlane, PATIENCE, Pod, Tenant, Version, program, tasks::wait::poll};

/// One container of a host pod on the real node.
pub struct Container {
    host: Api,
    version: Version,
    kubeconfig: PathBuf,
    pod: Value,
    name: String,
}

impl Tenant {
    /// Waits until that container of the pod has started on the real node.
    pub async fn container(&self, pod: &Pod, name: &str) -> Container {
        let has_started = |pod: &Value| {
            let lists = ["containerStatuses", "ephemeralContainerStatuses"];
            let mut statuses = lists.iter().flat_map(|list| items(&pod["status"][list]));
            statuses.any(|status| status["name"] == name && !status["containerID"].is_null())
        };
        let started = pod.host_until("has started", has_started).await;
        Container::of(self.host(), &started, name)
    }
}

impl Container {
    /// That container of a host pod.
    pub fn of(host: &ControlPlane, pod: &Value, name: &str) -> Self {
        Self {
            host: Api::clone(host),
            version: host.version(),
            kubeconfig: host.admin_kubeconfig(),
            pod: pod.clone(),
            name: name.into(),
        }
    }

    /// Its host pod now.
    pub async fn pod(&self) -> Value {
        self.host.get(&path(&self.pod)).await
    }

    /// Waits until it has printed exactly that line.
    pub async fn prints(&self, line: &str) {
        let path = format!("{}/log?container={}", path(&self.pod), self.name);
        let mut log = String::new();
        let printed = poll(PATIENCE, async || {
            log = match self.host.try_get(&path).await {
                Ok(log) => text(&log).into(),
                Err(refusal) => refusal.to_string(),
            };
            log.lines().any(|each| each == line).then_some(())
        });
        let printed = printed.await.is_some();
        assert!(printed, "{path} never had the line {line:?}. It is:\n{log}");
    }

    /// Runs a command in it through `kubectl exec`, and returns what that prints.
    pub async fn exec(&self, command: &[&str]) -> Result<String> {
        let mut kubectl = system::command(program("kubectl", self.version).await?);
        kubectl
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HOME", super::isolation::STATE)
            .args(["exec", name(&self.pod), "--container", &self.name])
            .args([
                "--namespace",
                text(&self.pod["metadata"]["namespace"]),
                "--",
            ])
            .args(command);
        tokio::task::spawn_blocking(move || system::output(&mut kubectl)).await?
    }

    /// Makes a plain pod's container exit with that code.
    pub async fn exit(&self, code: i32) {
        let tell = format!("until [ -p /exit ]; do sleep 0.1; done; echo {code} > /exit");
        // The container's end may kill the command, too.
        if let Err(error) = self.exec(&["sh", "-c", &tell]).await {
            eprintln!("{error:#}");
        }
    }
}
