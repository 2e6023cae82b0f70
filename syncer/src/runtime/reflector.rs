//! Keeps one store in step with its server, by a list and then a watch.
//!
//! kube-runtime's `watcher` does most of this. It is not used because it holds each page of a list
//! whole and parses every object into a type, while memory here must not grow with a page of large
//! objects. Nor can it check, between a list and its use, which cluster the list came from.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Change, Runtime, dispatcher::Dispatcher, pairing::Identity, watch::Watch};
use crate::{
    client::{
        Backoff, RequestError,
        stream::{Page, WatchEvent},
    },
    object::{address::Key, raw::Raw, stored::Object},
};

const PAGE_SIZE: usize = 200;

pub(super) struct Reflector<'a> {
    runtime: &'a Runtime,
    watch: &'a Watch,
    /// The resource version where the next watch begins. `None` calls for a list.
    position: Option<u64>,
    /// The cluster that the store was listed from.
    listed_from: Identity,
    failures: u32,
    /// A server whose watch cache is down serves only lists that have no selector.
    lists_everything: bool,
}

impl<'a> Reflector<'a> {
    pub fn new(runtime: &'a Runtime, watch: &'a Watch) -> Self {
        Self {
            runtime,
            watch,
            position: None,
            listed_from: None,
            failures: 0,
            lists_everything: false,
        }
    }

    pub async fn run(mut self) -> Infallible {
        loop {
            let earliest_next = Instant::now() + Duration::from_secs(1);
            let result = AssertUnwindSafe(self.list_and_watch()).catch_unwind().await;
            let result = result.unwrap_or_else(|_| {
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

    /// Lists if need be, and then watches until the server ends the watch.
    async fn list_and_watch(&mut self) -> Result<(), RequestError> {
        let (
            runtime,
            Watch {
                side, essential, ..
            },
        ) = (self.runtime, self.watch);
        let interrupted = self.failures > 0 || self.position.is_none();
        if interrupted || *essential {
            runtime.pairing.identify(*side).await?;
        }
        if interrupted && *essential {
            runtime.read_version(*side).await?;
        }
        let mut identity = runtime.pairing.identity(*side);
        let cluster = identity.borrow_and_update().clone();
        let position = match self.position.filter(|_| self.listed_from == cluster) {
            // A server that was restored from a backup has gone back in time.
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

    async fn page(
        &self,
        limit: usize,
        r#continue: &str,
        metadata_only: bool,
    ) -> Result<Page, RequestError> {
        let mut collection = self.watch.collection();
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
        self.position = None;
        let selector = watch.selector.as_ref().filter(|_| self.lists_everything);
        let (mut objects, mut r#continue) = (BTreeMap::new(), String::new());
        if !watch.is_stored {
            let kind = (watch.side, watch.resource);
            (runtime.dispatcher())
                .broadcast(None, |controller, _, _| controller.on_list_begun(kind));
        }
        let resource_version = loop {
            let mut page = self.page(PAGE_SIZE, &r#continue, false).await?;
            let admit = |raw: Raw| {
                let is_ours = selector.is_none_or(|selector| selector.matches(&raw));
                is_ours
                    .then(|| ingest(&mut runtime.dispatcher(), watch, raw))
                    .flatten()
            };
            while let Some(object) = page.next(admit).await? {
                match object {
                    Some(object) if watch.is_stored => {
                        drop(objects.insert(object.key.clone(), object))
                    }
                    Some(object) => pass_on(&mut runtime.dispatcher(), watch, &object, false),
                    None => {}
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
        runtime.pairing.identify(watch.side).await?;
        if *runtime.pairing.identity(watch.side).borrow() != *cluster {
            return Err(RequestError::unanswered(
                "another cluster began to answer during a list",
            ));
        }
        self.replace(objects, resource_version).await;
        Ok(resource_version)
    }

    /// Makes the store what the list shows, one difference at a time.
    async fn replace(&self, objects: BTreeMap<Key, Arc<Object>>, resource_version: u64) {
        let (runtime, watch) = (self.runtime, self.watch);
        let (side, resource) = (watch.side, watch.resource);
        let differences: Vec<_> = {
            let mut dispatcher = runtime.dispatcher();
            dispatcher.lists_being_applied += 1;
            let stored = &dispatcher.stores.of(side, resource).objects;
            let is_stored = |key, new| stored.get(key).is_some_and(|old| Arc::ptr_eq(old, new));
            let changed = objects.iter().filter(|(key, new)| !is_stored(*key, *new));
            let gone = stored.keys().filter(|key| !objects.contains_key(*key));
            (changed.map(|(key, new)| (key.clone(), Some(new.clone()))))
                .chain(gone.map(|key| (key.clone(), None)))
                .collect()
        };
        for (key, new) in differences {
            runtime.dispatcher().store(&watch.address(key), new, None);
            runtime.watch_slice.yield_if_spent().await;
        }
        let mut dispatcher = runtime.dispatcher();
        dispatcher.lists_being_applied -= 1;
        for key in dispatcher
            .stores
            .of(side, resource)
            .saw_list(resource_version)
        {
            dispatcher.wake(&watch.address(key));
        }
        dispatcher.broadcast(None, |controller, context, effects| {
            controller.on_list((side, resource), context, effects);
        });
    }

    async fn watch(&mut self, from: u64) -> Result<(), RequestError> {
        let (runtime, Watch { side, resource, .. }) = (self.runtime, self.watch);
        let mut events = (runtime
            .clients
            .of(*side)
            .watch(&self.watch.collection(), from))
        .await?;
        self.lists_everything = false;
        runtime.dispatcher().stores.of(*side, *resource).interrupted = false;
        runtime.health.pass(side.as_str(), resource.label());
        while let Some(event) = events.next().await? {
            self.receive(event);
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
        let object = ingest(&mut dispatcher, watch, object);
        if !watch.is_stored {
            if let Some(object) = &object {
                pass_on(&mut dispatcher, watch, object, r#type == "DELETED");
            }
            return;
        }
        // The stored key is shared, so that no index keeps a text of its own.
        let address = watch.address(object.as_ref().map_or(key, |object| object.key.clone()));
        dispatcher
            .stores
            .of_address(&address)
            .saw(&address.key, resource_version);
        match r#type {
            "DELETED" => dispatcher.store(&address, None, object),
            _ => dispatcher.store(&address, object, None),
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
        runtime.metrics.count_watch_restart(*side, *resource);
        runtime.dispatcher().stores.of(*side, *resource).interrupted = true;
        // That can last for days. Lists of metadata are cheap enough to stand in for the watch.
        if error.is_watch_cache_down() && self.watch.metadata_only {
            self.lists_everything = true;
            self.position.take_if(|_| self.failures > 2);
        }
        if error.code == 410 {
            self.position = None;
        } else {
            let is_listed = self.listed_from.is_some()
                && self.listed_from == *runtime.pairing.identity(*side).borrow();
            let holds_writes = *essential || !is_listed;
            (runtime.health).fail(
                side.as_str(),
                resource.label(),
                error.to_string(),
                holds_writes,
            );
        }
        sleep(Backoff::of_connection(*side).pause(self.failures, error.retry_after)).await;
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

/// The object as its store would keep it. `None` for one that it would not keep.
fn ingest(dispatcher: &mut Dispatcher, watch: &Watch, mut raw: Raw) -> Option<Arc<Object>> {
    let (planner, key) = (&dispatcher.planner, raw.key(watch.side, watch.resource));
    let old = dispatcher
        .stores
        .get(watch.side, watch.resource, key.as_str());
    let old = old.filter(|old| *old.uid == *raw.uid());
    if let Some(unchanged) = old.filter(|old| old.resource_version == raw.resource_version()) {
        return Some(unchanged.clone());
    }
    let read = catch_unwind(AssertUnwindSafe(|| {
        (watch.trim)(planner, &mut raw).then(|| {
            let mut object = Object::new(key.clone(), &raw, old.map(Arc::as_ref));
            object.source = match old {
                Some(old) if old.definition.digest == object.definition.digest => {
                    old.source.clone()
                }
                _ => (watch.source)(planner, &object),
            };
            Arc::new(object)
        })
    }));
    read.unwrap_or_else(|_| {
        dispatcher.panicked("runtime", Some(&watch.address(key)));
        None
    })
}
