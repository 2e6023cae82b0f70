//! Whether two clusters that have no pairing record yet look like each other's.

use patch_rules::Side;

use super::pod::{host_pod, stands_for};
use crate::{
    object::{
        address::Resource,
        stored::{Object, Phase},
    },
    runtime::Context,
};

/// Whether one side has running pods that need the other, and the other has none of them. With a wrong
/// kubeconfig or host namespace, the syncer's first act would be to end them all.
pub(crate) fn are_strangers(context: &Context) -> bool {
    let stores = context.stores;
    let is_running = |pod: &Object| pod.phase == Phase::Other && !pod.is_terminating;
    let is_on_a_mirrored_node = |pod: &Object| {
        let node = pod.definition.node_name.as_ref();
        let node = node.and_then(|node| stores.get(Side::Virtual, Resource::NODE, node.as_str()));
        node.is_some_and(|node| node.source.is_some())
    };
    let pods = |side| stores.all(side, Resource::POD);
    let has_pods_to_lose = pods(Side::Host).any(|pod| is_running(pod) && pod.source.is_some())
        || pods(Side::Virtual).any(|pod| is_running(pod) && is_on_a_mirrored_node(pod));
    has_pods_to_lose
        && !pods(Side::Virtual)
            .any(|pod| host_pod(&pod.key, context).is_some_and(|host| stands_for(host, pod)))
}
