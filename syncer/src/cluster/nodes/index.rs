//! Keeps count of the pods on each node, and of what the tenant has added to the nodes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    KINDS, Usage, VirtualNode,
    additions::{self, Additions, Steering, steering_address},
    is_shown, may_be_named, taints,
};
use crate::{
    api::{Address, Key, Node, Pod, Resource, Side, Taint, View},
    cluster::pods::StoredPod,
    object::{Charge, MemoryBudget},
    runtime::{Change, Context, Effects},
};

#[derive(Default)]
struct Index {
    /// Counts each side's pods on each node. A node with no pods has no entry.
    pods: BTreeMap<Side, BTreeMap<Key, usize>>,
    /// Records when each node lost its last host pod, for as long as the node may linger.
    emptied: BTreeMap<Key, Instant>,
    steering: Arc<Steering>,
    steering_bytes: usize,
    charge: Option<Charge>,
    /// `steering` may lack these mirrored nodes' additions, since the node is abridged or there is no room.
    unrecorded: BTreeSet<Key>,
    pending: BTreeMap<Key, Pending>,
}

/// Says what the latest plan for a node means to the pods that are about to be bound to it.
#[derive(Clone, PartialEq)]
pub(crate) enum Pending {
    /// A rule keeps the node from being created or updated, so no pod waits for it.
    Refusal,
    /// The plan gives the node these taints, which the watch has yet to show.
    Taints(Vec<Taint>),
}

impl Index {
    /// Counts a pod on the node, and returns whether it is the first of its side there.
    pub fn add(&mut self, side: Side, node: &Key) -> bool {
        let count = self
            .pods
            .entry(side)
            .or_default()
            .entry(node.clone())
            .or_default();
        *count += 1;
        *count == 1
    }

    /// Stops counting a pod on the node, and returns whether it was the last of its side there.
    pub fn remove(&mut self, side: Side, node: &Key) -> bool {
        let counts = self.pods.entry(side).or_default();
        if let Some(count) = counts.get_mut(node).filter(|count| **count > 1) {
            *count -= 1;
            return false;
        }
        counts.remove(node);
        if side == Side::Host {
            self.emptied.insert(node.clone(), Instant::now());
        }
        true
    }

    /// Forgets the nodes that have lingered for this long, and returns them.
    pub fn prune(&mut self, linger: Duration) -> Vec<Key> {
        let over = self.emptied.extract_if(.., |_, at| at.elapsed() >= linger);
        over.map(|(node, _)| node).collect()
    }

    /// Records the tenant's additions to a node, and returns whether they have changed. If there is no room
    /// for them, it keeps the earlier record and returns `None`.
    pub fn record_additions(
        &mut self,
        node: &Key,
        additions: Additions,
        budget: &MemoryBudget,
    ) -> Option<bool> {
        let additions = Some(additions).filter(|it| *it != Additions::default());
        let known = self.steering.get(node).map(Arc::as_ref);
        let has_changed = known != additions.as_ref();
        let [before, after] = [known, additions.as_ref()].map(|it| it.map_or(0, Additions::size));
        let bytes = self.steering_bytes - before + after;
        if after > before && bytes > budget.size() / 8 {
            return None;
        }
        (self.steering_bytes, self.charge) = (bytes, Some(budget.charge(bytes)));
        match additions.filter(|_| has_changed) {
            Some(new) => Arc::make_mut(&mut self.steering).insert(node.clone(), Arc::new(new)),
            None if has_changed => Arc::make_mut(&mut self.steering).remove(node),
            None => None,
        };
        Some(has_changed)
    }

    fn has_pods(&self, side: Side, node: &str) -> bool {
        self.pods
            .get(&side)
            .is_some_and(|counts| counts.contains_key(node))
    }
}

/// Gives the controllers access to the index of nodes. Clones share one index.
#[derive(Clone, Default)]
pub(crate) struct Nodes(Arc<Mutex<Index>>);

impl Nodes {
    pub fn steering(&self) -> Arc<Steering> {
        self.0.lock().steering.clone()
    }

    pub fn virtual_node(&self, name: &str, context: &Context) -> VirtualNode {
        let options = &context.planner.options;
        let is_failing =
            || context.is_failing(&Address::in_virtual(Resource::NODE, Key::named(name)));
        match context.in_virtual(Resource::NODE, name) {
            Some(node) if node.source.is_some() => VirtualNode::Mirrored,
            Some(_) => VirtualNode::Tenants,
            None if (context.stores).is_being_listed(&Address::on_host(Resource::NODE, name)) => {
                VirtualNode::Coming
            }
            None if is_failing() || !self.is_kept_up(name, context) => VirtualNode::Missing,
            // A dry run continues as if its earlier writes had been made.
            None if options.dry_run => VirtualNode::Mirrored,
            None => VirtualNode::Coming,
        }
    }

    /// Says whether the pod must not be bound yet, since the node has a taint that is about to be hidden, and
    /// that would have the pod evicted at once. It waits through failed writes too, since waiting loses nothing.
    pub fn is_about_to_tolerate(
        &self,
        name: &str,
        [virtual_pod, host_pod]: [&Pod; 2],
        context: &Context,
    ) -> bool {
        let address = Address::in_virtual(Resource::NODE, Key::named(name));
        let Some(node) = context.find(&address).filter(|node| node.source.is_some()) else {
            return false;
        };
        let is_shown = taints::may_evict(node)
            && taints::must_be_hidden(Node::of(&node.value()), virtual_pod, host_pod);
        // A write that was planned before the pod came may be on its way.
        let may_be_shown = matches!(self.pending(name), Some(Pending::Taints(new))
            if new.iter().any(|taint| taints::evicts_early(taint, virtual_pod, host_pod)));
        (is_shown || may_be_shown)
            && self.is_kept_up(name, context)
            && !context.planner.options.dry_run
    }

    /// Says whether the node controller tries to make the writes that this node's mirror needs.
    fn is_kept_up(&self, name: &str, context: &Context) -> bool {
        let host = context.stores.value(Side::Host, Resource::NODE, name);
        is_shown(
            &context.planner.options,
            host.as_ref(),
            self.usage(name, context),
        ) && self.pending(name) != Some(Pending::Refusal)
    }

    fn pending(&self, name: &str) -> Option<Pending> {
        self.0.lock().pending.get(name).cloned()
    }

    /// Says whether a pod may name this host node in `spec.nodeName`.
    pub fn may_be_named(&self, name: &str, context: &Context) -> bool {
        let host = context.stores.value(Side::Host, Resource::NODE, name);
        may_be_named(
            &context.planner.options,
            host.as_ref(),
            self.usage(name, context),
        )
    }

    pub fn usage(&self, node: &str, context: &Context) -> Usage {
        let index = self.0.lock();
        let has_host_pods = index.has_pods(Side::Host, node);
        let linger_after = |start: &Instant| {
            let left = context
                .planner
                .options
                .node_linger
                .checked_sub(start.elapsed());
            left.filter(|left| !left.is_zero() && !has_host_pods)
        };
        let after_last_pod = index.emptied.get(node).and_then(linger_after);
        Usage {
            hosts_pods: has_host_pods || after_last_pod.is_some(),
            has_bound_pods: index.has_pods(Side::Virtual, node),
            // The node's last pod may have gone just before this process began to write.
            lingers_for: after_last_pod.or_else(|| linger_after(&context.term.began)),
        }
    }
}

impl Nodes {
    pub(in crate::cluster) fn on_change(
        &self,
        change: &Change,
        context: &Context,
        effects: &mut Effects,
    ) {
        let Address {
            side,
            resource,
            key,
        } = change.address;
        if *side == Side::Virtual && KINDS.contains(resource) && change.is_another_object() {
            self.want(key, context, effects);
        }
        match change.kind() {
            (Side::Virtual, Resource::NODE) if change.is_another_object() || change.is_edit() => {
                self.record_additions(key, context, effects)
            }
            (_, Resource::POD) => self.pod_changed(change, context, effects),
            _ => {}
        }
    }

    /// Returns whether this is news.
    pub fn set_pending(&self, node: &Key, pending: Option<Pending>) -> bool {
        let all = &mut self.0.lock().pending;
        match pending {
            Some(it) => all.insert(node.clone(), it.clone()) != Some(it),
            None => all.remove(node).is_some(),
        }
    }

    /// Says whether the steering lacks some of the tenant's additions to this node.
    pub fn lacks_additions(&self, node: &str) -> bool {
        self.0.lock().unrecorded.contains(node)
    }

    pub fn record_additions(&self, node: &Key, context: &Context, effects: &mut Effects) {
        let mirror = context.in_virtual(Resource::NODE, node);
        let additions = match mirror.filter(|node| node.source.is_some()) {
            Some(mirror) if mirror.is_abridged => None,
            Some(mirror) => Some(additions::of(Node::of(&mirror.value()))),
            None => Some(Default::default()),
        };
        let budget = &context.stores.budget;
        let has_changed = additions.and_then(|it| self.0.lock().record_additions(node, it, budget));
        match has_changed {
            Some(_) => self.0.lock().unrecorded.remove(node),
            None => self.0.lock().unrecorded.insert(node.clone()),
        };
        if has_changed == Some(true) {
            effects.wake(steering_address());
        }
    }

    /// Tells a watch by name whether to follow this host node. No plan reads a host node that is neither in
    /// use nor in the virtual cluster.
    fn want(&self, node: &Key, context: &Context, effects: &mut Effects) {
        let is_virtual = |kind| context.in_virtual(kind, node).is_some();
        let is_wanted =
            KINDS.into_iter().any(is_virtual) || self.usage(node.as_str(), context).hosts_pods;
        for resource in KINDS {
            effects.want(Address::on_host(resource, node.as_str()), is_wanted);
        }
    }

    fn pod_changed(&self, change: &Change, context: &Context, effects: &mut Effects) {
        let side = change.address.side;
        // Whether a taint is hidden depends on the tolerations of both sides' pods.
        let [was_on, is_on] = [change.old, change.new].map(|pod| pod?.node_name());
        if was_on != is_on || change.is_edit() {
            let node = is_on.and_then(|name| context.in_virtual(Resource::NODE, name));
            let has_new_taints = |name| matches!(self.pending(name), Some(Pending::Taints(_)));
            if let Some(node) =
                node.filter(|it| taints::may_evict(it) || has_new_taints(it.key.as_str()))
            {
                effects.invalidate(Address::in_virtual(Resource::NODE, node.key.clone()));
            }
        }
        let [before, after] = [change.old, change.new].map(|pod| {
            let ours = pod.filter(|pod| side == Side::Virtual || pod.source.is_some());
            ours.filter(|pod| !pod.is_daemon())?.node_name()
        });
        if before == after {
            return;
        }
        let mut index = self.0.lock();
        let emptied = before.filter(|node| index.remove(side, node));
        let first_used = after.filter(|node| index.add(side, node));
        let forgotten = emptied.map(|_| index.prune(context.planner.options.node_linger));
        drop(index);

        for node in emptied
            .into_iter()
            .chain(first_used)
            .chain(forgotten.iter().flatten())
        {
            self.usage_changed(node, context, effects);
        }
    }

    /// Announces that the node is out of use, if it has lingered for long enough. No watch reports that moment,
    /// so the node's controller calls this when its timer fires.
    pub fn end_linger(&self, node: &Key, context: &Context, effects: &mut Effects) {
        let (mut index, linger) = (self.0.lock(), context.planner.options.node_linger);
        if (index.emptied.get(node)).is_some_and(|at| at.elapsed() >= linger) {
            index.emptied.remove(node);
            drop(index);
            self.usage_changed(node, context, effects);
        }
    }

    fn usage_changed(&self, node: &Key, context: &Context, effects: &mut Effects) {
        self.want(node, context, effects);
        effects.invalidate(Address::in_virtual(Resource::NODE, node.clone()));
        // Whether a pod may name the node depends on whether the node is in use.
        effects.wake(Address::on_host(Resource::NODE, node.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::cordon_taint;

    #[test]
    fn the_tenants_additions_have_only_a_share_of_the_memory() {
        let (mut index, budget) = (Index::default(), MemoryBudget::within(256 << 20));
        for (node, taints, expected) in [
            ("n1", 9000, Some(true)),
            ("n2", 9000, None),
            ("n2", 1, Some(true)),
            ("n2", 1, Some(false)),
            ("n1", 0, Some(true)),
            ("n2", 9000, Some(true)),
            ("n2", 0, Some(true)),
        ] {
            let additions = Additions {
                taints: vec![cordon_taint(); taints],
                ..Additions::default()
            };
            assert_eq!(
                index.record_additions(&Key::named(node), additions, &budget),
                expected
            );
        }
        assert_eq!(budget.held(), 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_is_forgotten_once_it_has_lingered_without_pods() {
        let (mut index, node, linger) =
            (Index::default(), Key::named("n1"), Duration::from_secs(60));
        assert_eq!(
            [(); 2].map(|()| index.add(Side::Host, &node)),
            [true, false]
        );
        assert_eq!(
            [(); 2].map(|()| index.remove(Side::Host, &node)),
            [false, true]
        );
        assert_eq!(index.prune(linger), []);
        tokio::time::advance(linger).await;
        assert_eq!(index.prune(linger), [node]);
        assert!(index.emptied.is_empty() && index.pods.values().all(BTreeMap::is_empty));
    }
}
