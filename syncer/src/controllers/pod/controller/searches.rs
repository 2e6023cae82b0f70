//! Which pods may have had a host pod that no watch of ours has shown, and for which of them the host's
//! history has been searched.

use std::{collections::BTreeMap, sync::Arc};

use tokio::time::Instant;

use crate::{
    api::{Pod, View, address::Key},
    cluster::pods::{StoredPod, host_address, mirrored_from},
    object::{marks, stored::Object},
    runtime::{Context, HistoryQuery, HistoryResult},
};

/// By virtual pod, while that exists.
#[derive(Default)]
pub(super) struct Searches {
    /// The pods that may have a host pod which the watch has not shown. Each has a resource version of the
    /// host's that came before that host pod.
    unseen: BTreeMap<Key, u64>,
    searches: BTreeMap<Key, Search>,
    tickets: u64,
    /// The newest resource version that the host is known to have reached.
    pub reached: u64,
}

struct Search {
    /// The virtual pod's.
    uid: Box<str>,
    /// When the term began in which it was asked for. Another leader may have sent the pod since.
    term: Instant,
    /// `None` once it has been answered.
    ticket: Option<u64>,
}

impl Searches {
    /// A host pod may have been stored for this pod, after that resource version.
    pub fn may_have_been_sent(&mut self, pod: &Key, after: u64) {
        self.unseen.entry(pod.clone()).or_insert(after);
        self.searches.remove(pod);
    }

    /// Whether a host pod may have been stored that no watch has shown.
    pub fn is_unseen(&self, pod: &Key) -> bool {
        self.unseen.contains_key(pod)
    }

    /// The pod has a host pod, whose end no earlier search can have seen.
    pub fn host_pod_exists(&mut self, pod: &Key) {
        self.searches.remove(pod);
    }

    /// The watch has shown the host pod that was last created.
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

    /// Begins a search for the pod's host pod. `newest` is the newest known state that has its host name.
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
        // Only this process's own creates say since when a host pod can have been there.
        let is_ours_alone = host_uid.is_none() && !context.planner.options.leader_elect;
        let since = self.unseen.get(&pod.key).filter(|_| is_ours_alone).copied();
        let (names, virtual_uid) = (context.planner.names.clone(), pod.uid.clone());
        let is_match = move |host: &Object| match &host_uid {
            Some(uid) => host.uid == *uid,
            // One that never had a node has not run, and may be made again.
            None => {
                host.node_name().is_some()
                    && names.was_made_for(&host.without_spec()).is_some()
                    && host.definition.annotation(marks::OBJECT_UID).as_deref()
                        == Some(&virtual_uid)
            }
        };
        let known = newest.filter(|host| is_match(host)).cloned();
        // Of a state that was kept without its status, the search must find even that one again.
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

    /// Returns whether the answer is still wanted.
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
