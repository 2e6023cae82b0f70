//! Tracks which pods may have had a host pod that no watch showed, and the searches for those host pods.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;

use crate::{
    api::{Key, Pod, View},
    cluster::pods::{StoredPod, host_address, mirrored_from},
    object::{Object, marks},
    runtime::{Context, HistoryQuery, HistoryResult},
};

/// Each map is keyed by virtual pod, and keeps an entry while that pod exists.
#[derive(Default)]
pub(super) struct Searches {
    /// Holds the pods that may have a host pod which the watch has not shown. The value is a resource version
    /// that the host had reached before that host pod existed.
    unseen: BTreeMap<Key, u64>,
    searches: BTreeMap<Key, Search>,
    tickets: u64,
    /// This is the newest resource version that the host is known to have reached.
    pub reached: u64,
}

struct Search {
    /// This is the virtual pod's UID.
    uid: Box<str>,
    /// The search counts only in the term that began at this time: a later leader may have sent the pod.
    term: Instant,
    /// This is `None` once the search has been answered.
    ticket: Option<u64>,
}

impl Searches {
    /// Records that a host pod may have been stored for this pod, after the resource version `after`.
    pub fn may_have_been_sent(&mut self, pod: &Key, after: u64) {
        self.unseen.entry(pod.clone()).or_insert(after);
        self.searches.remove(pod);
    }

    /// Says whether the pod may have a host pod that no watch has shown.
    pub fn is_unseen(&self, pod: &Key) -> bool {
        self.unseen.contains_key(pod)
    }

    /// Drops the pod's search, which cannot have seen the end of a host pod that still exists.
    pub fn host_pod_exists(&mut self, pod: &Key) {
        self.searches.remove(pod);
    }

    /// Records that the watch has shown the host pod that was created last.
    pub fn host_pod_shown(&mut self, pod: &Key) {
        self.unseen.remove(pod);
    }

    pub fn forget(&mut self, pod: &Key) {
        self.unseen.remove(pod);
        self.searches.remove(pod);
    }

    pub fn is_running(&self, pod: &Key) -> bool {
        (self.searches.get(pod)).is_some_and(|search| search.ticket.is_some())
    }

    pub fn is_done(&self, pod: &Object, context: &Context) -> bool {
        self.searches.get(&pod.key).is_some_and(|search| {
            search.ticket.is_none() && search.uid == pod.uid && search.term == context.term.began
        })
    }

    /// Begins a search for the pod's host pod. `newest` is the newest known state under its host name.
    pub fn ask(
        &mut self,
        pod: &Object,
        newest: Option<&Arc<Object>>,
        context: &Context,
    ) -> HistoryQuery {
        self.tickets += 1;
        let search = Search {
            uid: pod.uid.clone(),
            term: context.term.began,
            ticket: Some(self.tickets),
        };
        self.searches.insert(pod.key.clone(), search);
        let host_uid = mirrored_from(Pod::of(&pod.without_spec())).map(Box::<str>::from);
        // We know the earliest version of the host pod only if no other process can have created it.
        let is_ours_alone = host_uid.is_none() && !context.planner.options.leader_elect;
        let since = self.unseen.get(&pod.key).filter(|_| is_ours_alone).copied();
        let (names, virtual_uid) = (context.planner.names.clone(), pod.uid.clone());
        let is_match = move |host: &Object| match &host_uid {
            Some(uid) => host.uid == *uid,
            // A host pod that never had a node has not run, so it may be created again.
            None => {
                host.node_name().is_some()
                    && names.was_made_for(&host.without_spec()).is_some()
                    && host.definition.annotation(marks::OBJECT_UID).as_deref()
                        == Some(&virtual_uid)
            }
        };
        let known = newest.filter(|host| is_match(host)).cloned();
        // If the known state was kept without its status, the search must find that state again.
        let known_to =
            (known.as_ref()).map(|it| it.resource_version.saturating_sub(it.lacks_status.into()));
        HistoryQuery {
            address: host_address(&pod.key, context.planner),
            since: known_to.or(since).unwrap_or(0),
            is_match: Box::new(is_match),
            known: known.filter(|it| !it.lacks_status),
            ticket: self.tickets,
        }
    }

    /// Records the answer, and says whether it is still wanted.
    pub fn answered(&mut self, pod: &Key, answer: &HistoryResult) -> bool {
        self.reached = self.reached.max(answer.searched_to);
        let search = self.searches.get_mut(pod);
        let awaited = search.and_then(|it| it.ticket.take_if(|ticket| *ticket == answer.ticket));
        if awaited.is_some() {
            self.unseen.remove(pod);
        }
        awaited.is_some()
    }
}
