//! This module watches pods, and keeps only the times at which each reached each state.

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use e2e::PATIENCE;
use e2e::object::text;
use http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::client::Collection;
use crate::progress;

/// This records when a pod was first seen in each state.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    pub created: Option<Instant>,
    pub running: Option<Instant>,
    pub terminating: Option<Instant>,
    pub gone: Option<Instant>,
    /// This is the container's restart count, and `restarted` is when that count was first seen.
    pub restarts: u32,
    pub restarted: Option<Instant>,
}

/// The simulated nodes react to these changes of a pod.
pub enum PodChange {
    Created { uid: String },
    Terminating { restarts: u32, spec: Value },
}

#[derive(Clone)]
pub struct PodWatch {
    pub pods: Collection,
    seen: watch::Receiver<HashMap<String, Seen>>,
    _task: Arc<JoinSet<()>>,
}

impl PodWatch {
    /// Starts the watch. It sees every change that is made after this returns.
    pub async fn start(
        pods: Collection,
        on_change: impl FnMut(&str, PodChange) + Send + 'static,
    ) -> Result<Self> {
        let list = pods.api.try_get(&format!("{}?limit=1", pods.path)).await?;
        let (sender, seen) = watch::channel(HashMap::new());
        let mut watcher = Watcher {
            version: text(&list["metadata"]["resourceVersion"]).into(),
            pods: pods.clone(),
            seen: sender,
            on_change,
        };
        let mut task = JoinSet::new();
        task.spawn(async move {
            loop {
                // A server ends a watch that falls behind, so the loop starts a new one from the
                // last resource version.
                if let Err(error) = watcher.follow().await {
                    return progress::log(&format!("{}: {error:#}", watcher.pods.path));
                }
            }
        });
        let _task = Arc::new(task);
        Ok(Self { pods, seen, _task })
    }

    pub fn restarts(&self, name: &str) -> u32 {
        self.seen.borrow().get(name).map_or(0, |seen| seen.restarts)
    }

    /// Waits until `moment` gives a time for that pod.
    pub async fn when(
        &self,
        name: &str,
        what: &str,
        moment: impl Fn(&Seen) -> Option<Instant>,
    ) -> Result<Instant> {
        let mut seen = self.seen.clone();
        let wait = async {
            loop {
                if let Some(at) = seen.borrow_and_update().get(name).and_then(&moment) {
                    return anyhow::Ok(at);
                }
                seen.changed().await.context("the watch has failed")?;
            }
        };
        let at = tokio::time::timeout(3 * PATIENCE, wait).await;
        at.with_context(|| format!("{}/{name} was never {what}", self.pods.path))?
    }

    /// Waits until `moment` gives a time for each of these pods, and returns the latest.
    pub async fn when_all(
        &self,
        names: &[String],
        what: &'static str,
        moment: impl Fn(&Seen) -> Option<Instant>,
    ) -> Result<Instant> {
        let mut latest = None;
        for name in progress::bar(what, names.len()).wrap_iter(names.iter()) {
            latest = latest.max(Some(self.when(name, what, &moment).await?));
        }
        latest.context("no pods to wait for")
    }
}

struct Watcher<F> {
    pods: Collection,
    version: String,
    seen: watch::Sender<HashMap<String, Seen>>,
    on_change: F,
}

impl<F: FnMut(&str, PodChange)> Watcher<F> {
    async fn follow(&mut self) -> Result<()> {
        let path = format!(
            "{}?watch=true&resourceVersion={}",
            self.pods.path, self.version
        );
        let request = self.pods.api.request(Method::GET, &path);
        let mut reply = request.send().await?.error_for_status()?;
        let mut line = Vec::new();
        while let Some(chunk) = reply.chunk().await? {
            let (at, mut rest) = (Instant::now(), &chunk[..]);
            while rest.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                let Ok(event) = serde_json::from_slice(&line) else {
                    bail!("the watch sent {}", String::from_utf8_lossy(&line));
                };
                self.note(event, at);
                line.clear();
            }
        }
        Ok(())
    }

    fn note(&mut self, Event { r#type, object }: Event, at: Instant) {
        let Pod {
            metadata,
            spec,
            status,
        } = object;
        self.version = metadata.resource_version;
        self.seen.send_modify(|all| {
            let seen = all.entry(metadata.name.clone()).or_default();
            if seen.created.is_none() {
                seen.created = Some(at);
                (self.on_change)(&metadata.name, PodChange::Created { uid: metadata.uid });
            }
            if status.phase == "Running" {
                seen.running.get_or_insert(at);
            }
            let restarts = status
                .container_statuses
                .first()
                .map_or(0, |first| first.restart_count);
            if restarts > seen.restarts {
                (seen.restarts, seen.restarted) = (restarts, Some(at));
            }
            if r#type == "DELETED" {
                seen.gone = Some(at);
            } else if metadata.deletion_timestamp.is_some() && seen.terminating.is_none() {
                seen.terminating = Some(at);
                let spec = serde_json::from_str(spec.get()).unwrap_or_default();
                (self.on_change)(&metadata.name, PodChange::Terminating { restarts, spec });
            }
        });
    }
}

#[derive(Deserialize)]
struct Event {
    r#type: String,
    object: Pod,
}

#[derive(Deserialize)]
struct Pod {
    metadata: Metadata,
    spec: Box<RawValue>,
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: String,
    resource_version: String,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    container_statuses: Vec<Container>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    restart_count: u32,
}
