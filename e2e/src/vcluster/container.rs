//! What stands in for vcluster's container: its files, in mount and process namespaces of its own.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::network::POD_IP;
use crate::{Process, Version, eventually, program, scratch_dir, tool};

/// vcluster runs `kine` and expects etcd's protocol on a socket, which etcd itself can serve.
pub(crate) const KINE: &str = "#!/bin/sh
cd /data && rm -f kine.sock:0 && ln -sf kine.sock:0 kine.sock
exec /binaries/etcd --data-dir=store --unsafe-no-fsync --logger=zap --log-level=warn \\
    --listen-client-urls=unix://kine.sock:0 --advertise-client-urls=unix://kine.sock:0 \\
    --experimental-watch-progress-notify-interval=1s
";

/// Each pair of arguments is a path to bind, and its place under the working directory.
const ENTER: &str = r#"set -e
while [ $# -gt 0 ]; do mount --rbind "$1" "$2"; shift 2; done
mount -t proc proc proc
exec chroot . /binaries/vcluster start --config=/config.yaml"#;

/// A root folder that lasts through restarts.
pub(super) struct Container {
    binds: Vec<PathBuf>,
    root: TempDir,
}

impl Container {
    pub async fn new(vcluster: PathBuf, version: Version) -> Result<Self> {
        let root = scratch_dir("vcluster")?;
        let at = |path: &str| root.path().join(path);
        for folder in ["binaries", "data", "manifests", "proc", "tmp"] {
            fs::create_dir(at(folder))?;
        }
        let mut binds = Vec::new();
        for folder in ["bin", "dev", "lib", "lib64", "usr"] {
            let outside = Path::new("/").join(folder);
            if let Ok(target) = fs::read_link(&outside) {
                symlink(target, at(folder))?;
            } else if outside.exists() {
                fs::create_dir(at(folder))?;
                binds.extend([outside, folder.into()]);
            }
        }
        let mut programs = vec![("vcluster", vcluster), ("etcd", tool("etcd").await?)];
        for name in [
            "kube-apiserver",
            "kube-controller-manager",
            "kube-scheduler",
        ] {
            programs.push((name, program(name, version).await?));
        }
        for (name, path) in programs {
            let inside = format!("binaries/{name}");
            fs::write(at(&inside), "")?;
            binds.extend([path, inside.into()]);
        }
        fs::create_dir(at("etc"))?;
        fs::write(at("etc/hosts"), "127.0.0.1 localhost\n")?;
        fs::write(at("binaries/kine"), KINE)?;
        fs::set_permissions(at("binaries/kine"), fs::Permissions::from_mode(0o755))?;
        Ok(Self { binds, root })
    }

    /// Where one of its files is, seen from outside.
    pub fn file(&self, path: &str) -> PathBuf {
        self.root.path().join(path)
    }

    pub async fn start(&self, env: &[(&str, String)]) -> Result<Running> {
        let mut command = Command::new("unshare");
        command
            .args(["--mount", "--pid", "--kill-child", "sh", "-c", ENTER, "sh"])
            .args(&self.binds)
            .current_dir(self.root.path())
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .env("HOME", "/tmp")
            .env("KUBECONFIG", "/host.kubeconfig")
            .env("POD_IP", POD_IP)
            .envs(env.iter().cloned());
        let log = self.file("vcluster.log");
        fs::write(&log, "")?;
        let unshare = Process::spawn(command, &log)?;
        let children = format!("/proc/{0}/task/{0}/children", unshare.id());
        let pid = eventually("unshare has forked", async || match unshare.check_alive() {
            Ok(()) => fs::read_to_string(&children)
                .ok()?
                .trim()
                .parse()
                .ok()
                .map(Ok),
            Err(error) => Some(Err(error)),
        });
        let pid = pid.await.context("vcluster")?;
        Ok(Running { unshare, pid })
    }
}

/// vcluster and the servers that it started. Dropping it ends them all.
pub(super) struct Running {
    pub unshare: Process,
    pub pid: u32,
}

impl Drop for Running {
    fn drop(&mut self) {
        // The first process of a namespace ends after all others, and only then are their ports free.
        self.unshare.kill();
        let stat = format!("/proc/{}/stat", self.pid);
        let has_ended = |stat: String| {
            let fields: Vec<_> = stat.rsplit(") ").next().unwrap_or("").split(' ').collect();
            let (state, threads) = (fields[0], fields.get(17));
            state == "Z" && threads == Some(&"1")
        };
        while !fs::read_to_string(&stat).map_or(true, has_ended) {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    }
}
