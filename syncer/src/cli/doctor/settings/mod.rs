//! vcluster's settings that end with its pod syncer, and whether something has taken their place.

mod differences;
mod replacements;
mod unsupported;

use pod_syncer::Options;

use super::{Setup, namespace::Level, report::Finding};
use crate::vcluster::Config;

/// The label in the chart's values for vcluster, which no node has.
const NO_NODE: (&str, &str) = ("pod-syncer", "never");
const NODE_LABELS: &str = "sync.fromHost.nodes.selector.labels";
const ADD_VALUES: &str = "Add the chart's values to vcluster's release.";

pub struct Settings<'a> {
    pub config: &'a Config,
    pub setup: &'a Setup<'a>,
    /// What the host namespace enforces.
    pub enforced: Level,
}

impl Settings<'_> {
    pub fn check(&self) -> Vec<Finding> {
        let mut findings = vec![self.pod_syncer()];
        findings.extend(self.unsupported());
        findings.extend(self.replacements());
        findings.extend(self.differences());
        findings
    }

    fn options(&self) -> &Options {
        self.setup.options
    }

    fn text(&self, path: &str) -> Option<&str> {
        self.config
            .get(path)
            .as_str()
            .filter(|text| !text.is_empty())
    }

    fn entries(&self, path: &str) -> impl Iterator<Item = (&str, &str)> {
        let entries = self.config.get(path).as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default()))
    }

    fn pod_syncer(&self) -> Finding {
        let config = self.config;
        let syncs_no_node = config.is_set("sync.fromHost.nodes.enabled")
            && !config.is_set("sync.fromHost.nodes.selector.all")
            && self.entries(NODE_LABELS).any(|label| label == NO_NODE);
        if config.syncs_pods() {
            let fix = "Once nothing here fails, add the chart's values to vcluster's release.";
            Finding::warn(
                "vcluster",
                "it still syncs pods, so `run` holds all its writes",
                fix,
            )
        } else if !syncs_no_node || config.is_set("sync.fromHost.csiNodes.enabled") {
            Finding::fail(
                "vcluster",
                "it still makes and deletes nodes or CSINodes",
                ADD_VALUES,
            )
        } else {
            Finding::ok("vcluster", "it leaves pods and nodes to the syncer")
        }
    }
}

#[cfg(test)]
mod tests;
