//! This module keeps one syncer running, or two with leader election. A process that ends is
//! replaced.

use tokio::sync::mpsc;

use crate::{
    process::{Output, Pid, Process},
    schedule::Setting,
};

pub(crate) struct Replicas {
    /// These are the running processes, oldest first.
    pub running: Vec<Process>,
    pub output: mpsc::UnboundedReceiver<Output>,
    sender: mpsc::UnboundedSender<Output>,
    setting: Setting,
    started: Pid,
}

impl Replicas {
    pub fn new(setting: Setting) -> Self {
        let (sender, output) = mpsc::unbounded_channel();
        Self {
            running: Vec::new(),
            output,
            sender,
            setting,
            started: 0,
        }
    }

    /// Starts one process, if there are too few.
    pub fn start_missing(&mut self) -> Option<Pid> {
        if self.running.len() > usize::from(self.setting.leader_elect) {
            return None;
        }
        let pid = self.started;
        self.started += 1;
        self.running
            .push(Process::start(pid, self.setting, self.sender.clone()));
        Some(pid)
    }

    /// Kills a process, and returns whether it was running.
    pub fn kill(&mut self, pid: Pid) -> bool {
        self.running
            .extract_if(.., |process| process.pid == pid)
            .count()
            > 0
    }

    /// Returns the leader or the standby. While no running process holds the Lease, the oldest
    /// counts as the leader.
    pub fn get(&mut self, leader: bool, holder: Option<Pid>) -> Option<&mut Process> {
        let leads = self
            .running
            .iter()
            .position(|process| Some(process.pid) == holder)
            .unwrap_or(0);
        self.running.get_mut(if leader { leads } else { 1 - leads })
    }
}
