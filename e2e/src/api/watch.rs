//! A watch that lasts through restarts of the API server.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use http::Method;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::{Api, json, typed_items};
use crate::object::{text, uid};
use crate::tasks::background::Task;

/// One state of one object.
#[derive(Clone, Debug)]
pub struct Change {
    /// The object, without `managedFields`.
    pub object: Value,
    /// Whether this is its last state.
    pub deleted: bool,
    /// When it arrived.
    pub at: Instant,
}

/// A collection's objects as they are now, and then each change.
pub struct Watch {
    changes: UnboundedReceiver<Change>,
    _task: Task,
}

impl Watch {
    /// Waits for the next change, without a deadline.
    pub async fn next(&mut self) -> Change {
        self.changes
            .recv()
            .await
            .expect("the watch's task panicked")
    }
}

impl Api {
    /// Watches a collection. No change made after this returns is missed, unless etcd has forgotten it.
    pub async fn watch(&self, path: &str) -> Watch {
        let (sender, changes) = unbounded_channel();
        let mut watcher = Watcher {
            api: self.clone(),
            path: path.into(),
            version: String::new(),
            known: HashMap::new(),
            sender,
        };
        watcher.replace(&self.get(path).await);
        Watch {
            changes,
            _task: Task::spawn(watcher.run()),
        }
    }
}

struct Watcher {
    api: Api,
    path: String,
    version: String,
    known: HashMap<String, Value>,
    sender: UnboundedSender<Change>,
}

impl Watcher {
    async fn run(mut self) {
        loop {
            // A server ends a watch that falls behind. Going on from the last version loses nothing.
            let expired = self.follow().await.is_ok_and(|resumable| !resumable);
            tokio::time::sleep(Duration::from_millis(200)).await;
            if expired && let Ok(list) = self.api.try_get(&self.path).await {
                self.replay_until(&list).await;
                self.replace(&list);
            }
        }
    }

    /// Reports the changes that came before `list`. A restarted API server cannot replay them to a watch,
    /// and a client that is back sooner than this one can change and delete an object meanwhile.
    async fn replay_until(&mut self, list: &Value) {
        let [seen, now] = [&self.version, text(&list["metadata"]["resourceVersion"])]
            .map(|version| version.parse::<u64>().unwrap());
        for revision in seen + 1..now {
            let query = format!("resourceVersionMatch=Exact&resourceVersion={revision}");
            // The request fails if etcd was compacted, which leaves only the present state.
            let Ok(list) = self.api.try_get(&self.with_query(&query)).await else {
                return;
            };
            self.replace(&list);
        }
    }

    fn with_query(&self, query: &str) -> String {
        let joint = if self.path.contains('?') { '&' } else { '?' };
        format!("{}{joint}{query}", self.path)
    }

    /// Returns whether the server still knows the last version seen.
    async fn follow(&mut self) -> anyhow::Result<bool> {
        let path = self.with_query(&format!("watch=true&resourceVersion={}", self.version));
        let mut reply = self.api.request(Method::GET, &path).send().await?;
        if !reply.status().is_success() {
            return Ok(false);
        }
        let mut buffer = Vec::new();
        while let Some(chunk) = reply.chunk().await? {
            let at = Instant::now();
            buffer.extend_from_slice(&chunk);
            let Some(end) = buffer.iter().rposition(|byte| *byte == b'\n') else {
                continue;
            };
            for line in str::from_utf8(&buffer[..end])?.lines() {
                let mut event = json::parse(line)?;
                if event["type"] == "ERROR" {
                    return Ok(false);
                }
                self.version = text(&event["object"]["metadata"]["resourceVersion"]).into();
                self.report(event["object"].take(), event["type"] == "DELETED", at);
            }
            buffer.drain(..=end);
        }
        Ok(true)
    }

    fn replace(&mut self, list: &Value) {
        self.version = text(&list["metadata"]["resourceVersion"]).into();
        let objects = typed_items(list);
        let mut vanished = self.known.clone();
        for object in &objects {
            vanished.remove(uid(object));
        }
        for object in vanished.into_values() {
            self.report(object, true, Instant::now());
        }
        for object in objects {
            let version = |it: &Value| it["metadata"]["resourceVersion"].clone();
            if self.known.get(uid(&object)).map(version) != Some(version(&object)) {
                self.report(object, false, Instant::now());
            }
        }
    }

    fn report(&mut self, mut object: Value, deleted: bool, at: Instant) {
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.remove("managedFields");
        }
        if deleted {
            self.known.remove(uid(&object));
        } else {
            self.known.insert(uid(&object).into(), object.clone());
        }
        // With the receiver gone, this task is about to be ended.
        let _ = self.sender.send(Change {
            object,
            deleted,
            at,
        });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{ControlPlane, PATIENCE, PlaneOptions, Version};

    #[tokio::test]
    async fn a_watch_that_is_late_after_a_restart_misses_no_state() {
        let plane = ControlPlane::start(PlaneOptions::bare(Version::newest()))
            .await
            .unwrap();
        let path = "/api/v1/namespaces/default/configmaps";
        let (sender, mut changes) = unbounded_channel();
        let mut watcher = Watcher {
            api: Api::clone(&plane),
            path: path.into(),
            version: String::new(),
            known: HashMap::new(),
            sender,
        };
        watcher.replace(&plane.get(path).await);
        let (first, named) = (
            json!({"metadata": {"name": "a"}, "data": {"state": "first"}}),
            format!("{path}/a"),
        );
        plane.try_post(path, &first).await.unwrap();
        plane
            .patch(&named, &json!({"data": {"state": "last"}}))
            .await;
        plane.delete(&named).await;
        plane.stop_api_server();
        plane.start_api_server().await.unwrap();

        let _task = Task::spawn(watcher.run());

        for expected in [("first", false), ("last", false), ("last", true)] {
            let change = tokio::time::timeout(PATIENCE, changes.recv())
                .await
                .unwrap()
                .unwrap();
            assert_eq!(
                (text(&change.object["data"]["state"]), change.deleted),
                expected
            );
        }
    }
}
