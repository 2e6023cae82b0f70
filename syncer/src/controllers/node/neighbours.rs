//! Sums the requests of each node's neighbours, which are the host pods that are not this tenant's. A
//! scheduler in the virtual cluster cannot see them, so they are subtracted from `allocatable`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::amounts::Amounts;
use crate::{
    Planner,
    api::{json::fingerprint, *},
    cluster::pods,
    object::{Raw, marks},
    runtime::{Change, Selector, Watch},
};

/// This resource covers the pods of every host namespace.
pub(super) const NEIGHBOURS: Resource =
    Resource(&ApiResource::cluster_wide("v1", "Pod", "pods").labelled("neighbours"));

/// A change in the neighbours updates a node's `allocatable` at most this often.
const WRITE_INTERVAL: Duration = Duration::from_secs(5);

pub(super) fn watch() -> Watch {
    Watch {
        selector: Some(Selector::Fields(
            "status.phase!=Succeeded,status.phase!=Failed",
        )),
        is_stored: false,
        strategy: Some(pods::STRATEGY),
        trims: vec![is_neighbour],
        ..Watch::new(Side::Host, NEIGHBOURS)
    }
}

fn is_neighbour(Planner { names, .. }: &Planner, pod: &mut Raw) -> bool {
    let labels = pod.user_metadata.inside(ObjectMeta::LABELS.name());
    let is_ours = labels.text(marks::MANAGED_BY) == names.cluster
        && pod.metadata.text(ObjectMeta::NAMESPACE.name()) == names.host_namespace;
    if let Some(status) = &mut pod.status {
        status.keep(&[
            PodStatus::ALLOCATED_RESOURCES.name(),
            PodStatus::CONDITIONS.name(),
            PodStatus::CONTAINER_STATUSES.name(),
            PodStatus::INIT_CONTAINER_STATUSES.name(),
            PodStatus::NOMINATED_NODE_NAME.name(),
            PodStatus::RESOURCES.name(),
        ]);
    }
    pod.user_metadata.keep(&[]);
    !is_ours
}

#[derive(Default)]
pub(super) struct Neighbours {
    nodes: BTreeMap<Key, Sums>,
    /// Keeps each pod's requests by a hash of its UID, since a resize does not show the old requests.
    counted: BTreeMap<u64, Counted>,
    /// Replicas have equal requests, so each distinct set of requests is stored once.
    shares: BTreeSet<Arc<Amounts>>,
}

#[derive(Default)]
struct Sums {
    now: Amounts,
    shown: Amounts,
    shown_at: Option<Instant>,
}

struct Counted {
    node: Key,
    share: Arc<Amounts>,
    /// A relist is in progress, and has not shown the pod yet.
    awaits_relist: bool,
}

impl Neighbours {
    /// Counts a pod's change, and returns the nodes whose sums have changed.
    pub fn note(&mut self, change: &Change) -> [Option<Key>; 2] {
        let Some(stored) = change.new.or(change.last) else {
            return [None, None];
        };
        let taken = change.new.and_then(|pod| {
            let pod = Pod::from_json(pod.value());
            // A scheduler keeps room for a pod that waits for those that it has preempted to go.
            let node = node_name(&pod).unwrap_or(pod.status().nominated_node_name());
            (!node.is_empty()).then(|| (Key::named(node), Amounts::of_pod(&pod)))
        });
        self.count(fingerprint(&stored.uid), taken)
    }

    fn count(&mut self, pod: u64, taken: Option<(Key, Amounts)>) -> [Option<Key>; 2] {
        if let Some((known, (node, share))) = self.counted.get_mut(&pod).zip(taken.as_ref())
            && (&known.node, &*known.share) == (node, share)
        {
            known.awaits_relist = false;
            return [None, None];
        }
        let left = self.counted.remove(&pod).map(|old| self.uncount(old));
        let Some((node, share)) = taken else {
            return [left, None];
        };
        let share = (self.shares.get(&share).cloned()).unwrap_or_else(|| Arc::new(share));
        self.shares.insert(share.clone());
        let sums = self.nodes.entry(node);
        let node = sums.key().clone();
        sums.or_default().now.add(&share, 1);
        let counted = Counted {
            node: node.clone(),
            share,
            awaits_relist: false,
        };
        self.counted.insert(pod, counted);
        [left, Some(node)]
    }

    fn uncount(&mut self, Counted { node, share, .. }: Counted) -> Key {
        self.nodes
            .entry(node.clone())
            .or_default()
            .now
            .add(&share, -1);
        // Only `share` and the entry in `self.shares` are left, so no other pod has these requests.
        if Arc::strong_count(&share) == 2 {
            self.shares.remove(&share);
        }
        node
    }

    pub fn list_begun(&mut self) {
        self.counted
            .values_mut()
            .for_each(|pod| pod.awaits_relist = true);
    }

    /// Stops counting the pods that the list did not show, and returns their nodes.
    pub fn list_ended(&mut self) -> Vec<Key> {
        let gone = Vec::from_iter(self.counted.extract_if(.., |_, pod| pod.awaits_relist));
        gone.into_iter().map(|(_, pod)| self.uncount(pod)).collect()
    }

    /// Forgets a node that is not mirrored, unless it has neighbours.
    pub fn forget(&mut self, node: &str) {
        if self.nodes.get(node).is_some_and(|sums| sums.now.is_empty()) {
            self.nodes.remove(node);
        }
    }

    /// Returns the sums to show now and, if the rate limit holds back newer sums, when to ask again.
    pub fn sums_for(&mut self, node: &str) -> (Amounts, Option<Duration>) {
        let Some(sums) = self.nodes.get_mut(node) else {
            return Default::default();
        };
        let rest = (sums.shown_at).and_then(|at| WRITE_INTERVAL.checked_sub(at.elapsed()));
        let rest = rest.filter(|rest| !rest.is_zero() && sums.shown != sums.now);
        if rest.is_none() && sums.shown != sums.now {
            (sums.shown, sums.shown_at) = (sums.now.clone(), Some(Instant::now()));
        }
        (sums.shown.clone(), rest)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_sum_follows_its_pods_at_a_bounded_rate_and_leaves_nothing_behind() {
        let cpu = |amount: &str| Amounts::of(Map::of(&json!({"cpu": amount})));
        let (mut neighbours, node) = (Neighbours::default(), Key::named("n1"));
        for (pod, share, has_changed) in [
            (1, "1", true),
            (2, "1", true),
            (2, "1", false),
            (2, "3", true),
        ] {
            assert_eq!(
                neighbours.count(pod, Some((node.clone(), cpu(share))))[1].is_some(),
                has_changed
            );
        }
        assert_eq!(neighbours.sums_for("n1"), (cpu("4"), None));

        neighbours.list_begun();
        neighbours.count(2, Some((node.clone(), cpu("3"))));
        assert_eq!(neighbours.list_ended(), std::slice::from_ref(&node));
        assert_eq!(neighbours.sums_for("n1"), (cpu("4"), Some(WRITE_INTERVAL)));
        tokio::time::advance(WRITE_INTERVAL).await;
        assert_eq!(neighbours.sums_for("n1"), (cpu("3"), None));

        let other = Key::named("n2");
        let moved = neighbours.count(2, Some((other.clone(), cpu("3"))));
        assert_eq!(moved, [Some(node), Some(other.clone())]);
        assert_eq!(neighbours.count(2, None), [Some(other), None]);
        neighbours.forget("n2");
        neighbours.forget("n1");
        assert!(
            neighbours.nodes.is_empty()
                && neighbours.counted.is_empty()
                && neighbours.shares.is_empty()
        );
    }
}
