//! Judges whether two clusters that have no pairing record yet belong together.

use super::pods::{Phase, StoredPod, own_host_pod};
use crate::{
    api::{Resource, Side},
    object::Object,
    runtime::Context,
};

/// Says whether one side has running pods and none has a counterpart on the other side. With a wrong
/// kubeconfig or host namespace, the syncer would otherwise begin by ending all those pods.
pub(crate) fn look_unrelated(context: &Context) -> bool {
    let stores = context.stores;
    let is_running = |pod: &Object| pod.phase() == Phase::Other && !pod.is_terminating;
    let is_on_a_mirrored_node = |pod: &Object| {
        let node = pod.node_name();
        let node = node.and_then(|node| stores.get(Side::Virtual, Resource::NODE, node.as_str()));
        node.is_some_and(|node| node.source.is_some())
    };
    let pods = |side| stores.all(side, Resource::POD);
    let has_pods_to_lose = pods(Side::Host).any(|pod| is_running(pod) && pod.source.is_some())
        || pods(Side::Virtual).any(|pod| is_running(pod) && is_on_a_mirrored_node(pod));
    has_pods_to_lose && !pods(Side::Virtual).any(|pod| own_host_pod(pod, context).is_some())
}
