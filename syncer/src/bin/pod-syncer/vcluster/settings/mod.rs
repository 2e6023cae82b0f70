//! Some of vcluster's settings lose their effect when its pod and node syncers are switched off. This
//! module checks that a flag or a rule replaces each of them.
//!
//! `doctor` prints the change that each finding asks for, and `migrate` applies it.

mod change;
pub mod devices;
mod kinds;
mod nodes;
mod pods;
mod rules;
mod store;
mod table;

use pod_syncer::{Options, Planner, PodSecurity};
use serde_json::{Value, json};

pub use self::{
    change::Change,
    table::{STANDARD, defaults, defaults_of, not_text, unknown},
};
use super::{NO_NODE, NODE_LABELS};
use crate::{helm::Values, report::Finding};

/// This describes the syncer that the flags or the chart's values would start.
pub struct Setup<'a> {
    pub name: &'a str,
    pub host_namespace: &'a str,
    pub options: &'a Options,
    pub planner: Planner,
}

pub struct Settings<'a> {
    pub config: &'a Values,
    pub setup: &'a Setup<'a>,
    /// The host namespace's own label enforces this Pod Security level.
    pub enforced: PodSecurity,
}

impl Settings<'_> {
    /// Checks who syncs pods and nodes now, and then checks each setting.
    pub fn check(&self) -> Vec<Finding> {
        [self.pod_syncer()]
            .into_iter()
            .chain(table::check(self))
            .chain(devices::left_on(self))
            .collect()
    }

    pub fn check_each(&self) -> Vec<Finding> {
        table::check(self)
    }

    fn options(&self) -> &Options {
        self.setup.options
    }

    /// Translates a minimal pod with these spec fields, and returns its host spec even if the pod would be
    /// refused. A rule whose `when` does not match so plain a pod has no effect on the result.
    fn on_host(&self, spec: &Value) -> Value {
        let mut pod = json!({
            "metadata": {"namespace": "default", "name": "probe", "uid": "probe"},
            // With cluster DNS, the translation might wait for the DNS Service.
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
