//! What the binary knows about vcluster: where its config is, and what its settings mean for the syncer.

pub mod chart;
mod config_secret;
pub mod settings;

pub use self::config_secret::ConfigSecret;
use crate::helm::Values;

/// No node has this label. `migrate` makes it vcluster's node selector, so that vcluster syncs no node.
pub const NO_NODE: (&str, &str) = ("pod-syncer", "never");
pub const NODE_LABELS: &str = "sync.fromHost.nodes.selector.labels";
/// `migrate` gives vcluster's pods this annotation, which tells them apart from those that still sync pods.
pub const SWITCHED_POD: &str = "pod-syncer/switched";
pub const POD_ANNOTATIONS: &str = "controlPlane.statefulSet.pods.annotations";
pub const RESOURCES: &str = "controlPlane.statefulSet.resources";
pub const CONTAINER_CONTEXT: &str = "controlPlane.statefulSet.security.containerSecurityContext";
pub const POD_CONTEXT: &str = "controlPlane.statefulSet.security.podSecurityContext";
pub const SIDECARS: &str = "controlPlane.statefulSet.sidecarContainers";
pub const VOLUMES: &str = "controlPlane.statefulSet.persistence.addVolumes";

impl Values {
    pub fn syncs_pods(&self) -> bool {
        self.is_set("sync.toHost.pods.enabled")
    }

    /// Returns whether `migrate` has replaced the user's node settings in these values of vcluster's.
    pub fn is_switched(&self) -> bool {
        self.entries(NODE_LABELS).any(|label| label == NO_NODE)
    }
}
