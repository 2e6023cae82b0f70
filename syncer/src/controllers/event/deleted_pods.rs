//! Remembers the last few deleted virtual pods, since a kubelet's last events may arrive after the deletion.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    api::Key,
    cluster::pods::host_uid_in,
    object::{Object as Stored, marks},
};

const MOST_KEPT: usize = 64;
const KEPT_FOR: Duration = Duration::from_secs(30);

/// Holds the pods oldest first, each with the time of its deletion and its host pod's UID.
#[derive(Default)]
pub(super) struct DeletedPods(VecDeque<(Instant, Box<str>, Arc<Stored>)>);

impl DeletedPods {
    /// Adds the pod, and returns the pods that are dropped. A pod that had no host pod is dropped at once.
    pub fn add(&mut self, pod: &Arc<Stored>) -> Vec<Arc<Stored>> {
        let mark = (pod.definition.annotation(marks::MIRRORED)).unwrap_or_default();
        let Some(host_uid) = host_uid_in(&mark, &pod.uid).map(Box::from) else {
            return vec![pod.clone()];
        };
        self.0.push_back((Instant::now(), host_uid, pod.clone()));
        let expired = self.0.partition_point(|(at, ..)| at.elapsed() >= KEPT_FOR);
        let surplus = expired.max(self.0.len().saturating_sub(MOST_KEPT));
        self.0.drain(..surplus).map(|(.., pod)| pod).collect()
    }

    pub fn has(&self, pod: &Key) -> bool {
        self.0.iter().any(|(.., kept)| kept.key == *pod)
    }

    pub fn of_host_pod(&self, uid: &str) -> Option<&Arc<Stored>> {
        let mut recent = self.0.iter().filter(|(at, ..)| at.elapsed() < KEPT_FOR);
        let found = recent.find(|(_, host_uid, _)| **host_uid == *uid);
        found.map(|(.., pod)| pod)
    }
}
