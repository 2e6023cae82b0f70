//! Indexes which pods use each ConfigMap and Secret. The virtual object is called the source of its copy.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;

use super::Mount;
use crate::{
    api::Key,
    cluster::{copies::Verified, nodes::Nodes},
    object::{Charge, MemoryBudget},
};

/// Says what is known about a source's content. The syncer keeps none of the content itself.
#[derive(Default, PartialEq)]
pub(crate) enum Content {
    /// The source has not been read since it last changed.
    #[default]
    Unknown,
    /// A read is in flight, and the source has not changed since the read began.
    Reading,
    /// The source has this digest, or does not exist if the digest is `None`.
    Known(Option<String>),
}

#[derive(Default)]
pub(crate) struct Use {
    /// This many pods refer to the source.
    count: usize,
    /// These pods may want the copy. A pod that turns out not to want it is removed, so that each new pod
    /// does not cause all the waiting pods to be checked again.
    pub pods: BTreeSet<Key>,
    pub content: Content,
    /// The host's copy matches the source, or both are absent.
    pub in_sync: bool,
    pub verified: Verified,
    /// These keys of the source could, with or without a prefix, override a `KUBERNETES_*` variable.
    pub api_keys: Vec<String>,
}

impl Use {
    pub fn invalidate(&mut self) {
        (self.content, self.in_sync) = (Content::Unknown, false);
    }

    /// Records the digest of the host's copy, and returns whether it equals the source's.
    pub fn compare(&mut self, copied: Option<&str>) -> bool {
        self.in_sync =
            matches!(&self.content, Content::Known(digest) if digest.as_deref() == copied);
        self.in_sync
    }
}

/// These estimate the memory in this index, the queue and the wakeups while a pod waits for a copy.
/// `BYTES_PER_USE` is charged for each reference, and `BYTES_PER_MOUNT` once for each source.
const BYTES_PER_USE: usize = 160;
const BYTES_PER_MOUNT: usize = 1024;
/// A pod whose references cost more than this is indexed only while the index fits in a third of the budget.
const FEW_REFERENCES: usize = 64 << 10;

/// Says why the index may lack some of a pod's references.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unindexed {
    /// The pod has not been examined yet.
    Unread,
    /// There is no room for the references, which would cost this many bytes.
    Postponed(usize),
}

#[derive(Default)]
pub(crate) struct Index {
    pub used: BTreeMap<Mount, Use>,
    by_pod: BTreeMap<Key, Box<[Mount]>>,
    unread: BTreeSet<Key>,
    postponed: BTreeMap<Key, usize>,
    /// An embedder's filter keeps these pods off the host.
    pub(super) filtered_out: BTreeSet<Key>,
    /// These pods want no copies, because they are bound to a node where no host pod may go.
    pub(super) on_closed_nodes: BTreeMap<Key, BTreeSet<Key>>,
    /// These pods have no host pod yet, and want their copies only for as long as their node stays open.
    pub(super) on_open_nodes: BTreeMap<Key, BTreeSet<Key>>,
    bytes: usize,
    charge: Option<Charge>,
}

fn cost_of(mount: &Mount) -> usize {
    BYTES_PER_MOUNT + mount.key.as_str().len()
}

impl Index {
    pub fn of_pod(&self, pod: &Key) -> &[Mount] {
        self.by_pod.get(pod).map_or(&[], |mounts| mounts)
    }

    pub fn unindexed(&self, pod: &Key) -> Option<Unindexed> {
        let postponed = || self.postponed.get(pod).copied().map(Unindexed::Postponed);
        (self.unread.contains(pod).then_some(Unindexed::Unread)).or_else(postponed)
    }

    pub fn mark(&mut self, pod: &Key, why: Option<Unindexed>) {
        self.unread.remove(pod);
        self.postponed.remove(pod);
        match why {
            Some(Unindexed::Unread) => self.unread.extend([pod.clone()]),
            Some(Unindexed::Postponed(cost)) => self.postponed.extend([(pod.clone(), cost)]),
            None => {}
        }
    }

    /// Notes that the pod's node no longer decides whether the pod wants its copies.
    pub(super) fn stop_following_node(&mut self, pod: &Key, node: Option<&Key>) {
        for by_node in [&mut self.on_closed_nodes, &mut self.on_open_nodes] {
            if let Some(node) = node
                && (by_node.get_mut(node)).is_some_and(|pods| pods.remove(pod) && pods.is_empty())
            {
                by_node.remove(node);
            }
        }
    }

    /// Returns a pod of this namespace that has not been examined, and so might use any source there.
    pub fn unread_in(&self, namespace: &str) -> Option<&Key> {
        let first = self.unread.range(Key::new(namespace, "")..).next();
        first.filter(|pod| pod.namespace() == namespace)
    }

    /// Returns how many more bytes the index would hold if the pod had these references.
    pub fn cost(&self, pod: &Key, mounts: &BTreeSet<Mount>) -> usize {
        let own = self.of_pod(pod);
        let new = mounts.iter().filter(|it| own.binary_search(it).is_err());
        new.map(|mount| match self.used.contains_key(mount) {
            true => BYTES_PER_USE,
            false => BYTES_PER_USE + cost_of(mount),
        })
        .sum()
    }

    pub fn has_room_for(&self, cost: usize, budget: &MemoryBudget) -> bool {
        let is_within_share =
            cost <= FEW_REFERENCES || self.bytes.saturating_add(cost) <= budget.size() / 3;
        cost == 0 || is_within_share && !budget.is_spent()
    }

    /// Replaces the pod's references, and returns the mounts that may need a write as a result.
    pub fn set(&mut self, pod: &Key, mounts: BTreeSet<Mount>, budget: &MemoryBudget) -> Vec<Mount> {
        self.bytes += self.cost(pod, &mounts);
        let before = self.by_pod.remove(pod).unwrap_or_default();
        let mut due = Vec::from_iter(before.iter().filter(|it| !mounts.contains(it)).cloned());
        for mount in &due {
            self.bytes -= BYTES_PER_USE;
            if let Some(used) = self.used.get_mut(mount) {
                used.pods.remove(pod);
                used.count -= 1;
                if used.count == 0 {
                    self.used.remove(mount);
                    self.bytes -= cost_of(mount);
                }
            }
        }
        let mut kept = Vec::with_capacity(mounts.len());
        for mount in mounts {
            let entry = self.used.entry(mount);
            // Cloning the stored key lets the pods of one Deployment share the text of each name.
            let mount = entry.key().clone();
            entry.or_default().count += usize::from(before.binary_search(&mount).is_err());
            kept.push(mount);
        }
        if !kept.is_empty() {
            self.by_pod.insert(pod.clone(), kept.into());
        }
        self.charge = Some(budget.charge(self.bytes));
        due.extend(self.recheck(pod));
        due
    }

    /// Notes that the pod may want its copies again, and returns the mounts that may need a write.
    pub fn recheck(&mut self, pod: &Key) -> Vec<Mount> {
        let mounts = self.by_pod.get(pod).into_iter().flatten();
        let is_due = |mount: &&Mount| {
            (self.used.get_mut(mount))
                .is_some_and(|used| used.pods.insert(pod.clone()) && !used.in_sync)
        };
        mounts.filter(is_due).cloned().collect()
    }
}

/// Gives the controllers access to the index of mounts. Clones share one index.
#[derive(Clone)]
pub(crate) struct Mounts {
    /// The controller that makes the copies notes here what it has read and written.
    pub index: Arc<Mutex<Index>>,
    pub(super) nodes: Nodes,
}

impl Mounts {
    pub fn new(nodes: Nodes) -> Self {
        Self {
            index: Arc::default(),
            nodes,
        }
    }

    /// Says why the pod is not fully indexed. A change of the answer wakes the plans that wait for the pod.
    pub fn unindexed(&self, pod: &Key) -> Option<Unindexed> {
        self.index.lock().unindexed(pod)
    }

    /// Says whether the source has this key, which must be the suffix of a `KUBERNETES_*` variable's name.
    pub fn has_api_server_variable(&self, mount: &Mount, key: &str) -> bool {
        let index = self.index.lock();
        (index.used.get(mount)).is_some_and(|used| used.api_keys.iter().any(|own| own == key))
    }

    /// Says whether the copy is current. A plan that needs the source is woken when this turns true.
    pub fn is_in_sync(&self, mount: &Mount) -> bool {
        self.index
            .lock()
            .used
            .get(mount)
            .is_some_and(|used| used.in_sync)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Resource;

    #[test]
    fn a_mount_is_kept_until_its_last_pod_goes() {
        let mount = |name| Mount {
            resource: Resource::SECRET,
            key: Key::new("shop", name),
        };
        let (mut index, budget) = (Index::default(), MemoryBudget::within(256 << 20));
        for (pod, refers_to, due, used) in [
            ("p", &["a", "b"][..], &["a", "b"][..], 2),
            ("q", &["b"], &["b"], 2),
            ("p", &["b", "c"], &["a", "c"], 2),
            ("p", &[], &["b", "c"], 1),
            ("q", &[], &["b"], 0),
        ] {
            let mounts =
                |names: &[&'static str]| names.iter().copied().map(mount).collect::<Vec<_>>();
            let changed = index.set(
                &Key::new("shop", pod),
                BTreeSet::from_iter(mounts(refers_to)),
                &budget,
            );
            assert_eq!((changed, index.used.len()), (mounts(due), used));
        }
        assert!(index.by_pod.is_empty());
        assert_eq!(budget.held(), 0);
    }

    #[test]
    fn pods_with_many_references_leave_room_for_pods_with_few() {
        let (mut index, budget) = (Index::default(), MemoryBudget::within(256 << 20));
        let admitted = [10_000, 10_000, 10_000, 10].into_iter().enumerate();
        let admitted = admitted.map(|(number, references)| {
            let mounts = BTreeSet::from_iter((0..references).map(|name| Mount {
                resource: Resource::SECRET,
                key: Key::new(
                    "shop",
                    &format!("secret-of-a-rather-long-name-{number}-{name}"),
                ),
            }));
            let pod = Key::new("shop", &number.to_string());
            let has_room = index.has_room_for(index.cost(&pod, &mounts), &budget);
            has_room && !index.set(&pod, mounts, &budget).is_empty()
        });
        assert_eq!(Vec::from_iter(admitted), [true, true, false, true]);
    }
}
