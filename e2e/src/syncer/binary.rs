//! Finding the `pod-syncer` binary.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;

/// What the Dockerfile gives `cargo rustc`, after the profile.
pub(crate) const AS_SHIPPED: &str =
    "--locked --package pod-syncer --bin pod-syncer -- -C target-feature=+crt-static";

/// `POD_SYNCER_BIN`, or else this workspace's binary, built once a run in this program's profile.
pub fn syncer_binary() -> Result<PathBuf> {
    static BINARY: LazyLock<Result<PathBuf>> =
        LazyLock::new(|| unless_named(|| built(&["build", "--bin"], "pod-syncer")));
    BINARY
        .as_ref()
        .cloned()
        .map_err(|error| anyhow!("{error:#}"))
}

/// `POD_SYNCER_BIN`, or else a binary in that profile that is built as the image's is: linked
/// statically, and without the features that the harness adds to its dependencies.
pub fn shipped_binary(profile: &str) -> Result<PathBuf> {
    unless_named(|| {
        let mut cargo = cargo("rustc");
        cargo
            .args(["--profile", profile])
            .args(AS_SHIPPED.split(' '));
        executable(&mut cargo, "pod-syncer")
    })
}

/// One of the crate's examples.
pub fn example_binary(name: &str) -> Result<PathBuf> {
    built(&["build", "--example"], name)
}

fn unless_named(build: impl FnOnce() -> Result<PathBuf>) -> Result<PathBuf> {
    match env::var_os("POD_SYNCER_BIN") {
        Some(path) => Ok(std::path::absolute(path)?),
        None => build().context("to use another pod-syncer, set POD_SYNCER_BIN"),
    }
}

/// Runs `cargo COMMAND TARGET` in this program's profile, and returns the target's executable.
pub(crate) fn built(command: &[&str], target: &str) -> Result<PathBuf> {
    let mut cargo = cargo(command[0]);
    // With `--workspace`, most dependencies have the features that they were built with already.
    cargo.args(&command[1..]).args([target, "--workspace"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    executable(&mut cargo, target)
}

fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args([subcommand, "--message-format=json-render-diagnostics"]);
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
    cargo
}

fn executable(cargo: &mut Command, target: &str) -> Result<PathBuf> {
    // A first build takes minutes, so the user must see cargo's progress.
    cargo.stderr(Stdio::inherit());
    let output = cargo.output().context("cannot run cargo")?;
    ensure!(
        output.status.success(),
        "cannot build {target}; cargo has said why above"
    );
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let mut about_it = messages
        .flatten()
        .filter(|message| message["target"]["name"] == target);
    let path = about_it.find_map(|message| message["executable"].as_str().map(PathBuf::from));
    path.with_context(|| format!("cargo built no {target}"))
}
