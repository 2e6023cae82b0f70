//! A container's memory limit, for a process that runs in none.

use std::fs;

use anyhow::{Context, Result};

use crate::Process;
use crate::real_node::cgroups::Cgroups;

/// A cgroup under this process's own, in which the kernel kills what takes too much.
pub struct MemoryLimit(Cgroups);

impl MemoryLimit {
    /// It usually needs root.
    pub fn of_mib(mib: u64) -> Result<Self> {
        let limit = Self(Cgroups::for_memory()?);
        let (cgroup, bytes) = (&limit.0.each[0], mib << 20);
        let (memory, swap, most_swap) = if cgroup.is_only_hierarchy() {
            ("memory.max", "memory.swap.max", 0)
        } else {
            (
                "memory.limit_in_bytes",
                "memory.memsw.limit_in_bytes",
                bytes,
            )
        };
        limit.set(memory, bytes)?;
        // A kernel that does not account for swap lacks the file.
        if cgroup.path.join(swap).exists() {
            limit.set(swap, most_swap)?;
        }
        Ok(limit)
    }

    pub(super) fn admit(&self, process: &Process) -> Result<()> {
        self.set("cgroup.procs", process.id().into())
    }

    fn set(&self, file: &str, value: u64) -> Result<()> {
        let path = self.0.each[0].path.join(file);
        let written = fs::write(&path, value.to_string());
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}
