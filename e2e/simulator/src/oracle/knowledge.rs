//! What one process of the syncer has been told. It is not held to what only another has seen.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{exit_code, revision};
use crate::{
    network::Tick,
    object::{Object, seconds},
    server::{Reply, Request, Resource, Route},
    story::OWN_NODE,
    world::{Side, World},
};

/// The watches whose objects go into a new host pod.
const INPUTS: [(Side, Resource); 3] = [
    (Side::Virtual, Resource::Service),
    (Side::Host, Resource::Service),
    (Side::Host, Resource::Claim),
];

pub(super) struct Knowledge {
    /// The name under which it asks for the Lease.
    pub identity: Option<String>,
    /// When it was first sent the node that the tenant made.
    own_node: Option<Tick>,
    /// The newest revision at which it has asked for that node by name, and was told that there is none.
    own_node_missing_at: Option<usize>,
    /// By host UID.
    host_pods: BTreeMap<String, Told>,
    /// By UID and resource version: when it learnt that it had written this.
    acknowledged: BTreeMap<(String, String), Tick>,
    /// For each of [`INPUTS`], a revision that its cache is not older than.
    revisions: [usize; 3],
    /// By virtual UID: those revisions when it first heard of the pod.
    revisions_at_pod: BTreeMap<String, [usize; 3]>,
}

/// What it knows of one host pod.
#[derive(Clone, Copy, Default)]
pub(super) struct Told {
    /// When it was first sent a terminal status.
    pub outcome: Option<Tick>,
    /// Likewise for the exit code, which may come earlier.
    pub exit: Option<Tick>,
    /// Likewise for `DisruptionTarget`.
    pub disruption: Option<Tick>,
    /// When it was first sent a state that is terminating, and in which second that says it began.
    pub deletion: Option<(Tick, i64)>,
}

impl Knowledge {
    /// That of a process which has yet to list anything.
    pub fn new(world: &World) -> Self {
        Self {
            identity: None,
            own_node: None,
            own_node_missing_at: None,
            host_pods: BTreeMap::new(),
            acknowledged: BTreeMap::new(),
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

    /// Whether the server has told it that the tenant's node was missing at this revision or later, and
    /// nothing had told it otherwise by `tick`.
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
        let told = self.host_pods.entry(pod.uid().into()).or_default();
        told.deletion = told.deletion.or(asked.map(|asked| (tick, asked)));
        told.exit = told.exit.or(exit_code(pod).map(|_| tick));
        told.disruption = told.disruption.or(pod.is_disrupted().then_some(tick));
        told.outcome = told.outcome.or(pod.is_terminal().then_some(tick));
    }

    /// What it had been told of a host pod by `tick`.
    pub fn of_host_pod(&self, pod: &Value, tick: Tick) -> Told {
        let told = self.host_pods.get(pod.uid()).copied().unwrap_or_default();
        Told {
            outcome: told.outcome.filter(|since| *since <= tick),
            disruption: told.disruption.filter(|since| *since <= tick),
            exit: told.exit.filter(|since| *since <= tick),
            deletion: told.deletion.filter(|(since, _)| *since <= tick),
        }
    }

    /// The oldest revision of one of [`INPUTS`] from which it may make this virtual pod's host pod.
    pub fn oldest_input(&self, pod: &Value, input: (Side, Resource)) -> usize {
        let index = INPUTS.iter().position(|known| *known == input);
        self.revisions_at_pod[pod.uid()][index.expect("it is one of the inputs")]
    }

    pub fn acknowledged(&mut self, request: &Request, reply: &Reply, tick: Tick) {
        // A Binding's reply has no version. The syncer knows only that the one it bound is stale.
        let (uid, version) = match reply.body.uid() {
            "" => (request.body.uid(), "bound"),
            uid => (uid, reply.body.meta("resourceVersion").text()),
        };
        self.acknowledged.insert((uid.into(), version.into()), tick);
    }

    /// Whether by `tick` it knew that it had written this very state.
    pub fn knew_own_write(&self, object: &Value, tick: Tick) -> bool {
        self.knew(object.uid(), object.meta("resourceVersion").text(), tick)
    }

    /// Whether by `tick` it knew that it had bound this pod.
    pub fn knew_own_binding(&self, pod: &Value, tick: Tick) -> bool {
        self.knew(pod.uid(), "bound", tick)
    }

    fn knew(&self, uid: &str, version: &str, tick: Tick) -> bool {
        self.acknowledged
            .get(&(uid.into(), version.into()))
            .is_some_and(|since| *since <= tick)
    }
}
