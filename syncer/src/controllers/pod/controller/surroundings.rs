//! The stores and the other controllers' views, as the pod plans read them.

use patch_rules::Side;
use serde_json::Value;

use crate::{
    controllers::{
        mount::{Mount, MountView},
        node::NodeView,
        pod::{Surroundings, VirtualNode},
    },
    object::{address::Resource, json::Json},
    runtime::Context,
};

/// What a pod needs to know of other controllers.
#[derive(Clone)]
pub(crate) struct Views {
    pub nodes: NodeView,
    pub mounts: MountView,
}

pub(super) struct Stored<'a> {
    pub views: &'a Views,
    pub context: &'a Context<'a>,
}

impl Surroundings for Stored<'_> {
    fn virtual_node(&self, name: &str) -> VirtualNode {
        self.views.nodes.virtual_node(name, self.context)
    }

    fn may_use_node(&self, name: &str) -> bool {
        self.views.nodes.may_be_named(name, self.context)
    }

    fn is_mount_ready(&self, mount: &Mount) -> bool {
        self.context.planner.options.dry_run || self.views.mounts.is_in_sync(mount)
    }

    fn namespace_labels(&self, name: &str) -> Option<Value> {
        let mut namespace = self
            .context
            .stores
            .value(Side::Virtual, Resource::NAMESPACE, name)?;
        Some(namespace.at("metadata").unset("labels"))
    }

    fn virtual_objects(&self, resource: Resource, prefix: &str) -> Vec<Value> {
        let objects = self
            .context
            .stores
            .with_prefix(Side::Virtual, resource, prefix);
        objects.map(|object| object.value()).collect()
    }

    fn host_object(&self, resource: Resource, name: &str) -> Option<Value> {
        self.context.stores.value(Side::Host, resource, name)
    }
}
