//! `pod-syncer migrate`, and the two files that it writes.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::{Stage, scratch_dir, syncer_binary};

/// The files for a vcluster named [`Stage::NAME`] in the namespace `team`.
#[derive(Debug)]
pub struct Migration(TempDir);

impl Migration {
    /// vcluster's new values.
    pub const THEIRS: &str = "vcluster.yaml";
    /// The values for this project's chart.
    pub const OURS: &str = "pod-syncer.yaml";

    /// Migrates a file with this text. An error has what the command printed.
    pub fn of(values: &impl ToString, image: &str, flags: &[&str]) -> Result<Self> {
        let migration = Self(scratch_dir("migration")?);
        fs::write(migration.file("values.yaml"), values.to_string())?;
        let outcome = migration.run("values.yaml", image, flags);
        let written = fs::read_dir(&migration.0)?.count() - 1;
        ensure!(
            written == if outcome.is_ok() { 2 } else { 0 },
            "it wrote {written} files"
        );
        outcome.map(|()| migration)
    }

    /// Runs it again, on its own output.
    pub fn upgrade(&self, image: &str, flags: &[&str]) -> Result<()> {
        self.run(Self::THEIRS, image, flags)
    }

    /// Where one of its files is.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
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
            .current_dir(&self.0)
            .args([
                "migrate",
                input,
                "--name",
                Stage::NAME,
                "--host-namespace=team",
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
