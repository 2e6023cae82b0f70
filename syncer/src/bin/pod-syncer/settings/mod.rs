//! vcluster's settings that end with its pod and node syncers, and what takes their place.
//!
//! `doctor` prints each finding's change, and `migrate` makes it.

mod change;
mod config;
mod nodes;
mod pods;
mod rules;
mod store;
mod table;

use pod_syncer::{Options, Planner, PodSecurity};
use serde_json::{Value, json};

pub use self::{
    change::Change,
    config::{Config, NO_NODE, NODE_LABELS, POD_ANNOTATIONS, SWITCHED_POD},
    table::{STANDARD, defaults, not_text, unknown},
};
use crate::report::Finding;

/// What the flags ask for.
pub struct Setup<'a> {
    pub name: &'a str,
    pub host_namespace: &'a str,
    pub options: &'a Options,
    pub planner: Planner,
}

pub struct Settings<'a> {
    pub config: &'a Config,
    pub setup: &'a Setup<'a>,
    /// What the host namespace enforces.
    pub enforced: PodSecurity,
}

impl Settings<'_> {
    /// Who syncs pods and nodes now, and then each setting.
    pub fn check(&self) -> Vec<Finding> {
        [self.pod_syncer()]
            .into_iter()
            .chain(table::check(self))
            .collect()
    }

    pub fn check_each(&self) -> Vec<Finding> {
        table::check(self)
    }

    fn options(&self) -> &Options {
        self.setup.options
    }

    /// A plain pod's spec on the host, even if a pod so bare would be refused. A rule with a `when`
    /// that such a pod misses does not count.
    fn on_host(&self, spec: &Value) -> Value {
        let mut pod = json!({
            "metadata": {"namespace": "default", "name": "probe", "uid": "probe"},
            // With cluster DNS it might wait for the Service.
            "spec": {"dnsPolicy": "Default", "containers": [{"name": "probe", "image": "probe"}]},
        });
        json_patch::merge(&mut pod["spec"], spec);
        let preview = self.setup.planner.preview(&pod, None);
        preview
            .map(|mut preview| preview.host_pod["spec"].take())
            .unwrap_or_default()
    }

    fn pod_syncer(&self) -> Finding {
        let config = self.config;
        let syncs_no_node = config.is_set("sync.fromHost.nodes.enabled")
            && !config.is_set("sync.fromHost.nodes.selector.all")
            && config.is_switched();
        let fix = "Give vcluster the values that `pod-syncer migrate` writes.";
        if config.syncs_pods() {
            let detail = "it still syncs pods, so `run` holds all its writes";
            Finding::warn(
                "vcluster",
                detail,
                format!("Mend all that fails here first. {fix}"),
            )
        } else if !syncs_no_node || config.is_set("sync.fromHost.csiNodes.enabled") {
            Finding::fail(
                "vcluster",
                "it still makes and deletes nodes or CSINodes",
                fix,
            )
        } else {
            Finding::ok("vcluster", "it leaves pods and nodes to the syncer")
        }
    }
}

#[cfg(test)]
mod tests;
