//! Furnishing new namespaces, so that a node in them can change nothing of the machine's.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::cgroups::{self, Cgroup, Cgroups};
use super::{ADDRESS, SERVICE_RANGES, system};

/// The variable that carries [`Orders`] inside.
pub(super) const ORDERS: &str = "POD_SYNCER_E2E_REAL_NODE";

/// The node's own files. It is in memory, and goes with the mount namespace.
pub(super) const STATE: &str = "/run/pod-syncer-real-node";

/// A kubelet wants these, which are the whole machine's. It is shown files that say so.
const KERNEL_SETTINGS: [(&str, &str); 6] = [
    ("vm/overcommit_memory", "1"),
    ("vm/panic_on_oom", "0"),
    ("kernel/panic", "10"),
    ("kernel/panic_on_oops", "1"),
    ("kernel/keys/root_maxkeys", "1000000"),
    ("kernel/keys/root_maxbytes", "25000000"),
];

#[derive(Serialize, Deserialize)]
struct Orders {
    /// The namespaces that must have been left.
    outside: Vec<PathBuf>,
    cgroups: Vec<Cgroup>,
    /// The one folder of the machine's that is written to. Inside it is `/var/log`.
    logs: PathBuf,
}

pub(super) fn orders(cgroups: &Cgroups, logs: &Path) -> Result<String> {
    Ok(serde_json::to_string(&Orders {
        outside: namespaces()?,
        cgroups: cgroups.each.clone(),
        logs: logs.into(),
    })?)
}

fn namespaces() -> Result<Vec<PathBuf>> {
    let identity = |kind| Ok(fs::read_link(format!("/proc/self/ns/{kind}"))?);
    ["mnt", "net", "pid"].into_iter().map(identity).collect()
}

/// An error unless this process is in furnished namespaces.
pub(crate) fn check() -> Result<()> {
    ensure!(
        Path::new(STATE).exists(),
        "these scenarios need root and namespaces of their own: run `cargo real-node`"
    );
    Ok(())
}

/// The first process of the new namespaces: furnishes them, and becomes an init that runs `command`.
/// It returns only if that fails.
pub fn furnish_and_exec(command: &[OsString]) -> Result<std::convert::Infallible> {
    let orders = env::var(ORDERS).context("only `cargo real-node` runs this")?;
    let orders: Orders = serde_json::from_str(&orders)?;
    let inside = namespaces()?;
    ensure!(
        orders.outside.iter().all(|each| !inside.contains(each)),
        "this is still in the machine's own namespaces"
    );
    orders.cgroups.iter().try_for_each(Cgroup::join)?;
    cover_files(&orders.logs)?;
    cover_kernel_settings()?;
    cover_sys(&orders.cgroups)?;
    mount("-o remount,bind,ro /")?;
    raise_network()?;
    // containerd's shims are orphans, which only an init reaps.
    let error = Command::new(system::locate("unshare")?)
        .arg("--cgroup")
        .arg(system::locate("tini-static")?)
        .arg("--")
        .args(command)
        .env("TMPDIR", STATE)
        .exec();
    Err(error).context("cannot run unshare")
}

fn cover_files(logs: &Path) -> Result<()> {
    let bind = &mut system::words("mount --no-mtab --bind");
    system::output(bind.arg(logs).arg("/var/log"))?;
    mount("-t tmpfs -o mode=755 tmpfs /run")?;
    mount("-t tmpfs -o mode=755 tmpfs /var/lib")?;
    fs::create_dir_all(format!("{STATE}/tmp/changes"))?;
    fs::create_dir(format!("{STATE}/tmp/work"))?;
    // A tenant's log folders are made here, and a user's files must still be seen.
    mount(&format!(
        "--make-shared -t overlay -o lowerdir=/tmp,upperdir={STATE}/tmp/changes,workdir={STATE}/tmp/work overlay /tmp"
    ))
}

/// Only those under `net` belong to a namespace, so only those stay writable.
fn cover_kernel_settings() -> Result<()> {
    mount("--bind /proc/sys /proc/sys")?;
    mount("--bind /proc/sys/net /proc/sys/net")?;
    mount("-o remount,bind,ro /proc/sys")?;
    for (setting, value) in KERNEL_SETTINGS {
        let file = format!("{STATE}/{}", setting.replace('/', "."));
        fs::write(&file, value)?;
        mount(&format!("--bind {file} /proc/sys/{setting}"))?;
    }
    Ok(())
}

/// A new `/sys` shows this network's devices, and the node's cgroups as the roots.
fn cover_sys(cgroups: &[Cgroup]) -> Result<()> {
    system::output(&mut system::words("umount --no-mtab --lazy /sys"))?;
    mount("-t sysfs -o ro sysfs /sys")?;
    let root = Path::new(cgroups::ROOT);
    if cgroups.iter().all(|cgroup| cgroup.mount != root) {
        mount(&format!("-t tmpfs -o mode=755 tmpfs {}", cgroups::ROOT))?;
    }
    for cgroup in cgroups {
        fs::create_dir_all(&cgroup.mount)?;
        let kind = match cgroup.controllers.as_str() {
            "" => "cgroup2".into(),
            controllers => format!("cgroup -o {controllers}"),
        };
        let mount = format!("unshare --cgroup mount --no-mtab -t {kind} cgroup");
        system::output(system::words(&mount).arg(&cgroup.mount))?;
    }
    Ok(())
}

/// No link leads out of this network.
fn raise_network() -> Result<()> {
    let address = format!("ip address add {ADDRESS}/32 dev lo");
    // With no route, a connection to a Service fails before kube-proxy's rules see it.
    let services = format!("ip route add {} dev lo src {ADDRESS}", SERVICE_RANGES[0]);
    for line in ["ip link set lo up", &address, &services] {
        system::output(&mut system::words(line))?;
    }
    Ok(())
}

fn mount(arguments: &str) -> Result<()> {
    system::output(&mut system::words(&format!("mount --no-mtab {arguments}"))).map(drop)
}
