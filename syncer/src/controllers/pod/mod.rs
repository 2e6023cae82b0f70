//! Mirrors pods. Outside [`controller`], nothing here does I/O or reads a clock.

mod conditions;
mod controller;
mod dropped;
pub(crate) mod edits;
mod injected;
pub(crate) mod lifecycle;
mod limits;
pub(crate) mod reads;
mod rule_inputs;
mod scheduling;
mod sent;
mod status;
pub(crate) mod stuck;
pub(crate) mod translate;

#[cfg(test)]
pub(crate) mod fixtures;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub(super) use self::controller::register;
pub(crate) use self::{conditions::is_hosts_condition, controller::PodPlans};
use crate::{
    Planner,
    api::*,
    cluster::{
        mounts::Mount,
        nodes::{VirtualNode, additions::Steering},
        pods::{belong_together, is_restored, mirrored_from},
        resource_claims::Unusable,
    },
    runtime::refused_fields::RefusedField,
};

/// Gives what the stores know besides the two pods. The defaults describe two empty clusters.
pub(crate) trait ClusterState {
    fn virtual_node(&self, _name: &str) -> VirtualNode {
        VirtualNode::Mirrored
    }

    /// Says whether the node is about to hide a taint that would evict the first pod, but not its host pod.
    fn is_about_to_tolerate(&self, _node: &str, _pods: [&Pod; 2]) -> bool {
        false
    }

    /// Says whether a pod may name this host node. Only the host's state may decide that.
    fn may_use_node(&self, _name: &str) -> bool {
        true
    }

    /// Returns the labels, taints and cordons that the tenant has added to the mirrored nodes.
    fn steering(&self) -> Arc<Steering> {
        Arc::default()
    }

    /// Says whether another pod of the same host name has released its host pod, and awaits the next.
    fn is_name_reserved(&self, _pod: &Key) -> bool {
        false
    }

    fn room(&self, _pod: &Key) -> limits::Room {
        limits::Room::Enough
    }

    /// Says whether the mount's copy on the host is up to date, or is missing because its source is.
    fn is_mount_ready(&self, _mount: &Mount) -> bool {
        true
    }

    /// Says whether a ready mount has this key, which is the end of an API server variable's name.
    fn has_api_server_variable(&self, _mount: &Mount, _key: &str) -> bool {
        false
    }

    /// Says whether the host has the service links that this pod must see.
    fn are_links_ready(&self, _pod: &Key, _uid: &str) -> bool {
        true
    }

    /// Returns the virtual namespace, or `None` while it is not known.
    fn namespace(&self, name: &str) -> Option<Value> {
        Some(Resource::NAMESPACE.named(name))
    }

    /// Returns every virtual namespace, parsed one at a time.
    fn namespaces(&self) -> Box<dyn Iterator<Item = Value> + '_> {
        Box::new(std::iter::empty())
    }

    /// Returns the virtual pods that have one of these UIDs, [abridged](crate::object::abridged).
    fn virtual_pods(&self, _uids: &BTreeSet<&str>) -> Vec<Value> {
        Vec::new()
    }

    fn virtual_claim(&self, _key: &Key) -> Option<Value> {
        None
    }

    /// Returns an error if either server lacks the API of resource claims.
    fn check_device_api(&self) -> Result<(), String> {
        Ok(())
    }

    /// Returns the UID of a resource claim's host copy, if a new pod may use that.
    fn resource_claim_copy(&self, _claim: &Key) -> Result<Box<str>, Unusable> {
        Ok(Box::default())
    }

    /// Returns the host's device classes for which this extended resource stands.
    fn device_classes_behind(&self, _resource: &str) -> Vec<Key> {
        Vec::new()
    }

    fn host_object(&self, _resource: Resource, _name: &str) -> Option<Value> {
        None
    }
}

/// Holds everything that a decision about one pod may depend on.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot<'a> {
    pub planner: &'a Planner,
    pub cluster: &'a dyn ClusterState,
    /// This is the virtual pod's key.
    pub key: &'a Key,
    pub virtual_pod: Option<&'a Pod>,
    /// This is whichever pod has the host name, even if it is not ours.
    pub host_pod: Option<&'a Pod>,
    /// This is the newest known state of a host pod that is gone.
    pub deleted_host: Option<&'a Value>,
    /// `deleted_host` comes from the DELETED event, so there is no later state.
    pub saw_deletion: bool,
    /// The pod may have had a host pod whose end our watch has not shown.
    pub may_have_been_sent: bool,
    /// The host's history has been searched for the pod, or cannot be.
    pub is_history_searched: bool,
    /// The host pod was seen to finish before anyone asked for its deletion.
    pub ended_before_deletion: bool,
    /// Holds when the host pod's deletion was requested, in Unix seconds, if an earlier state showed that.
    /// The kubelet's final delete overwrites `deletionTimestamp` with its own time.
    pub deletion_requested_at: Option<i64>,
    /// Both pods come from live reads, and not from the stores.
    pub confirmed: bool,
    /// Says whether the tenant made the pod's node. It is `None` until that node has been read.
    pub is_on_tenants_node: Option<bool>,
    /// Before this time, another process may have made writes that the stores do not show yet.
    pub writing_since: Timestamp,
    /// A create that an earlier process sent may still be stored for this much longer.
    pub late_writes_for: Option<Duration>,
    /// The pod waits this much longer, since its node has rejected another pod of its controller.
    pub paused_for: Option<Duration>,
    pub refused: &'a [RefusedField],
    /// This is the time by the virtual API server's clock.
    pub now: Timestamp,
}

impl<'a> Snapshot<'a> {
    pub fn new(
        planner: &'a Planner,
        cluster: &'a dyn ClusterState,
        key: &'a Key,
        virtual_pod: Option<&'a Value>,
        host_pod: Option<&'a Value>,
        now: Timestamp,
    ) -> Self {
        Self {
            planner,
            cluster,
            key,
            virtual_pod: virtual_pod.map(Pod::of),
            host_pod: host_pod.map(Pod::of),
            deleted_host: None,
            saw_deletion: true,
            may_have_been_sent: false,
            is_history_searched: true,
            ended_before_deletion: false,
            deletion_requested_at: None,
            confirmed: false,
            is_on_tenants_node: Some(false),
            writing_since: Timestamp::MIN,
            late_writes_for: None,
            paused_for: None,
            refused: &[],
            now,
        }
    }

    pub fn virtual_address(&self) -> Address {
        Address::in_virtual(Resource::POD, self.key.clone())
    }

    pub fn host_address(&self) -> Address {
        Address::on_host(Resource::POD, &self.planner.names.host_name(self.key))
    }

    fn belong_together(&self, virtual_pod: &Pod, host_pod: &Pod) -> bool {
        belong_together(&self.planner.names, virtual_pod, host_pod)
    }

    /// Returns this virtual pod's deleted host pod, unless another host pod is to take its place.
    fn deleted_host_of(&self, virtual_pod: &Pod) -> Option<&'a Pod> {
        // A host pod that had no node and was never mirrored leaves no trace on the virtual pod. An earlier
        // leader may therefore have created another, so we ignore the deleted host pod too.
        let may_be_superseded = |host_pod| {
            self.planner.options.leader_elect
                && self.predates_term(virtual_pod)
                && mirrored_from(virtual_pod).is_none()
                && node_name(host_pod).is_none()
        };
        self.deleted_host.map(Pod::of).filter(|host_pod| {
            self.belong_together(virtual_pod, host_pod)
                && !may_be_superseded(host_pod)
                && !scheduling::is_replaced(virtual_pod, host_pod)
                && !is_restored(virtual_pod)
        })
    }

    /// Says whether the pod is old enough that an earlier process may have sent it to the host.
    fn predates_term(&self, virtual_pod: &Pod) -> bool {
        // A creation timestamp is rounded down to the second.
        let created = virtual_pod.metadata().creation_timestamp();
        created.is_some_and(|created| {
            created.duration_since(self.writing_since) < SignedDuration::from_secs(1)
        })
    }
}
