//! The check that ends a scenario: by the audit logs, the syncer is quiet and sent nothing invalid.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::object::{name, path, text, uid};
use crate::{Request, Tenant};

/// How long the syncer gets to write what it should not.
const SILENCE: Duration = Duration::from_secs(2);
/// Work that was under way ends within a few rounds. A write at rest comes in each.
const ROUNDS: u32 = 8;

impl Tenant {
    /// Asserts that the syncer [is quiet](Self::is_quiet), and that none of its writes for this
    /// namespace got a 400 or a 422.
    pub async fn comes_to_rest(&self) {
        self.is_quiet().await;
        let mut invalid = self.writes();
        invalid.retain(|write| matches!(write.code, 400 | 422));
        assert!(
            invalid.is_empty(),
            "the syncer sent invalid writes:\n{}",
            lines(&invalid)
        );
    }

    /// Asserts that the syncer stops writing for this namespace, even when it is made to look at
    /// each pod again.
    pub async fn is_quiet(&self) {
        let mut recent = Vec::new();
        for round in 0..ROUNDS {
            let start = jiff::Timestamp::now();
            self.nudge_host_pods(round).await;
            tokio::time::sleep(SILENCE).await;
            recent = self.writes();
            recent.retain(|write| write.at >= start);
            if recent.is_empty() {
                return;
            }
        }
        panic!("the syncer still writes at rest:\n{}", lines(&recent));
    }

    /// Changes what the host owns, and the tenant does not see.
    async fn nudge_host_pods(&self, round: u32) {
        let changes = self.host_history().changes();
        let mut seen = HashSet::new();
        let latest = changes
            .iter()
            .rev()
            .filter(|change| seen.insert(uid(&change.object)));
        let patch = json!({"metadata": {"annotations": {"e2e/nudge": round.to_string()}}});
        let paths: Vec<_> = latest
            .filter(|change| !change.deleted)
            .map(|change| path(&change.object))
            .collect();
        for path in paths {
            if let Err(refusal) = self.host().try_patch(&path, &patch).await {
                // The pod may just have gone, or the scenario's admission policy may forbid edits.
                assert!(matches!(refusal.code, 403 | 404 | 422), "{refusal}");
            }
        }
    }

    /// The syncer's writes to both clusters, oldest first, but for its Lease. On the shared stage,
    /// only those to this namespace, its host pods and what they refer to.
    pub fn writes(&self) -> Vec<Request> {
        let mut writes = self.stage().writes();
        writes.retain(|write| write.resource != "leases");
        if self.stage().is_shared {
            let on_host = self.host_names();
            writes.retain(|write| {
                write.namespace == self.namespace() || on_host.contains(&write.name)
            });
        }
        writes
    }

    fn host_names(&self) -> HashSet<String> {
        let pods = self.history().changes();
        let mut names: HashSet<_> = pods
            .iter()
            .map(|change| self.host_name(name(&change.object)))
            .collect();
        for change in self.host_history().changes() {
            collect_names(&change.object["spec"], &mut names);
        }
        names
    }
}

fn collect_names(value: &Value, names: &mut HashSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_names(item, names)),
        Value::Object(fields) => {
            let found = ["name", "secretName"]
                .iter()
                .filter_map(|key| fields.get(*key));
            names.extend(found.map(|name| text(name).to_owned()));
            fields
                .values()
                .for_each(|field| collect_names(field, names));
        }
        _ => {}
    }
}

fn lines(requests: &[Request]) -> String {
    requests
        .iter()
        .take(20)
        .map(|request| format!("  {request}\n"))
        .collect()
}
