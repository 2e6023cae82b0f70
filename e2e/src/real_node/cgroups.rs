//! A cgroup of the node's own in each hierarchy, which it takes for the root.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::system;

pub(super) const ROOT: &str = "/sys/fs/cgroup";

/// What a kubelet insists on.
const CONTROLLERS: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

/// Waits for the end of a pipe that only its parent holds, so it also follows a SIGKILL. A cgroup
/// cannot go until its processes have.
const SWEEP: &str = r#"read -r _; for _ in $(seq 600); do
    find "$@" -depth -type d -delete; left=; for each; do [ -e "$each" ] && left=1; done
    [ "$left" ] || break; sleep 0.1
done"#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cgroup {
    /// Where its hierarchy is mounted.
    pub mount: PathBuf,
    /// The controllers of a version 1 hierarchy, as mount options. Empty for version 2.
    pub controllers: String,
    pub path: PathBuf,
}

pub(crate) struct Cgroups {
    pub each: Vec<Cgroup>,
    sweeper: Child,
}

impl Cgroups {
    /// Makes them under this process's own, so that the limits on it hold for the node too.
    pub fn create() -> Result<Self> {
        Self::in_hierarchies("real-node", |_| true)
    }

    /// Likewise, but only in the hierarchy that accounts for memory.
    pub fn for_memory() -> Result<Self> {
        let has_memory = |cgroup: &Cgroup| cgroup.has("memory") || cgroup.is_only_hierarchy();
        Self::in_hierarchies("memory", has_memory)
    }

    fn in_hierarchies(purpose: &str, wanted: impl Fn(&Cgroup) -> bool) -> Result<Self> {
        let name = format!("pod-syncer-{purpose}-{:08x}", fastrand::u32(..));
        let mut each = memberships(
            &fs::read_to_string("/proc/self/cgroup")?,
            &fs::read_to_string("/proc/self/mounts")?,
        );
        each.retain(wanted);
        ensure!(!each.is_empty(), "no such cgroup hierarchy is mounted");
        for cgroup in &mut each {
            cgroup.path = cgroup.parent_for_node()?.join(&name);
        }
        let sweeper = system::command("sh")
            .args(["-c", SWEEP, "sh"])
            .args(each.iter().map(|cgroup| &cgroup.path))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Ctrl-C must not reach it.
            .process_group(0)
            .spawn()?;
        for cgroup in &each {
            let made = cgroup.make();
            made.with_context(|| format!("cannot make the cgroup {}", cgroup.path.display()))?;
        }
        Ok(Self { each, sweeper })
    }

    pub fn remove(mut self) -> Result<()> {
        // This closes the pipe.
        self.sweeper.wait()?;
        for Cgroup { path, .. } in &self.each {
            ensure!(!path.exists(), "cannot remove {}", path.display());
        }
        Ok(())
    }
}

impl Cgroup {
    fn has(&self, controller: &str) -> bool {
        self.controllers.split(',').any(|each| each == controller)
    }

    /// Whether the machine has version 2 alone.
    pub fn is_only_hierarchy(&self) -> bool {
        self.mount == Path::new(ROOT)
    }

    /// In version 2 a cgroup with processes gives its children no controllers.
    fn parent_for_node(&self) -> Result<&Path> {
        if !self.is_only_hierarchy() {
            return Ok(&self.path);
        }
        let delegates = |path: &&Path| {
            let given = fs::read_to_string(path.join("cgroup.subtree_control")).unwrap_or_default();
            let given: Vec<_> = given.split_whitespace().collect();
            CONTROLLERS.iter().all(|each| given.contains(each))
        };
        let found = self.path.ancestors().find(delegates);
        found.with_context(|| {
            format!("no cgroup above this process has {CONTROLLERS:?} in cgroup.subtree_control")
        })
    }

    fn make(&self) -> Result<()> {
        fs::create_dir(&self.path)?;
        if self.has("cpuset") {
            // A new one has no processors, and so takes no process.
            for file in ["cpuset.cpus", "cpuset.mems"] {
                let inherited = fs::read(self.path.with_file_name(file))?;
                fs::write(self.path.join(file), inherited)?;
            }
        }
        if self.has("cpu") {
            // A dozen servers would otherwise get the share of one process on a busy machine.
            fs::write(self.path.join("cpu.shares"), "4096")?;
        }
        Ok(())
    }

    /// Moves this process in.
    pub fn join(&self) -> Result<()> {
        let joined = fs::write(self.path.join("cgroup.procs"), "0");
        joined.with_context(|| format!("cannot join the cgroup {}", self.path.display()))
    }
}

/// Inside the namespaces, on version 2: empties the root, which may then have children with
/// controllers.
pub(super) fn delegate() -> Result<()> {
    let root = Path::new(ROOT);
    let Ok(controllers) = fs::read_to_string(root.join("cgroup.controllers")) else {
        return Ok(());
    };
    fs::create_dir(root.join("servers"))?;
    for process in fs::read_to_string(root.join("cgroup.procs"))?.lines() {
        fs::write(root.join("servers/cgroup.procs"), process)?;
    }
    for name in controllers.split_whitespace() {
        fs::write(root.join("cgroup.subtree_control"), format!("+{name}"))?;
    }
    Ok(())
}

/// A process's cgroup in each mounted hierarchy, from its `cgroup` and `mounts` files.
fn memberships(cgroups: &str, mounts: &str) -> Vec<Cgroup> {
    let membership = |line: &str| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let mount = mounts.lines().find_map(|mount| {
            let fields: Vec<_> = mount.split(' ').collect();
            let [_, place, kind, options, ..] = fields[..] else {
                return None;
            };
            let is_its = match controllers {
                "" => kind == "cgroup2",
                _ => {
                    kind == "cgroup" && format!("{options},").contains(&format!(",{controllers},"))
                }
            };
            (is_its && place.starts_with(ROOT)).then(|| PathBuf::from(place))
        })?;
        Some(Cgroup {
            path: mount.join(path.trim_start_matches('/')),
            controllers: controllers.into(),
            mount,
        })
    };
    cgroups.lines().filter_map(membership).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mounted_hierarchy_is_found() {
        let mounts = "cgroup /sys/fs/cgroup/cpuset cgroup rw,relatime,cpuset 0 0\n\
            cgroup /sys/fs/cgroup/cpu cgroup rw,relatime,cpu 0 0\n\
            cgroup2 /sys/fs/cgroup/unified cgroup2 rw,relatime 0 0\n";

        let found = memberships("2:rdma:/\n1:cpu:/a/b\n0::/c\n", mounts);

        let paths: Vec<_> = found.iter().map(|each| each.path.as_path()).collect();
        let expected = ["/sys/fs/cgroup/cpu/a/b", "/sys/fs/cgroup/unified/c"];
        assert_eq!(paths, expected.map(Path::new));
    }
}
