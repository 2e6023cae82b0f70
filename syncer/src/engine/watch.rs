//! Keeps one cache in step with its server.
//!
//! kube's `watcher` parses each object into a type and can wait on a silent connection for ever.
//! This one passes raw bytes on, bounds every wait, and checks whose objects it is being given.

use std::{collections::BTreeMap, convert::Infallible, io, time::Duration};

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use patch_rules::{Side, Version};
use serde::Deserialize;
use serde_json::Value;
use tokio::{
    io::AsyncBufReadExt,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::io::StreamReader;
use tracing::{info, warn};

use super::{
    Engine,
    failure::Failure,
    feed::Feed,
    raw::Raw,
    server::{JSON, Position, Versioned, escaped, parse},
};
use crate::{
    object::{address::Resource, json::Json},
    planner::TESTED_MINORS,
};

const PAGE_SIZE: usize = 200;
/// The server ends each watch after this, so a connection that is quiet for longer has gone silent.
const WATCH_SECONDS: u64 = 30;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 10);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Position,
    #[serde(borrow)]
    items: Option<Vec<Raw<'a>>>,
}

#[derive(Deserialize)]
struct Event<'a, T> {
    r#type: &'a str,
    object: T,
}

/// An `ERROR` event is a failure.
fn read_event(line: &[u8]) -> Result<Event<'_, Raw<'_>>, Failure> {
    match parse::<Event<Raw>>(line) {
        Ok(event) if event.r#type != "ERROR" => Ok(event),
        // Its object has text for a `status`, and so may not have parsed.
        other => match parse::<Event<Failure>>(line) {
            Ok(event) if event.r#type == "ERROR" => Err(event.object),
            _ => other,
        },
    }
}

struct Watcher<'a> {
    engine: &'a Engine,
    feed: Feed,
    /// The collection's path, with its selector.
    path: String,
    /// Where the next watch begins. `None` calls for a list.
    position: Option<u64>,
    /// The cluster that the cache was listed from.
    cluster: Option<String>,
    failures: u32,
}

impl Engine {
    pub(super) async fn follow(&self, feed: Feed) -> Infallible {
        let path =
            self.server(feed.0).collection(feed.1, "") + &feed.selector(&self.state().planner);
        let mut watcher = Watcher {
            engine: self,
            feed,
            path,
            position: None,
            cluster: None,
            failures: 0,
        };
        loop {
            let earliest_next = Instant::now() + Duration::from_secs(1);
            match watcher.round().await {
                // A server that ends each watch at once must not make us spin.
                Ok(()) => sleep_until(earliest_next).await,
                Err(failure) => watcher.recover(&failure).await,
            }
        }
    }

    async fn read_version(&self, side: Side) -> Result<(), Failure> {
        let reply: Value = parse(&self.server(side).read("get", "/version", JSON).await?)?;
        let version: Version = reply["gitVersion"]
            .text()
            .parse()
            .map_err(Failure::unanswered)?;
        let mut state = self.state();
        if state.versions.insert(side, version) != Some(version) {
            *if side == Side::Host {
                &mut state.planner.host_version
            } else {
                &mut state.planner.virtual_version
            } = version;
            let (oldest, newest) = TESTED_MINORS;
            if (Version::new(1, oldest, 0)..Version::new(1, newest + 1, 0)).contains(&version) {
                info!(%side, %version, "connected");
            } else {
                warn!(%side, %version, "connected to an untested version of Kubernetes; 1.{oldest} to 1.{newest} are tested");
            }
            state.immutable.clear();
            state.push_everything();
        }
        Ok(())
    }
}

impl Watcher<'_> {
    /// Lists if need be, and then watches until the server ends the watch.
    async fn round(&mut self) -> Result<(), Failure> {
        let (engine, Feed(side, resource)) = (self.engine, self.feed);
        let interrupted = self.failures > 0 || self.position.is_none();
        if interrupted || resource == Resource::POD {
            engine.identify(side).await?;
        }
        if interrupted && resource == Resource::POD {
            engine.read_version(side).await?;
        }
        let mut identity = engine.identity(side).subscribe();
        let cluster = identity.borrow_and_update().clone();
        let position = match self.position.filter(|_| self.cluster == cluster) {
            // A server that was restored from a backup has gone back in time.
            Some(position) if !interrupted || self.newest_version().await? >= position => position,
            _ => self.list(cluster.as_ref()).await?,
        };
        (self.position, self.cluster) = (Some(position), cluster);
        tokio::select! {
            biased;
            _ = identity.changed() => Ok(()),
            ended = self.watch(position) => ended,
        }
    }

    async fn page(&self, query: &str) -> Result<bytes::Bytes, Failure> {
        self.engine
            .server(self.feed.0)
            .read(
                "list",
                &format!("{}{query}", self.path),
                self.feed.accept().0,
            )
            .await
    }

    async fn newest_version(&self) -> Result<u64, Failure> {
        Ok(parse::<Versioned>(&self.page("limit=1").await?)?
            .metadata
            .resource_version()
            .unwrap_or(0))
    }

    async fn list(&mut self, cluster: Option<&String>) -> Result<u64, Failure> {
        let (engine, feed) = (self.engine, self.feed);
        self.position = None;
        let mut objects = BTreeMap::new();
        let mut query = format!("limit={PAGE_SIZE}");
        let version = loop {
            let reply = self.page(&query).await?;
            let page: Page = parse(&reply)?;
            let state = engine.state();
            for item in page.items.unwrap_or_default() {
                let object = state.ingest(feed, item.key(feed), item);
                objects.extend(object.map(|object| (object.key.clone(), object)));
            }
            if page.metadata.r#continue.is_empty() {
                break page.metadata.resource_version().ok_or_else(|| {
                    Failure::unanswered("the list has no numeric resourceVersion")
                })?;
            }
            query = format!(
                "limit={PAGE_SIZE}&continue={}",
                escaped(&page.metadata.r#continue)
            );
        };
        // An empty list from another cluster would look like the deletion of everything.
        engine.identify(feed.0).await?;
        if engine.identity(feed.0).borrow().as_ref() != cluster {
            return Err(Failure::unanswered(
                "another cluster began to answer during a list",
            ));
        }
        engine.state().listed(feed, objects, version);
        engine.work_arrived.notify_one();
        Ok(version)
    }

    async fn watch(&mut self, from: u64) -> Result<(), Failure> {
        let (engine, feed) = (self.engine, self.feed);
        let path = format!(
            "{}watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={from}",
            self.path
        );
        let body = engine.server(feed.0).watch(&path, feed.accept().1).await?;
        engine.checks.pass(feed.0.as_str(), feed.1.plural());
        let bytes = body
            .into_data_stream()
            .map_err(|error| io::Error::other(Failure::from_error(&error).message));
        let (mut lines, mut line) = (StreamReader::new(bytes.fuse()), Vec::new());
        let silent = |_| Failure::unanswered("a watch went silent");
        while timeout(SILENCE, lines.read_until(b'\n', &mut line))
            .await
            .map_err(silent)?
            .map_err(Failure::unanswered)?
            > 0
        {
            self.receive(&line)?;
            line.clear();
        }
        self.failures = 0;
        Ok(())
    }

    fn receive(&mut self, line: &[u8]) -> Result<(), Failure> {
        let Event { r#type, object } = read_event(line)?;
        (self.position, self.failures) = (Some(object.resource_version()), 0);
        if r#type != "BOOKMARK" {
            self.engine
                .state()
                .watched(self.feed, object, r#type == "DELETED");
            self.engine.work_arrived.notify_one();
        }
        Ok(())
    }

    async fn recover(&mut self, failure: &Failure) {
        let (engine, Feed(side, resource)) = (self.engine, self.feed);
        engine.metrics.count_watch_restart(side, resource);
        if failure.code == 410 {
            self.position = None;
        } else {
            // Once listed, the other caches can go stale without harm to a pod's status.
            let holds = resource == Resource::POD
                || self.cluster.is_none()
                || self.cluster != *engine.identity(side).borrow();
            engine
                .checks
                .fail(side.as_str(), resource.plural(), failure.to_string(), holds);
        }
        sleep((FIRST_RETRY * (1 << self.failures.min(8))).min(LONGEST_RETRY)).await;
        self.failures += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_gives_its_objects_version_or_its_failures_code() {
        for (kind, object, expected) in [
            (
                "ADDED",
                r#"{"metadata":{"resourceVersion":"7"},"status":{}}"#,
                Ok(7),
            ),
            (
                "ERROR",
                r#"{"metadata":{},"status":"Failure","code":410}"#,
                Err(410),
            ),
            ("ERROR", r#"{"code":500}"#, Err(500)),
            ("ADDED", r#"{"status":"odd","code":410}"#, Err(0)),
        ] {
            let line = format!(r#"{{"type":"{kind}","object":{object}}}"#);
            let read = read_event(line.as_bytes()).map(|event| event.object.resource_version());
            assert_eq!(read.map_err(|failure| failure.code), expected, "{line}");
        }
    }
}
