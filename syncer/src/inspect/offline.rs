//! Offers the pod plans to an embedder who runs no syncer.

use std::time::SystemTime;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Action, Planner,
    api::{Key, Resource},
    controllers::pod::{ClusterState, Snapshot, edits, lifecycle},
    plan::Plan,
};

/// Describes two clusters that are empty, except for the host's service account.
struct WithAccount(String);

impl ClusterState for WithAccount {
    fn host_object(&self, resource: Resource, name: &str) -> Option<Value> {
        (resource == Resource::SERVICE_ACCOUNT && name == self.0).then(|| resource.named(name))
    }
}

impl Planner {
    /// Returns the writes that these two pods need, most urgent first. Make the first, then plan again.
    ///
    /// `None` means that the server was asked and has no such pod. The planner assumes that the pod's node,
    /// mounts and shared service account are in place, and that the host has no claims.
    ///
    /// It sees no Services, and so cannot wait for one. Before you create a pod that it has planned,
    /// set [`api_address`](crate::Options::api_address) and [`dns_address`](crate::Options::dns_address):
    /// without them the pod gets the host's API server and DNS.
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
        let mut planner = self.clone();
        planner.options.no_wait_for_api = true;
        planner.options.no_wait_for_dns = !self.options.wait_for_dns;
        let cluster = WithAccount(self.workload_service_account());
        let snapshot = Snapshot {
            confirmed: true,
            ..Snapshot::new(&planner, &cluster, &key, virtual_pod, host_pod, now)
        };
        let mut plan = Plan::default();
        lifecycle::plan(&snapshot, &mut plan);
        edits::plan(&snapshot, &mut plan);
        plan.actions
    }
}
