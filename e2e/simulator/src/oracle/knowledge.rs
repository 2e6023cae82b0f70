//! This module records what one process of the syncer has been sent. A process is not blamed for
//! ignoring what only another process has seen.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{exit_code, revision};
use crate::{
    network::Tick,
    object::{Object, seconds},
    schedule::OWN_NODE,
    server::{Reply, Request, Resource, Route},
    world::{Side, World},
};

/// The syncer builds a new host pod from the objects of these watches.
const INPUTS: [(Side, Resource); 4] = [
    (Side::Virtual, Resource::Service),
    (Side::Host, Resource::Service),
    (Side::Host, Resource::Claim),
    (Side::Virtual, Resource::Claim),
];

pub(super) struct Knowledge {
    /// The process asks for the Lease under this name.
    pub identity: Option<String>,
    /// This is when the process was first sent the node that the tenant made.
    own_node: Option<Tick>,
    /// This is the newest revision at which the process asked for the tenant's node by name and was
    /// told that there is none.
    own_node_missing_at: Option<usize>,
    /// This holds what the process has seen of each host pod, by host UID.
    host_pods: BTreeMap<String, Seen>,
    /// This holds when the process got the reply to each of its writes, by UID and resource
    /// version.
    acknowledged: BTreeMap<(String, String), Tick>,
    /// The process's controllers have asked the host for the Services with these field selectors.
    services_read_live: BTreeSet<String>,
    /// For each of [`INPUTS`], the process's cache is at least as new as the revision here.
    revisions: [usize; 4],
    /// This holds the value of `revisions` at the time when the process first saw each virtual pod,
    /// by UID.
    revisions_at_pod: BTreeMap<String, [usize; 4]>,
}

/// This records when a process first saw each stage of one host pod's end.
#[derive(Clone, Copy, Default)]
pub(super) struct Seen {
    /// This is when the process was first sent a terminal phase.
    pub outcome: Option<Tick>,
    /// This is when it was first sent the exit code, which may come before the terminal phase.
    pub exit: Option<Tick>,
    /// This is when it was first sent the condition `DisruptionTarget`.
    pub disruption: Option<Tick>,
    /// This is when it first saw the pod terminating, and the second in which that state says that
    /// the deletion began.
    pub deletion: Option<(Tick, i64)>,
}

impl Knowledge {
    /// Creates the knowledge of a process that has not listed anything yet.
    pub fn new(world: &World) -> Self {
        Self {
            identity: None,
            own_node: None,
            own_node_missing_at: None,
            host_pods: BTreeMap::new(),
            acknowledged: BTreeMap::new(),
            services_read_live: BTreeSet::new(),
            revisions: INPUTS.map(|(side, _)| world.server(side).store.revision()),
            revisions_at_pod: BTreeMap::new(),
        }
    }

    pub fn watched(&mut self, source: (Side, Resource), object: &Value, tick: Tick) {
        if source.1 == Resource::Pod {
            self.saw_pod(source.0, object, tick);
        } else if source == (Side::Virtual, Resource::Node) {
            self.saw_virtual_node(object, tick);
        } else if let Some(index) = INPUTS.iter().position(|input| *input == source) {
            self.revisions[index] = revision(object);
        }
    }

    pub fn listed_virtual_nodes(&mut self, request: &Request, list: &Value, tick: Tick) {
        let nodes = list["items"].items();
        nodes.iter().for_each(|it| self.saw_virtual_node(it, tick));
        let selector = Route::parse(&request.path).and_then(|it| it.parameter("fieldSelector"));
        if nodes.is_empty() && selector.is_some_and(|it| it == format!("metadata.name={OWN_NODE}"))
        {
            self.own_node_missing_at = self.own_node_missing_at.max(Some(revision(list)));
        }
    }

    fn saw_virtual_node(&mut self, node: &Value, tick: Tick) {
        if node.name() == OWN_NODE {
            self.own_node.get_or_insert(tick);
        }
    }

    /// Returns whether the server told the process that the tenant's node was missing at revision
    /// `since` or later, and nothing had shown it that node by `tick`.
    pub fn found_own_node_missing(&self, since: usize, tick: Tick) -> bool {
        self.own_node_missing_at >= Some(since) && self.own_node.is_none_or(|known| known > tick)
    }

    pub fn saw_pod(&mut self, side: Side, pod: &Value, tick: Tick) {
        if side == Side::Virtual {
            if !self.revisions_at_pod.contains_key(pod.uid()) {
                self.revisions_at_pod
                    .insert(pod.uid().into(), self.revisions);
            }
            return;
        }
        let asked = pod
            .grace()
            .map(|grace| seconds(pod.meta("deletionTimestamp")) - grace);
        let seen = self.host_pods.entry(pod.uid().into()).or_default();
        seen.deletion = seen.deletion.or(asked.map(|asked| (tick, asked)));
        seen.exit = seen.exit.or(exit_code(pod).map(|_| tick));
        seen.disruption = seen.disruption.or(pod.is_disrupted().then_some(tick));
        seen.outcome = seen.outcome.or(pod.is_terminal().then_some(tick));
    }

    /// Returns what the process had seen of a host pod by `tick`.
    pub fn of_host_pod(&self, pod: &Value, tick: Tick) -> Seen {
        let seen = self.host_pods.get(pod.uid()).copied().unwrap_or_default();
        Seen {
            outcome: seen.outcome.filter(|since| *since <= tick),
            disruption: seen.disruption.filter(|since| *since <= tick),
            exit: seen.exit.filter(|since| *since <= tick),
            deletion: seen.deletion.filter(|(since, _)| *since <= tick),
        }
    }

    /// Returns the oldest revision of one of [`INPUTS`] from which the process may build this
    /// virtual pod's host pod.
    pub fn oldest_input(&self, pod: &Value, input: (Side, Resource)) -> usize {
        let index = INPUTS.iter().position(|known| *known == input);
        self.revisions_at_pod[pod.uid()][index.expect("it is one of the inputs")]
    }

    pub fn asked_for_host_services(&mut self, request: &Request) {
        let selector = Route::parse(&request.path).and_then(|it| it.parameter("fieldSelector"));
        self.services_read_live.extend(selector.map(String::from));
    }

    /// Returns whether the webhook wrote this state of a copy, and may have done so between a
    /// controller's live read of that copy and its write.
    pub fn may_be_overtaken(&self, copy: &Value) -> bool {
        !copy.meta("annotations")["pod-syncer/reserved"].is_null()
            && (self.services_read_live).contains(&format!("metadata.name={}", copy.name()))
    }

    pub fn acknowledged(&mut self, request: &Request, reply: &Reply, tick: Tick) {
        // The reply to a Binding has no resource version, so the syncer learns only that its copy
        // of the pod is stale.
        let (uid, version) = match reply.body.uid() {
            "" => (request.body.uid(), "bound"),
            uid => (uid, reply.body.meta("resourceVersion").text()),
        };
        self.acknowledged.insert((uid.into(), version.into()), tick);
    }

    /// Returns whether the process knew by `tick` that it had written this exact state of the
    /// object.
    pub fn knew_own_write(&self, object: &Value, tick: Tick) -> bool {
        self.knew(object.uid(), object.meta("resourceVersion").text(), tick)
    }

    /// Returns whether the process knew by `tick` that it had bound this pod.
    pub fn knew_own_binding(&self, pod: &Value, tick: Tick) -> bool {
        self.knew(pod.uid(), "bound", tick)
    }

    fn knew(&self, uid: &str, version: &str, tick: Tick) -> bool {
        self.acknowledged
            .get(&(uid.into(), version.into()))
            .is_some_and(|since| *since <= tick)
    }
}
