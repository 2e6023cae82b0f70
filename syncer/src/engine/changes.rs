//! How a list or a watch event changes the caches, and which jobs it calls for.

use std::{collections::BTreeMap, sync::Arc};

use patch_rules::Side;
use tokio::time::Instant;

use super::{
    feed::{Feed, HOST_PODS, VIRTUAL_PODS},
    object::Object,
    queue::Job,
    raw::Raw,
    state::State,
};
use crate::{
    controllers::{event::mirror as events, mount::Mount},
    object::address::{Key, Resource},
};

const VIRTUAL_EVENTS: Feed = Feed(Side::Virtual, Resource::EVENT);

impl State {
    /// The object as the cache would hold it.
    pub fn ingest(&self, feed: Feed, key: Key, raw: Raw) -> Option<Arc<Object>> {
        let old = self.get(feed, key.as_str());
        if let Some(unchanged) =
            old.filter(|old| old.version == raw.resource_version() && *old.uid == *raw.uid())
        {
            return Some(unchanged.clone());
        }
        let object = Object::read(feed, key, raw, &self.planner, old.map(Arc::as_ref))?;
        // Events outlive their pods by an hour, and nothing reads them then.
        (feed != VIRTUAL_EVENTS || object.source.as_ref().is_none_or(|pod| self.may_exist(pod)))
            .then(|| Arc::new(object))
    }

    fn may_exist(&self, pod: &Key) -> bool {
        self.get(VIRTUAL_PODS, pod.as_str()).is_some()
            || self.caches[&VIRTUAL_PODS].version.is_none()
    }

    pub fn watched(&mut self, feed: Feed, raw: Raw, deleted: bool) {
        let key = raw.key(feed);
        self.cache(feed).saw(&key, raw.resource_version());
        let object = self.ingest(feed, key.clone(), raw);
        let old = match &object {
            Some(object) if !deleted => self
                .cache(feed)
                .objects
                .insert(object.key.clone(), object.clone()),
            _ => self.cache(feed).objects.remove(&key),
        };
        let (new, last) = if deleted {
            (None, object.as_ref())
        } else {
            (object.as_ref(), None)
        };
        self.changed(feed, new.map_or(&key, |new| &new.key), old.as_ref(), new);
        if let Some(last) = last.filter(|_| feed == HOST_PODS) {
            self.keep_last_state(last);
        }
    }

    pub fn listed(&mut self, feed: Feed, objects: BTreeMap<Key, Arc<Object>>, version: u64) {
        let mut before = std::mem::replace(&mut self.cache(feed).objects, objects.clone());
        for key in self.cache(feed).listed(version) {
            self.wake(&feed.address(key));
        }
        for (key, new) in &objects {
            let old = before.remove(key);
            if old.as_ref().is_none_or(|old| !Arc::ptr_eq(old, new)) {
                self.changed(feed, key, old.as_ref(), Some(new));
            }
        }
        for (key, old) in &before {
            self.changed(feed, key, Some(old), None);
        }
        match feed {
            VIRTUAL_PODS => self
                .deleted_hosts
                .retain(|pod, _| objects.contains_key(pod)),
            // These are not cached, so any of them may have changed.
            Feed(Side::Virtual, resource @ (Resource::CONFIG_MAP | Resource::SECRET)) => {
                for key in self
                    .mounts
                    .keys()
                    .filter(|mount| mount.resource == resource)
                    .map(|mount| mount.key.clone())
                    .collect::<Vec<_>>()
                {
                    self.changed(feed, &key, None, None);
                }
            }
            _ => {}
        }
        // A host pod that the watch announces was made from its virtual pod just now. These may be old.
        if feed.1 == Resource::POD {
            for pod in objects.values().filter_map(|pod| {
                if feed == HOST_PODS {
                    pod.source.as_ref()
                } else {
                    Some(&pod.key)
                }
            }) {
                self.push(Job::Edits(pod.clone()));
            }
        }
    }

    fn changed(
        &mut self,
        feed: Feed,
        key: &Key,
        old: Option<&Arc<Object>>,
        new: Option<&Arc<Object>>,
    ) {
        let reshaped = old
            .zip(new)
            .is_some_and(|(old, new)| old.shape.digest != new.shape.digest);
        match feed {
            VIRTUAL_PODS => self.virtual_pod_changed(key, old, new, reshaped),
            HOST_PODS => self.host_pod_changed(old, new),
            Feed(_, Resource::NODE) => self.push_node(key),
            Feed(_, Resource::CSI_NODE) => self.push(Job::CsiNode(key.clone())),
            Feed(Side::Virtual, resource @ (Resource::CONFIG_MAP | Resource::SECRET)) => {
                let mount = Mount {
                    resource,
                    key: key.clone(),
                };
                if let Some(used) = self.mounts.get_mut(&mount) {
                    (used.changes, used.content, used.ready) = (used.changes + 1, None, false);
                    self.push(Job::Mount(mount));
                }
            }
            Feed(Side::Host, resource @ (Resource::CONFIG_MAP | Resource::SECRET)) => {
                if let Some((object, source)) = new
                    .or(old)
                    .and_then(|object| Some((object, object.source.clone()?)))
                {
                    self.host_mount_changed(
                        Mount {
                            resource,
                            key: source,
                        },
                        object.facts.mirrored,
                    );
                }
            }
            Feed(_, Resource::NAMESPACE) if reshaped => {
                for pod in self.keys(VIRTUAL_PODS, &format!("{key}/")) {
                    self.push(Job::Edits(pod));
                }
            }
            Feed(Side::Host, Resource::EVENT) if new.is_some() => {
                self.push(Job::HostEvent(key.clone()))
            }
            _ => {}
        }
        self.wake(&feed.address(key.clone()));
    }

    fn virtual_pod_changed(
        &mut self,
        key: &Key,
        old: Option<&Arc<Object>>,
        new: Option<&Arc<Object>>,
        reshaped: bool,
    ) {
        self.count_on_nodes(Side::Virtual, old, new);
        let [before, after] = [old, new].map(|pod| pod.map_or(&[][..], |pod| &pod.facts.mounts));
        for mount in before.iter().filter(|mount| !after.contains(mount)) {
            if self
                .mounts
                .get_mut(mount)
                .is_some_and(|used| used.pods.remove(key) && used.pods.is_empty())
            {
                self.mounts.remove(mount);
            }
            self.push(Job::Mount(mount.clone()));
        }
        // A pod that someone else binds may never go to the host, and its copies must then leave.
        let bound_elsewhere = old
            .zip(new)
            .is_some_and(|(old, new)| old.shape.node != new.shape.node)
            && self.host_pod(key).is_none();
        for mount in after
            .iter()
            .filter(|mount| bound_elsewhere || !before.contains(mount))
        {
            let used = self.mounts.entry(mount.clone()).or_default();
            used.pods.insert(key.clone());
            if !used.ready || bound_elsewhere {
                self.push(Job::Mount(mount.clone()));
            }
        }

        let replaced = old.map(|old| &old.uid) != new.map(|new| &new.uid);
        if replaced && old.is_some() {
            self.forget_pod(key, new.is_none());
        }
        // The host's watch may be ahead of this one.
        if replaced && new.is_some() && self.host_pod(key).is_some() {
            self.push(Job::Tokens(key.clone()));
        }
        if reshaped || new.is_some_and(|new| new.shape.has_readiness_gates) {
            self.push(Job::Edits(key.clone()));
        }
        self.push(Job::Life(key.clone()));
    }

    fn forget_pod(&mut self, key: &Key, name_is_free: bool) {
        if name_is_free {
            self.deleted_hosts.remove(key);
            self.read_hosts.remove(key);
        }
        for job in [Job::Life, Job::Edits, Job::Tokens] {
            self.forget(&job(key.clone()));
        }
        for event in self.keys(
            VIRTUAL_EVENTS,
            Key::new(key.namespace(), &events::name_prefix(key.name())).as_str(),
        ) {
            if self
                .get(VIRTUAL_EVENTS, event.as_str())
                .is_some_and(|event| event.source.as_ref() == Some(key))
            {
                self.cache(VIRTUAL_EVENTS).objects.remove(&event);
            }
        }
    }

    fn host_pod_changed(&mut self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        let ours = |pod: &&Arc<Object>| pod.source.is_some();
        let (old, new) = (old.filter(ours), new.filter(ours));
        self.count_on_nodes(Side::Host, old, new);
        let replaced = old.map(|old| &old.uid) != new.map(|new| &new.uid);
        if let Some(old) = old.filter(|_| replaced) {
            self.keep_last_state(old);
        }
        let Some((new, pod)) = new.and_then(|new| Some((new, new.source.clone()?))) else {
            return;
        };
        if replaced {
            // It was missing only from another cluster's list.
            if self
                .deleted_hosts
                .get(&pod)
                .is_some_and(|deleted| deleted.uid == new.uid)
            {
                self.deleted_hosts.remove(&pod);
            }
            self.push(Job::Tokens(pod.clone()));
        }
        if new.shape.has_readiness_gates {
            self.push(Job::Edits(pod.clone()));
        }
        self.push(Job::Life(pod));
    }

    /// The last state of a host pod holds its exit codes, and no server has it any more.
    fn keep_last_state(&mut self, host: &Arc<Object>) {
        if let Some(pod) = host.source.as_ref().filter(|pod| self.may_exist(pod)) {
            self.deleted_hosts.insert(pod.clone(), host.clone());
            self.push(Job::Life(pod.clone()));
        }
    }

    fn host_mount_changed(&mut self, source: Mount, is_copy: bool) {
        if is_copy {
            if let Some(used) = self.mounts.get_mut(&source) {
                used.ready = false;
            }
            self.push(Job::Mount(source));
        } else if self.may_exist(&source.key) {
            self.push(Job::Tokens(source.key));
        }
    }

    fn count_on_nodes(&mut self, side: Side, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        let [before, after] = [old, new].map(|pod| pod.and_then(|pod| pod.shape.node.as_ref()));
        if before == after {
            return;
        }
        for (node, arrives) in [(before, false), (after, true)] {
            let Some(node) = node else { continue };
            let used = self.nodes.entry(node.clone()).or_default();
            let pods = if side == Side::Host {
                &mut used.host_pods
            } else {
                &mut used.bound_pods
            };
            *pods = if arrives {
                *pods + 1
            } else {
                pods.saturating_sub(1)
            };
            if *pods == usize::from(arrives) {
                if side == Side::Host && !arrives {
                    used.left_at = Some(Instant::now());
                }
                self.push_node(node);
                // A pod that names this node may do so from now on.
                self.wake(&Feed(Side::Host, Resource::NODE).address(node.clone()));
            }
        }
    }
}
