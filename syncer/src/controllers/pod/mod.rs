//! Decisions about pods. Nothing here does I/O or reads a clock.

mod conditions;
pub(crate) mod edits;
pub(crate) mod lifecycle;
pub(crate) mod reads;
mod sent;
mod status;
pub(crate) mod translate;

#[cfg(test)]
pub(crate) mod fixtures;

use jiff::Timestamp;
use serde_json::Value;

pub(crate) use self::conditions::is_hosts_condition;
use crate::{
    Planner,
    controllers::mount::Mount,
    object::{
        address::{Address, Key, Resource},
        json::Json,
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

    /// Whether the copy on the host is as the tenant's object is, be that absent.
    fn is_mount_ready(&self, _mount: &Mount) -> bool {
        true
    }

    /// `None` while the namespace is not known.
    fn namespace_labels(&self, _name: &str) -> Option<Value> {
        Some(Value::Null)
    }

    /// The virtual objects of this kind whose keys begin with `prefix`.
    fn virtual_objects(&self, _resource: Resource, _prefix: &str) -> Vec<Value> {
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
    pub tenant: Option<&'a Value>,
    /// Whatever has the pod's host name, ours or not.
    pub host: Option<&'a Value>,
    /// The host pod as its DELETED event showed it.
    pub deleted_host: Option<&'a Value>,
    /// The host pod was seen to finish before anyone asked for its deletion.
    pub finished_undisturbed: bool,
    /// When the host pod's deletion was asked for, in Unix seconds, if an earlier state showed that.
    /// The kubelet's final delete moves `deletionTimestamp` to its own time.
    pub deletion_asked: Option<i64>,
    /// Both pods come from their servers, and not from the caches.
    pub confirmed: bool,
    /// Before this, another process may have written what the caches do not show yet.
    pub writing_since: Timestamp,
    pub refused: &'a [RefusedField],
    /// By the virtual server's clock.
    pub now: Timestamp,
}

impl<'a> Snapshot<'a> {
    pub fn new(
        planner: &'a Planner,
        around: &'a dyn Surroundings,
        key: &'a Key,
        tenant: Option<&'a Value>,
        host: Option<&'a Value>,
        now: Timestamp,
    ) -> Self {
        Self {
            planner,
            around,
            key,
            tenant,
            host,
            deleted_host: None,
            finished_undisturbed: false,
            deletion_asked: None,
            confirmed: false,
            writing_since: Timestamp::MIN,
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

    /// Whether `host` is the one host pod that `tenant` may ever have.
    fn belong_together(&self, tenant: &Value, host: &Value) -> bool {
        self.planner
            .names
            .source(host)
            .is_some_and(|source| *source.uid == *tenant.uid())
            && mirrored_from(tenant).is_none_or(|uid| uid == host.uid())
    }

    /// Both pods, if they belong together and neither has ended.
    pub fn running_pair(&self) -> Option<(&'a Value, &'a Value)> {
        let (tenant, host) = (self.tenant?, self.host?);
        (self.belong_together(tenant, host) && !is_terminal(tenant) && !is_terminal(host))
            .then_some((tenant, host))
    }
}

pub(crate) fn is_terminal(pod: &Value) -> bool {
    is_terminal_phase(pod["status"]["phase"].text())
}

pub(crate) fn is_terminal_phase(phase: &str) -> bool {
    matches!(phase, "Succeeded" | "Failed")
}

/// When a deletion was asked for, in Unix seconds, from its `deletionTimestamp` and its grace.
pub(crate) fn deletion_asked(deadline: &str, grace: i64) -> Option<i64> {
    let deadline: Timestamp = deadline.parse().ok()?;
    Some(deadline.as_second().saturating_sub(grace))
}

/// The grace of a terminating pod, in seconds.
fn grace(pod: &Value) -> Option<i64> {
    let grace = &pod["metadata"]["deletionGracePeriodSeconds"];
    pod.is_terminating().then(|| grace.as_i64().unwrap_or(0))
}

/// As [`deletion_asked`], by what this state of the pod shows.
fn terminating_since(pod: &Value) -> Option<i64> {
    deletion_asked(pod["metadata"]["deletionTimestamp"].text(), grace(pod)?)
}

pub(crate) fn node_name(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"]
        .as_str()
        .filter(|name| !name.is_empty())
}

/// Each list of containers in a spec, with its list in the status.
const CONTAINER_LISTS: [(&str, &str); 3] = [
    ("initContainers", "initContainerStatuses"),
    ("containers", "containerStatuses"),
    ("ephemeralContainers", "ephemeralContainerStatuses"),
];

pub(crate) fn is_container_list(field: &str) -> bool {
    CONTAINER_LISTS
        .iter()
        .any(|(spec_list, status_list)| field == *spec_list || field == *status_list)
}

pub(crate) fn has_container(pod: &Value, name: &str) -> bool {
    CONTAINER_LISTS
        .iter()
        .any(|(list, _)| pod["spec"][list].item("name", name).is_some())
}

/// The mark holds the virtual UID too, so that a pod made from a saved manifest starts afresh.
fn mirrored_mark(tenant: &Value, host: &Value) -> String {
    format!("{}/{}", tenant.uid(), host.uid())
}

/// The UID of the host pod that this virtual pod was mirrored from.
fn mirrored_from(tenant: &Value) -> Option<&str> {
    let (virtual_uid, host_uid) = tenant.annotation(marks::MIRRORED)?.split_once('/')?;
    (virtual_uid == tenant.uid()).then_some(host_uid)
}
