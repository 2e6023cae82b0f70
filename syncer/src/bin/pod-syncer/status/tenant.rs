//! Works out each tenant's state from what the host has.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::object::{Object, SUMMARY, SyncerFlags};

/// A pairing record's name is this and the virtual cluster's.
const RECORD_PREFIX: &str = "pod-syncer-";

/// The worst state comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    /// The syncer's workload has no ready pod, so its summary may be out of date.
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
    /// This is `None` if no workload on the host runs the syncer.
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

/// Returns the tenants with the worst first.
pub fn tenants(records: &[Object], workloads: &[Object]) -> Vec<Tenant> {
    let mut all = BTreeMap::<_, Found>::new();
    for record in records {
        if let Some(name) = record.metadata.name.strip_prefix(RECORD_PREFIX) {
            let summary = serde_json::from_str(record.annotation(SUMMARY).unwrap_or_default());
            let found = all.entry(format!("{}/{name}", record.metadata.namespace));
            found.or_default().summary = summary.unwrap_or_default();
        }
    }
    for workload in workloads {
        let containers = SyncerFlags::in_spec(&workload.spec["template"]["spec"]);
        for flags in containers.filter(|flags| !flags.is_on("dry-run")) {
            let Some((name, namespace)) = flags.tenant() else {
                continue;
            };
            let found = all.entry(format!("{namespace}/{name}")).or_default();
            let replicas = found.replicas.get_or_insert_default();
            replicas.ready += workload.status["readyReplicas"].as_u64().unwrap_or(0);
            replicas.wanted += workload.spec["replicas"].as_u64().unwrap_or(1);
            found.is_sidecar |= workload.label("app") == Some("vcluster");
        }
    }
    let mut tenants = Vec::from_iter(all.into_iter().map(|(tenant, found)| Tenant {
        tenant,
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
            let found = tenants(&records, &workloads);
            let found = Vec::from_iter(found.iter().map(|it| (&*it.tenant, it.state)));
            assert_eq!(found, [("team/vc", expected)], "{summary} {replicas:?}");
        }
    }
}
