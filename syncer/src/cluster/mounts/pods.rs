//! Keeps the index in step with the pods: what each refers to, and whether it wants the copies.
//!
//! A pod is indexed on arrival if it is stored whole and there is room for its references. Any other pod is
//! queued, and is indexed once it has been read again or there is room.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;

use super::{KINDS, Mount, Mounts, Unindexed, index::Index};
use crate::{
    Scheduler,
    api::{Address, Key, Pod, PodSpec, Resource, View},
    cluster::{
        nodes::VirtualNode,
        pods::{Phase, StoredPod, is_virtually_scheduled, own_host_pod, references::references_in},
    },
    object::{Object, room_address},
    plan::Plan,
    runtime::{Change, Context, Effects, Step},
};

/// A pod with many references checks this often whether the index has room for them.
const ROOM_POLL: Duration = Duration::from_secs(5);
/// This cost marks a pod that is over the size limits, and so never gets a host pod.
const REFUSED: usize = usize::MAX;

impl Mounts {
    pub(in crate::cluster) fn pod_changed(
        &self,
        change: &Change,
        context: &Context,
        effects: &mut Effects,
    ) {
        let key = &change.address.key;
        let mut index = self.index.lock();
        if let Some(old) = change.old.filter(|_| change.old_is_gone()) {
            index.filtered_out.remove(&old.key);
            index.stop_following_node(&old.key, old.node_name());
        }
        // A pod that has ended reads nothing, and its copies would count against the host's quota.
        let [old, new] =
            [change.old, change.new].map(|pod| pod.filter(|pod| pod.phase() != Phase::Terminal));
        let has_changed =
            change.is_another_object() || change.is_edit() || old.is_some() != new.is_some();
        let is_filtered = context.planner.filter.is_some() && !index.of_pod(key).is_empty();
        if has_changed || is_filtered && new.is_some_and(|pod| pod.is_abridged) {
            let was_unindexed = index.unindexed(key).is_some();
            index.mark(key, Some(Unindexed::Unread));
            let budget = &context.stores.budget;
            let mounts = match new {
                Some(pod) if pod.is_abridged || pod.is_cut() => None,
                Some(pod) => Some(mounts_of(key, pod.spec())),
                None => Some(BTreeSet::new()),
            };
            if let Some(mounts) =
                mounts.filter(|it| index.has_room_for(index.cost(key, it), budget))
            {
                enqueue(index.set(key, mounts, budget), effects);
                index.mark(key, None);
            }
            if was_unindexed || index.unindexed(key).is_some() {
                effects.enqueue(change.address.clone());
            }
        }
        let Some(pod) = change.new else {
            return;
        };
        let was_bound = change
            .old
            .is_some_and(|old| old.node_name() != pod.node_name());
        // The node of a newly bound pod decides whether it goes to the host, and so needs its copies.
        if was_bound && own_host_pod(pod, context).is_none() {
            index.recheck(key);
            enqueue(index.of_pod(key).to_vec(), effects);
        }
        if !pod.is_abridged {
            self.filter(pod, &mut index, context, effects);
        }
    }

    fn filter(&self, pod: &Object, index: &mut Index, context: &Context, effects: &mut Effects) {
        let filter = context.planner.filter.as_ref();
        if let Some(filter) = filter.filter(|_| !index.of_pod(&pod.key).is_empty()) {
            // The pod is excluded before the call, so that a filter that panics sends no Secret to the host.
            index.filtered_out.insert(pod.key.clone());
            if filter(&pod.value()) {
                index.filtered_out.remove(&pod.key);
                enqueue(index.recheck(&pod.key), effects);
            }
        }
    }

    pub(in crate::cluster) fn host_pod_changed(
        &self,
        change: &Change,
        context: &Context,
        effects: &mut Effects,
    ) {
        if change.is_another_object() || change.is_edit() {
            let mut index = self.index.lock();
            for pod in change.sources() {
                enqueue(index.recheck(pod), effects);
                let stored = context.in_virtual(Resource::POD, pod);
                if let Some(stored) = stored.filter(|it| own_host_pod(it, context).is_some()) {
                    index.stop_following_node(pod, stored.node_name());
                }
                // A pod that has a host pod needs its copies even if the budget has no room.
                if index.unindexed(pod).is_some() {
                    index.mark(pod, Some(Unindexed::Unread));
                    effects.enqueue(Address::in_virtual(Resource::POD, pod.clone()));
                }
            }
        }
        // A node that runs one of the tenant's pods may now be open to pods that name it.
        if let Some(node) = change.new.and_then(|it| it.node_name()) {
            self.node_changed(node, context, effects);
        }
    }

    /// Checks again the pods that name this node, if it has opened or closed since they were last checked.
    pub(in crate::cluster) fn node_changed(
        &self,
        node: &Key,
        context: &Context,
        effects: &mut Effects,
    ) {
        let mut index = self.index.lock();
        if index.on_closed_nodes.contains_key(node) && !self.is_closed(node, context) {
            for pod in index.on_closed_nodes.remove(node).unwrap_or_default() {
                enqueue(index.recheck(&pod), effects);
            }
        }
        if index.on_open_nodes.contains_key(node) && self.is_closed(node, context) {
            for pod in index.on_open_nodes.remove(node).unwrap_or_default() {
                enqueue(index.of_pod(&pod).to_vec(), effects);
            }
        }
    }

    fn is_closed(&self, node: &Key, context: &Context) -> bool {
        self.nodes.virtual_node(node.as_str(), context) == VirtualNode::Tenants
            || !self.nodes.may_be_named(node.as_str(), context)
    }

    /// Indexes a pod that could not be indexed as it arrived.
    pub(in crate::cluster) fn reconcile(
        &self,
        address: &Address,
        context: &Context,
        effects: &mut Effects,
    ) -> Step {
        let (key, budget) = (&address.key, &context.stores.budget);
        let mut index = self.index.lock();
        let Some(pod) = context.find(address) else {
            return Step::Idle;
        };
        if let Some(Unindexed::Postponed(cost)) = index.unindexed(key)
            && !index.has_room_for(cost, budget)
        {
            return Step::Apply(Plan {
                waits: Vec::from_iter(budget.is_spent().then(room_address)),
                again_after: (cost != REFUSED && !budget.is_spent()).then_some(ROOM_POLL),
                ..Plan::default()
            });
        }
        if let Some(step) = Step::borrow(context, [address.clone()]) {
            return step;
        }
        let mut mounts = mounts_of(key, pod.spec());
        let has_host_pod = own_host_pod(pod, context).is_some();
        let cost = match pod.is_cut() && !has_host_pod {
            true => REFUSED,
            false => index.cost(key, &mounts),
        };
        let has_room = cost != REFUSED && index.has_room_for(cost, budget);
        if !has_room {
            let known = index.of_pod(key).iter().filter(|it| mounts.contains(it));
            let mut needed = BTreeSet::from_iter(known.cloned());
            if has_host_pod {
                // The rest of the pod is on the host already, so only an ephemeral container can wait.
                let mut spec = pod.spec();
                PodSpec::of_mut(&mut spec).take(PodSpec::EPHEMERAL_CONTAINERS);
                needed.extend(mounts_of(key, spec));
            }
            let is_all = has_host_pod && needed == mounts;
            mounts = needed;
            index.mark(key, (!is_all).then_some(Unindexed::Postponed(cost)));
        } else {
            index.mark(key, None);
        }
        enqueue(index.set(key, mounts, budget), effects);
        effects.wake(address.clone());
        effects.enqueue(address.clone());
        self.filter(pod, &mut index, context, effects);
        Step::Apply(Plan::default())
    }

    /// Says whether any pod wants the copy. A pod that stays off the host must not send its Secrets there.
    pub fn is_wanted(&self, mount: &Mount, context: &Context) -> bool {
        let mut index = self.index.lock();
        while let Some(key) = index.used.get(mount).and_then(|used| used.pods.first()) {
            let pod = context.in_virtual(Resource::POD, key);
            if pod.is_some_and(|pod| self.wants(&mut index, pod, mount, context)) {
                return true;
            }
            index
                .used
                .get_mut(mount)
                .and_then(|used| used.pods.pop_first());
        }
        false
    }

    /// Says whether this pod wants the copy. Any change that can make this true must call [`Index::recheck`].
    fn wants(&self, index: &mut Index, pod: &Object, mount: &Mount, context: &Context) -> bool {
        let options = &context.planner.options;
        if let Some(host_pod) = own_host_pod(pod, context) {
            return !mount.is_left_to_vcluster(&context.planner.names, pod, host_pod);
        }
        match pod.node_name() {
            _ if index.filtered_out.contains(&pod.key) => false,
            Some(node) => {
                let is_closed = self.is_closed(node, context);
                let by_node = match is_closed {
                    true => &mut index.on_closed_nodes,
                    false => &mut index.on_open_nodes,
                };
                (by_node.entry(node.clone()).or_default()).insert(pod.key.clone());
                !is_closed
            }
            None if options.scheduler == Scheduler::Virtual && !pod.has_resource_claims() => {
                let pod = pod.with_spec_fields(&[PodSpec::SCHEDULER_NAME.name()]);
                !is_virtually_scheduled(options, Pod::of(&pod).spec())
            }
            None => true,
        }
    }
}

fn enqueue(mounts: Vec<Mount>, effects: &mut Effects) {
    for mount in mounts {
        effects.invalidate(mount.source());
    }
}

fn mounts_of(pod: &Key, spec: Value) -> BTreeSet<Mount> {
    let references = references_in(pod, spec).into_iter();
    let copied = references.filter(|(resource, _)| KINDS.contains(resource));
    copied
        .map(|(resource, key)| Mount { resource, key })
        .collect()
}
