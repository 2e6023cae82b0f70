//! Presents the stores and the shared indexes to the pod plans.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use crate::{
    api::{Key, Pod, Resource, Side},
    cluster::{
        Indexes,
        mounts::{Mount, Unindexed},
        nodes::{VirtualNode, additions::Steering},
        pods::{Phase, StoredPod, virtual_address},
        resource_claims::{self, Unusable},
    },
    controllers::pod::{ClusterState, limits::Room},
    object::{abridged::Extras, marks},
    runtime::Context,
};

pub(super) struct Stored<'a> {
    pub indexes: &'a Indexes,
    pub context: &'a Context<'a>,
}

impl ClusterState for Stored<'_> {
    fn virtual_node(&self, name: &str) -> VirtualNode {
        self.indexes.nodes.virtual_node(name, self.context)
    }

    fn is_about_to_tolerate(&self, node: &str, pods: [&Pod; 2]) -> bool {
        (self.indexes.nodes).is_about_to_tolerate(node, pods, self.context)
    }

    fn may_use_node(&self, name: &str) -> bool {
        self.indexes.nodes.may_be_named(name, self.context)
    }

    fn steering(&self) -> Arc<Steering> {
        self.indexes.nodes.steering()
    }

    fn is_name_reserved(&self, pod: &Key) -> bool {
        marks::keys_with_same_host_name(pod)
            .into_iter()
            .any(|other| {
                let address = virtual_address(&other);
                let is_between_host_pods = self.context.find(&address).is_some_and(|other| {
                    other.phase() == Phase::Pending
                        && !other.is_terminating
                        && other.definition.annotation(marks::REPLACING).is_some()
                });
                is_between_host_pods && self.context.problem(&address).is_none()
            })
    }

    fn room(&self, pod: &Key) -> Room {
        let stores = self.context.stores;
        // A pod that started now would lack the links of any Service that the store had no room for.
        let lacks_services = stores.is_incomplete(Side::Virtual, Resource::SERVICE);
        match self.indexes.mounts.unindexed(pod) {
            _ if stores.budget.is_spent() || lacks_services => Room::None,
            Some(Unindexed::Unread) => Room::Unknown,
            Some(Unindexed::Postponed(_)) => Room::NoneForItsReferences,
            None => Room::Enough,
        }
    }

    fn is_mount_ready(&self, mount: &Mount) -> bool {
        self.context.planner.options.dry_run || self.indexes.mounts.is_in_sync(mount)
    }

    fn has_api_server_variable(&self, mount: &Mount, key: &str) -> bool {
        self.indexes.mounts.has_api_server_variable(mount, key)
    }

    fn are_links_ready(&self, pod: &Key, uid: &str) -> bool {
        // The index describes the stored pod, but a live read may have found a newer pod of that name.
        let stored = self.context.in_virtual(Resource::POD, pod);
        let is_stored = stored.is_some_and(|stored| *stored.uid == *uid);
        self.context.planner.options.dry_run || is_stored && self.indexes.links.are_ready_for(pod)
    }

    fn namespace(&self, name: &str) -> Option<Value> {
        let stored = self.context.in_virtual(Resource::NAMESPACE, name);
        stored.filter(|it| !it.is_abridged).map(|it| it.value())
    }

    fn namespaces(&self) -> Box<dyn Iterator<Item = Value> + '_> {
        let all = self.context.stores.all(Side::Virtual, Resource::NAMESPACE);
        Box::new(all.map(|namespace| namespace.without_spec()))
    }

    fn virtual_pods(&self, uids: &BTreeSet<&str>) -> Vec<Value> {
        let all = self.context.stores.all(Side::Virtual, Resource::POD);
        let found = all.filter(|pod| uids.contains(&*pod.uid));
        found
            .map(|pod| pod.abridged(Extras::default()).value())
            .collect()
    }

    fn virtual_claim(&self, key: &Key) -> Option<Value> {
        (self.context.stores).value(Side::Virtual, Resource::CLAIM, key.as_str())
    }

    fn check_device_api(&self) -> Result<(), String> {
        resource_claims::check_api(self.context)
    }

    fn resource_claim_copy(&self, claim: &Key) -> Result<Box<str>, Unusable> {
        resource_claims::usable_copy(claim, self.context)
    }

    fn device_classes_behind(&self, resource: &str) -> Vec<Key> {
        resource_claims::classes_behind(resource, self.context)
    }

    fn host_object(&self, resource: Resource, name: &str) -> Option<Value> {
        self.context.stores.value(Side::Host, resource, name)
    }
}
