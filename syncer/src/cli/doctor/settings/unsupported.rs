//! Settings that nothing can replace.

use super::Settings;
use crate::doctor::report::Finding;

/// Each setting, and what the syncer does instead.
const UNSUPPORTED: [(&str, &str); 10] = [
    (
        "controlPlane.advanced.virtualScheduler.enabled",
        "the host schedules every pod",
    ),
    (
        "controlPlane.distro.k8s.scheduler.enabled",
        "the host schedules every pod",
    ),
    (
        "sync.toHost.pods.hybridScheduling.enabled",
        "the host schedules every pod; --allow-scheduler admits its other schedulers",
    ),
    (
        "sync.toHost.namespaces.enabled",
        "all pods go to one host namespace",
    ),
    (
        "sync.toHost.serviceAccounts.enabled",
        "all pods run as one host service account, so a cloud identity per account is lost",
    ),
    (
        "sync.toHost.priorityClasses.enabled",
        "a pod keeps only a host's class, by --allow-priority-class",
    ),
    (
        "sync.toHost.resourceClaims.enabled",
        "a pod with a resource claim is refused",
    ),
    (
        "sync.toHost.resourceClaimTemplates.enabled",
        "a pod with a resource claim is refused",
    ),
    (
        "privateNodes.enabled",
        "such a cluster has no pods on the host",
    ),
    (
        "integrations.istio.enabled",
        "host pods get none of its labels",
    ),
];

/// JavaScript, which nothing here can compare with a rule.
const PATCHES: [(&str, &str); 4] = [
    (
        "sync.toHost.pods.patches",
        "Write each as a rule, then remove it from vcluster's values.",
    ),
    (
        "sync.fromHost.nodes.patches",
        "Write each as a rule, then remove it from vcluster's values.",
    ),
    (
        "sync.toHost.configMaps.patches",
        "Pods mount exact copies. Remove it from vcluster's values if that will do.",
    ),
    (
        "sync.toHost.secrets.patches",
        "Pods mount exact copies. Remove it from vcluster's values if that will do.",
    ),
];

impl Settings<'_> {
    pub(super) fn unsupported(&self) -> impl Iterator<Item = Finding> {
        let unsupported = UNSUPPORTED.map(|(path, instead)| {
            Finding::fail(
                path,
                format!("not supported: {instead}"),
                "Switch it off, or keep vcluster's pod syncer.",
            )
        });
        let patches = PATCHES.map(|(path, fix)| {
            Finding::fail(path, "the syncer does not apply vcluster's patches", fix)
        });
        unsupported
            .into_iter()
            .chain(patches)
            .filter(|finding| self.config.is_set(&finding.check))
    }
}
