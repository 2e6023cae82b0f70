//! Reads the host pods' usage, from the host's metrics API or from a node's kubelet.

use std::collections::HashMap;

use http::{HeaderMap, Method};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::time::{Duration, timeout};

use super::usage::Usage;
use crate::{
    Options, Permission,
    api::{Address, ApiResource, Key, Resource, Side},
    client::{Collection, RequestError},
    object::marks,
    runtime::Runtime,
    server::reply::Refusal,
};

const POD_METRICS: Resource = Resource(&ApiResource::namespaced(
    "metrics.k8s.io/v1beta1",
    "PodMetrics",
    "pods",
));
/// A node of 250 pods has a summary of about half a MiB.
const LARGEST_SUMMARY: usize = 4 << 20;
/// metrics-server gives up on a node after 10 s.
const KUBELET_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct Sample {
    pub host_name: String,
    /// The metrics API gives no UID.
    pub host_uid: Option<String>,
    pub containers: HashMap<String, Usage>,
}

pub(in crate::server) fn permission(options: &Options) -> Permission {
    match options.stats_from_node_proxy {
        true => Permission::new(Side::Host, Resource::NODE, &["get"]).on_subresource("proxy"),
        false => Permission::new(Side::Host, POD_METRICS, &["list"]),
    }
}

pub(super) async fn of_metrics_api(runtime: &Runtime) -> Result<Vec<Sample>, Refusal> {
    let cluster = runtime.inspect(|context| context.planner.names.cluster.clone());
    let own_pods = Collection {
        resource: POD_METRICS,
        namespace: "",
        selector: Some(("labelSelector", format!("{}={cluster}", marks::MANAGED_BY))),
        metadata_only: false,
    };
    let read = async {
        // The metrics API has no pages, but its list is still parsed one item at a time.
        let mut list = runtime
            .clients
            .of(Side::Host)
            .list(&own_pods, 0, "")
            .await?;
        let mut samples = Vec::new();
        while let Some(item) = list
            .next(|item| PodMetrics::deserialize(item.value()))
            .await?
        {
            samples.extend(item.ok().map(PodMetrics::into_sample));
            tokio::task::yield_now().await;
        }
        list.finish().await.map(|_| samples)
    };
    read.await.map_err(|mut error: RequestError| {
        if error.code == 404 {
            error.message = "the host has no metrics API: install metrics-server there, or see --stats-from-node-proxy".into();
        }
        Refusal::unavailable(Side::Host, &error)
    })
}

pub(super) async fn of_kubelet(runtime: &Runtime, node: &Key) -> Result<Vec<Sample>, Refusal> {
    let namespace = runtime.inspect(|context| context.planner.names.host_namespace.clone());
    let (host, node) = (
        runtime.clients.of(Side::Host),
        Address::on_host(Resource::NODE, node.name()),
    );
    let read = async {
        let path = "proxy/stats/summary?only_cpu_and_memory=true";
        let reply = host
            .stream(Method::GET, &node, path, HeaderMap::new())
            .await?;
        let body = Limited::new(reply.into_body(), LARGEST_SUMMARY)
            .collect()
            .await;
        // serde's own message could quote a neighbour's name.
        serde_json::from_slice::<Summary>(&body.map_err(RequestError::unanswered)?.to_bytes())
            .map_err(|_| RequestError::unanswered("the kubelet's summary is not the expected JSON"))
    };
    let summary = timeout(KUBELET_TIMEOUT, read).await;
    let summary = summary.unwrap_or_else(|_| Err(RequestError::unanswered("timed out")));
    let pods = summary
        .map_err(|error| Refusal::unavailable(Side::Host, &error))?
        .pods;
    let own = pods
        .into_iter()
        .flatten()
        .filter(|pod| pod.pod_ref.namespace == namespace);
    Ok(own.map(PodStats::into_sample).collect())
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    namespace: String,
    name: String,
    uid: Option<String>,
}

#[derive(Deserialize)]
struct PodMetrics {
    metadata: Reference,
    timestamp: Timestamp,
    containers: Vec<ContainerMetrics>,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    name: String,
    usage: HashMap<String, String>,
}

impl PodMetrics {
    fn into_sample(self) -> Sample {
        let containers =
            self.containers
                .into_iter()
                .filter_map(|ContainerMetrics { name, usage }| {
                    let billionths = |resource| patch_rules::parse_quantity(usage.get(resource)?);
                    let usage = Usage {
                        at: self.timestamp,
                        nano_cores: billionths("cpu")?.try_into().ok()?,
                        working_set: (billionths("memory")? / 1_000_000_000).try_into().ok()?,
                        ..Usage::default()
                    };
                    Some((name, usage))
                });
        Sample {
            host_name: self.metadata.name,
            host_uid: None,
            containers: containers.collect(),
        }
    }
}

#[derive(Deserialize)]
struct Summary {
    pods: Option<Vec<PodStats>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStats {
    pod_ref: Reference,
    containers: Option<Vec<ContainerStats>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ContainerStats {
    name: String,
    start_time: Option<Timestamp>,
    cpu: Option<Figures>,
    memory: Option<Figures>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Figures {
    time: Option<Timestamp>,
    usage_nano_cores: u64,
    usage_core_nano_seconds: u64,
    working_set_bytes: u64,
}

impl PodStats {
    fn into_sample(self) -> Sample {
        let containers = self
            .containers
            .into_iter()
            .flatten()
            .filter_map(|container| {
                let cpu = container.cpu?;
                let usage = Usage {
                    at: cpu.time?,
                    started: container.start_time,
                    nano_cores: cpu.usage_nano_cores,
                    cpu_nanoseconds: cpu.usage_core_nano_seconds,
                    working_set: container.memory?.working_set_bytes,
                };
                // A container that has ended is listed for a while, and metrics-server would drop its whole pod.
                (usage.working_set > 0).then_some((container.name, usage))
            });
        let Reference { name, uid, .. } = self.pod_ref;
        Sample {
            host_name: name,
            host_uid: uid,
            containers: containers.collect(),
        }
    }
}
