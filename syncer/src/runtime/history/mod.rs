//! Finds the last state of objects that were deleted while no watch of ours was looking.
//!
//! A server has two memories. Its watch cache can [replay](replay) recent changes in one request, but
//! starts empty whenever the server does. etcd outlives that, and keeps each revision until it is
//! compacted, but shows only one revision for each request, so it has to be [bisected](bisect).
//!
//! The questions that arrive together share one search. It runs beside the queue, and so holds up no
//! key but theirs.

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
    api::{
        Event, View,
        address::{Key, Resource},
    },
    client::{Backoff, Client, Collection, ErrorClass, RequestError},
    object::{raw::Raw, stored::Object},
};

/// How long a search waits for more questions before it begins.
const GATHERING: Duration = Duration::from_millis(200);
const PAGE_SIZE: usize = 500;
/// A search whose server works, and yet fails this many of its requests in a row, makes do with what it
/// has found. That takes about two minutes.
const MOST_FAILURES: u32 = 12;

/// Answers the controllers' questions, for as long as the runtime runs.
pub(super) async fn run(runtime: &Runtime) -> Infallible {
    let asked = runtime.dispatcher().question_asked.clone();
    loop {
        while runtime.dispatcher().questions.is_empty() {
            asked.notified().await;
        }
        sleep(GATHERING).await;
        let mut by_kind: BTreeMap<_, (Vec<_>, Vec<_>)> = BTreeMap::new();
        for (item, question) in std::mem::take(&mut runtime.dispatcher().questions) {
            let kind = (question.address.side, question.address.resource);
            let (askers, sought) = by_kind.entry(kind).or_default();
            askers.push(Some(item));
            sought.push(SearchTarget::new(
                question,
                runtime.strategy(kind.0, kind.1),
            ));
        }
        for ((side, resource), (askers, sought)) in by_kind {
            let mut search = Search {
                runtime,
                client: runtime.clients.of(side),
                resource,
                askers,
                sought,
                now: 0,
            };
            if let Err(error) = search.run().await {
                warn!(%side, why = error.to_string(), "cannot search the server's history");
            }
            search.answer(|_, _| true);
        }
    }
}

/// One search, for objects of one kind on one server.
struct Search<'a> {
    runtime: &'a Runtime,
    client: &'a Client,
    resource: Resource,
    /// For each of `sought`, who is still waiting for its answer.
    askers: Vec<Option<Item>>,
    sought: Vec<SearchTarget>,
    /// A resource version at which all that is sought was gone.
    now: u64,
}

impl Search<'_> {
    async fn run(&mut self) -> Result<(), RequestError> {
        let mut failures = 0;
        self.now = loop {
            let name = self.sought[0].name().clone();
            match self.list(Some(&name), None).await {
                Ok((now, _)) => break now,
                Err(error) => self.back_off(error, &mut failures).await?,
            }
        };
        let replayed_from = self.replay().await.unwrap_or_else(|error| {
            warn!(why = error.to_string(), "cannot replay the server's watch");
            self.now
        });
        let mut bisection = Bisection::new(&self.sought, replayed_from, self.now);
        loop {
            let probe = bisection.next_probe(&self.sought);
            self.answer(|index, sought| bisection.is_settled(index, sought));
            let result = match &probe {
                None => return Ok(()),
                Some(Probe::Events) => {
                    (self.versions_in_events().await).map(|versions| bisection.add_hints(versions))
                }
                Some(Probe::List(list)) => {
                    let name = list.only.map(|index| self.sought[index].name().clone());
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

    /// Waits until the request may be tried again, or returns the error if that is of no use.
    async fn back_off(&self, error: RequestError, failures: &mut u32) -> Result<(), RequestError> {
        // While writes are held the server may be down, and the answers are not needed yet.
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

    fn answer(&mut self, is_due: impl Fn(usize, &SearchTarget) -> bool) {
        for (index, (asker, sought)) in self.askers.iter_mut().zip(&self.sought).enumerate() {
            if let Some(item) = asker.take_if(|_| is_due(index, sought)) {
                let answer = HistoryResult {
                    ticket: sought.question.ticket,
                    last: sought.question.known.clone(),
                    searched_to: self.now,
                };
                (self.runtime.dispatcher()).notify(&item, |controller, context, effects| {
                    controller.on_signal(
                        Signal::HistorySearched(&item.key, &answer),
                        context,
                        effects,
                    );
                });
            }
        }
    }

    /// The places in `sought`, by name. Two questions can be about one name.
    fn by_name(&self) -> BTreeMap<Key, Vec<usize>> {
        let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, sought) in self.sought.iter().enumerate() {
            by_name
                .entry(sought.name().clone())
                .or_default()
                .push(index);
        }
        by_name
    }

    /// All of the kind, or only the one that has this name. It has no label selector, since an object
    /// may have lost its labels.
    fn collection<'k>(&self, name: Option<&'k Key>) -> Collection<'k> {
        Collection {
            resource: self.resource,
            namespace: name.map_or("", Key::namespace),
            selector: name.map(|name| Selector::by_name(name).as_parameter()),
            metadata_only: false,
        }
    }

    /// Shows `sought` the objects as they were at this revision, or as they are. Returns the list's
    /// resource version, and what was in it.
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
            (listed.present)
                .extend(found.filter(|index| self.sought[**index].see(&raw, keeper(self.runtime))));
        };
        let version = each_listed(self.runtime, self.client, &collection, revision, see).await?;
        Ok((version, listed))
    }

    /// An event names the resource version of the object that it is about, and outlives that object.
    /// Returns such versions, each with its place in `sought`.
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

fn keeper(runtime: &Runtime) -> impl FnOnce(Object) -> Arc<Object> {
    |object| runtime.inspect(|context| context.last_state(&object))
}

/// Hands each object of every page to `see`, and returns the list's resource version.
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
