//! Keeps the shared indexes in step with the stores.

use super::{mounts::Mounts, nodes::Nodes, service_links::ServiceLinks, watches::is_new_owner};
use crate::{
    api::{Address, Resource, Side},
    runtime::*,
};

/// Holds the facts that would otherwise take a scan of all pods. Clones share the same indexes.
#[derive(Clone)]
pub(crate) struct Indexes {
    pub nodes: Nodes,
    pub mounts: Mounts,
    pub links: ServiceLinks,
}

impl Indexes {
    pub(super) fn new() -> Self {
        let nodes = Nodes::default();
        Self {
            mounts: Mounts::new(nodes.clone()),
            links: ServiceLinks::default(),
            nodes,
        }
    }
}

/// The runtime calls this controller first, so the others find the indexes up to date. It writes nothing. Its
/// only keys are pods that must be read again before their references can be indexed.
impl Controller for Indexes {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        if is_new_owner(change, context) {
            (context.owner).follow(change.address, change.new.map(|it| &*it.uid));
        }
        self.nodes.on_change(change, context, effects);
        self.links.on_change(change, effects);
        // The mounts come last, since they call an embedder's filter, which may panic.
        match change.kind() {
            (Side::Virtual, Resource::POD) => self.mounts.pod_changed(change, context, effects),
            (Side::Host, Resource::POD) => self.mounts.host_pod_changed(change, context, effects),
            (_, Resource::NODE) => self
                .mounts
                .node_changed(&change.address.key, context, effects),
            _ => {}
        }
    }

    /// A node can close with no change of any object, when it has lingered for long enough.
    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        if let Signal::Invalidated(node) = signal
            && node.resource == Resource::NODE
        {
            self.mounts.node_changed(&node.key, context, effects);
        }
    }

    fn lane(&self, pod: &Address, _: &Context) -> Option<Lane> {
        self.mounts.unindexed(&pod.key)?;
        Some(Lane::new(
            Priority::Prerequisite,
            Operation::on(pod, "list"),
            pod.key.namespace(),
        ))
    }

    fn targets(&self, _: &Address, _: &Context) -> Vec<Address> {
        Vec::new()
    }

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step {
        self.mounts.reconcile(request.key, context, effects)
    }

    /// Reports no events, since the pod controller already warns about a pod that waits for its references.
    fn event_subjects(&self, _: &Address) -> Vec<Address> {
        Vec::new()
    }
}
