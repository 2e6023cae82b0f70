//! Which pods use each ConfigMap and Secret, and the view of that which other controllers get.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use super::{Mount, tampering::Verified};
use crate::{lock::locked, object::address::Key};

/// What is known of a source's content. The syncer keeps none of the content itself.
#[derive(Default, PartialEq)]
pub(super) enum Content {
    /// It has not been read since it last changed.
    #[default]
    Unknown,
    /// A read is under way, and no change has overtaken it.
    Reading,
    /// Its digest. `None` if there is no such source.
    Known(Option<String>),
}

#[derive(Default)]
pub(super) struct Use {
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

#[derive(Default)]
pub(super) struct Index {
    pub used: BTreeMap<Mount, Use>,
    /// Sorted, and only for pods that have any.
    by_pod: BTreeMap<Key, Box<[Mount]>>,
}

impl Index {
    pub fn of_pod(&self, pod: &Key) -> &[Mount] {
        self.by_pod.get(pod).map_or(&[], |mounts| mounts)
    }

    /// Replaces what the pod refers to. Returns the mounts that may need a write for it.
    pub fn set(&mut self, pod: &Key, mounts: BTreeSet<Mount>) -> Vec<Mount> {
        let mut due = Vec::from(self.by_pod.remove(pod).unwrap_or_default());
        due.retain(|mount| !mounts.contains(mount));
        for mount in &due {
            let used = self.used.get_mut(mount);
            if used.is_some_and(|used| used.pods.remove(pod) && used.pods.is_empty()) {
                self.used.remove(mount);
            }
        }
        let mut kept = Vec::with_capacity(mounts.len());
        for mount in mounts {
            let entry = self.used.entry(mount);
            // The pods of one Deployment then share the text of each name.
            let mount = entry.key().clone();
            let used = entry.or_default();
            if used.pods.insert(pod.clone()) && !used.in_sync {
                due.push(mount.clone());
            }
            kept.push(mount);
        }
        if !kept.is_empty() {
            self.by_pod.insert(pod.clone(), kept.into());
        }
        due
    }
}

/// What other controllers may know about mounts.
#[derive(Clone, Default)]
pub(crate) struct MountView(pub(super) Arc<Mutex<Index>>);

impl MountView {
    /// Whether the source has this key, which must be the end of a variable for the API server.
    pub fn has_api_key(&self, mount: &Mount, key: &str) -> bool {
        let index = locked(&self.0);
        (index.used.get(mount)).is_some_and(|used| used.api_keys.iter().any(|own| own == key))
    }

    /// A plan that [needs](crate::plan::Plan::needs) the mount's source is woken when this turns true.
    pub fn is_in_sync(&self, mount: &Mount) -> bool {
        locked(&self.0)
            .used
            .get(mount)
            .is_some_and(|used| used.in_sync)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::address::Resource;

    #[test]
    fn a_mount_is_kept_until_its_last_pod_goes() {
        let mount = |name| Mount {
            resource: Resource::SECRET,
            key: Key::new("shop", name),
        };
        let mut index = Index::default();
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
            );
            assert_eq!((changed, index.used.len()), (mounts(due), used));
        }
        assert!(index.by_pod.is_empty());
    }
}
