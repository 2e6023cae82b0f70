//! The work that a syncer is given, and how long it is seen to take. Times are in milliseconds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use anyhow::Result;
use e2e::{Api, Stage};
use serde_json::{Value, json};

use crate::client::{Collection, for_each};
use crate::node::{self, Nodes};
use crate::view::View;
use crate::workload::Workload;

/// The virtual namespace.
pub const NAMESPACE: &str = "bench";
/// The node of pods that are written to directly. No syncer and no kubelet looks after them.
pub const DIRECT: &str = "direct";

pub struct Rig {
    pub host: View,
    pub tenant: View,
    workload: Workload,
    namespace: &'static str,
    nodes: Arc<Nodes>,
}

/// Names that no pod has had.
pub fn names(prefix: &str, count: usize) -> Vec<String> {
    static USED: AtomicUsize = AtomicUsize::new(0);
    let first = USED.fetch_add(count, Ordering::Relaxed);
    (first..first + count)
        .map(|number| format!("{prefix}-{number:06}"))
        .collect()
}

impl Rig {
    pub async fn start(
        host: &Api,
        host_namespace: &str,
        tenant: &Api,
        namespace: &'static str,
        workload: Workload,
    ) -> Result<Self> {
        workload.furnish(tenant, namespace).await?;
        let (nodes, suffix) = (
            Nodes::new(host, host_namespace, workload),
            on_host("", namespace),
        );
        let host = Collection::namespaced(host, host_namespace, "pods");
        let tenant = Collection::namespaced(tenant, namespace, "pods");
        let kubelets = nodes.clone();
        let run_mirrored_pods = move |name: &str, turn| {
            if name.ends_with(&suffix) {
                kubelets.act(name, turn);
            }
        };
        Ok(Self {
            host: View::start(host, run_mirrored_pods).await?,
            tenant: View::start(tenant, |_, _| ()).await?,
            workload,
            namespace,
            nodes,
        })
    }

    /// Creates virtual pods. From the first request until the last is seen Running.
    pub async fn burst(&self, names: &[String]) -> Result<f64> {
        self.burst_of(names, |name| self.workload.pod(name)).await
    }

    /// Likewise for other pods than its workload's. Each needs a container named `app`.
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
        let names: Vec<_> = names
            .iter()
            .map(|name| on_host(name, self.namespace))
            .collect();
        self.host.when_all(&names, "gone", |seen| seen.gone).await?;
        Ok(())
    }

    /// From the virtual pod seen to the host pod seen. Returns once the pod runs.
    pub async fn creation(&self, name: &str) -> Result<f64> {
        self.tenant.pods.create(&self.workload.pod(name)).await?;
        let cause = self
            .tenant
            .when(name, "created", |seen| seen.created)
            .await?;
        let effect = self
            .host
            .when(&on_host(name, self.namespace), "created", |seen| {
                seen.created
            })
            .await?;
        self.tenant
            .when(name, "Running", |seen| seen.running)
            .await?;
        Ok(between(cause, effect))
    }

    /// From a container's restart seen on the host to the same seen on the virtual pod.
    pub async fn status(&self, name: &str) -> Result<f64> {
        let restarts = self.tenant.restarts(name) + 1;
        let cause = self.restart_on_host(name, restarts).await?;
        Ok(between(
            cause,
            restarted(&self.tenant, name, restarts).await?,
        ))
    }

    /// Returns when the host was seen to have that restart count.
    pub async fn restart_on_host(&self, name: &str, restarts: u32) -> Result<Instant> {
        self.restart(&self.host, &on_host(name, self.namespace), restarts)
            .await
    }

    /// From the virtual pod seen terminating to the host pod seen terminating.
    pub async fn deletion(&self, name: &str) -> Result<f64> {
        let cause = terminate(&self.tenant, name).await?;
        let host_name = on_host(name, self.namespace);
        let effect = self
            .host
            .when(&host_name, "terminating", |seen| seen.terminating);
        Ok(between(cause, effect.await?))
    }

    /// From sending a pod for [`DIRECT`] to seeing it.
    pub async fn direct_creation(&self, side: &View, name: &str) -> Result<f64> {
        let mut pod = self.workload.pod(name);
        pod["spec"]["nodeName"] = DIRECT.into();
        let start = Instant::now();
        side.pods.create(&pod).await?;
        let seen = side.when(name, "created", |seen| seen.created);
        Ok(between(start, seen.await?))
    }

    /// From sending a container's restart to the virtual cluster to seeing it.
    pub async fn direct_status(&self, name: &str) -> Result<f64> {
        let (restarts, start) = (self.tenant.restarts(name) + 1, Instant::now());
        let seen = self.restart(&self.tenant, name, restarts);
        Ok(between(start, seen.await?))
    }

    async fn restart(&self, side: &View, name: &str, restarts: u32) -> Result<Instant> {
        let patch = json!({"status": node::status(self.workload, "Running", restarts)});
        side.pods.patch_status(name, &patch).await?;
        restarted(side, name, restarts).await
    }
}

/// From sending a deletion to seeing the pod terminate.
pub async fn direct_deletion(side: &View, name: &str) -> Result<f64> {
    let start = Instant::now();
    Ok(between(start, terminate(side, name).await?))
}

async fn restarted(side: &View, name: &str, restarts: u32) -> Result<Instant> {
    side.when(name, "restarted", |seen| {
        seen.restarted.filter(|_| seen.restarts == restarts)
    })
    .await
}

async fn terminate(side: &View, name: &str) -> Result<Instant> {
    side.pods.delete(name, &json!({})).await?;
    side.when(name, "terminating", |seen| seen.terminating)
        .await
}

/// The benchmark's names are too short to be hashed.
pub fn on_host(name: &str, namespace: &str) -> String {
    format!("{name}-x-{namespace}-x-{}", Stage::NAME)
}

/// Negative if one watch was so late that the effect was seen before its cause.
fn between(cause: Instant, effect: Instant) -> f64 {
    ((effect - cause).as_secs_f64() - (cause - effect).as_secs_f64()) * 1000.0
}
