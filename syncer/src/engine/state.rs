//! All that the syncer knows: the caches, what is derived from them, and the work that waits.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use patch_rules::{Side, Version};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    cache::{Cache, Freshness},
    feed::{Feed, HOST_PODS, VIRTUAL_PODS},
    memory::Memory,
    object::Object,
    queue::{Job, Priority, Queue},
};
use crate::{
    Action, Planner,
    controllers::mount::Mount,
    object::address::{Address, Key, Resource},
    refused::RefusedField,
};

pub(super) struct State {
    pub planner: Planner,
    pub caches: BTreeMap<Feed, Cache>,
    /// What each server has said that it is.
    pub versions: BTreeMap<Side, Version>,
    /// Counts the changes of the rules and of those versions.
    pub settings: u64,
    pub queue: Queue,
    pub memories: BTreeMap<Job, Memory>,
    waiters: BTreeMap<Address, BTreeSet<Job>>,
    /// The last state of a host pod that is gone, by its virtual pod, while that exists.
    pub deleted_hosts: BTreeMap<Key, Arc<Object>>,
    /// A host pod as a live read showed it, which a relist may skip. By its virtual pod, while that exists.
    pub read_hosts: BTreeMap<Key, Value>,
    pub nodes: BTreeMap<Key, NodeUse>,
    pub mounts: BTreeMap<Mount, MountUse>,
    /// Events of ours that are yet to be written.
    pub own_events: BTreeMap<Key, Action>,
    /// Fields that the virtual server has called immutable.
    pub immutable: Vec<(Resource, RefusedField)>,
    /// The refused fields that the log has suggested a rule for.
    pub reported_fields: BTreeSet<String>,
    /// When this process last began to write, by the virtual server's clock and by ours.
    pub writing_since: (Timestamp, Instant),
}

#[derive(Default)]
pub(super) struct NodeUse {
    pub host_pods: usize,
    pub bound_pods: usize,
    /// When its last host pod went.
    pub left_at: Option<Instant>,
}

#[derive(Default)]
pub(super) struct MountUse {
    pub pods: BTreeSet<Key>,
    /// Counts the source's changes, so that a read which one of them overtook is not believed.
    pub changes: u64,
    /// The source's content digest, or that it is absent, if it has been read since it last changed.
    pub content: Option<Option<String>>,
    pub ready: bool,
}

impl State {
    pub fn new(planner: Planner) -> Self {
        Self {
            caches: Feed::all(&planner)
                .into_iter()
                .map(|feed| (feed, Cache::default()))
                .collect(),
            planner,
            versions: BTreeMap::new(),
            settings: 0,
            queue: Queue::default(),
            memories: BTreeMap::new(),
            waiters: BTreeMap::new(),
            deleted_hosts: BTreeMap::new(),
            read_hosts: BTreeMap::new(),
            nodes: BTreeMap::new(),
            mounts: BTreeMap::new(),
            own_events: BTreeMap::new(),
            immutable: Vec::new(),
            reported_fields: BTreeSet::new(),
            writing_since: (Timestamp::MIN, Instant::now()),
        }
    }

    pub fn cache(&mut self, feed: Feed) -> &mut Cache {
        self.caches.entry(feed).or_default()
    }

    pub fn get(&self, feed: Feed, key: &str) -> Option<&Arc<Object>> {
        self.caches.get(&feed)?.objects.get(key)
    }

    pub fn find(&self, address: &Address) -> Option<&Arc<Object>> {
        self.get(Feed::of(address), address.key.as_str())
    }

    pub fn keys(&self, feed: Feed, prefix: &str) -> Vec<Key> {
        self.caches
            .get(&feed)
            .into_iter()
            .flat_map(|cache| cache.with_prefix(prefix))
            .map(|object| object.key.clone())
            .collect()
    }

    /// Whatever has this virtual pod's host name.
    pub fn host_pod(&self, pod: &Key) -> Option<&Arc<Object>> {
        self.get(HOST_PODS, &self.planner.names.host_name(pod))
    }

    pub fn memory(&mut self, job: &Job) -> &mut Memory {
        self.memories.entry(job.clone()).or_default()
    }

    pub fn push(&mut self, job: Job) {
        let priority = match &job {
            Job::Life(pod) => match self.get(VIRTUAL_PODS, pod.as_str()) {
                Some(tenant) if tenant.facts.under_way || self.deleted_hosts.contains_key(pod) => {
                    Priority::Status
                }
                Some(_) if self.host_pod(pod).is_some() => Priority::Start,
                Some(_) => Priority::Create,
                None => Priority::Status,
            },
            Job::Node(_) | Job::CsiNode(_) => Priority::Start,
            Job::Tokens(_) | Job::Mount(_) => Priority::Mount,
            Job::Edits(_) => Priority::Edit,
            Job::HostEvent(_) | Job::OwnEvent(_) => Priority::Event,
        };
        self.queue.push(job, priority);
    }

    /// False, with the job set to run again, while a cache has yet to show a write to one of these.
    pub fn has_caught_up(&mut self, job: &Job, addresses: &[Address]) -> bool {
        for address in addresses {
            match self.cache(Feed::of(address)).freshness(&address.key) {
                Freshness::Current => {}
                Freshness::Overdue => {
                    self.memory(job).in_doubt |= matches!(job, Job::Life(_) | Job::Edits(_))
                }
                Freshness::Behind { until } => {
                    self.wait(job, vec![address.clone()]);
                    self.queue.wake_at(job, until);
                    return false;
                }
            }
        }
        true
    }

    /// Replaces what the job waits for.
    pub fn wait(&mut self, job: &Job, addresses: Vec<Address>) {
        for address in self
            .memories
            .get_mut(job)
            .map(|memory| std::mem::take(&mut memory.waits))
            .unwrap_or_default()
        {
            if self
                .waiters
                .get_mut(&address)
                .is_some_and(|jobs| jobs.remove(job) && jobs.is_empty())
            {
                self.waiters.remove(&address);
            }
        }
        for address in &addresses {
            self.waiters
                .entry(address.clone())
                .or_default()
                .insert(job.clone());
        }
        if !addresses.is_empty() {
            self.memory(job).waits = addresses;
        }
    }

    /// Queues the jobs that wait for this object.
    pub fn wake(&mut self, address: &Address) {
        for job in self.waiters.remove(address).unwrap_or_default() {
            self.push(job);
        }
    }

    pub fn forget(&mut self, job: &Job) {
        self.wait(job, Vec::new());
        self.memories.remove(job);
        self.queue.forget(job);
    }

    /// An event is held only until it has been shown.
    pub fn drop_event(&mut self, job: &Job) {
        match job {
            Job::HostEvent(name) => drop(
                self.cache(Feed(Side::Host, Resource::EVENT))
                    .objects
                    .remove(name),
            ),
            Job::OwnEvent(key) => drop(self.own_events.remove(key)),
            _ => return,
        }
        self.forget(job);
    }

    /// Drops the jobs whose objects came and went while nothing ran, as on a standby.
    pub fn forget_spent_jobs(&mut self) {
        let has =
            |side, resource, key: &Key| self.get(Feed(side, resource), key.as_str()).is_some();
        let spent = self.queue.waiting().filter(|job| match job {
            Job::Life(pod) | Job::Edits(pod) | Job::Tokens(pod) => {
                !has(Side::Virtual, Resource::POD, pod) && self.host_pod(pod).is_none()
            }
            Job::Mount(mount) => {
                !self.mounts.contains_key(mount)
                    && self.find(&mount.copy(&self.planner.names)).is_none()
            }
            Job::Node(name) | Job::CsiNode(name) => {
                !has(Side::Host, Resource::NODE, name)
                    && !has(Side::Virtual, Resource::NODE, name)
                    && !has(Side::Virtual, Resource::CSI_NODE, name)
                    && !self.nodes.contains_key(name)
            }
            Job::HostEvent(name) => !has(Side::Host, Resource::EVENT, name),
            Job::OwnEvent(_) => false,
        });
        for job in spent.cloned().collect::<Vec<_>>() {
            self.forget(&job);
        }
    }

    /// For when the rules or a server's version have changed.
    pub fn push_everything(&mut self) {
        self.settings += 1;
        for pod in self.keys(VIRTUAL_PODS, "") {
            self.push(Job::Life(pod.clone()));
            self.push(Job::Edits(pod));
        }
        for feed in [
            Feed(Side::Virtual, Resource::NODE),
            Feed(Side::Virtual, Resource::CSI_NODE),
            Feed(Side::Host, Resource::NODE),
        ] {
            for name in self.keys(feed, "") {
                self.push_node(&name);
            }
        }
    }

    pub fn push_node(&mut self, name: &Key) {
        self.push(Job::Node(name.clone()));
        self.push(Job::CsiNode(name.clone()));
    }

    /// What the virtual server has refused of this job's object, or of all of its kind.
    pub fn refused_fields(&self, job: &Job, resource: Resource) -> Vec<RefusedField> {
        let for_all = self
            .immutable
            .iter()
            .filter(|(kind, _)| *kind == resource)
            .map(|(_, field)| field);
        for_all
            .chain(
                self.memories
                    .get(job)
                    .into_iter()
                    .flat_map(|memory| &memory.refused),
            )
            .cloned()
            .collect()
    }
}
