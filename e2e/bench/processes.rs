//! This module finds the processes that work for a pod: the syncer, and each cluster's servers.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use e2e::{ControlPlane, PATIENCE};

use crate::usage::Usage;

pub const SYNCER: &str = "Syncer";
/// Each pair is a server's program, and its name in a table.
const SERVERS: [(&str, &str); 3] = [
    ("kube-apiserver", "API server"),
    ("etcd", "etcd"),
    ("kube-controller-manager", "controller manager"),
];
/// A server is never wholly idle. It counts as at rest if it uses this many ms of CPU in a second.
const AT_REST: f64 = 80.0;

#[derive(Default)]
pub struct Processes(Vec<(String, Usage)>);

impl Processes {
    pub fn syncer(usage: Usage) -> Self {
        Self(vec![(SYNCER.into(), usage)])
    }

    pub fn and_plane(self, side: &str, plane: &ControlPlane) -> Result<Self> {
        self.and_servers(side, |program| Some(plane.server(program)?.id()))
    }

    /// Adds the servers that the process `parent` has started, as vcluster starts its own.
    pub fn and_children(self, side: &str, parent: u32) -> Result<Self> {
        let mut children = Vec::new();
        // The kernel lists a child under the thread that started it.
        for thread in fs::read_dir(format!("/proc/{parent}/task"))? {
            let pids = fs::read_to_string(thread?.path().join("children")).unwrap_or_default();
            children.extend(pids.split_whitespace().flat_map(str::parse::<u32>));
        }
        self.and_servers(side, |program| {
            let runs_it = |pid: &u32| {
                fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|path| path.ends_with(program))
            };
            children.iter().copied().find(runs_it)
        })
    }

    fn and_servers(mut self, side: &str, pid_of: impl Fn(&str) -> Option<u32>) -> Result<Self> {
        for (program, name) in SERVERS {
            let pid = pid_of(program).with_context(|| format!("{side} {name} is not running"))?;
            self.0.push((format!("{side} {name}"), Usage::of_pid(pid)));
        }
        Ok(self)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// Returns each process's CPU time so far, in the order of [`names`](Self::names).
    pub fn cpu_ms(&self) -> Result<Vec<f64>> {
        self.0.iter().map(|(_, usage)| usage.cpu_ms()).collect()
    }

    /// Waits for a second in which every process is at rest.
    pub async fn settle(&self) -> Result<()> {
        let start = Instant::now();
        loop {
            let before = self.cpu_ms()?;
            tokio::time::sleep(Duration::from_secs(1)).await;
            let mut readings = self.names().zip(self.cpu_ms()?).zip(before);
            let Some(((busy, _), _)) = readings.find(|((_, now), before)| now - before > AT_REST)
            else {
                return Ok(());
            };
            ensure!(start.elapsed() < PATIENCE, "{busy} does not come to rest");
        }
    }
}
