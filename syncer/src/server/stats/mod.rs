//! Reports the CPU and memory of the tenant's own containers. A node's figures are the sum of those on it.

mod formats;
mod sources;
mod usage;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use http::StatusCode;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};

pub(super) use self::sources::permission;
use self::{
    formats::Snapshot,
    sources::Sample,
    usage::{PodUsage, Usage},
};
use super::{pod_list::whole_pod, reply::Refusal};
use crate::{
    Options,
    api::{Key, Pod, REGULAR_AND_INIT, Resource, Side, View},
    cluster::pods::{StoredPod, host_uid_in, stands_for},
    object::marks,
    runtime::Runtime,
};

/// One reading of the host serves all requests for this long. metrics-server asks every 15 s.
const FRESH: Duration = Duration::from_secs(5);
/// What nobody has asked about for this long is forgotten.
const FORGOTTEN: Duration = Duration::from_secs(600);
/// A kubelet's summary is parsed whole, so few are read at once.
const MOST_READS: usize = 4;

/// Holds one reading of a source. The key is the host pod's name.
#[derive(Default)]
struct Reading {
    at: Option<Instant>,
    pods: HashMap<String, Arc<PodUsage>>,
}

type SharedReading = Arc<tokio::sync::Mutex<Reading>>;

pub(super) struct Stats {
    runtime: Arc<Runtime>,
    from_node_proxy: bool,
    /// The key is the node whose kubelet is read, or `None` for the host's metrics API, which covers all.
    readings: Mutex<HashMap<Option<Key>, (Instant, SharedReading)>>,
    totals: Mutex<HashMap<Key, (Instant, Usage)>>,
    reads: Semaphore,
}

impl Stats {
    pub fn new(runtime: Arc<Runtime>, options: &Options) -> Self {
        Self {
            runtime,
            from_node_proxy: options.stats_from_node_proxy,
            readings: Mutex::default(),
            totals: Mutex::default(),
            reads: Semaphore::new(MOST_READS),
        }
    }

    /// The snapshot has a node's own figures only if it is of one node.
    pub async fn read(&self, nodes: &[Key]) -> Result<Snapshot, Refusal> {
        let wanted = HashSet::<_>::from_iter(nodes);
        let mut pods = Vec::new();
        for source in self.sources(&wanted) {
            let reading = self.reading_of(&source);
            let mut reading = reading.lock().await;
            if reading.at.is_none_or(|at| at.elapsed() > FRESH) {
                *reading = self.read_again(source.as_ref(), &reading).await?;
            }
            pods.extend(
                reading
                    .pods
                    .values()
                    .filter(|pod| wanted.contains(&pod.node))
                    .cloned(),
            );
        }
        pods.sort_by(|a, b| a.key.cmp(&b.key));
        let node = match nodes {
            [node] => Some((node.clone(), self.total(node, &pods))),
            _ => None,
        };
        Ok(Snapshot { node, pods })
    }

    /// A kubelet is asked only while it runs a pod of this tenant's.
    fn sources(&self, nodes: &HashSet<&Key>) -> HashSet<Option<Key>> {
        if !self.from_node_proxy {
            return HashSet::from([None]);
        }
        self.runtime.inspect(|context| {
            let pods = context.stores.all(Side::Host, Resource::POD);
            let used = pods.filter_map(|pod| pod.node_name().filter(|node| nodes.contains(node)));
            used.map(|node| Some(node.clone())).collect()
        })
    }

    fn reading_of(&self, source: &Option<Key>) -> SharedReading {
        let mut readings = self.readings.lock();
        readings.retain(|_, (asked, _)| asked.elapsed() < FORGOTTEN);
        let (asked, reading) = readings
            .entry(source.clone())
            .or_insert_with(|| (Instant::now(), Arc::default()));
        *asked = Instant::now();
        reading.clone()
    }

    async fn read_again(&self, node: Option<&Key>, last: &Reading) -> Result<Reading, Refusal> {
        let turn = self.reads.acquire().await;
        let samples = match node {
            Some(node) => sources::of_kubelet(&self.runtime, node).await?,
            None => sources::of_metrics_api(&self.runtime).await?,
        };
        drop(turn);
        let mut pods = HashMap::new();
        for sample in samples {
            if let Some(pod) = self
                .of_tenant(&sample, last.pods.get(&sample.host_name))
                .await?
            {
                pods.insert(sample.host_name, Arc::new(pod));
            }
        }
        Ok(Reading {
            at: Some(Instant::now()),
            pods,
        })
    }

    /// Returns the sample under its virtual pod's name, or `None` if it is of no pod that the tenant has now.
    async fn of_tenant(
        &self,
        sample: &Sample,
        last: Option<&Arc<PodUsage>>,
    ) -> Result<Option<PodUsage>, Refusal> {
        let pair = self.runtime.inspect(|context| {
            let host = context.on_host(Resource::POD, &sample.host_name)?;
            let pod = context.in_virtual(Resource::POD, host.source.as_ref()?)?;
            let mark = pod.definition.annotation(marks::MIRRORED)?;
            let is_own = stands_for(host, pod)
                && host_uid_in(&mark, &pod.uid) == Some(&host.uid)
                && sample
                    .host_uid
                    .as_ref()
                    .is_none_or(|uid| **uid == *host.uid);
            Some((pod.key.clone(), pod.uid.clone(), host.node_name()?.clone())).filter(|_| is_own)
        });
        let Some((key, uid, node)) = pair else {
            return Ok(None);
        };
        if let Some(last) = last.filter(|last| last.uid == uid) {
            return Ok(Some(last.after(sample)));
        }
        let pod = whole_pod(&self.runtime, &key).await;
        let pod =
            pod.map_err(|error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
        Ok(pod.filter(|pod| pod.uid == uid).map(|pod| {
            let pod = pod.with_spec_fields(&REGULAR_AND_INIT.map(|list| list.name()));
            let spec = Pod::of(&pod).spec();
            let own = REGULAR_AND_INIT
                .into_iter()
                .flat_map(|list| spec[list].iter());
            PodUsage::new(key, uid, node, own.map(|container| container.name())).after(sample)
        }))
    }

    fn total(&self, node: &Key, pods: &[Arc<PodUsage>]) -> Usage {
        let mut totals = self.totals.lock();
        totals.retain(|_, (asked, _)| asked.elapsed() < FORGOTTEN);
        let last = totals.get(node).map(|(_, usage)| usage);
        let total = Usage::total(pods, last, Timestamp::now());
        totals.insert(node.clone(), (Instant::now(), total));
        total
    }
}
