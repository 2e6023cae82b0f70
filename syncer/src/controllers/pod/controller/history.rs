//! The last states of host pods that are gone. They hold exit codes that no server has any more.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use patch_rules::Side;

use super::{rejections::Rejections, stands_for};
use crate::{
    controllers::pod::{has_exit_codes, scheduling},
    object::{
        address::{Key, Resource},
        api::{Pod, View},
        stored::{Object, Phase},
    },
    runtime::{Change, Context},
};

const MOST_UNCLAIMED: usize = 64;

fn may_exist(pod: &Key, context: &Context) -> bool {
    (context.stores).may_have(Side::Virtual, Resource::POD, pod.as_str())
}

/// By virtual pod, while that exists.
#[derive(Default)]
pub(super) struct History {
    /// As the watch last showed it.
    deleted: BTreeMap<Key, Arc<Object>>,
    /// As a live read showed it, since a relist may skip a pod's whole end.
    read: BTreeMap<Key, Arc<Object>>,
    /// The resource version of a host pod that we created, until the watch has got that far. What it
    /// shows before that is the end of a host pod that has been replaced.
    created: BTreeMap<Key, u64>,
    /// The keys of `deleted` that had no stored virtual pod when they came, oldest first.
    unclaimed: VecDeque<Key>,
    pub rejections: Rejections,
}

impl History {
    pub fn host_pod_changed(&mut self, change: &Change, context: &Context) {
        self.note_rejection(change, context);
        let gone = change.old.filter(|_| change.old_is_gone());
        for host in gone.into_iter().chain(change.last) {
            let Some(pod) = (host.source.as_ref()).filter(|pod| !self.predates_creation(pod, host))
            else {
                continue;
            };
            if may_exist(pod, context) {
                self.deleted.insert(pod.clone(), host.clone());
            } else if has_exit_codes(Pod::of(&host.without_spec())) {
                self.keep_unclaimed(pod, host, context);
            }
        }
        if let Some(host) = change.new
            && let Some(pod) = &host.source
            && !self.predates_creation(pod, host)
        {
            self.created.remove(pod);
        }
        // It was missing only from the list of another cluster, which answered for a while.
        if let Some(host) = change.new
            && let Some(pod) = &host.source
            && self
                .deleted(pod)
                .is_some_and(|deleted| deleted.uid == host.uid)
        {
            self.deleted.remove(pod);
        }
    }

    /// The virtual watch may be behind, and have yet to show the pod at all.
    fn keep_unclaimed(&mut self, pod: &Key, host: &Arc<Object>, context: &Context) {
        if self.deleted.insert(pod.clone(), host.clone()).is_none() {
            self.unclaimed.push_back(pod.clone());
        }
        if self.unclaimed.len() > MOST_UNCLAIMED
            && let Some(oldest) = self.unclaimed.pop_front()
            && !may_exist(&oldest, context)
        {
            self.deleted.remove(&oldest);
        }
    }

    fn note_rejection(&mut self, change: &Change, context: &Context) {
        if let Some((old, new)) = change.old.zip(change.new)
            && (old.phase, new.phase) == (Phase::Pending, Phase::Terminal)
            && let Some((node, pod)) = new.definition.node_name.as_ref().zip(new.source.as_ref())
            && scheduling::is_rejected(Pod::of(&new.without_spec()))
            && let Some(pod) = context
                .stores
                .get(Side::Virtual, Resource::POD, pod.as_str())
            && let Some(controller) = scheduling::controller_of(Pod::of(&pod.without_spec()))
        {
            self.rejections.note(node.as_str(), controller);
        }
    }

    fn predates_creation(&self, pod: &Key, host: &Object) -> bool {
        (self.created.get(pod)).is_some_and(|created| host.resource_version < *created)
    }

    pub fn host_pod_created(&mut self, pod: &Key, resource_version: u64) {
        self.created.insert(pod.clone(), resource_version);
        let is_replaced = |host: &Arc<Object>| host.resource_version < resource_version;
        for earlier in [&mut self.deleted, &mut self.read] {
            if earlier.get(pod).is_some_and(is_replaced) {
                earlier.remove(pod);
            }
        }
    }

    pub fn host_pod_read(&mut self, host: &Arc<Object>, context: &Context) {
        let value = host.without_spec();
        if has_exit_codes(Pod::of(&value))
            && let Some(source) = context.planner.names.source(&value)
            && context
                .stores
                .get(Side::Virtual, Resource::POD, source.pod.as_str())
                .is_some()
            && self
                .read
                .get(&source.pod)
                .is_none_or(|known| known.resource_version < host.resource_version)
        {
            self.read.insert(source.pod, host.clone());
        }
    }

    pub fn virtual_pod_gone(&mut self, change: &Change, context: &Context) {
        let pod = &change.address.key;
        self.read.remove(pod);
        self.created.remove(pod);
        // It may be the host pod of a successor that the watch has yet to show.
        if let Some(host) = self.deleted.remove(pod)
            && change.old.is_none_or(|gone| !stands_for(&host, gone))
            && has_exit_codes(Pod::of(&host.without_spec()))
        {
            self.keep_unclaimed(pod, &host, context);
        }
    }

    /// Until the virtual pods are first listed, any of them may exist.
    pub fn virtual_pods_listed(&mut self, context: &Context) {
        self.deleted.retain(|pod, _| may_exist(pod, context));
    }

    pub fn deleted(&self, pod: &Key) -> Option<&Arc<Object>> {
        self.deleted.get(pod)
    }

    /// The newest known state of the pod's host pod, if that is gone. `is_absent` tells whether a live
    /// read has shown that the host pod with this UID is.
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
        // The one that was deleted may be that of an earlier pod of this name.
        let states = [read, ended, deleted].into_iter().flatten();
        states.max_by_key(|host| host.resource_version)
    }
}
