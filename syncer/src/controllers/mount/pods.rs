//! Keeps the index in step with the pods: what each refers to, and whether it wants the copies.
//!
//! A pod is indexed as it arrives, if it is whole and there is room for its references. Any other
//! becomes a key of the controller's, and is indexed once it has been read or there is room.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use patch_rules::Side;
use serde_json::Value;

use super::{
    KINDS, Mount,
    index::{Index, MountView, Unindexed, Use},
};
use crate::{
    Scheduler,
    controllers::{
        node::NodeView,
        pod::{VirtualNode, host_pod, is_virtually_scheduled, stands_for, translate},
    },
    lock::locked,
    object::{
        address::{Address, Key, Resource},
        api::{Pod, PodSpec, View},
        budget::room_address,
        stored::{Object, Phase},
    },
    plan::Plan,
    runtime::{Change, Context, Effects, Step},
};

/// How often a pod with many references looks whether the index has room for them.
const ROOM_POLL: Duration = Duration::from_secs(5);
/// The cost of a pod that is past the limits on its size, and so never gets a host pod.
const REFUSED: usize = usize::MAX;

pub(super) struct Pods {
    view: MountView,
    nodes: NodeView,
    /// The pods that an embedder's filter keeps from the host.
    filtered_out: BTreeSet<Key>,
    /// By node: the pods that were found to want no copies, since no host pod may go there.
    elsewhere: BTreeMap<Key, BTreeSet<Key>>,
}

impl Pods {
    pub fn new(view: MountView, nodes: NodeView) -> Self {
        Self {
            view,
            nodes,
            filtered_out: BTreeSet::new(),
            elsewhere: BTreeMap::new(),
        }
    }

    pub fn pod_changed(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let (key, view) = (&change.address.key, self.view.clone());
        let mut index = locked(&view.0);
        if let Some(old) = change.old.filter(|_| change.old_is_gone()) {
            self.forget(old);
        }
        // A pod that has ended reads nothing, and its copies would count against the host's quota.
        let [old, new] =
            [change.old, change.new].map(|pod| pod.filter(|pod| pod.phase != Phase::Terminal));
        let is_news =
            change.is_another_object() || change.is_edit() || old.is_some() != new.is_some();
        let is_filtered = context.planner.filter.is_some() && !index.of_pod(key).is_empty();
        if is_news || is_filtered && new.is_some_and(|pod| pod.is_abridged) {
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
            .is_some_and(|old| old.definition.node_name != pod.definition.node_name);
        // A pod that someone else binds may go to the host now, or never, and its copies must follow.
        if was_bound && !host_pod(key, context).is_some_and(|host| stands_for(host, pod)) {
            index.reconsider(key);
            enqueue(index.of_pod(key).to_vec(), effects);
        }
        if !pod.is_abridged {
            self.filter(pod, &mut index, context, effects);
        }
    }

    fn forget(&mut self, pod: &Object) {
        self.filtered_out.remove(&pod.key);
        if let Some(node) = &pod.definition.node_name
            && (self.elsewhere.get_mut(node)).is_some_and(|it| it.remove(&pod.key) && it.is_empty())
        {
            self.elsewhere.remove(node);
        }
    }

    fn filter(
        &mut self,
        pod: &Object,
        index: &mut Index,
        context: &Context,
        effects: &mut Effects,
    ) {
        let filter = context.planner.filter.as_ref();
        if let Some(filter) = filter.filter(|_| !index.of_pod(&pod.key).is_empty()) {
            // In this order, a filter that panics sends no Secret to the host.
            self.filtered_out.insert(pod.key.clone());
            if filter(&pod.value()) {
                self.filtered_out.remove(&pod.key);
                enqueue(index.reconsider(&pod.key), effects);
            }
        }
    }

    pub fn host_pod_changed(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        if change.is_another_object() || change.is_edit() {
            let mut index = locked(&self.view.0);
            for pod in change.sources() {
                enqueue(index.reconsider(pod), effects);
                // A pod that has a host pod needs its copies, room or no room.
                if index.unindexed(pod).is_some() {
                    index.mark(pod, Some(Unindexed::Unread));
                    effects.enqueue(Address::in_virtual(Resource::POD, pod.clone()));
                }
            }
        }
        // Whether a pod may name a node depends on its use.
        if let Some(node) = change.new.and_then(|it| it.definition.node_name.as_ref()) {
            self.node_changed(node, context, effects);
        }
    }

    pub fn node_changed(&mut self, node: &Key, context: &Context, effects: &mut Effects) {
        if self.elsewhere.contains_key(node) && !self.is_closed(node, context) {
            let mut index = locked(&self.view.0);
            for pod in self.elsewhere.remove(node).unwrap_or_default() {
                enqueue(index.reconsider(&pod), effects);
            }
        }
    }

    fn is_closed(&self, node: &Key, context: &Context) -> bool {
        self.nodes.virtual_node(node.as_str(), context) == VirtualNode::Tenants
            || !self.nodes.may_be_named(node.as_str(), context)
    }

    /// Indexes a pod that could not be indexed as it arrived.
    pub fn reconcile(
        &mut self,
        address: &Address,
        context: &Context,
        effects: &mut Effects,
    ) -> Step {
        let (key, view, budget) = (&address.key, self.view.clone(), &context.stores.budget);
        let mut index = locked(&view.0);
        let Some(pod) = context.stores.find(address) else {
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
        let has_host_pod = host_pod(key, context).is_some_and(|host| stands_for(host, pod));
        let cost = match pod.is_cut() && !has_host_pod {
            true => REFUSED,
            false => index.cost(key, &mounts),
        };
        let has_room = cost != REFUSED && index.has_room_for(cost, budget);
        if !has_room {
            let known = index.of_pod(key).iter().filter(|it| mounts.contains(it));
            let mut needed = BTreeSet::from_iter(known.cloned());
            if has_host_pod {
                // Only a new debug container can wait, since all else is on the host already.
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

    /// Whether any pod wants the copy. One that never goes to the host must not take its Secrets there.
    pub fn want(&mut self, mount: &Mount, used: &mut Use, context: &Context) -> bool {
        while let Some(key) = used.pods.first() {
            let pod = (context.stores).get(Side::Virtual, Resource::POD, key.as_str());
            if pod.is_some_and(|pod| self.wants(pod, mount, context)) {
                return true;
            }
            used.pods.pop_first();
        }
        false
    }

    /// Each change that can turn this true has the pod [reconsidered](Index::reconsider).
    fn wants(&mut self, pod: &Object, mount: &Mount, context: &Context) -> bool {
        let options = &context.planner.options;
        if let Some(host_pod) = host_pod(&pod.key, context).filter(|it| stands_for(it, pod)) {
            return !mount.is_left_to_vcluster(&context.planner.names, pod, host_pod);
        }
        match &pod.definition.node_name {
            _ if self.filtered_out.contains(&pod.key) => false,
            Some(node) if self.is_closed(node, context) => {
                let pods = self.elsewhere.entry(node.clone()).or_default();
                pods.insert(pod.key.clone());
                false
            }
            None if options.scheduler == Scheduler::Virtual => {
                let pod = pod.with_spec_fields(&[PodSpec::SCHEDULER_NAME.name()]);
                !is_virtually_scheduled(options, Pod::of(&pod).spec())
            }
            _ => true,
        }
    }
}

fn enqueue(mounts: Vec<Mount>, effects: &mut Effects) {
    for mount in mounts {
        effects.enqueue(mount.source());
    }
}

fn mounts_of(pod: &Key, spec: Value) -> BTreeSet<Mount> {
    let references = translate::references_in(pod, spec).into_iter();
    let copied = references.filter(|(resource, _)| KINDS.contains(resource));
    copied
        .map(|(resource, key)| Mount { resource, key })
        .collect()
}
