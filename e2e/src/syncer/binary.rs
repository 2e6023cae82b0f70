//! Finding the `pod-syncer` binary.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

/// `POD_SYNCER_BIN`, or else this workspace's binary, built once a run in this program's profile.
pub fn syncer_binary() -> Result<PathBuf> {
    static BINARY: LazyLock<Result<PathBuf>> =
        LazyLock::new(|| match env::var_os("POD_SYNCER_BIN") {
            Some(path) => Ok(std::path::absolute(path)?),
            None => built(&["build", "--bin"], "pod-syncer")
                .context("to use another pod-syncer, set POD_SYNCER_BIN"),
        });
    BINARY
        .as_ref()
        .cloned()
        .map_err(|error| anyhow!("{error:#}"))
}

/// One of the crate's examples.
pub fn example_binary(name: &str) -> Result<PathBuf> {
    built(&["build", "--example"], name)
}

/// Runs `cargo COMMAND TARGET` in this program's profile, and returns the target's executable.
pub(crate) fn built(command: &[&str], target: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    // With `--workspace` the dependencies have the features that they were built with for tests.
    cargo.args(command).args([
        target,
        "--workspace",
        "--message-format=json-render-diagnostics",
    ]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    // Cargo set these for this program. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().context("cannot run cargo")?;
    ensure!(
        output.status.success(),
        "cannot build {target}:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let mut about_it = messages
        .flatten()
        .filter(|message| message["target"]["name"] == target);
    let path = about_it.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    path.with_context(|| format!("cargo built no {target}"))
}
