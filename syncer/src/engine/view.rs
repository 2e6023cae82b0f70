//! The caches, as the decisions read them.

use patch_rules::Side;
use serde_json::Value;
use tokio::time::Instant;

use super::{feed::Feed, memory::Memory, queue::Job, state::State};
use crate::{
    controllers::{
        mount::Mount,
        node::{
            Usage, {self},
        },
        pod::{Surroundings, VirtualNode},
    },
    object::{
        address::{Key, Resource},
        json::Json,
    },
};

impl State {
    pub fn value(&self, side: Side, resource: Resource, key: &str) -> Option<Value> {
        self.get(Feed(side, resource), key)
            .map(|object| object.value())
    }

    pub fn usage(&self, node: &str) -> Usage {
        let used = self.nodes.get(node);
        let has_host_pods = used.is_some_and(|used| used.host_pods > 0);
        let linger_after = |start: Instant| {
            self.planner
                .options
                .node_linger
                .checked_sub(start.elapsed())
                .filter(|left| !left.is_zero() && !has_host_pods)
        };
        let after_last_pod = used.and_then(|used| used.left_at).and_then(linger_after);
        Usage {
            hosts_pods: has_host_pods || after_last_pod.is_some(),
            has_bound_pods: used.is_some_and(|used| used.bound_pods > 0),
            // Its last pod may have gone just before this process began.
            lingers_for: after_last_pod.or_else(|| linger_after(self.writing_since.1)),
        }
    }
}

impl Surroundings for State {
    fn virtual_node(&self, name: &str) -> VirtualNode {
        let options = &self.planner.options;
        let is_coming = || {
            node::is_shown(
                options,
                self.value(Side::Host, Resource::NODE, name).as_ref(),
                self.usage(name),
            ) && !self
                .memories
                .get(&Job::Node(Key::named(name)))
                .is_some_and(Memory::is_failing)
        };
        match self.get(Feed(Side::Virtual, Resource::NODE), name) {
            Some(node) if node.facts.mirrored => VirtualNode::Mirrored,
            Some(_) => VirtualNode::Tenants,
            None if !is_coming() => VirtualNode::Missing,
            // A dry run goes on as if its earlier writes had been made.
            None if options.dry_run => VirtualNode::Mirrored,
            None => VirtualNode::Coming,
        }
    }

    fn may_use_node(&self, name: &str) -> bool {
        node::may_be_named(
            &self.planner.options,
            self.value(Side::Host, Resource::NODE, name).as_ref(),
            self.usage(name),
        )
    }

    fn is_mount_ready(&self, mount: &Mount) -> bool {
        self.planner.options.dry_run || self.mounts.get(mount).is_some_and(|used| used.ready)
    }

    fn namespace_labels(&self, name: &str) -> Option<Value> {
        Some(
            self.value(Side::Virtual, Resource::NAMESPACE, name)?
                .at("metadata")
                .unset("labels"),
        )
    }

    fn virtual_objects(&self, resource: Resource, prefix: &str) -> Vec<Value> {
        let cache = self.caches.get(&Feed(Side::Virtual, resource));
        cache
            .into_iter()
            .flat_map(|cache| cache.with_prefix(prefix))
            .map(|object| object.value())
            .collect()
    }

    fn host_object(&self, resource: Resource, name: &str) -> Option<Value> {
        self.value(Side::Host, resource, name)
    }
}
