//! Tracks which pods have service links, and whether the host has all the links that each pod must see.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{are_enabled, key_of};
use crate::{
    api::*,
    cluster::copies::Verified,
    object::Object as Stored,
    runtime::{Change, Effects},
};

/// Counts the changes of a namespace's Services.
pub(crate) type Generation = u64;

#[derive(Default)]
pub(crate) struct Namespace {
    /// Holds the generation at which each pod arrived. A pod does not wait for later changes.
    pods: BTreeMap<Key, Generation>,
    /// The newest pod arrived at this generation.
    awaited: Generation,
    pub generation: Generation,
    /// Holds the last plan's generation and its ConfigMap's digest, which is `None` for no ConfigMap.
    planned: Option<(Generation, Option<String>)>,
    /// The host's ConfigMap reflects this generation.
    synced: Option<Generation>,
    pub written_at: Option<Instant>,
    pub verified: Verified,
}

impl Namespace {
    pub fn add(&mut self, pod: Key) {
        self.pods.insert(pod, self.generation);
        self.awaited = self.generation;
    }

    pub fn is_awaited(&self) -> bool {
        self.synced < Some(self.awaited)
    }

    pub fn is_current(&self) -> bool {
        self.synced == Some(self.generation)
    }

    pub fn set_planned(&mut self, content: Option<&str>) {
        self.planned = Some((self.generation, content.map(str::to_owned)));
    }

    /// Records the digest that the host has, and returns whether it is the digest that was last planned.
    pub fn compare(&mut self, content: Option<&str>) -> bool {
        let reached = self
            .planned
            .as_ref()
            .filter(|(_, digest)| digest.as_deref() == content);
        self.synced = reached.map(|(generation, _)| *generation);
        reached.is_some()
    }
}

/// Holds only the namespaces that have a pod with service links.
#[derive(Default)]
pub(crate) struct Index(pub BTreeMap<Box<str>, Namespace>);

impl Index {
    /// Removes the pod, and returns whether it was the last in its namespace.
    pub fn remove(&mut self, pod: &Key) -> bool {
        let namespace = self.0.get_mut(pod.namespace());
        let was_last =
            namespace.is_some_and(|it| it.pods.remove(pod).is_some() && it.pods.is_empty());
        if was_last {
            self.0.remove(pod.namespace());
        }
        was_last
    }
}

/// Clones share one index. The links controller records here what the host has.
#[derive(Clone, Default)]
pub(crate) struct ServiceLinks(pub(crate) Arc<Mutex<Index>>);

impl ServiceLinks {
    pub(in crate::cluster) fn on_change(&self, change: &Change, effects: &mut Effects) {
        match change.kind() {
            (Side::Virtual, Resource::POD) if change.is_another_object() => {
                self.pod_changed(change, effects)
            }
            (Side::Virtual, Resource::SERVICE)
                if change.is_another_object() || change.is_edit() =>
            {
                let name = change.address.key.namespace();
                if let Some(namespace) = self.0.lock().0.get_mut(name) {
                    namespace.generation += 1;
                    effects.invalidate(key_of(name));
                }
            }
            _ => {}
        }
    }

    fn pod_changed(&self, change: &Change, effects: &mut Effects) {
        let (pod, mut index) = (&change.address.key, self.0.lock());
        let has_links = |pod: &Stored| {
            let pod = pod.with_spec_fields(&[PodSpec::ENABLE_SERVICE_LINKS.name()]);
            are_enabled(Pod::of(&pod).spec())
        };
        let is_due = if change.new.is_some_and(|new| has_links(new)) {
            let namespace = index.0.entry(pod.namespace().into()).or_default();
            namespace.add(pod.clone());
            namespace.is_awaited()
        } else {
            index.remove(pod)
        };
        if is_due {
            effects.invalidate(key_of(pod.namespace()));
        }
    }

    /// Says whether the host has the links of every Service that came before this pod. A plan that
    /// [needs](crate::plan::Plan::needs) the [namespace](super::key_of) is woken when this turns true.
    pub fn are_ready_for(&self, pod: &Key) -> bool {
        let index = self.0.lock();
        index.0.get(pod.namespace()).is_some_and(|namespace| {
            (namespace.pods.get(pod)).is_some_and(|came| namespace.synced >= Some(*came))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_waits_for_the_services_that_came_before_it_and_for_no_others() {
        let (links, [early, late]) = (
            ServiceLinks::default(),
            ["early", "late"].map(|name| Key::new("shop", name)),
        );
        let after = |step: &dyn Fn(&mut Namespace)| {
            step(links.0.lock().0.entry("shop".into()).or_default());
            [&early, &late].map(|pod| links.are_ready_for(pod))
        };
        assert_eq!(after(&|it| it.add(early.clone())), [false, false]);
        assert_eq!(after(&|it| it.set_planned(Some("a"))), [false, false]);
        assert_eq!(after(&|it| it.generation += 1), [false, false]);
        assert_eq!(after(&|it| it.add(late.clone())), [false, false]);
        assert_eq!(after(&|it| assert!(it.compare(Some("a")))), [true, false]);
        assert_eq!(after(&|it| it.set_planned(Some("b"))), [true, false]);
        assert_eq!(after(&|it| assert!(it.compare(Some("b")))), [true, true]);
        assert_eq!(after(&|it| assert!(!it.compare(None))), [false, false]);

        let mut index = links.0.lock();
        assert_eq!([&early, &late].map(|pod| index.remove(pod)), [false, true]);
        assert!(index.0.is_empty());
    }
}
