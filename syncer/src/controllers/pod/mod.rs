//! Mirrors pods. Outside [`controller`], nothing here does I/O or reads a clock.

mod conditions;
mod controller;
mod dropped;
pub(crate) mod edits;
mod harm;
mod injected;
pub(crate) mod lifecycle;
mod limits;
mod offline;
pub(crate) mod reads;
mod rule_inputs;
mod scheduling;
mod sent;
mod status;
mod stuck;
pub(crate) mod translate;
pub(crate) mod wording;

#[cfg(test)]
pub(crate) mod fixtures;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub(crate) use self::{
    conditions::is_hosts_condition,
    controller::{
        EditController, Explainer, LifecycleController, UNLABELLED, Views, host_pod, is_new_owner,
        log, stands_for,
    },
    scheduling::is_virtually_scheduled,
    stuck::message_for_tenant,
};
use crate::{
    Planner,
    controllers::{mount::Mount, node::Steering},
    object::{
        address::{Address, Key, Resource},
        api::*,
        marks,
    },
    refused::RefusedField,
};

/// What stands under a node's name in the virtual cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VirtualNode {
    Mirrored,
    /// The tenant made it, and its kubelet is the tenant's.
    Tenants,
    /// It is about to be mirrored.
    Coming,
    /// It is missing, and waiting would not bring it.
    Missing,
}

/// What the caches know besides the two pods. The defaults describe two bare clusters.
pub(crate) trait Surroundings {
    fn virtual_node(&self, _name: &str) -> VirtualNode {
        VirtualNode::Mirrored
    }

    /// Whether a pod may name this host node. Only the host's state may decide that.
    fn may_use_node(&self, _name: &str) -> bool {
        true
    }

    /// What the tenant has added to the mirrored nodes.
    fn steering(&self) -> Arc<Steering> {
        Arc::default()
    }

    /// Whether another pod of the same host name has let go of its host pod, and is about to get the next.
    fn is_name_reserved(&self, _pod: &Key) -> bool {
        false
    }

    fn room(&self, _pod: &Key) -> limits::Room {
        limits::Room::Enough
    }

    /// Whether the copy on the host is up to date, or is missing because its source is.
    fn is_mount_ready(&self, _mount: &Mount) -> bool {
        true
    }

    /// Whether a source that is ready has this key, which ends a variable for the API server.
    fn has_api_key(&self, _mount: &Mount, _key: &str) -> bool {
        false
    }

    /// Whether the host has the service links that this pod must see.
    fn are_links_ready(&self, _pod: &Key, _uid: &str) -> bool {
        true
    }

    /// `None` while the namespace is not known.
    fn namespace(&self, name: &str) -> Option<Value> {
        Some(Resource::NAMESPACE.named(name))
    }

    /// Every virtual namespace, parsed one at a time.
    fn namespaces(&self) -> Box<dyn Iterator<Item = Value> + '_> {
        Box::new(std::iter::empty())
    }

    /// The virtual pods that have one of these UIDs, [abridged](crate::object::abridged).
    fn virtual_pods(&self, _uids: &BTreeSet<&str>) -> Vec<Value> {
        Vec::new()
    }

    fn host_object(&self, _resource: Resource, _name: &str) -> Option<Value> {
        None
    }
}

pub(crate) struct Bare;

impl Surroundings for Bare {}

/// Everything that a decision about one pod may depend on.
#[derive(Clone, Copy)]
pub(crate) struct Snapshot<'a> {
    pub planner: &'a Planner,
    pub around: &'a dyn Surroundings,
    /// The virtual pod's.
    pub key: &'a Key,
    pub virtual_pod: Option<&'a Pod>,
    /// Whatever has the pod's host name, ours or not.
    pub host_pod: Option<&'a Pod>,
    /// The newest known state of a host pod that is gone.
    pub deleted_host: Option<&'a Value>,
    /// That state is the one of its DELETED event, so there is no later one.
    pub saw_deletion: bool,
    /// The pod may have had a host pod whose end our watch has not shown.
    pub may_have_been_sent: bool,
    /// The host's history has been searched for the pod, or cannot be.
    pub is_history_searched: bool,
    /// The host pod was seen to finish before anyone asked for its deletion.
    pub finished_undisturbed: bool,
    /// When the host pod's deletion was asked for, in Unix seconds, if an earlier state showed that.
    /// The kubelet's final delete moves `deletionTimestamp` to its own time.
    pub deletion_asked: Option<i64>,
    /// Both pods come from their servers, and not from the caches.
    pub confirmed: bool,
    /// Whether the node that the pod names is one that the tenant made, if its server has been asked.
    pub is_on_tenants_node: Option<bool>,
    /// Before this, another process may have written what the caches do not show yet.
    pub writing_since: Timestamp,
    /// For how much longer a create that such a process sent may still be stored.
    pub late_writes_for: Option<Duration>,
    /// How much longer the pod waits, since its node has rejected its like.
    pub paused_for: Option<Duration>,
    pub refused: &'a [RefusedField],
    /// By the virtual server's clock.
    pub now: Timestamp,
}

impl<'a> Snapshot<'a> {
    pub fn new(
        planner: &'a Planner,
        around: &'a dyn Surroundings,
        key: &'a Key,
        virtual_pod: Option<&'a Value>,
        host_pod: Option<&'a Value>,
        now: Timestamp,
    ) -> Self {
        Self {
            planner,
            around,
            key,
            virtual_pod: virtual_pod.map(Pod::of),
            host_pod: host_pod.map(Pod::of),
            deleted_host: None,
            saw_deletion: true,
            may_have_been_sent: false,
            is_history_searched: true,
            finished_undisturbed: false,
            deletion_asked: None,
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

    /// Whether `host_pod` is the one host pod that `virtual_pod` may ever have.
    fn belong_together(&self, virtual_pod: &Pod, host_pod: &Pod) -> bool {
        self.planner
            .names
            .source(host_pod.json())
            .is_some_and(|source| *source.uid == *virtual_pod.uid())
            && mirrored_from(virtual_pod).is_none_or(|uid| uid == host_pod.uid())
    }

    /// The host pod that this virtual pod has had, if that is gone and was not just making way for another.
    fn deleted_host_of(&self, virtual_pod: &Pod) -> Option<&'a Pod> {
        // One that had no node and was never mirrored leaves no trace that counts, so a leader before us
        // may have gone on to create another. We do as that one would.
        let is_traceless = |host_pod| {
            self.planner.options.leader_elect
                && self.predates_us(virtual_pod)
                && mirrored_from(virtual_pod).is_none()
                && node_name(host_pod).is_none()
        };
        self.deleted_host.map(Pod::of).filter(|host_pod| {
            self.belong_together(virtual_pod, host_pod)
                && !is_traceless(host_pod)
                && !scheduling::is_replaced(virtual_pod, host_pod)
                && !is_restored(virtual_pod)
        })
    }

    /// Whether an earlier process may have sent the pod to the host.
    fn predates_us(&self, virtual_pod: &Pod) -> bool {
        // Creation times are cut to the second.
        let created = virtual_pod.metadata().creation_timestamp();
        created.is_some_and(|created| {
            created.duration_since(self.writing_since) < SignedDuration::from_secs(1)
        })
    }

    /// Both pods, if they belong together and neither has ended.
    pub fn running_pair(&self) -> Option<(&'a Pod, &'a Pod)> {
        let (virtual_pod, host_pod) = (self.virtual_pod?, self.host_pod?);
        (self.belong_together(virtual_pod, host_pod)
            && !has_ended(virtual_pod)
            && !has_ended(host_pod))
        .then_some((virtual_pod, host_pod))
    }
}

/// Whether its phase is terminal.
fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status().phase(), "Succeeded" | "Failed")
}

/// Whether the pod has ended, or any of its containers has.
fn has_exit_codes(pod: &Pod) -> bool {
    let lists = [
        PodStatus::INIT_CONTAINER_STATUSES,
        PodStatus::CONTAINER_STATUSES,
    ];
    let mut containers = lists.iter().flat_map(|list| pod.status()[*list].iter());
    has_ended(pod) || containers.any(|container| container.state().has(ContainerState::TERMINATED))
}

/// The grace of a terminating pod, in seconds.
fn grace(pod: &Pod) -> Option<i64> {
    let grace = pod.metadata().deletion_grace_period_seconds();
    pod.is_terminating().then(|| grace.unwrap_or(0))
}

/// When its deletion was asked for, in Unix seconds, by what this state of the pod shows.
fn terminating_since(pod: &Pod) -> Option<i64> {
    let deadline = pod.metadata().deletion_timestamp()?;
    Some(deadline.as_second().saturating_sub(grace(pod)?))
}

pub(crate) fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec()[PodSpec::NODE_NAME].non_empty()
}

type ContainerList = Field<PodSpec, List<Container>>;

/// Each list of containers in a spec, with its list in the status.
const CONTAINER_LISTS: [(ContainerList, Field<PodStatus, List<ContainerStatus>>); 3] = [
    (PodSpec::INIT_CONTAINERS, PodStatus::INIT_CONTAINER_STATUSES),
    (PodSpec::CONTAINERS, PodStatus::CONTAINER_STATUSES),
    (
        PodSpec::EPHEMERAL_CONTAINERS,
        PodStatus::EPHEMERAL_CONTAINER_STATUSES,
    ),
];

/// The lists whose containers a pod is created with.
const REGULAR_AND_INIT: [ContainerList; 2] = [PodSpec::INIT_CONTAINERS, PodSpec::CONTAINERS];

pub(crate) fn is_container_list(field: &str) -> bool {
    CONTAINER_LISTS
        .iter()
        .any(|(spec_list, status_list)| field == spec_list.name() || field == status_list.name())
}

/// The containers of all three lists.
pub(crate) fn containers(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    CONTAINER_LISTS
        .iter()
        .flat_map(|(list, _)| spec[*list].iter())
}

/// The mark has the virtual UID too, so that a pod made from a saved manifest starts afresh.
fn mirrored_mark(virtual_pod: &Pod, host_pod: &Pod) -> String {
    format!("{}/{}", virtual_pod.uid(), host_pod.uid())
}

/// Whether `vcluster restore` has put the pod back, and it has had no status since. That command writes
/// to the store itself, and leaves each pod its UID and marks, but no node and no status. A pod that is
/// created through the API always has a phase, and can never lose its QoS class.
fn is_restored(virtual_pod: &Pod) -> bool {
    let status = virtual_pod.status();
    !status.has(PodStatus::PHASE) && !status.has(PodStatus::QOS_CLASS)
}

/// The UID of the host pod that this virtual pod was mirrored from. A restored pod starts afresh.
pub(crate) fn mirrored_from(virtual_pod: &Pod) -> Option<&str> {
    let mark = virtual_pod.annotation(marks::MIRRORED)?;
    host_uid_in(mark, virtual_pod.uid()).filter(|_| !is_restored(virtual_pod))
}

/// The same, from the pod's [mark](mirrored_mark) and its UID.
pub(crate) fn host_uid_in<'a>(mark: &'a str, virtual_uid: &str) -> Option<&'a str> {
    let (marked_uid, host_uid) = mark.split_once('/')?;
    (marked_uid == virtual_uid).then_some(host_uid)
}
