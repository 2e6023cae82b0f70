//! The objects of one feed, and the writes of ours that its watch has yet to show.

use std::{collections::BTreeMap, ops::Bound, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::object::Object;
use crate::object::address::Key;

/// After this, a watch that has not shown a write is doubted, and the job reads for itself.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Cache {
    pub objects: BTreeMap<Key, Arc<Object>>,
    /// The newest resource version that the watch has reached; `None` until the first list.
    pub version: Option<u64>,
    awaited: BTreeMap<Key, (u64, Instant)>,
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

impl Cache {
    pub fn with_prefix<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a Arc<Object>> {
        let from = self
            .objects
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.take_while(move |(key, _)| key.as_str().starts_with(prefix))
            .map(|(_, object)| object)
    }

    /// The server has this object at `version`.
    pub fn expect(&mut self, key: &Key, version: u64) {
        let shown = self
            .objects
            .get(key)
            .is_some_and(|object| object.version >= version);
        if !shown && self.version < Some(version) {
            self.wait_for(key, version);
        }
    }

    /// The server's object is no longer at `seen`, which is 0 for one that did not exist.
    pub fn expect_change(&mut self, key: &Key, seen: u64) {
        let unchanged = match self.objects.get(key) {
            Some(object) => object.version <= seen,
            None => seen == 0 || self.version < Some(seen),
        };
        if unchanged {
            self.wait_for(key, seen + 1);
        }
    }

    fn wait_for(&mut self, key: &Key, version: u64) {
        let version = self
            .awaited
            .get(key)
            .map_or(version, |(known, _)| version.max(*known));
        self.awaited
            .insert(key.clone(), (version, Instant::now() + LONGEST_WAIT));
    }

    /// The watch has shown this object, or its deletion, at `version`.
    pub fn saw(&mut self, key: &Key, version: u64) {
        self.version = self.version.max(Some(version));
        if self
            .awaited
            .get(key)
            .is_some_and(|(awaited, _)| *awaited <= version)
        {
            self.awaited.remove(key);
        }
    }

    /// A whole list at `version` is in. Returns the keys that are awaited no longer.
    pub fn listed(&mut self, version: u64) -> Vec<Key> {
        self.version = Some(version);
        let now = Instant::now();
        self.awaited
            .extract_if(.., |_, (awaited, until)| {
                *awaited <= version || *until < now
            })
            .map(|(key, _)| key)
            .collect()
    }

    pub fn freshness(&self, key: &Key) -> Freshness {
        match self.awaited.get(key) {
            None => Freshness::Current,
            Some(&(_, until)) if until > Instant::now() => Freshness::Behind { until },
            Some(_) => Freshness::Overdue,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_write_is_awaited_until_the_watch_shows_it() {
        let (mut cache, key) = (Cache::default(), Key::named("a"));
        cache.listed(10);
        cache.expect(&key, 12);
        cache.saw(&key, 11);
        assert!(matches!(cache.freshness(&key), Freshness::Behind { .. }));
        cache.saw(&key, 12);
        assert_eq!(cache.freshness(&key), Freshness::Current);
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_that_the_watch_has_passed_is_not_awaited() {
        let (mut cache, key) = (Cache::default(), Key::named("a"));
        cache.saw(&key, 13);
        cache.expect(&key, 12);
        assert_eq!(cache.freshness(&key), Freshness::Current);
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_watch_is_not_awaited_for_ever() {
        let (mut cache, key) = (Cache::default(), Key::named("a"));
        cache.expect(&key, 12);
        tokio::time::advance(LONGEST_WAIT).await;
        assert_eq!(cache.freshness(&key), Freshness::Overdue);
        cache.saw(&key, 12);
        assert_eq!(cache.freshness(&key), Freshness::Current);
    }
}
