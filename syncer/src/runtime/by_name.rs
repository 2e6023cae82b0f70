//! Fills a store with one watch for each wanted object, as long as few objects are wanted.
//!
//! An API server has no selector for a set of names. Many watches are cheap only on a pinged connection,
//! because they share the connection and are seldom renewed.

use std::{collections::BTreeMap, convert::Infallible, sync::Arc};

use futures::{
    StreamExt,
    future::{AbortHandle, AbortRegistration, Abortable},
    stream::FuturesUnordered,
};
use tokio::sync::Notify;

use super::{Runtime, reflector::Reflector, watch::Watch};
use crate::api::Key;

/// The watches of two kinds with this many names each still fit in the 100 streams of one connection.
pub(super) const MOST_NAMES: usize = 30;

/// Tracks the names that a store must hold.
#[derive(Default)]
pub(super) struct Wanted {
    names: BTreeMap<Key, Name>,
    added: Arc<Notify>,
}

#[derive(Default)]
struct Name {
    /// The name's watch has reached this resource version. It is `None` until the first list.
    reached: Option<u64>,
    has_failed: bool,
    reflector: Option<AbortHandle>,
}

impl Wanted {
    pub fn add(&mut self, key: &Key) {
        self.names.entry(key.clone()).or_insert_with(|| {
            self.added.notify_one();
            Name::default()
        });
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(reflector) = self.names.remove(key).and_then(|name| name.reflector) {
            reflector.abort();
        }
    }

    pub fn has(&self, key: &Key) -> bool {
        self.names.contains_key(key)
    }

    pub fn reached(&self, key: &Key) -> Option<u64> {
        self.names.get(key)?.reached
    }

    pub fn reach(&mut self, key: &Key, resource_version: u64) {
        if let Some(name) = self.names.get_mut(key) {
            name.reached = Some(resource_version);
        }
    }

    pub fn fail(&mut self, key: &Key) {
        if let Some(name) = self.names.get_mut(key) {
            name.has_failed = true;
        }
    }

    pub fn is_being_listed(&self, key: &Key) -> bool {
        (self.names.get(key)).is_some_and(|name| name.reached.is_none() && !name.has_failed)
    }

    pub fn into_unlisted(self) -> impl Iterator<Item = Key> {
        let names = self.names.into_iter();
        names.filter_map(|(key, name)| name.reached.is_none().then_some(key))
    }

    fn start_over(&mut self) {
        (self.names.values_mut()).for_each(|name| *name = Name::default());
    }

    /// Returns the names that need a reflector, or `None` if there are too many names.
    fn unstarted(&mut self) -> Option<Vec<(Key, AbortRegistration)>> {
        if self.names.len() > MOST_NAMES {
            return None;
        }
        let new = (self.names.iter_mut()).filter(|(_, name)| name.reflector.is_none());
        let start = |(key, name): (&Key, &mut Name)| {
            let (handle, registration) = AbortHandle::new_pair();
            name.reflector = Some(handle);
            (key.clone(), registration)
        };
        Some(new.map(start).collect())
    }
}

/// Keeps a watch's store up to date. After falling back to watching the whole kind, it never returns to
/// single names, so that a tenant cannot cause the kind to be listed over and over.
pub(super) async fn reflect(runtime: &Runtime, watch: &Watch) -> Infallible {
    if let Some(mut pinged) = runtime
        .clients
        .of(watch.side)
        .pinged()
        .filter(|_| watch.by_name)
    {
        pinged.wait_for(Option::is_some).await.ok();
        let mut identity = runtime.pairing.identity(watch.side);
        loop {
            identity.mark_unchanged();
            tokio::select! {
                biased;
                _ = pinged.wait_for(|is_pinged| *is_pinged == Some(false)) => break,
                _ = identity.changed() => with_wanted(runtime, watch, Wanted::start_over),
                () = Box::pin(watch_each_name(runtime, watch)) => break,
            }
        }
    }
    Reflector::new(runtime, watch, None).run().await
}

async fn watch_each_name(runtime: &Runtime, watch: &Watch) {
    // This list reveals a missing permission even while no name is wanted.
    Reflector::new(runtime, watch, None).until_listable().await;
    let added = with_wanted(runtime, watch, |wanted| wanted.added.clone());
    let mut reflectors = FuturesUnordered::new();
    while let Some(names) = with_wanted(runtime, watch, Wanted::unstarted) {
        for (name, registration) in names {
            let reflector = Reflector::new(runtime, watch, Some(name));
            if runtime.health.is_starting() {
                reflector.hold_writes();
            }
            reflectors.push(Abortable::new(reflector.run(), registration));
        }
        (runtime.health).pass(watch.side.as_str(), watch.resource.label());
        tokio::select! {
            biased;
            () = added.notified() => {}
            Some(_) = reflectors.next() => {}
        }
    }
}

fn with_wanted<T>(runtime: &Runtime, watch: &Watch, call: impl FnOnce(&mut Wanted) -> T) -> T {
    let mut dispatcher = runtime.dispatcher();
    let store = dispatcher.stores.of(watch.side, watch.resource);
    call(store.wanted.get_or_insert_default())
}
