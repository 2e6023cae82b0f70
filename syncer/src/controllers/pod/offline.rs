//! The pod plans, for an embedder who has no syncer.

use std::time::SystemTime;

use jiff::Timestamp;
use serde_json::Value;

use super::{Bare, Snapshot, edits, lifecycle};
use crate::{Action, Planner, object::address::Key, plan::Plan};

impl Planner {
    /// The writes that these two pods call for, most urgent first. Make the first, then plan again.
    ///
    /// `None` means that the server was asked and has no such pod. The planner takes it that the
    /// pod's node and mounts are in place, and that the host has no claims and no Services.
    pub fn plan(
        &self,
        virtual_pod: Option<&Value>,
        host_pod: Option<&Value>,
        now: SystemTime,
    ) -> Vec<Action> {
        let Some(key) = virtual_pod
            .map(Key::of)
            .or_else(|| self.names.stands_for(host_pod?))
        else {
            return Vec::new();
        };
        let now = Timestamp::try_from(now).unwrap_or(Timestamp::MAX);
        let snapshot = Snapshot {
            confirmed: true,
            ..Snapshot::new(self, &Bare, &key, virtual_pod, host_pod, now)
        };
        let mut plan = Plan::default();
        lifecycle::plan(&snapshot, &mut plan);
        edits::plan(&snapshot, &mut plan);
        plan.actions
    }
}
