//! Holds the objects that the watches have shown, and the syncer's own writes that they have yet to show.

use std::{
    collections::{BTreeMap, BinaryHeap},
    sync::Arc,
    time::Duration,
};

use serde_json::Value;
use tokio::time::Instant;

use super::{by_name::Wanted, objects::Objects};
use crate::{
    Action,
    api::{Address, Key, Resource, Side},
    object::{MemoryBudget, Object, abridged::Extras},
};

/// A watch that has not shown a write after this long is overdue.
pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A dead watch is replaced much sooner than this, so an object that is still missing will never be shown.
const NEVER_SHOWN: Duration = Duration::from_secs(300);

/// Holds one store for each watch. Controllers can only read the stores.
///
/// A stored object may be [abridged](crate::object::abridged), unless a run has borrowed it.
pub(crate) struct Stores {
    by_kind: BTreeMap<(Side, Resource), Store>,
    pub budget: MemoryBudget,
}

impl Stores {
    pub(super) fn new(budget: MemoryBudget) -> Self {
        Self {
            by_kind: BTreeMap::new(),
            budget,
        }
    }

    pub fn get(&self, side: Side, resource: Resource, key: &str) -> Option<&Arc<Object>> {
        let store = self.by_kind.get(&(side, resource))?;
        Some(store.or_loan(store.objects.get(key)?))
    }

    pub fn find(&self, address: &Address) -> Option<&Arc<Object>> {
        self.get(address.side, address.resource, address.key.as_str())
    }

    /// Returns the object as the watch stored it, and ignores any loan.
    pub(super) fn kept(&self, address: &Address) -> Option<&Arc<Object>> {
        let store = self.by_kind.get(&(address.side, address.resource))?;
        store.objects.get(address.key.as_str())
    }

    /// Abridges the largest objects of these kinds, until the stores fit the budget.
    pub(super) fn make_room(&mut self, kinds: impl Iterator<Item = (Side, Resource)>) {
        if self.budget.excess() == 0 {
            return;
        }
        let mut largest = BinaryHeap::new();
        for kind in kinds {
            let objects = self.by_kind.get(&kind).map(|store| store.objects.values());
            let whole = (objects.into_iter().flatten()).filter(|it| it.is_worth_abridging());
            largest.extend(whole.map(|object| (object.size(), kind, object.key.clone())));
        }
        while self.budget.excess() > 0
            && let Some((_, kind, key)) = largest.pop()
        {
            let objects = &mut self.by_kind.entry(kind).or_default().objects;
            if let Some(whole) = objects.get(key.as_str()) {
                objects.insert(whole.abridged(Extras::default()).charged_to(&self.budget));
            }
        }
    }

    pub fn value(&self, side: Side, resource: Resource, key: &str) -> Option<Value> {
        self.get(side, resource, key).map(|object| object.value())
    }

    pub fn with_prefix(
        &self,
        side: Side,
        resource: Resource,
        prefix: &str,
    ) -> impl Iterator<Item = &Arc<Object>> {
        let store = self.by_kind.get(&(side, resource)).into_iter();
        store.flat_map(move |store| (store.objects.with_prefix(prefix)).map(|it| store.or_loan(it)))
    }

    /// Returns the object of the same kind whose key sorts just before this address.
    pub fn before(&self, address: &Address) -> Option<&Arc<Object>> {
        let store = self.by_kind.get(&(address.side, address.resource))?;
        store.objects.before(&address.key)
    }

    pub fn all(&self, side: Side, resource: Resource) -> impl Iterator<Item = &Arc<Object>> {
        self.with_prefix(side, resource, "")
    }

    /// Says whether the object is stored, or its kind has not been listed yet.
    pub fn may_have(&self, side: Side, resource: Resource, key: &str) -> bool {
        let store = self.by_kind.get(&(side, resource));
        store.is_none_or(|store| !store.listed || store.objects.has(key))
    }

    pub fn is_listed(&self, side: Side, resource: Resource) -> bool {
        (self.by_kind.get(&(side, resource))).is_some_and(|store| store.listed)
    }

    pub fn count(&self, side: Side, resource: Resource) -> usize {
        (self.by_kind.get(&(side, resource))).map_or(0, |store| store.objects.len())
    }

    /// Says whether objects of this kind have been [left out](super::overflow) for lack of memory.
    pub fn is_incomplete(&self, side: Side, resource: Resource) -> bool {
        (self.by_kind.get(&(side, resource))).is_some_and(|store| store.is_incomplete)
    }

    /// Says whether the server lacks this [optional](super::Watch::optional_for) kind.
    pub fn is_unserved(&self, side: Side, resource: Resource) -> bool {
        (self.by_kind.get(&(side, resource))).is_some_and(|store| store.is_unserved)
    }

    /// Says whether the object is wanted by name, and its first list has neither finished nor failed.
    pub fn is_being_listed(&self, address: &Address) -> bool {
        let store = self.by_kind.get(&(address.side, address.resource));
        let wanted = store.and_then(|store| store.wanted.as_ref());
        wanted.is_some_and(|wanted| wanted.is_being_listed(&address.key))
    }

    /// Says whether the server is known to have a state of the object that the watch has yet to show.
    pub fn is_behind(&self, address: &Address) -> bool {
        let store = self.by_kind.get(&(address.side, address.resource));
        store.is_some_and(|store| store.expected.contains_key(&address.key))
    }

    pub(super) fn of(&mut self, side: Side, resource: Resource) -> &mut Store {
        self.by_kind.entry((side, resource)).or_default()
    }

    pub(super) fn of_address(&mut self, address: &Address) -> &mut Store {
        self.of(address.side, address.resource)
    }

    /// Returns `None` for a kind that is written but not watched.
    pub(super) fn watching(&mut self, address: &Address) -> Option<&mut Store> {
        self.by_kind.get_mut(&(address.side, address.resource))
    }

    /// Records a write of the syncer's own, so that the target's keys wait until the watch has shown it.
    pub(super) fn expect_write(&mut self, action: &Action, resource_version: Option<u64>) {
        let key = &action.target.key;
        match (self.watching(&action.target), resource_version) {
            (Some(store), Some(resource_version)) => store.expect(key, resource_version),
            (Some(store), None) => store.expect_change(key, action.seen),
            (None, _) => {}
        }
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (&(Side, Resource), &mut Store)> {
        self.by_kind.iter_mut()
    }
}

#[derive(Default)]
pub(super) struct Store {
    pub objects: Objects,
    /// Holds the full forms of abridged objects while a run needs them.
    loans: BTreeMap<Key, Arc<Object>>,
    /// This is `None` if the store holds the whole kind.
    pub wanted: Option<Wanted>,
    listed: bool,
    pub is_incomplete: bool,
    pub is_unserved: bool,
    /// The watch has reached this resource version.
    resource_version: u64,
    /// The watch is known to be broken, so its silence does not make it overdue.
    pub interrupted: bool,
    expected: BTreeMap<Key, Expectation>,
}

struct Expectation {
    resource_version: u64,
    until: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Freshness {
    Current,
    /// A plan made now would repeat a write, or be refused as stale.
    Behind {
        until: Instant,
    },
    /// The watch is overdue, and only a live read can be trusted.
    Overdue,
}

impl Store {
    fn or_loan<'a>(&'a self, stored: &'a Arc<Object>) -> &'a Arc<Object> {
        let loan = self.loans.get(&stored.key);
        loan.filter(|loan| stored.is_abridged && loan.is_same_or_newer(stored))
            .unwrap_or(stored)
    }

    pub fn lend(&mut self, object: &Arc<Object>) {
        self.loans.insert(object.key.clone(), object.clone());
    }

    pub fn take_back(&mut self, object: &Arc<Object>) {
        if (self.loans.get(&object.key)).is_some_and(|loan| Arc::ptr_eq(loan, object)) {
            self.loans.remove(&object.key);
        }
    }

    pub fn want(&mut self, key: &Key, is_wanted: bool) {
        match &mut self.wanted {
            Some(wanted) if is_wanted => wanted.add(key),
            Some(wanted) => {
                wanted.remove(key);
                self.objects.remove(key);
                self.expected.remove(key);
            }
            None => {}
        }
    }

    fn is_unlisted(&self, key: &Key) -> bool {
        (self.wanted.as_ref()).is_some_and(|it| it.has(key) && it.reached(key).is_none())
    }

    /// Returns the newest resource version that this object's watch has reached.
    fn reached(&self, key: &Key) -> u64 {
        (self.wanted.as_ref()).map_or(self.resource_version, |it| it.reached(key).unwrap_or(0))
    }

    /// Records that the server has this object at `resource_version`, so the watch must show it.
    pub fn expect(&mut self, key: &Key, resource_version: u64) {
        let stored = self.objects.get(key.as_str());
        let shown = stored.is_some_and(|object| object.resource_version >= resource_version);
        if !shown && self.reached(key) < resource_version {
            self.wait_for(key, resource_version);
        }
    }

    /// Records that the server's object has changed since version `seen`, which is 0 if it did not exist.
    pub fn expect_change(&mut self, key: &Key, seen: u64) {
        let unchanged = match self.objects.get(key.as_str()) {
            Some(object) => object.resource_version <= seen,
            None => seen == 0 || self.reached(key) < seen,
        };
        if unchanged {
            self.wait_for(key, seen.saturating_add(1));
        }
    }

    fn wait_for(&mut self, key: &Key, resource_version: u64) {
        let known = self.expected.get(key).map(|known| known.resource_version);
        let expectation = Expectation {
            resource_version: resource_version.max(known.unwrap_or(0)),
            until: Instant::now() + LONGEST_WAIT,
        };
        self.expected.insert(key.clone(), expectation);
    }

    /// Records that the watch has shown this object, or its deletion, at `resource_version`.
    pub fn saw(&mut self, key: &Key, resource_version: u64) {
        self.resource_version = self.resource_version.max(resource_version);
        if let Some(wanted) = &mut self.wanted {
            wanted.reach(key, resource_version);
        }
        let expected = self.expected.get(key);
        if expected.is_some_and(|expected| expected.resource_version <= resource_version) {
            self.expected.remove(key);
        }
    }

    /// Records a complete list at `resource_version`, and returns the keys that are no longer expected.
    pub fn saw_list(&mut self, resource_version: u64) -> Vec<Key> {
        (self.listed, self.resource_version) = (true, resource_version);
        let now = Instant::now();
        let is_over = |key: &Key, expected: &mut Expectation| {
            // A write's version may be unknown, so the object's own version counts before the list's.
            let listed = self.objects.get(key.as_str());
            let reached = listed.map_or(resource_version, |it| it.resource_version);
            expected.resource_version <= reached || expected.until < now
        };
        let over = self.expected.extract_if(.., is_over);
        over.map(|(key, _)| key).collect()
    }

    pub fn freshness(&self, key: &Key) -> Freshness {
        let now = Instant::now();
        match self.expected.get(key) {
            _ if self.is_unlisted(key) => Freshness::Behind {
                until: now + LONGEST_WAIT,
            },
            None => Freshness::Current,
            Some(&Expectation { until, .. }) if until > now => Freshness::Behind { until },
            Some(_) if self.interrupted => Freshness::Behind {
                until: now + LONGEST_WAIT,
            },
            Some(_) => Freshness::Overdue,
        }
    }

    /// Stops expecting what the watch will never show, such as someone else's object.
    pub fn drop_expired_expectations(&mut self) {
        let Self {
            objects, expected, ..
        } = self;
        expected.retain(|key, it| it.until.elapsed() < NEVER_SHOWN || objects.has(key.as_str()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_write_is_awaited_until_the_watch_shows_it() {
        let (mut store, key) = (Store::default(), Key::named("a"));
        store.saw_list(10);
        store.expect(&key, 12);
        store.saw(&key, 11);
        assert!(matches!(store.freshness(&key), Freshness::Behind { .. }));
        store.saw(&key, 12);
        assert_eq!(store.freshness(&key), Freshness::Current);
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_that_the_watch_has_passed_is_not_awaited() {
        let (mut store, key) = (Store::default(), Key::named("a"));
        store.saw(&key, 13);
        store.expect(&key, 12);
        assert_eq!(store.freshness(&key), Freshness::Current);
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_watch_is_not_awaited_for_ever_but_a_broken_one_is() {
        let (mut store, key) = (Store::default(), Key::named("a"));
        store.expect(&key, 12);
        tokio::time::advance(LONGEST_WAIT).await;
        assert_eq!(store.freshness(&key), Freshness::Overdue);
        store.interrupted = true;
        assert!(matches!(store.freshness(&key), Freshness::Behind { .. }));
        store.saw(&key, 12);
        assert_eq!(store.freshness(&key), Freshness::Current);
    }

    #[tokio::test(start_paused = true)]
    async fn what_a_watch_never_shows_is_forgotten() {
        let (mut store, key) = (Store::default(), Key::named("someone-elses"));
        store.expect_change(&key, 0);
        store.drop_expired_expectations();
        assert_eq!(store.expected.len(), 1);
        tokio::time::advance(LONGEST_WAIT + NEVER_SHOWN).await;
        store.drop_expired_expectations();
        assert_eq!(store.expected.len(), 0);
    }
}
