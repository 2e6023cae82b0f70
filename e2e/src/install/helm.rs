//! Real Helm, and this project's chart.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{ControlPlane, Kubeconfig, Version, scratch_dir, tool};

/// Helm with a home of its own, and no cluster but the one that it was given.
pub struct Helm {
    program: PathBuf,
    kubeconfig: PathBuf,
    home: TempDir,
}

impl Helm {
    /// This project's chart.
    pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../helm");

    /// For commands that need no cluster.
    pub async fn offline() -> Result<Self> {
        Self::with(Path::new("/dev/null")).await
    }

    /// As the administrator of `plane`.
    pub async fn on(plane: &ControlPlane) -> Result<Self> {
        Self::with(&plane.admin_kubeconfig()).await
    }

    async fn with(kubeconfig: &Path) -> Result<Self> {
        Ok(Self {
            program: tool("helm").await?,
            kubeconfig: kubeconfig.into(),
            home: scratch_dir("helm")?,
        })
    }

    /// Runs any command, and returns what it prints. `values`, unless null, go in as a file.
    pub async fn run(&self, arguments: &[&str], values: &Value) -> Result<String> {
        let file = tempfile::NamedTempFile::new_in(&self.home)?;
        let mut helm = Command::new(&self.program);
        helm.args(arguments)
            .env_clear()
            .env("HOME", self.home.path())
            .env("KUBECONFIG", &self.kubeconfig)
            .kill_on_drop(true);
        if !values.is_null() {
            std::fs::write(&file, values.to_string())?;
            helm.arg("--values").arg(file.path());
        }
        let output = helm.output().await.context("cannot run helm")?;
        let [printed, errors] =
            [&output.stdout, &output.stderr].map(|o| String::from_utf8_lossy(o));
        ensure!(
            output.status.success(),
            "helm {}: {printed}{errors}",
            arguments.join(" ")
        );
        Ok(printed.into())
    }

    /// Installs or upgrades the chart as the release `pod-syncer`.
    pub async fn install(&self, namespace: &str, values: &Value) -> Result<()> {
        let command = ["upgrade", "-i", "pod-syncer", Self::CHART, "-n", namespace];
        self.run(&command, values).await.map(drop)
    }
}

/// The chart's objects, as the release `pod-syncer` in the namespace `team`.
pub async fn render(values: &Value) -> Result<Vec<Value>> {
    let version = format!("--kube-version={}", Version::host().release());
    let command = ["template", "pod-syncer", Helm::CHART, "-nteam", &version];
    let yaml = Helm::offline().await?.run(&command, values).await?;
    Ok(serde_saphyr::from_multiple(&yaml)?)
}

/// Applies `virtual-rbac.yaml` to a virtual cluster, and returns its service account's kubeconfig.
pub async fn virtual_account(tenant: &ControlPlane) -> Result<Kubeconfig> {
    let yaml = std::fs::read_to_string(format!("{}/virtual-rbac.yaml", Helm::CHART))?;
    for object in serde_saphyr::from_multiple::<Value>(&yaml)? {
        tenant.apply(&object).await;
    }
    Ok(tenant.service_account("kube-system", "pod-syncer").await)
}
