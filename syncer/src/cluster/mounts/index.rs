//! Which pods use each ConfigMap and Secret.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;

use super::Mount;
use crate::{
    api::address::Key,
    cluster::{copies::Verified, nodes::Nodes},
    object::memory::{Charge, MemoryBudget},
};

/// What is known of a source's content. The syncer keeps none of the content itself.
#[derive(Default, PartialEq)]
pub(crate) enum Content {
    /// It has not been read since it last changed.
    #[default]
    Unknown,
    /// A read is under way, and no change has overtaken it.
    Reading,
    /// Its digest. `None` if there is no such source.
    Known(Option<String>),
}

#[derive(Default)]
pub(crate) struct Use {
    /// How many pods refer to it.
    count: usize,
    /// Those of them that may want the copy. One that is found not to is taken out, so that the pods
    /// which wait are not looked at again for each new one.
    pub pods: BTreeSet<Key>,
    pub content: Content,
    /// The host's copy is as the source is, be that absent.
    pub in_sync: bool,
    pub verified: Verified,
    /// Those of its keys that could be, or with a prefix make, a variable for the API server.
    pub api_keys: Vec<String>,
}

impl Use {
    pub fn invalidate(&mut self) {
        (self.content, self.in_sync) = (Content::Unknown, false);
    }

    /// Notes the digest that the host's copy has, and returns whether that is the source's.
    pub fn compare(&mut self, copied: Option<&str>) -> bool {
        self.in_sync =
            matches!(&self.content, Content::Known(digest) if digest.as_deref() == copied);
        self.in_sync
    }
}

/// What a reference costs, while its pod waits for the copy: in this index, in the queue and among
/// the wakeups. The first is for each pod, and the second for each source.
const BYTES_PER_USE: usize = 160;
const BYTES_PER_MOUNT: usize = 1024;
/// The references of a pod that cost more than this are many, and leave most of the budget to others.
const FEW_REFERENCES: usize = 64 << 10;

/// Why the index may lack some of a pod's references.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unindexed {
    /// The pod is yet to be looked at.
    Unread,
    /// They would cost this many bytes.
    Postponed(usize),
}

#[derive(Default)]
pub(crate) struct Index {
    pub used: BTreeMap<Mount, Use>,
    /// Sorted, and only for pods that have any.
    by_pod: BTreeMap<Key, Box<[Mount]>>,
    unread: BTreeSet<Key>,
    postponed: BTreeMap<Key, usize>,
    /// The pods that an embedder's filter keeps from the host.
    pub(super) filtered_out: BTreeSet<Key>,
    /// For each node, the pods that were found to want no copies since no host pod may go there.
    pub(super) elsewhere: BTreeMap<Key, BTreeSet<Key>>,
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

    /// A pod that may use any source of this namespace, for all that is known.
    pub fn unread_in(&self, namespace: &str) -> Option<&Key> {
        let first = self.unread.range(Key::new(namespace, "")..).next();
        first.filter(|pod| pod.namespace() == namespace)
    }

    /// What it would add to give the pod these references.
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
        let is_modest =
            cost <= FEW_REFERENCES || self.bytes.saturating_add(cost) <= budget.size() / 3;
        cost == 0 || is_modest && !budget.is_spent()
    }

    /// Replaces what the pod refers to. Returns the mounts that may need a write for it.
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
            // The pods of one Deployment then share the text of each name.
            let mount = entry.key().clone();
            entry.or_default().count += usize::from(before.binary_search(&mount).is_err());
            kept.push(mount);
        }
        if !kept.is_empty() {
            self.by_pod.insert(pod.clone(), kept.into());
        }
        self.charge = Some(budget.charge(self.bytes));
        due.extend(self.reconsider(pod));
        due
    }

    /// The pod may want its copies now. Returns the mounts that may need a write for it.
    pub fn reconsider(&mut self, pod: &Key) -> Vec<Mount> {
        let mounts = self.by_pod.get(pod).into_iter().flatten();
        let is_due = |mount: &&Mount| {
            (self.used.get_mut(mount))
                .is_some_and(|used| used.pods.insert(pod.clone()) && !used.in_sync)
        };
        mounts.filter(is_due).cloned().collect()
    }
}

/// What the controllers may know about mounts. Clones share one index.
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

    /// A plan that waits for the virtual pod is woken when this changes.
    pub fn unindexed(&self, pod: &Key) -> Option<Unindexed> {
        self.index.lock().unindexed(pod)
    }

    /// Whether the source has this key, which must be the end of a variable for the API server.
    pub fn has_api_key(&self, mount: &Mount, key: &str) -> bool {
        let index = self.index.lock();
        (index.used.get(mount)).is_some_and(|used| used.api_keys.iter().any(|own| own == key))
    }

    /// A plan that [needs](crate::plan::Plan::needs) the mount's source is woken when this turns true.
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
    use crate::api::address::Resource;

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
