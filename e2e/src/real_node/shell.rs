//! A user's terminal: shell scripts with a real `kubectl`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::system;
use crate::{ControlPlane, PATIENCE, Tenant, Version, program, scratch_dir};

/// Each try starts a `kubectl`.
const BETWEEN_TRIES: Duration = Duration::from_secs(2);

/// A shell whose `kubectl` is the administrator's, in one namespace of one cluster.
pub struct Shell {
    /// It holds the kubeconfig, and comes first in `PATH`.
    home: TempDir,
}

impl Tenant {
    /// A shell for this namespace.
    pub async fn shell(&self) -> Shell {
        let shell = Shell::new(self.api(), self.namespace()).await;
        shell.expect("cannot set up a shell")
    }
}

impl Shell {
    /// A shell for that namespace of `plane`.
    pub async fn new(plane: &ControlPlane, namespace: &str) -> Result<Self> {
        let home = scratch_dir("shell")?;
        let kubectl = program("kubectl", Version::host()).await?;
        symlink(kubectl, home.path().join("kubectl"))?;
        let mut config: Value = serde_json::from_slice(&fs::read(plane.admin_kubeconfig())?)?;
        config["contexts"][0]["context"]["namespace"] = json!(namespace);
        fs::write(home.path().join("kubeconfig"), config.to_string())?;
        Ok(Self { home })
    }

    /// The folder that scripts run in.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    /// Runs a script, which stops at its first failure, and returns what it prints.
    pub async fn run(&self, script: &str) -> Result<String> {
        let mut sh = self.command();
        sh.current_dir(self.home());
        run(sh, script).await
    }

    /// Runs a script again and again, until it prints exactly `wanted`.
    pub async fn prints(&self, script: &str, wanted: &str) {
        let outcome = until_printed(wanted, async || self.run(script).await).await;
        outcome.unwrap_or_else(|error| panic!("{script}: {error:#}"));
    }

    pub(crate) fn command(&self) -> Command {
        let (mut sh, home) = (system::command("sh"), self.home());
        sh.env("PATH", format!("{}:{}", home.display(), system::PATH));
        sh.env("HOME", home);
        sh.env("KUBECONFIG", home.join("kubeconfig"));
        sh
    }
}

/// Gives `sh` a script, and returns what it prints, without the last line's end.
pub(crate) async fn run(mut sh: Command, script: &str) -> Result<String> {
    sh.args(["-ec", script]);
    let printed = tokio::task::spawn_blocking(move || system::output(&mut sh));
    Ok(printed.await??.trim_end().to_owned())
}

pub(crate) async fn until_printed(
    wanted: &str,
    once: impl AsyncFn() -> Result<String>,
) -> Result<String> {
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
