//! This module creates, changes and deletes pods, and times how long the syncer takes to follow.
//! Times are in milliseconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::Result;
use e2e::{Api, Stage};
use serde_json::{Value, json};

use crate::client::{Collection, for_each};
use crate::node::{self, Nodes, TokenDuty, node_name};
use crate::pod_watch::PodWatch;
use crate::workload::Workload;

/// The benchmark's pods are in this virtual namespace.
pub const NAMESPACE: &str = "bench";
/// Virtual pods on this node are used to time direct writes. No syncer and no kubelet looks after them.
pub const DIRECT: &str = "direct";

pub struct Driver {
    pub host: PodWatch,
    pub tenant: PodWatch,
    workload: Workload,
    /// A host pod's name is its virtual pod's name and this.
    suffix: String,
    nodes: Arc<Nodes>,
}

/// Returns names that no pod has had.
pub fn names(prefix: &str, count: usize) -> Vec<String> {
    static USED: AtomicUsize = AtomicUsize::new(0);
    let first = USED.fetch_add(count, Ordering::Relaxed);
    (first..first + count)
        .map(|number| format!("{prefix}-{number:06}"))
        .collect()
}

impl Driver {
    pub async fn start(
        host: &Api,
        host_namespace: &str,
        tenant: &Api,
        namespace: &str,
        workload: Workload,
        token_duty: TokenDuty,
    ) -> Result<Self> {
        let nodes = Nodes::new(host, host_namespace, workload, token_duty);
        let suffix = on_host("", namespace);
        let host = Collection::namespaced(host, host_namespace, "pods");
        let tenant = Collection::namespaced(tenant, namespace, "pods");
        let kubelets = nodes.clone();
        let run_mirrored_pods = move |name: &str, change| {
            if name.ends_with(&suffix) {
                kubelets.act(name, change);
            }
        };
        Ok(Self {
            host: PodWatch::start(host, run_mirrored_pods).await?,
            tenant: PodWatch::start(tenant, |_, _| ()).await?,
            workload,
            suffix: on_host("", namespace),
            nodes,
        })
    }

    /// Returns a driver that makes its pods in the host's namespace [`NAMESPACE`], with no syncer.
    pub async fn on_host_alone(host: &Api, workload: Workload) -> Result<Self> {
        let nodes = Nodes::new(host, NAMESPACE, workload, TokenDuty::Request);
        let (pods, kubelets) = (
            Collection::namespaced(host, NAMESPACE, "pods"),
            nodes.clone(),
        );
        let pods = PodWatch::start(pods, move |name, change| kubelets.act(name, change)).await?;
        Ok(Self {
            host: pods.clone(),
            tenant: pods,
            workload,
            suffix: String::new(),
            nodes,
        })
    }

    fn host_name(&self, name: &str) -> String {
        format!("{name}{}", self.suffix)
    }

    /// Creates virtual pods, and returns the time from the first request until the last pod is seen
    /// Running.
    pub async fn burst(&self, names: &[String]) -> Result<f64> {
        self.burst_of(names, |name| self.workload.pod(name)).await
    }

    /// Does what [`burst`](Self::burst) does, with pods that the caller builds. Each needs a
    /// container named `app`.
    pub async fn burst_of(&self, names: &[String], pod: impl Fn(&str) -> Value) -> Result<f64> {
        let start = Instant::now();
        let create = async |name: &str| self.tenant.pods.create(&pod(name)).await;
        for_each("creating", names, create).await?;
        let end = self.tenant.when_all(names, "Running", |seen| seen.running);
        Ok(between(start, end.await?))
    }

    /// Deletes virtual pods, and waits until they are gone from both sides, with their tokens.
    pub async fn clear(&self, names: &[String]) -> Result<()> {
        let delete = async |name: &str| self.tenant.pods.delete(name, &json!({})).await;
        for_each("deleting", names, delete).await?;
        self.until_gone(names).await?;
        self.nodes.rest().await;
        Ok(())
    }

    pub async fn until_gone(&self, names: &[String]) -> Result<()> {
        self.tenant
            .when_all(names, "gone", |seen| seen.gone)
            .await?;
        let names: Vec<_> = names.iter().map(|name| self.host_name(name)).collect();
        self.host.when_all(&names, "gone", |seen| seen.gone).await?;
        Ok(())
    }

    /// Creates a pod, and returns the time from seeing the virtual pod to seeing its host pod. It
    /// waits until the pod runs.
    pub async fn creation(&self, name: &str) -> Result<f64> {
        self.tenant.pods.create(&self.workload.pod(name)).await?;
        let cause = self
            .tenant
            .when(name, "created", |seen| seen.created)
            .await?;
        let effect = self
            .host
            .when(&self.host_name(name), "created", |seen| seen.created)
            .await?;
        self.tenant
            .when(name, "Running", |seen| seen.running)
            .await?;
        Ok(between(cause, effect))
    }

    /// Restarts a container on the host, and returns the time from seeing that there to seeing it
    /// on the virtual pod.
    pub async fn status(&self, name: &str) -> Result<f64> {
        let restarts = self.tenant.restarts(name) + 1;
        let cause = self.restart_on_host(name, restarts).await?;
        Ok(between(
            cause,
            restarted(&self.tenant, name, restarts).await?,
        ))
    }

    /// Sets a host pod's restart count, and returns when the watch showed it.
    pub async fn restart_on_host(&self, name: &str, restarts: u32) -> Result<Instant> {
        self.restart(&self.host, &self.host_name(name), restarts)
            .await
    }

    /// Deletes a pod, and returns the time from seeing the virtual pod terminate to seeing its host
    /// pod terminate.
    pub async fn deletion(&self, name: &str) -> Result<f64> {
        let cause = terminate(&self.tenant, name).await?;
        let host_name = self.host_name(name);
        let effect = self
            .host
            .when(&host_name, "terminating", |seen| seen.terminating);
        Ok(between(cause, effect.await?))
    }

    /// Creates a host pod that no syncer and no kubelet looks after, and returns the time from
    /// sending it to seeing it. Its node exists, or the pod garbage collector would delete it.
    pub async fn direct_creation(&self, name: &str) -> Result<f64> {
        self.create_bound(&self.host, name, &node_name(0)).await
    }

    /// Creates a virtual pod on the node [`DIRECT`], for [`direct_status`](Self::direct_status).
    pub async fn create_direct_virtual_pod(&self, name: &str) -> Result<()> {
        self.create_bound(&self.tenant, name, DIRECT)
            .await
            .map(drop)
    }

    async fn create_bound(&self, side: &PodWatch, name: &str, node: &str) -> Result<f64> {
        let mut pod = self.workload.pod(name);
        pod["spec"]["nodeName"] = node.into();
        let start = Instant::now();
        side.pods.create(&pod).await?;
        let seen = side.when(name, "created", |seen| seen.created);
        Ok(between(start, seen.await?))
    }

    /// Writes a container's restart to the virtual cluster, and returns the time from sending it to
    /// seeing it.
    pub async fn direct_status(&self, name: &str) -> Result<f64> {
        let (restarts, start) = (self.tenant.restarts(name) + 1, Instant::now());
        let seen = self.restart(&self.tenant, name, restarts);
        Ok(between(start, seen.await?))
    }

    async fn restart(&self, side: &PodWatch, name: &str, restarts: u32) -> Result<Instant> {
        let patch = json!({"status": node::status(self.workload, "Running", restarts)});
        side.pods.patch_status(name, &patch).await?;
        restarted(side, name, restarts).await
    }
}

/// Deletes a pod, and returns the time from sending that to seeing the pod terminate.
pub async fn direct_deletion(side: &PodWatch, name: &str) -> Result<f64> {
    let start = Instant::now();
    Ok(between(start, terminate(side, name).await?))
}

async fn restarted(side: &PodWatch, name: &str, restarts: u32) -> Result<Instant> {
    side.when(name, "restarted", |seen| {
        seen.restarted.filter(|_| seen.restarts == restarts)
    })
    .await
}

async fn terminate(side: &PodWatch, name: &str) -> Result<Instant> {
    side.pods.delete(name, &json!({})).await?;
    side.when(name, "terminating", |seen| seen.terminating)
        .await
}

/// Returns a pod's name on the host. The benchmark's names are too short to be hashed.
pub fn on_host(name: &str, namespace: &str) -> String {
    format!("{name}-x-{namespace}-x-{}", Stage::NAME)
}

/// Returns the time from cause to effect. It is negative if one watch was so late that the effect
/// was seen first.
fn between(cause: Instant, effect: Instant) -> f64 {
    ((effect - cause).as_secs_f64() - (cause - effect).as_secs_f64()) * 1000.0
}
