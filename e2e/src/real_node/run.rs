//! The part of `cargo real-node` that stays outside the namespaces.

use std::env;
use std::ffi::OsStr;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::cgroups::Cgroups;
use super::{isolation, system};
use crate::servers::die_with_parent;
use crate::syncer::built;
use crate::{Version, program, scratch_dir, shipped_binary, tool};

/// Runs a test program of scenarios on the real node. `arguments` go to the test harness.
pub async fn run(test: &str, arguments: &[String]) -> Result<ExitCode> {
    let scenarios = built(&["test", "--no-run", "--test"], test)?;
    run_inside(&scenarios, arguments).await
}

/// Runs a program in private namespaces, where it may bring the real node up.
///
/// The namespaces' first process dies with this one, and the kernel then ends all that is in them.
pub async fn run_inside(program: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<ExitCode> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "a real kubelet needs root: put `sudo -E env \"PATH=$PATH\"` before the command"
    );
    system::check_installed()?;
    fetch_programs().await?;
    let syncer = shipped_binary("dev")?;

    let logs = scratch_dir("pod-syncer-real-node")?;
    let cgroups = Cgroups::create()?;
    let mut unshare = std::process::Command::new(system::locate("unshare")?);
    unshare
        .args("--net --mount --uts --ipc --pid --mount-proc --kill-child".split(' '))
        .arg(env::current_exe()?)
        .args(["furnish-real-node", "--"])
        .arg(program)
        .args(arguments)
        .env(isolation::ORDERS, isolation::orders(&cgroups, logs.path())?)
        .env("POD_SYNCER_BIN", syncer);
    die_with_parent(&mut unshare);
    let status = unshare.status().context("cannot run unshare")?;
    cgroups.remove()?;

    if status.success() {
        return Ok(ExitCode::SUCCESS);
    }
    let kept = env::temp_dir().join(logs.path().file_name().unwrap_or_default());
    std::fs::rename(logs, &kept)?;
    eprintln!("The node's and its pods' logs are in {}", kept.display());
    Ok(ExitCode::FAILURE)
}

/// Nothing can be fetched from inside.
async fn fetch_programs() -> Result<()> {
    for name in ["etcd", "helm", "coredns"] {
        tool(name).await?;
    }
    for name in ["kube-apiserver", "kubelet", "kubectl"] {
        program(name, Version::host()).await?;
    }
    program("kube-apiserver", Version::tenant()).await.map(drop)
}
