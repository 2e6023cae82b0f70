//! Keeps the last states of deleted host pods, whose exit codes the host forgets within minutes.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use super::{rejections::Rejections, searches::Searches};
use crate::{
    api::{Key, Pod, Resource, Side, View, controller_of, grace, has_exit_codes},
    cluster::pods::{Phase, StoredPod, host_pod, stands_for},
    controllers::pod::scheduling,
    object::{Names, Object},
    runtime::{Change, Context, HistoryResult},
};

const MAX_UNCLAIMED: usize = 64;

fn may_exist(pod: &Key, context: &Context) -> bool {
    (context.stores).may_have(Side::Virtual, Resource::POD, pod.as_str())
}

/// Each map is keyed by virtual pod, and keeps an entry while that pod exists.
#[derive(Default)]
pub(super) struct History {
    /// These states come from the watch, or from a search of the host's history.
    deleted: BTreeMap<Key, Deleted>,
    /// These states come from live reads. They are kept because a relist may skip a pod's whole end.
    read: BTreeMap<Key, Arc<Object>>,
    /// Holds the resource version of each host pod that we created, until the watch reaches that version. Any
    /// earlier state that the watch shows belongs to a host pod that has been replaced.
    created: BTreeMap<Key, u64>,
    /// Lists, oldest first, the keys of `deleted` that had no stored virtual pod when they were added.
    unclaimed: VecDeque<Key>,
    /// Says whether the virtual pods have been listed at least once.
    has_listed: bool,
    pub searches: Searches,
    pub rejections: Rejections,
}

struct Deleted {
    host: Arc<Object>,
    /// Says whether `host` is the state in which the API server removed the pod.
    is_removal: bool,
}

/// Says whether this change is the host pod's removal. A watch also sends DELETED for a pod that has only
/// lost the selected label, but a server sets the grace period to 0 before it really removes a pod.
pub(super) fn is_removal(change: &Change) -> bool {
    change
        .last
        .is_some_and(|host| grace(Pod::of(&host.without_spec())) == Some(0))
}

impl History {
    pub fn host_pod_changed(&mut self, change: &Change, is_removal: bool, context: &Context) {
        self.note_rejection(change, context);
        let gone = change.old.filter(|_| change.old_is_gone());
        let states = [(gone, false), (change.last, is_removal)].into_iter();
        for (host, is_removal) in states.filter_map(|(host, is)| Some((host?, is))) {
            let Some(pod) = (host.source.as_ref()).filter(|pod| !self.predates_creation(pod, host))
            else {
                continue;
            };
            let deleted = Deleted {
                host: host.clone(),
                is_removal,
            };
            if may_exist(pod, context) {
                self.keep(pod, deleted);
            } else if has_exit_codes(Pod::of(&host.without_spec())) {
                self.keep_unclaimed(pod, deleted, context);
            }
        }
        if let Some(host) = change.new
            && let Some(pod) = &host.source
        {
            self.searches.reached = self.searches.reached.max(host.resource_version);
            self.searches.host_pod_exists(pod);
            if !self.predates_creation(pod, host) && self.created.remove(pod).is_some() {
                self.searches.host_pod_shown(pod);
            }
        }
        // The pod was not deleted after all: the list that lacked it came from another cluster.
        if let Some(host) = change.new
            && let Some(pod) = &host.source
            && self
                .deleted(pod)
                .is_some_and(|deleted| deleted.uid == host.uid)
        {
            self.deleted.remove(pod);
        }
    }

    /// Stores a deleted host pod's state, unless a search has already found a later state than the watch.
    fn keep(&mut self, pod: &Key, deleted: Deleted) {
        let Object {
            uid,
            resource_version,
            ..
        } = &*deleted.host;
        let is_later = |it: &Arc<Object>| it.uid == *uid && it.resource_version > *resource_version;
        if !self.deleted(pod).is_some_and(is_later) {
            self.deleted.insert(pod.clone(), deleted);
        }
    }

    /// Keeps the state of a host pod whose virtual pod is unknown, since the virtual watch may be behind.
    fn keep_unclaimed(&mut self, pod: &Key, deleted: Deleted, context: &Context) {
        if self.deleted.insert(pod.clone(), deleted).is_none() {
            self.unclaimed.push_back(pod.clone());
        }
        if self.unclaimed.len() > MAX_UNCLAIMED
            && let Some(oldest) = self.unclaimed.pop_front()
            && !may_exist(&oldest, context)
        {
            self.deleted.remove(&oldest);
        }
    }

    fn note_rejection(&mut self, change: &Change, context: &Context) {
        if let Some((old, new)) = change.old.zip(change.new)
            && (old.phase(), new.phase()) == (Phase::Pending, Phase::Terminal)
            && let Some((node, pod)) = new.node_name().zip(new.source.as_ref())
            && scheduling::is_rejected(Pod::of(&new.without_spec()))
            && let Some(pod) = context.in_virtual(Resource::POD, pod)
            && let Some(controller) = controller_of(Pod::of(&pod.without_spec()))
        {
            self.rejections.note(node.as_str(), controller);
        }
    }

    fn predates_creation(&self, pod: &Key, host: &Object) -> bool {
        (self.created.get(pod)).is_some_and(|created| host.resource_version < *created)
    }

    /// Says whether we have created a newer host pod of this name, which the watch has not shown yet.
    pub fn has_created_after(&self, host: &Object, names: &Names) -> bool {
        (self.created.iter()).any(|(pod, created)| {
            *created > host.resource_version && names.host_name(pod) == host.key.as_str()
        })
    }

    /// Records that the host has stored our create at this resource version.
    pub fn host_pod_created(&mut self, pod: &Key, resource_version: u64, context: &Context) {
        let is_replaced = |host: &Arc<Object>| host.resource_version < resource_version;
        let mut shown = host_pod(pod, context).into_iter().chain(self.deleted(pod));
        if shown.all(is_replaced) {
            self.created.insert(pod.clone(), resource_version);
            (self.searches).may_have_been_sent(pod, resource_version.saturating_sub(1));
        }
        if self.deleted(pod).is_some_and(is_replaced) {
            self.deleted.remove(pod);
        }
        if self.read.get(pod).is_some_and(is_replaced) {
            self.read.remove(pod);
        }
    }

    pub fn searched(&mut self, pod: &Key, answer: &HistoryResult) {
        if self.searches.answered(pod, answer)
            && let Some(host) = answer.last.clone()
        {
            let is_removal = false;
            self.keep(pod, Deleted { host, is_removal });
        }
    }

    pub fn host_pod_read(&mut self, host: &Arc<Object>, context: &Context) {
        let value = host.without_spec();
        let Some(pod) = context.planner.names.was_made_for(&value) else {
            return;
        };
        self.searches.host_pod_exists(&pod);
        if has_exit_codes(Pod::of(&value))
            && may_exist(&pod, context)
            && (self.read.get(&pod)).is_none_or(|it| it.resource_version < host.resource_version)
        {
            self.read.insert(pod, context.last_state(host));
        }
    }

    pub fn virtual_pod_gone(&mut self, change: &Change, context: &Context) {
        let pod = &change.address.key;
        self.read.remove(pod);
        self.created.remove(pod);
        // The deleted host pod may belong to a newer pod of this name, which the watch has not shown yet.
        if let Some(deleted) = self.deleted.remove(pod)
            && change
                .old
                .is_none_or(|gone| !stands_for(&deleted.host, gone))
            && has_exit_codes(Pod::of(&deleted.host.without_spec()))
        {
            self.keep_unclaimed(pod, deleted, context);
        }
    }

    /// Drops the states of pods that turn out not to exist. Before the first list, any pod may exist.
    pub fn virtual_pods_listed(&mut self, context: &Context) {
        self.deleted.retain(|pod, _| may_exist(pod, context));
        // An earlier process may have sent to the host any pod that existed when this process started.
        if !std::mem::replace(&mut self.has_listed, true) {
            let pods = context.stores.all(Side::Virtual, Resource::POD);
            for pod in pods.filter(|pod| pod.phase() != Phase::Other) {
                self.searches.may_have_been_sent(&pod.key, 0);
            }
        }
    }

    pub fn deleted(&self, pod: &Key) -> Option<&Arc<Object>> {
        Some(&self.deleted.get(pod)?.host)
    }

    /// Says whether the watch has shown the removal of the host pod with this UID.
    pub fn saw_removal(&self, pod: &Key, host: &Object) -> bool {
        (self.deleted.get(pod)).is_some_and(|it| it.is_removal && it.host.uid == host.uid)
    }

    /// Returns the newest known state of the pod's host pod, if that host pod is gone. `is_absent` says
    /// whether a live read has shown that the host pod with a given UID no longer exists.
    pub fn last_state<'a>(
        &'a self,
        pod: &Key,
        stored: Option<&'a Arc<Object>>,
        is_absent: impl Fn(&str) -> bool,
    ) -> Option<&'a Arc<Object>> {
        // The watch may have stalled between a pod's end and its DELETED event.
        let ended = stored.filter(|host| {
            is_absent(&host.uid)
                && !self.predates_creation(pod, host)
                && has_exit_codes(Pod::of(&host.without_spec()))
        });
        let deleted = self.deleted(pod);
        let read = self.read.get(pod).filter(|read| {
            is_absent(&read.uid) || deleted.is_some_and(|deleted| deleted.uid == read.uid)
        });
        // The newest state wins, since the deleted host pod may belong to an earlier pod of this name.
        let states = [read, ended, deleted].into_iter().flatten();
        states.max_by_key(|host| (host.resource_version, !host.lacks_status))
    }
}
