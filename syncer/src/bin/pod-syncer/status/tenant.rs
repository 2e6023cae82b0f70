//! Works out each tenant's state from what the host has.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::{Object, SUMMARY, SyncerFlags};

/// The name of a pairing record, and that of a Lease, is this and the virtual cluster's.
const RECORD_PREFIX: &str = "pod-syncer-";

/// The worst state comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    /// No replica of the syncer is ready, so its summary may be out of date.
    Down,
    Held,
    /// A check fails that holds nothing, or the rule files do not load.
    Degraded,
    Waiting,
    /// The syncer runs but has written no summary, since it is of an older release or has never paired.
    Unknown,
    /// The syncer's workload is scaled to zero.
    Stopped,
    Ok,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    /// This is `HOST_NAMESPACE/NAME`, as in the metrics.
    pub tenant: String,
    pub state: State,
    pub mode: &'static str,
    /// This is `None` if the host has neither a workload nor a Lease of the syncer's.
    pub replicas: Option<Replicas>,
    #[serde(flatten)]
    pub summary: Summary,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Replicas {
    pub ready: u64,
    pub wanted: u64,
}

/// A syncer of any release wrote this, so each field may be missing.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Summary {
    pub version: Option<String>,
    #[serde(skip_serializing)]
    syncs_services: bool,
    #[serde(skip_serializing)]
    leader_elect: bool,
    pub rules: Option<String>,
    pub rules_load_failed: bool,
    pub held: Vec<String>,
    pub failing: Vec<String>,
    pub waiting: Vec<Waiting>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Waiting {
    pub kind: String,
    pub reason: String,
    pub count: u32,
    pub since: Timestamp,
}

#[derive(Default)]
struct Found {
    summary: Summary,
    replicas: Option<Replicas>,
    is_sidecar: bool,
}

/// Holds what is known of each tenant, by its host namespace and its name.
pub struct Fleet(BTreeMap<(String, String), Found>);

impl Fleet {
    pub fn new(records: &[Object], workloads: &[Object]) -> Self {
        let mut all = BTreeMap::<_, Found>::new();
        for record in records {
            if let Some(name) = record.metadata.name.strip_prefix(RECORD_PREFIX) {
                let summary = serde_json::from_str(record.annotation(SUMMARY).unwrap_or_default());
                let found = all.entry((record.metadata.namespace.clone(), name.into()));
                found.or_default().summary = summary.unwrap_or_default();
            }
        }
        for workload in workloads {
            let containers = SyncerFlags::in_spec(&workload.spec["template"]["spec"]);
            for flags in containers.filter(|flags| !flags.is_on("dry-run")) {
                let Some((name, namespace)) = flags.tenant() else {
                    continue;
                };
                let found = all.entry((namespace.into(), name.into())).or_default();
                let replicas = found.replicas.get_or_insert_default();
                replicas.ready += workload.status["readyReplicas"].as_u64().unwrap_or(0);
                replicas.wanted += workload.spec["replicas"].as_u64().unwrap_or(1);
                found.is_sidecar |= workload.label("app") == Some("vcluster");
            }
        }
        Self(all)
    }

    /// Yields the syncers that have no workload here, because they run elsewhere or it was deleted, but that take
    /// a Lease. Each comes with the Lease's namespace and name, and the place for what the Lease shows.
    pub fn known_by_lease(
        &mut self,
    ) -> impl Iterator<Item = (&str, String, &mut Option<Replicas>)> {
        let all = self.0.iter_mut();
        all.filter(|(_, found)| found.replicas.is_none() && found.summary.leader_elect)
            .map(|((namespace, name), found)| {
                (
                    &**namespace,
                    format!("{RECORD_PREFIX}{name}"),
                    &mut found.replicas,
                )
            })
    }

    pub fn worst_first(self) -> Vec<Tenant> {
        let mut tenants =
            Vec::from_iter(self.0.into_iter().map(|((namespace, name), found)| Tenant {
                tenant: format!("{namespace}/{name}"),
                state: found.state(),
                mode: match (found.is_sidecar, found.summary.syncs_services) {
                    (true, _) => "sidecar",
                    (false, true) => "whole-cluster",
                    (false, false) => "standalone",
                },
                replicas: found.replicas,
                summary: found.summary,
            }));
        tenants.sort_by_key(|it| (it.state, std::cmp::Reverse(it.summary.waiting_pods())));
        tenants
    }
}

impl Replicas {
    /// A Lease shows only the leader. This machine's clock may be ahead of the host's, which a minute allows for.
    pub fn of_lease(lease: Option<&Object>, now: Timestamp) -> Self {
        let end = lease.and_then(Object::held_until);
        let is_held = end.is_some_and(|end| now.duration_since(end).as_secs() < 60);
        Self {
            ready: is_held.into(),
            wanted: 1,
        }
    }
}

impl Found {
    fn state(&self) -> State {
        let summary = &self.summary;
        let is_degraded = summary.rules_load_failed || !summary.failing.is_empty();
        // A failing check also fails a readiness probe, and says more than `Down` does.
        let explains_unready = !summary.held.is_empty() || !summary.failing.is_empty();
        match self.replicas {
            Some(Replicas { wanted: 0, .. }) => State::Stopped,
            Some(Replicas { ready: 0, .. }) if !explains_unready => State::Down,
            _ if !summary.held.is_empty() => State::Held,
            _ if is_degraded => State::Degraded,
            _ if !summary.waiting.is_empty() => State::Waiting,
            _ if summary.version.is_none() => State::Unknown,
            _ => State::Ok,
        }
    }
}

impl Summary {
    pub fn waiting_pods(&self) -> u64 {
        let pods = self.waiting.iter().filter(|it| it.kind == "Pod");
        pods.map(|it| u64::from(it.count)).sum()
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub fn record(name: &str, summary: &Value) -> Object {
        let metadata = json!({"namespace": "team", "name": format!("pod-syncer-{name}"), "annotations": {SUMMARY: summary.to_string()}});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    pub fn workload(app: &str, name: &str, [ready, wanted]: [u64; 2]) -> Object {
        let syncer = json!({"args": ["run", "--name", name, "--host-namespace=team"]});
        serde_json::from_value(json!({
            "metadata": {"labels": {"app": app}},
            "spec": {"replicas": wanted, "template": {"spec": {"containers": [{"name": "other"}, syncer]}}},
            "status": {"readyReplicas": ready},
        }))
        .unwrap()
    }

    #[test]
    fn a_tenants_state_is_its_worst_trouble() {
        let waiting = json!([{"kind": "Service", "count": 1}]);
        for (summary, replicas, expected) in [
            (
                json!({"version": "1", "fromALaterRelease": 1}),
                Some([1, 2]),
                State::Ok,
            ),
            (json!({"version": "1"}), None, State::Ok),
            (json!({"version": "1"}), Some([0, 1]), State::Down),
            (
                json!({"version": "1", "waiting": waiting}),
                Some([0, 1]),
                State::Down,
            ),
            (
                json!({"version": "1", "waiting": waiting}),
                Some([0, 0]),
                State::Stopped,
            ),
            (
                json!({"version": "1", "waiting": waiting}),
                Some([1, 1]),
                State::Waiting,
            ),
            (
                json!({"held": ["pairing"], "waiting": waiting}),
                Some([0, 1]),
                State::Held,
            ),
            (json!({"failing": ["host"]}), Some([0, 1]), State::Degraded),
            (json!({"rulesLoadFailed": true}), None, State::Degraded),
            (json!("not a summary"), Some([1, 1]), State::Unknown),
            (Value::Null, Some([1, 1]), State::Unknown),
            (Value::Null, Some([0, 1]), State::Down),
        ] {
            let records = Vec::from_iter((!summary.is_null()).then(|| record("vc", &summary)));
            let workloads = Vec::from_iter(replicas.map(|it| workload("", "vc", it)));
            let found = Fleet::new(&records, &workloads).worst_first();
            let found = Vec::from_iter(found.iter().map(|it| (&*it.tenant, it.state)));
            assert_eq!(found, [("team/vc", expected)], "{summary} {replicas:?}");
        }
    }
}
