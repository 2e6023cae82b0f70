//! This module stands in for the host's scheduler and kubelets, and for its garbage collector if
//! none runs. It makes only the writes of a pod's life.
//!
//! The scenarios' scripted kubelet makes the same writes, but costs more because it reads and keeps
//! every pod whole.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::Result;
use e2e::object::{items, merged, text};
use e2e::{Api, Version};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

use crate::client::{Collection, IN_FLIGHT};
use crate::pod_watch::PodChange;
use crate::progress;
use crate::workload::Workload;

pub const NODES: u32 = 10;
/// A pod whose name has this prefix starts without a pause, since the next probe waits for it.
pub const PROBE: &str = "probe";
/// The kubelet pauses this long between two statuses of one pod. Without a pause, a syncer could
/// skip a status that it would have to sync in real use.
const PAUSE: Duration = Duration::from_millis(200);
const STARTED: &str = "2025-01-01T00:00:00Z";

pub fn node_name(number: u32) -> String {
    format!("node-{}", number % NODES)
}

/// Returns whether the kubelet writes `observedGeneration`. From 1.34 it does, and a deletion then
/// costs one more status, since it raises the generation.
fn reports_generation() -> bool {
    Version::host().minor() >= 34
}

/// Returns how many statuses a kubelet writes in a pod's life.
pub fn statuses_of_a_life() -> usize {
    3 + usize::from(reports_generation())
}

/// Says what is left to the benchmark to do about a pod's service account token.
#[derive(Clone, Copy, PartialEq)]
pub enum TokenDuty {
    /// A syncer issues the token, and the host's garbage collector deletes its Secret.
    None,
    /// A syncer issues the token, and no garbage collector runs.
    DeleteSecret,
    /// The pod has no syncer, so its kubelet asks the host for the token.
    Request,
}

pub struct Nodes {
    token_duty: TokenDuty,
    accounts: Collection,
    workload: Workload,
    namespace: String,
    pods: Collection,
    secrets: Collection,
    events: Collection,
    started: AtomicU32,
    in_flight: Semaphore,
    /// Each pod that is being started or stopped holds a receiver, so the channel closes when all
    /// are done.
    busy: watch::Sender<()>,
    reports_generation: bool,
}

impl Nodes {
    pub fn new(
        host: &Api,
        namespace: &str,
        workload: Workload,
        token_duty: TokenDuty,
    ) -> Arc<Self> {
        let of = |resource| Collection::namespaced(host, namespace, resource);
        Arc::new(Self {
            token_duty,
            accounts: of("serviceaccounts"),
            workload,
            namespace: namespace.into(),
            pods: of("pods"),
            secrets: of("secrets"),
            events: of("events"),
            started: AtomicU32::new(0),
            in_flight: Semaphore::new(IN_FLIGHT),
            busy: watch::Sender::default(),
            reports_generation: reports_generation(),
        })
    }

    pub fn act(self: &Arc<Self>, name: &str, change: PodChange) {
        let (nodes, name, busy) = (self.clone(), name.to_owned(), self.busy.subscribe());
        tokio::spawn(async move {
            let outcome = match change {
                PodChange::Created { uid } => nodes.start(&name, &uid).await,
                PodChange::Terminating { restarts, spec } => {
                    nodes.stop(&name, restarts, &spec).await
                }
            };
            if let Err(error) = outcome {
                progress::log(&format!("a node's write failed: {error:#}"));
            }
            drop(busy);
        });
    }

    /// Waits until no pod is being started or stopped.
    pub async fn rest(&self) {
        self.busy.closed().await;
    }

    async fn start(&self, name: &str, uid: &str) -> Result<()> {
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        let binding = json!({"metadata": {"name": name}, "target": {"name": node_name(number)}});
        self.limited(self.pods.bind(name, &binding)).await?;
        if self.token_duty == TokenDuty::Request {
            self.limited(self.accounts.request_token("default", &token_request(name)))
                .await?;
        }

        let host_ip = Ipv4Addr::from_bits(0x7f01_0001 + number % NODES);
        let mut status = status(self.workload, "Pending", 0);
        status["startTime"] = json!(STARTED);
        status["hostIP"] = json!(host_ip);
        status["hostIPs"] = json!([{"ip": host_ip}]);
        self.report(name, status, 1).await?;
        self.record_events(name, uid, &node_name(number)).await?;
        if !name.starts_with(PROBE) {
            tokio::time::sleep(PAUSE).await;
        }

        let pod_ip = Ipv4Addr::from_bits(0x0a80_0001 + number);
        let mut status = self::status(self.workload, "Running", 0);
        status["podIP"] = json!(pod_ip);
        status["podIPs"] = json!([{"ip": pod_ip}]);
        self.report(name, status, 1).await
    }

    async fn record_events(&self, name: &str, uid: &str, node: &str) -> Result<()> {
        let pod = json!({"namespace": self.namespace, "name": name, "uid": uid});
        for &what in self.workload.events() {
            let event = event(&pod, node, what);
            self.limited(self.events.create(&event)).await?;
        }
        Ok(())
    }

    async fn stop(&self, name: &str, restarts: u32, spec: &Value) -> Result<()> {
        if self.reports_generation {
            self.report(name, json!({}), 2).await?;
        }
        tokio::time::sleep(PAUSE).await;
        self.report(name, status(self.workload, "Failed", restarts), 2)
            .await?;
        tokio::time::sleep(PAUSE).await;
        self.limited(self.pods.delete(name, &json!({"gracePeriodSeconds": 0})))
            .await?;
        if self.token_duty != TokenDuty::DeleteSecret {
            return Ok(());
        }

        // The only Secret that such a pod projects holds its token. The pod owns it, so the garbage
        // collector would delete it.
        for volume in items(&spec["volumes"]) {
            for source in items(&volume["projected"]["sources"]) {
                if let Some(secret) = source["secret"]["name"].as_str() {
                    self.limited(self.secrets.delete(secret, &json!({})))
                        .await?;
                }
            }
        }
        Ok(())
    }

    async fn report(&self, name: &str, mut status: Value, generation: u32) -> Result<()> {
        if self.reports_generation {
            status["observedGeneration"] = generation.into();
        }
        self.limited(self.pods.patch_status(name, &json!({"status": status})))
            .await
    }

    async fn limited(&self, write: impl Future<Output = Result<()>>) -> Result<()> {
        let _permit = self.in_flight.acquire().await?;
        write.await
    }
}

pub fn token_request(pod: &str) -> Value {
    json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod}}})
}

/// Builds an event about a pod, as its kubelet records it.
pub fn event(pod: &Value, node: &str, (reason, message): (&str, &str)) -> Value {
    let now = jiff::Timestamp::now();
    let second = now.strftime("%FT%TZ").to_string();
    json!({
        "metadata": {"name": format!("{}.{:x}", text(&pod["name"]), now.as_nanosecond())},
        "involvedObject": merged(json!({"apiVersion": "v1", "kind": "Pod"}), pod),
        "type": "Normal", "reason": reason, "message": message,
        "source": {"component": "kubelet", "host": node},
        "count": 1, "firstTimestamp": second, "lastTimestamp": second,
    })
}

/// Builds the phase, conditions and container statuses of a pod.
pub fn status(workload: Workload, phase: &str, restarts: u32) -> Value {
    let runs = phase == "Running";
    let id = format!("containerd://{restarts:064x}");
    let state = match phase {
        "Pending" => json!({"waiting": {"reason": "ContainerCreating"}}),
        "Running" => json!({"running": {"startedAt": STARTED}}),
        _ => json!({"terminated": {
            "exitCode": 143, "reason": "Error", "containerID": id,
            "startedAt": STARTED, "finishedAt": "2025-01-01T00:01:00Z",
        }}),
    };
    let mut container = json!({
        "image": "app:1", "imageID": "", "restartCount": restarts,
        "ready": runs, "started": runs, "state": state,
    });
    if phase != "Pending" {
        container["containerID"] = id.into();
        container["imageID"] = format!("app@sha256:{:064x}", 1).into();
    }
    let named = |name| merged(container.clone(), &json!({"name": name}));
    let containers = Vec::from_iter(workload.containers().iter().map(named));
    let conditions = [
        ("PodReadyToStartContainers", runs),
        ("Initialized", true),
        ("Ready", runs),
        ("ContainersReady", runs),
        ("PodScheduled", true),
    ]
    .map(|(kind, holds)| {
        let status = if holds { "True" } else { "False" };
        json!({"type": kind, "status": status, "lastTransitionTime": STARTED})
    });
    json!({"phase": phase, "conditions": conditions, "containerStatuses": containers})
}
