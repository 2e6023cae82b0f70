//! Finds the last state of objects that were deleted while the syncer was not watching.
//!
//! A server keeps history in two places. Its watch cache can [replay](replay) recent changes in one request,
//! but is empty after a restart. etcd keeps each revision until compaction, but shows only one revision per
//! request, so it has to be [bisected](bisect).
//!
//! Queries that arrive together share one search, which runs outside the queue and delays only their keys.

mod bisect;
mod replay;
mod target;

use std::{collections::BTreeMap, convert::Infallible, sync::Arc, time::Duration};

use tokio::time::sleep;
use tracing::warn;

pub(crate) use self::target::{HistoryQuery, HistoryResult};
use self::{
    bisect::{Bisection, Probe},
    target::SearchTarget,
};
use super::{Runtime, Selector, Signal, queue::Item};
use crate::{
    api::{Event, Key, Resource, View},
    client::{Backoff, Client, Collection, ErrorClass, RequestError},
    object::{Object, Raw},
};

/// A search waits this long for more queries before it begins.
const BATCH_DELAY: Duration = Duration::from_millis(200);
const PAGE_SIZE: usize = 500;
/// After this many failures in a row against a healthy server, a search returns what it has found so far. The
/// failures take about two minutes.
const MOST_FAILURES: u32 = 12;

/// Serves the controllers' history queries, for as long as the runtime runs.
pub(super) async fn run(runtime: &Runtime) -> Infallible {
    let query_added = runtime.dispatcher().query_added.clone();
    loop {
        while runtime.dispatcher().history_queries.is_empty() {
            query_added.notified().await;
        }
        sleep(BATCH_DELAY).await;
        let mut by_kind: BTreeMap<_, (Vec<_>, Vec<_>)> = BTreeMap::new();
        for (item, query) in std::mem::take(&mut runtime.dispatcher().history_queries) {
            let kind = (query.address.side, query.address.resource);
            let (waiters, targets) = by_kind.entry(kind).or_default();
            waiters.push(Some(item));
            targets.push(SearchTarget::new(query, runtime.strategy(kind.0, kind.1)));
        }
        for ((side, resource), (waiters, targets)) in by_kind {
            let mut search = Search {
                runtime,
                client: runtime.clients.of(side),
                resource,
                waiters,
                targets,
                now: 0,
            };
            if let Err(error) = search.run().await {
                warn!(%side, why = error.to_string(), "cannot search the server's history");
            }
            search.deliver(|_, _| true);
        }
    }
}

/// Searches for objects of one kind on one server.
struct Search<'a> {
    runtime: &'a Runtime,
    client: &'a Client,
    resource: Resource,
    /// Holds, for each target, the item that waits for the result, until the result is delivered.
    waiters: Vec<Option<Item>>,
    targets: Vec<SearchTarget>,
    /// All the objects were already gone at this resource version.
    now: u64,
}

impl Search<'_> {
    async fn run(&mut self) -> Result<(), RequestError> {
        let mut failures = 0;
        self.now = loop {
            let name = self.targets[0].name().clone();
            match self.list(Some(&name), None).await {
                Ok((now, _)) => break now,
                Err(error) => self.back_off(error, &mut failures).await?,
            }
        };
        let replayed_from = self.replay().await.unwrap_or_else(|error| {
            warn!(why = error.to_string(), "cannot replay the server's watch");
            self.now
        });
        let mut bisection = Bisection::new(&self.targets, replayed_from, self.now);
        loop {
            let probe = bisection.next_probe(&self.targets);
            self.deliver(|index, target| bisection.is_settled(index, target));
            let result = match &probe {
                None => return Ok(()),
                Some(Probe::Events) => {
                    (self.versions_in_events().await).map(|versions| bisection.add_hints(versions))
                }
                Some(Probe::List(list)) => {
                    let name = list.only.map(|index| self.targets[index].name().clone());
                    match self.list(name.as_ref(), Some(list.revision)).await {
                        Err(RequestError { code: 410, .. }) => Ok(None),
                        result => result.map(|(_, listed)| Some(listed)),
                    }
                    .map(|listed| bisection.learn(*list, listed.as_ref()))
                }
            };
            match result {
                Ok(()) => failures = 0,
                Err(error) => self.back_off(error, &mut failures).await?,
            }
        }
    }

    /// Waits until the request may be retried, or returns the error if retrying is pointless.
    async fn back_off(&self, error: RequestError, failures: &mut u32) -> Result<(), RequestError> {
        // While writes are held, the server may be down and no result is needed yet, so retries go on.
        if error.class() == ErrorClass::Refused || *failures >= MOST_FAILURES {
            if !self.runtime.health.holds_writes() {
                return Err(error);
            }
            *failures = 0;
        }
        *failures += 1;
        let backoff = Backoff::of_request(ErrorClass::Transient);
        sleep(backoff.pause(*failures, error.retry_after)).await;
        Ok(())
    }

    fn deliver(&mut self, is_due: impl Fn(usize, &SearchTarget) -> bool) {
        for (index, (waiter, target)) in self.waiters.iter_mut().zip(&self.targets).enumerate() {
            if let Some(item) = waiter.take_if(|_| is_due(index, target)) {
                let result = HistoryResult {
                    ticket: target.query.ticket,
                    last: target.query.known.clone(),
                    searched_to: self.now,
                };
                (self.runtime.dispatcher()).notify(&item, |controller, context, effects| {
                    controller.on_signal(
                        Signal::HistorySearched(&item.key, &result),
                        context,
                        effects,
                    );
                });
            }
        }
    }

    /// Groups the indexes of `targets` by name, since two queries can be about the same name.
    fn by_name(&self) -> BTreeMap<Key, Vec<usize>> {
        let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, target) in self.targets.iter().enumerate() {
            by_name
                .entry(target.name().clone())
                .or_default()
                .push(index);
        }
        by_name
    }

    /// Selects the whole kind, or one name. It uses no label selector, since an object may have lost its
    /// labels.
    fn collection<'k>(&self, name: Option<&'k Key>) -> Collection<'k> {
        Collection {
            resource: self.resource,
            namespace: name.map_or("", Key::namespace),
            selector: name.map(|name| Selector::by_name(name).as_parameter()),
            metadata_only: false,
        }
    }

    /// Lists at this revision, or at the present, and updates the targets. Returns the list's resource
    /// version and a summary of its contents.
    async fn list(
        &mut self,
        name: Option<&Key>,
        revision: Option<u64>,
    ) -> Result<(u64, bisect::Listed), RequestError> {
        let (by_name, collection) = (self.by_name(), self.collection(name));
        let (side, mut listed) = (self.client.side, bisect::Listed::default());
        let see = |raw: Raw| {
            listed.objects += 1;
            let named = by_name.get(&raw.key(side, collection.resource));
            let found = named.into_iter().flatten();
            (listed.present).extend(
                found.filter(|index| self.targets[**index].see(&raw, fit_to_budget(self.runtime))),
            );
        };
        let version = each_listed(self.runtime, self.client, &collection, revision, see).await?;
        Ok((version, listed))
    }

    /// Returns the resource versions that events give for the objects, each with the index of its target.
    /// Events are useful here because they outlive their object.
    async fn versions_in_events(&self) -> Result<Vec<(usize, u64)>, RequestError> {
        let kind = Selector::Field("involvedObject.kind", self.resource.kind().into());
        let events = Collection {
            resource: Resource::EVENT,
            namespace: "",
            selector: Some(kind.as_parameter()),
            metadata_only: false,
        };
        let (by_name, mut versions) = (self.by_name(), Vec::new());
        let see = |raw: Raw| {
            let event = Event::from_json(raw.value());
            let about = event.involved_object();
            let named = by_name.get(about.name());
            if let Some((indexes, version)) = named.zip(about.resource_version().parse().ok()) {
                versions.extend(indexes.iter().map(|index| (*index, version)));
            }
        };
        each_listed(self.runtime, self.client, &events, None, see).await?;
        Ok(versions)
    }
}

fn fit_to_budget(runtime: &Runtime) -> impl FnOnce(Object) -> Arc<Object> {
    |object| runtime.inspect(|context| context.last_state(&object))
}

/// Passes each object of every page to `see`, and returns the list's resource version.
async fn each_listed(
    runtime: &Runtime,
    client: &Client,
    collection: &Collection<'_>,
    revision: Option<u64>,
    mut see: impl FnMut(Raw),
) -> Result<u64, RequestError> {
    let mut page = match revision {
        Some(revision) => client.list_at(collection, PAGE_SIZE, revision).await?,
        None => client.list(collection, PAGE_SIZE, "").await?,
    };
    loop {
        while page.next(&mut see).await?.is_some() {
            runtime.watch_slice.yield_if_spent().await;
        }
        let metadata = page.finish().await?;
        if metadata.r#continue.is_empty() {
            return Ok(metadata.resource_version().unwrap_or(0));
        }
        page = (client.list(collection, PAGE_SIZE, &metadata.r#continue)).await?;
    }
}
