//! What the tenant has put on mirrored nodes, and a scheduler would heed.

use std::{collections::BTreeMap, sync::Arc};

use super::ownership::{Keyed, Part, Record, records, taint_key};
use crate::{
    Options, Scheduler,
    object::{
        address::{Address, Key, Resource},
        api::*,
        marks,
    },
};

/// Two more records in [`marks::SENT`], each there only while it has a key: the fields of the spec
/// that the tenant may set and the host has set, and the resources that came from the host.
const SPEC: &str = Node::SPEC.name();
const RESOURCES: &str = NodeStatus::CAPACITY.name();

/// The starts of the label and annotation keys that Kubernetes, kubectl, vcluster and the syncer put on
/// nodes unasked. If they counted as the tenant's, every node would stay for ever.
const AUTOMATIC_KEYS: [&str; 8] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "csi.volume.kubernetes.io/",
    "kubectl.kubernetes.io/",
    "node.alpha.kubernetes.io/",
    "volumes.kubernetes.io/",
    marks::PREFIX,
    marks::VCLUSTER_PREFIX,
];

/// The virtual control plane derives these from the node's conditions and its cordon.
const AUTOMATIC_TAINTS: [&str; 7] = [
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/unschedulable",
];

/// By node. Only nodes that have any.
pub(crate) type Steering = BTreeMap<Key, Arc<Additions>>;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Additions {
    pub labels: Map<Text>,
    /// With [`cordon_taint`] for a cordon.
    pub taints: Vec<Taint>,
}

impl Additions {
    /// About the bytes that it holds.
    pub fn size(&self) -> usize {
        let labels = (self.labels.iter()).map(|(key, value)| 128 + key.len() + value.read().len());
        1024 * (1 + self.taints.len()) + labels.sum::<usize>()
    }
}

/// It is woken when the [`Steering`] changes. No node has this name.
pub(crate) fn steering_address() -> Address {
    Address::in_virtual(Resource::NODE, Key::named("*"))
}

/// A scheduler lets a pod that tolerates this onto a cordoned node.
pub(crate) fn cordon_taint() -> Taint {
    build!(Taint {
        key: "node.kubernetes.io/unschedulable",
        effect: "NoSchedule"
    })
}

/// What the tenant has added to a mirrored node, and has not had written back.
pub(super) fn of(virtual_node: &Node) -> Additions {
    let records = records(virtual_node);
    let [mut labels, mut taints] =
        [Part::Labels, Part::Taints].map(|part| tenants_own(part, virtual_node, &records));
    labels.remove(marks::CONTROLLED_BY);
    taints.retain(|_, taint| !AUTOMATIC_TAINTS.contains(&Taint::of(taint).key()));
    let is_cordoned =
        virtual_node.spec().unschedulable() == Some(true) && !was_cordoned_by_host(&records);
    let taints = taints.into_values().map(Taint::from_json);
    Additions {
        labels: labels
            .into_iter()
            .map(|(key, value)| (key, Text::from_json(value)))
            .collect(),
        taints: taints.chain(is_cordoned.then(cordon_taint)).collect(),
    }
}

/// Whether the node has a label, annotation, taint or cordon of the tenant's, which would be lost with it.
pub(super) fn has_any(virtual_node: &Node) -> bool {
    let records = records(virtual_node);
    let mut keys = [Part::Labels, Part::Annotations]
        .into_iter()
        .flat_map(|part| tenants_own(part, virtual_node, &records).into_keys());
    keys.any(|key| !AUTOMATIC_KEYS.iter().any(|start| key.starts_with(start)))
        || !of(virtual_node).taints.is_empty()
}

/// The keys of that part which the host's node does not have.
fn tenants_own(part: Part, virtual_node: &Node, records: &BTreeMap<String, Record>) -> Keyed {
    let mut keyed = part.read(virtual_node);
    if let Some(Record { keys, agreed }) = records.get(part.name()) {
        keyed.retain(|key, _| !keys.contains(key) && !agreed.contains_key(key));
    }
    keyed
}

/// The first release's record, and vcluster's, show it only by its taint.
fn was_cordoned_by_host(records: &BTreeMap<String, Record>) -> bool {
    let taints = records.get(Part::Taints.name());
    records.contains_key(SPEC)
        || taints.is_some_and(|it| it.keys.contains(&taint_key(&cordon_taint())))
}

/// Gives `virtual_node` the host's cordon or else the tenant's, and notes which that is, and which of
/// the node's resources are the host's. `before` is the virtual node as it is now.
pub(super) fn merge_cordon_and_resources(
    source: &Node,
    before: &Node,
    virtual_node: &mut Node,
    options: &Options,
) {
    let (earlier, mut records) = (records(before), records(virtual_node));
    let [by_host, is_shown] =
        [source, before].map(|node| node.spec().unschedulable() == Some(true));
    let is_cordoned = by_host || is_shown && !was_cordoned_by_host(&earlier);
    (virtual_node.spec_mut()).set_unschedulable(is_cordoned.then_some(true));

    // One that the host has lost stays the host's until the status has lost it too.
    let tenants = tenants_resources(source, before, options);
    let resources = [source, before].map(|node| node.status().capacity().field_names());
    let resources = (resources.into_iter().flatten()).filter(|name| {
        options.scheduler == Scheduler::Virtual && is_extended(name) && tenants.get(name).is_none()
    });
    let cordon = by_host.then_some(NodeSpec::UNSCHEDULABLE.name());
    for (name, keys) in [
        (SPEC, Vec::from_iter(cordon)),
        (RESOURCES, resources.collect()),
    ] {
        records.remove(name);
        for key in keys {
            records
                .entry(name.into())
                .or_default()
                .keys
                .insert(key.into());
        }
    }
    virtual_node.annotate(marks::SENT, serde_json::to_string(&records).ok());
}

/// The extended resources that the tenant has given the node. Only its own scheduler can heed them.
pub(super) fn tenants_resources(source: &Node, virtual_node: &Node, options: &Options) -> Map<Any> {
    if options.scheduler != Scheduler::Virtual {
        return Map::default();
    }
    let hosts = records(virtual_node)
        .remove(RESOURCES)
        .unwrap_or_default()
        .keys;
    let is_own = |name: &str| {
        is_extended(name) && !hosts.contains(name) && source.status().capacity().get(name).is_none()
    };
    (virtual_node.status().capacity().iter())
        .filter(|(name, _)| is_own(name))
        .collect()
}

fn is_extended(resource: &str) -> bool {
    resource.contains('/')
}
