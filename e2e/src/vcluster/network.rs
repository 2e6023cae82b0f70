//! A network of this program's own. vcluster's ports are fixed, and it listens on every address.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::{Version, program, syncer_binary, tool};

/// The network namespace that the program was first started in.
const OUTER: &str = "POD_SYNCER_E2E_OUTER_NETWORK";
/// vcluster's pod address, from a range for examples. An Endpoints object refuses loopback.
pub(super) const POD_IP: &str = "192.0.2.1";

/// Starts this program over, with the same arguments, in a network that has only loopback. There,
/// it returns. Call it before any server is started.
///
/// Nothing can be downloaded from there, so it first fetches the programs of this run's versions.
pub async fn enter_private_network() -> Result<()> {
    if is_private()? {
        return Ok(());
    }
    for version in [Version::host(), Version::tenant()] {
        for name in ["kube-apiserver", "kubectl"] {
            program(name, version).await?;
        }
    }
    tokio::try_join!(tool("etcd"), tool("helm"))?;
    let script = format!(r#"ip link set lo up && ip address add {POD_IP}/32 dev lo && exec "$@""#);
    let error = Command::new("unshare")
        .arg("--net")
        .args((!rustix::process::geteuid().is_root()).then_some("--map-root-user"))
        .args(["sh", "-c", &script, "sh"])
        .arg(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(OUTER, fs::read_link("/proc/self/ns/net")?)
        .env("POD_SYNCER_BIN", syncer_binary()?)
        .exec();
    Err(error).context("cannot run unshare, which is in util-linux")
}

pub(super) fn ensure_private() -> Result<()> {
    ensure!(is_private()?, "call enter_private_network() first");
    Ok(())
}

fn is_private() -> Result<bool> {
    let network = fs::read_link("/proc/self/ns/net")?;
    Ok(env::var_os(OUTER).is_some_and(|outer| outer != network))
}
