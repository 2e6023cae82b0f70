//! Settings whose end tenants would notice, though nothing that confines them is lost.

use pod_syncer::NodeMode;

use super::Settings;
use crate::doctor::report::Finding;

impl Settings<'_> {
    pub(super) fn differences(&self) -> Vec<Finding> {
        let (options, is_set) = (self.options(), |path| self.config.is_set(path));
        let mut findings = Vec::new();
        let mut warn =
            |path: &'static str, applies: &dyn Fn(bool) -> bool, detail: &str, fix: &str| {
                findings.extend(applies(is_set(path)).then(|| Finding::warn(path, detail, fix)));
            };
        warn(
            "sync.fromHost.nodes.enabled",
            &|on| !on && options.node_mode != NodeMode::Placeholder,
            "tenants see made-up nodes now, and would see the real ones' labels, addresses and capacity",
            "To keep them hidden, give --node-mode placeholder",
        );
        warn(
            "sync.fromHost.nodes.selector.all",
            &|on| on && options.node_mode != NodeMode::All,
            "tenants would no longer see every node",
            "Give --node-mode all",
        );
        warn(
            "sync.fromHost.nodes.syncBackChanges",
            &|on| on && options.node_write_back.is_empty(),
            "tenants' node labels and taints would no longer reach the host",
            "Give --node-write-back for each prefix that should.",
        );
        warn(
            "sync.fromHost.priorityClasses.enabled",
            &|on| on && options.allow_priority_class.is_empty(),
            "pods would lose their priority class",
            "Give --allow-priority-class for each class that tenants may use.",
        );
        warn(
            "sync.fromHost.runtimeClasses.enabled",
            &|on| on && options.allow_runtime_class.is_empty(),
            "pods that name a runtime class would be refused",
            "Give --allow-runtime-class for each class that tenants may use.",
        );
        warn(
            "sync.toHost.pods.rewriteHosts.enabled",
            &|on| !on,
            "pods with a subdomain get an init container all the same",
            "Check that the host can pull --hosts-image.",
        );
        warn(
            "controlPlane.hostPathMapper.enabled",
            &|on| on && !is_set("controlPlane.hostPathMapper.central") && !options.host_path_mapper,
            "the links that the mapper makes would lead nowhere in a log collector's containers",
            "Give --host-path-mapper",
        );
        for path in ["plugins", "plugin"] {
            warn(
                path,
                &|on| on,
                "no plugin's hook sees the syncer's pods",
                "Write what a hook does to pods as rules.",
            );
        }
        findings
    }
}
