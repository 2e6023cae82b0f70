//! Keeps one store in step with its server, by a list and then a watch.

use std::{
    collections::BTreeMap, convert::Infallible, mem, panic::AssertUnwindSafe, sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::warn;

use super::{
    Change, Runtime, Signal,
    by_name::Wanted,
    dispatcher::Dispatcher,
    ingest::{Panicked, ingest},
    overflow::{self, Overflow},
    pairing::Identity,
    watch::{Selector, Watch},
};
use crate::{
    api::Key,
    client::{
        Backoff, Collection, Pool, RequestError,
        stream::{Page, WatchEvent},
    },
    object::{Object, Raw},
};

const PAGE_SIZE: usize = 200;
/// An object that caused a panic is likely to do so again, so the next list waits this long.
const RELIST_AFTER_PANIC: Duration = Duration::from_secs(30);
/// A server that lacks an optional kind is asked again this often, since it may have been upgraded.
const RECHECK_UNSERVED: Duration = Duration::from_secs(60);

pub(super) struct Reflector<'a> {
    runtime: &'a Runtime,
    watch: &'a Watch,
    /// The reflector watches only this object, or all objects if it is `None`.
    name: Option<Key>,
    /// The reflector reports its problems under this part of its side's readiness check.
    part: String,
    /// The next watch begins at this resource version. `None` forces a list.
    position: Option<u64>,
    /// The store was last listed from this cluster.
    listed_from: Identity,
    failures: u32,
    /// The last failure was a 410, which means that the position has left the server's history.
    has_expired: bool,
    /// Lists omit the selector, since a server whose watch cache is down serves no other lists.
    lists_everything: bool,
    /// The next list is due then, because a panic or a lack of memory kept an object out of the store.
    relist_at: Option<Instant>,
    overflow: Overflow,
}

/// Marks a list as half applied until it is dropped, which also happens on a panic.
struct Applying<'a>(&'a Runtime);

impl<'a> Applying<'a> {
    fn begin(runtime: &'a Runtime) -> Self {
        runtime.dispatcher().lists_being_applied += 1;
        Self(runtime)
    }
}

impl Drop for Applying<'_> {
    fn drop(&mut self) {
        self.0.dispatcher().lists_being_applied -= 1;
    }
}

impl<'a> Reflector<'a> {
    pub fn new(runtime: &'a Runtime, watch: &'a Watch, name: Option<Key>) -> Self {
        let kind = watch.resource.label();
        Self {
            runtime,
            watch,
            part: (name.as_ref()).map_or_else(|| kind.into(), |name| format!("{kind} {name}")),
            name,
            position: None,
            listed_from: None,
            failures: 0,
            has_expired: false,
            lists_everything: false,
            relist_at: None,
            overflow: Overflow::default(),
        }
    }

    /// Holds all writes until this reflector's watch is open.
    pub fn hold_writes(&self) {
        (self.runtime.health).pending(self.watch.side.as_str(), &self.part, "not listed yet");
    }

    pub async fn until_listable(mut self) {
        while let Err(error) = self.newest_resource_version().await {
            self.recover(&error).await;
        }
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            let earliest_next = Instant::now() + Duration::from_secs(1);
            let result = AssertUnwindSafe(self.list_and_watch()).catch_unwind().await;
            let result = result.unwrap_or_else(|_| {
                // The position may be past an event that was never stored.
                self.position = None;
                self.runtime.dispatcher().panicked("runtime", None);
                Err(RequestError::unanswered("a bug was contained"))
            });
            match result {
                // A server that ends each watch at once must not make us spin.
                Ok(()) => sleep_until(earliest_next).await,
                Err(error) => self.recover(&error).await,
            }
        }
    }

    /// Lists if necessary, and then watches until the server ends the watch.
    async fn list_and_watch(&mut self) -> Result<(), RequestError> {
        let (
            runtime,
            Watch {
                side, essential, ..
            },
        ) = (self.runtime, self.watch);
        let interrupted = self.failures > 0 || self.position.is_none();
        if interrupted && self.name.is_some() {
            // Listing one object costs less than checking whether a list is needed.
            self.position = None;
        } else if interrupted {
            runtime.pairing.identify(*side, Pool::Watches).await?;
        } else if *essential {
            runtime.pairing.identify(*side, Pool::Writes).await?;
        }
        if interrupted && *essential {
            runtime.read_version(*side).await?;
        }
        let mut identity = runtime.pairing.identity(*side);
        let cluster = identity.borrow_and_update().clone();
        if let Some(flag) = self.watch.optional_for.filter(|_| interrupted)
            && (self.newest_resource_version().await).is_err_and(|error| error.code == 404)
        {
            self.do_without(flag, cluster).await;
            timeout(RECHECK_UNSERVED, identity.changed()).await.ok();
            return Ok(());
        }
        let position = match self.position.filter(|_| self.listed_from == cluster) {
            // A server that was restored from a backup is behind our position, and must be listed again.
            Some(position) if !interrupted || self.newest_resource_version().await? >= position => {
                position
            }
            _ => self.list(&cluster).await?,
        };
        (self.position, self.listed_from) = (Some(position), cluster);
        tokio::select! {
            biased;
            _ = identity.changed() => Ok(()),
            ended = self.watch(position) => ended,
        }
    }

    /// Lets the syncer go on although the server lacks the kind. What this cluster has shown before stays in
    /// the store, since one server of several can lack a kind during an upgrade.
    async fn do_without(&mut self, flag: &str, cluster: Identity) {
        let (runtime, Watch { side, resource, .. }) = (self.runtime, self.watch);
        if !runtime.dispatcher().stores.is_unserved(*side, *resource) {
            let (plural, version) = (resource.plural(), resource.api_version());
            warn!("{flag} has no effect: the {side} cluster does not serve {plural} of {version}");
        }
        if self.listed_from != cluster {
            self.replace(BTreeMap::new(), 0).await;
        }
        (self.position, self.listed_from, self.failures) = (None, cluster, 0);
        runtime.dispatcher().stores.of(*side, *resource).is_unserved = true;
        runtime.health.pass(side.as_str(), &self.part);
    }

    fn collection(&self) -> Collection<'static> {
        let mut collection = self.watch.collection();
        if let Some(name) = &self.name {
            collection.selector = Some(Selector::by_name(name).as_parameter());
        }
        collection
    }

    async fn page(
        &self,
        limit: usize,
        r#continue: &str,
        metadata_only: bool,
    ) -> Result<Page, RequestError> {
        let mut collection = self.collection();
        collection.metadata_only |= metadata_only;
        collection.selector.take_if(|_| self.lists_everything);
        let client = self.runtime.clients.of(self.watch.side);
        client.list(&collection, limit, r#continue).await
    }

    async fn newest_resource_version(&self) -> Result<u64, RequestError> {
        let metadata = self.page(1, "", true).await?.finish().await?;
        Ok(metadata.resource_version().unwrap_or(0))
    }

    async fn list(&mut self, cluster: &Identity) -> Result<u64, RequestError> {
        let (runtime, watch) = (self.runtime, self.watch);
        (self.position, self.relist_at, self.overflow) = Default::default();
        let selector = watch.selector.as_ref().filter(|_| self.lists_everything);
        let (mut objects, mut r#continue) = (BTreeMap::new(), String::new());
        if !watch.is_stored {
            runtime
                .dispatcher()
                .signal(Signal::ListBegun(watch.side, watch.resource));
        }
        let resource_version = loop {
            let mut page = self.page(PAGE_SIZE, &r#continue, false).await?;
            let admit = |raw: Raw| {
                if selector.is_some_and(|selector| !selector.matches(&raw)) {
                    return Ok(None);
                }
                let key = raw.key(watch.side, watch.resource);
                let mut dispatcher = runtime.dispatcher();
                // After a panic the object still exists, so its previous state stays in the store.
                ingest(&mut dispatcher, watch, raw, false)
                    .map_err(|Panicked| dispatcher.stores.kept(&watch.address(key)).cloned())
            };
            while let Some(object) = page.next(admit).await? {
                let object = object.unwrap_or_else(|last_state| {
                    self.relist_at = Some(Instant::now() + RELIST_AFTER_PANIC);
                    last_state
                });
                while self.overflow.must_pause(&runtime.dispatcher(), watch) {
                    sleep(Duration::from_millis(100)).await;
                }
                match object {
                    Some(object) if !watch.is_stored => {
                        pass_on(&mut runtime.dispatcher(), watch, &object, false)
                    }
                    Some(object) if self.admits(&mut runtime.dispatcher(), &object) => {
                        objects.insert(object.key.clone(), object);
                    }
                    _ => {}
                }
                runtime.watch_slice.yield_if_spent().await;
            }
            let metadata = page.finish().await?;
            if metadata.r#continue.is_empty() {
                let unversioned =
                    || RequestError::unanswered("the list has no numeric resourceVersion");
                break metadata.resource_version().ok_or_else(unversioned)?;
            }
            r#continue = metadata.r#continue;
        };
        // An empty list from another cluster would look like the deletion of everything.
        runtime.pairing.identify(watch.side, Pool::Watches).await?;
        if *runtime.pairing.identity(watch.side).borrow() != *cluster {
            return Err(RequestError::unanswered(
                "another cluster began to answer during a list",
            ));
        }
        match &self.name {
            Some(name) => self.store(name.clone(), resource_version, objects.remove(name), None),
            None => self.replace(objects, resource_version).await,
        }
        Ok(resource_version)
    }

    fn admits(&mut self, dispatcher: &mut Dispatcher, object: &Object) -> bool {
        let is_admitted = self.overflow.admits(dispatcher, self.watch, object);
        if !is_admitted {
            (self.relist_at).get_or_insert(Instant::now() + overflow::RELIST_AFTER);
        }
        is_admitted
    }

    /// Makes the store match the list, one difference at a time.
    async fn replace(&self, objects: BTreeMap<Key, Arc<Object>>, resource_version: u64) {
        let (runtime, watch) = (self.runtime, self.watch);
        let (side, resource) = (watch.side, watch.resource);
        let applying = Applying::begin(runtime);
        let differences: Vec<_> = {
            let mut dispatcher = runtime.dispatcher();
            let store = dispatcher.stores.of(side, resource);
            // Items that wait for a wanted object must also be woken if the object does not exist.
            let unlisted = store
                .wanted
                .take()
                .into_iter()
                .flat_map(Wanted::into_unlisted);
            let stored = &store.objects;
            let is_stored = |key: &Key, new: &Object| {
                stored
                    .get(key.as_str())
                    // The stored object may have been abridged while the list was read.
                    .is_some_and(|old| old.is_same_or_newer(new) && new.is_same_or_newer(old))
            };
            let changed = objects.iter().filter(|(key, new)| !is_stored(key, new));
            let gone =
                (stored.keys().cloned().chain(unlisted)).filter(|key| !objects.contains_key(key));
            (changed.map(|(key, new)| (key.clone(), Some(new.clone()))))
                .chain(gone.map(|key| (key, None)))
                .collect()
        };
        for (key, new) in differences {
            runtime.dispatcher().store(&watch.address(key), new, None);
            runtime.watch_slice.yield_if_spent().await;
        }
        drop((objects, applying));
        let mut dispatcher = runtime.dispatcher();
        dispatcher.stores.of(side, resource).is_unserved = false;
        dispatcher.stores.of(side, resource).is_incomplete = self.overflow.has_left_out();
        for key in dispatcher
            .stores
            .of(side, resource)
            .saw_list(resource_version)
        {
            dispatcher.wake(&watch.address(key));
        }
        dispatcher.signal(Signal::Listed(side, resource));
    }

    async fn watch(&mut self, from: u64) -> Result<(), RequestError> {
        let (runtime, Watch { side, resource, .. }) = (self.runtime, self.watch);
        let (client, collection) = (runtime.clients.of(*side), self.collection());
        let mut events = (client.watch(&collection, from, self.watch.essential)).await?;
        self.lists_everything = false;
        runtime.dispatcher().stores.of(*side, *resource).interrupted = false;
        runtime.health.pass(side.as_str(), &self.part);
        loop {
            let event = match self.relist_at {
                None => Some(events.next().await?),
                Some(at) if at <= Instant::now() => None,
                Some(at) => timeout_at(at, events.next()).await.ok().transpose()?,
            };
            match event {
                Some(Some(event)) => self.receive(event),
                Some(None) => break,
                None => {
                    self.position = None;
                    break;
                }
            }
            runtime.watch_slice.yield_if_spent().await;
        }
        self.failures = 0;
        Ok(())
    }

    fn receive(&mut self, WatchEvent { r#type, object }: WatchEvent) {
        let (watch, resource_version) = (self.watch, object.resource_version());
        (self.position, self.failures) = (Some(resource_version), 0);
        if r#type == "BOOKMARK" {
            return;
        }
        let mut dispatcher = self.runtime.dispatcher();
        let key = object.key(watch.side, watch.resource);
        let is_gone = r#type == "DELETED";
        let object = match ingest(&mut dispatcher, watch, object, is_gone) {
            Ok(object) => object,
            Err(Panicked) if is_gone && watch.is_stored => None,
            Err(Panicked) => {
                (self.relist_at).get_or_insert(Instant::now() + RELIST_AFTER_PANIC);
                return;
            }
        };
        if !watch.is_stored {
            if let Some(object) = &object {
                pass_on(&mut dispatcher, watch, object, is_gone);
            }
            return;
        }
        // Every listed object is in the store by now.
        self.overflow.listed = 0;
        let object = object.filter(|object| is_gone || self.admits(&mut dispatcher, object));
        drop(dispatcher);
        // Reusing the object's key lets all indexes share one allocation.
        let key = object.as_ref().map_or(key, |object| object.key.clone());
        match is_gone {
            true => self.store(key, resource_version, None, object),
            false => self.store(key, resource_version, object, None),
        }
    }

    fn store(
        &self,
        key: Key,
        resource_version: u64,
        new: Option<Arc<Object>>,
        last: Option<Arc<Object>>,
    ) {
        let (address, mut dispatcher) = (self.watch.address(key), self.runtime.dispatcher());
        let store = dispatcher.stores.of_address(&address);
        if (store.wanted.as_ref()).is_none_or(|wanted| wanted.has(&address.key)) {
            store.saw(&address.key, resource_version);
            dispatcher.store(&address, new, last);
        }
    }

    async fn recover(&mut self, error: &RequestError) {
        let (
            runtime,
            Watch {
                side,
                resource,
                essential,
                ..
            },
        ) = (self.runtime, self.watch);
        self.failures = self.failures.saturating_add(1);
        // A first 410 shows that the server is back. Earlier pauses have spread the syncers' lists out.
        if !mem::replace(&mut self.has_expired, error.code == 410) && self.has_expired {
            self.failures = 1;
        }
        runtime.metrics.count_watch_restart(*side, *resource);
        runtime.dispatcher().stores.of(*side, *resource).interrupted = true;
        if let Some(name) = &self.name {
            let mut dispatcher = runtime.dispatcher();
            if let Some(wanted) = &mut dispatcher.stores.of(*side, *resource).wanted {
                wanted.fail(name);
            }
            dispatcher.wake(&self.watch.address(name.clone()));
        }
        // A watch cache can stay down for days. Lists of metadata are cheap enough to replace the watch.
        if error.is_watch_cache_down() && self.watch.metadata_only {
            self.lists_everything = true;
            self.position.take_if(|_| self.failures > 2);
        }
        if error.code == 410 {
            self.position = None;
        } else {
            let is_listed = self.listed_from.is_some()
                && self.listed_from == *runtime.pairing.identity(*side).borrow();
            // A failed watch of one name delays only the items that need that object, so it holds no writes.
            let holds_writes = *essential || !is_listed && self.name.is_none();
            (runtime.health).fail(side.as_str(), &self.part, error.to_string(), holds_writes);
        }
        sleep(Backoff::of_connection(*side).pause(self.failures, error.retry_after)).await;
    }
}

impl Drop for Reflector<'_> {
    /// Clears the readiness problems of a name that is no longer wanted.
    fn drop(&mut self) {
        if self.name.is_some() {
            (self.runtime.health).pass(self.watch.side.as_str(), &self.part);
        }
    }
}

/// Tells the controllers of an object that no store keeps.
fn pass_on(dispatcher: &mut Dispatcher, watch: &Watch, object: &Arc<Object>, is_gone: bool) {
    dispatcher.pass_on(&Change {
        address: &watch.address(object.key.clone()),
        old: None,
        new: Some(object).filter(|_| !is_gone),
        last: Some(object).filter(|_| is_gone),
    });
}
