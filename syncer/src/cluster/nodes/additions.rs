//! What the tenant has put on mirrored nodes, and a scheduler would heed.

use std::{collections::BTreeMap, sync::Arc};

use super::record::{Keyed, Part, Record, records, taint_key};
use crate::{
    api::{
        address::{Address, Key, Resource},
        taints::cordon_taint,
        *,
    },
    object::marks,
};

/// The record in [`marks::SENT`] that is there while the host has cordoned the node.
pub(crate) const SPEC: &str = Node::SPEC.name();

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

/// What the tenant has added to a mirrored node, and has not had written back.
pub(crate) fn of(virtual_node: &Node) -> Additions {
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
pub(crate) fn has_any(virtual_node: &Node) -> bool {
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
pub(crate) fn was_cordoned_by_host(records: &BTreeMap<String, Record>) -> bool {
    let taints = records.get(Part::Taints.name());
    records.contains_key(SPEC)
        || taints.is_some_and(|it| it.keys.contains(&taint_key(&cordon_taint())))
}
