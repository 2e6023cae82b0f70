//! `pod-syncer migrate`, and the two files that it writes.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::object::merged;
use crate::{Stage, scratch_dir, syncer_binary};

/// The files for a vcluster named [`Stage::NAME`].
#[derive(Debug)]
pub struct Migration {
    folder: TempDir,
    host_namespace: String,
}

impl Migration {
    /// vcluster's new values.
    pub const THEIRS: &str = "vcluster.yaml";
    /// The values for this project's chart.
    pub const OURS: &str = "pod-syncer.yaml";

    /// Migrates a file with this text, for the namespace `team`. An error has what the command printed.
    pub fn of(values: &impl ToString, image: &str, flags: &[&str]) -> Result<Self> {
        let migration = Self::in_namespace("team")?;
        fs::write(migration.file("values.yaml"), values.to_string())?;
        let outcome = migration.run("values.yaml", image, flags);
        let written = fs::read_dir(&migration.folder)?.count() - 1;
        ensure!(
            written == if outcome.is_ok() { 2 } else { 0 },
            "it wrote {written} files"
        );
        outcome.map(|()| migration)
    }

    /// Migrates vcluster's values, starting from these values of this project's chart.
    ///
    /// Unless `vcluster` says otherwise, its node settings are those that leave the chart's as they are.
    pub fn with_chart_values(
        host_namespace: &str,
        vcluster: &Value,
        chart: &Value,
    ) -> Result<Self> {
        let is_on = |way: &str| chart["nodes"]["kubeletProxy"][way] == true;
        let proxy = json!({"byHostname": is_on("byHostname"), "byIP": is_on("byIP")});
        let nodes = json!({
            "sync": {"fromHost": {"nodes": {"enabled": true, "clearImageStatus": true}}},
            "networking": {"advanced": {"proxyKubelets": proxy}},
        });
        let migration = Self::in_namespace(host_namespace)?;
        fs::write(
            migration.file("values.yaml"),
            merged(nodes, vcluster).to_string(),
        )?;
        fs::write(migration.file("chart.yaml"), chart.to_string())?;
        migration.run("values.yaml", "pod-syncer:test", &["--values=chart.yaml"])?;
        Ok(migration)
    }

    fn in_namespace(host_namespace: &str) -> Result<Self> {
        Ok(Self {
            folder: scratch_dir("migration")?,
            host_namespace: host_namespace.into(),
        })
    }

    /// Returns the container that was added to vcluster's pod.
    pub fn sidecar(&self) -> Value {
        self.values(Self::THEIRS)["controlPlane"]["statefulSet"]["sidecarContainers"][0].take()
    }

    /// Runs it again, on its own output.
    pub fn upgrade(&self, image: &str, flags: &[&str]) -> Result<()> {
        self.run(Self::THEIRS, image, flags)
    }

    /// Where one of its files is.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// What that file holds.
    pub fn values(&self, name: &str) -> Value {
        serde_saphyr::from_str(&fs::read_to_string(self.file(name)).unwrap()).unwrap()
    }

    /// Helm's flag for that file.
    pub fn flag(&self, name: &str) -> String {
        format!("--values={}", self.file(name).display())
    }

    fn run(&self, input: &str, image: &str, flags: &[&str]) -> Result<()> {
        let output = Command::new(syncer_binary()?)
            .env_clear()
            .current_dir(&self.folder)
            .args([
                "migrate",
                input,
                "--name",
                Stage::NAME,
                "--host-namespace",
                &self.host_namespace,
                "--out=.",
            ])
            .args(["--image", image])
            .args(flags)
            .output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(())
    }
}
