//! Makes up a node, for a syncer that may not read the host's nodes.

use std::env::consts::ARCH;

use patch_rules::Version;

use super::Snapshot;
use crate::api::*;

/// vcluster's fake nodes have this same capacity.
const CAPACITY: [(&str, &str); 4] = [
    ("cpu", "16"),
    ("ephemeral-storage", "100Gi"),
    ("memory", "32Gi"),
    ("pods", "110"),
];
const CONDITIONS: [(&str, &str); 4] = [
    ("MemoryPressure", "False"),
    ("DiskPressure", "False"),
    ("PIDPressure", "False"),
    ("Ready", "True"),
];
/// A 1.36 kubelet declares these features, and a 1.36 server allows their use only on a node that does.
const FEATURES: [&str; 3] = [
    "InPlacePodLevelResourcesVerticalScaling",
    "InPlacePodVerticalScalingInitContainers",
    "RestartAllContainersOnContainerExits",
];
const OS: &str = "linux";
const LONGEST_LABEL_VALUE: usize = 63;

/// Returns Go's name for the syncer's own architecture, since the syncer runs on one of the host's nodes.
fn architecture() -> &'static str {
    match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        same => same,
    }
}

pub(super) fn node(snapshot: &Snapshot) -> Node {
    let mut node = Node::from_json(Resource::NODE.named(snapshot.name));
    let labels = node.metadata_mut().labels_mut();
    for prefix in ["kubernetes.io", "beta.kubernetes.io"] {
        labels.insert(&format!("{prefix}/os"), OS);
        labels.insert(&format!("{prefix}/arch"), architecture());
    }
    if snapshot.name.len() <= LONGEST_LABEL_VALUE {
        labels.insert(HOSTNAME, snapshot.name);
    }
    node.set_status(status(snapshot));
    node
}

fn status(snapshot: &Snapshot) -> NodeStatus {
    let shown = snapshot.tenant.map_or(Node::absent(), Node::of);
    let since = (shown.status().conditions())
        .find(NodeCondition::TYPE, "Ready")
        .and_then(NodeCondition::last_transition_time)
        .unwrap_or(snapshot.now);
    let capacity: Map<Any> = (CAPACITY.into_iter())
        .map(|(name, amount)| (name, Any::from_json(amount.into())))
        .collect();
    build!(NodeStatus {
        capacity: &capacity,
        allocatable: &capacity,
        declared_features: (snapshot.planner.host_version >= Version::new(1, 36, 0))
            .then_some(FEATURES),
        conditions: CONDITIONS.map(|(r#type, status)| build!(NodeCondition {
            r#type: r#type,
            status: status,
            reason: "Placeholder",
            last_heartbeat_time: since,
            last_transition_time: since,
        })),
        // A server stores these fields even when they are empty.
        daemon_endpoints: build!(NodeDaemonEndpoints {
            kubelet_endpoint: build!(DaemonEndpoint { port: 0 })
        }),
        node_info: build!(NodeSystemInfo {
            architecture: architecture(),
            boot_id: "",
            container_runtime_version: "",
            kernel_version: "",
            kube_proxy_version: "",
            kubelet_version: format!("v{}", snapshot.planner.host_version),
            machine_id: "",
            operating_system: OS,
            os_image: "",
            system_uuid: "",
        }),
    })
}
