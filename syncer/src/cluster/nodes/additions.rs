//! Finds the labels, taints and cordons that the tenant has added to mirrored nodes.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    record::{Keyed, Part, Record, records, taint_key},
    taints,
};
use crate::{api::*, object::marks};

/// [`marks::SENT`] has a record under this key while the host has cordoned the node.
pub(crate) const SPEC: &str = Node::SPEC.name();

/// Kubernetes, kubectl, vcluster and the syncer put labels and annotations with these prefixes on nodes
/// automatically. If those counted as the tenant's, no node would ever be deleted.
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

/// Maps each node that has additions to those additions.
pub(crate) type Steering = BTreeMap<Key, Arc<Additions>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Additions {
    pub labels: Map<Text>,
    /// A cordon appears here as [`cordon_taint`].
    pub taints: Vec<Taint>,
}

impl Additions {
    pub fn size(&self) -> usize {
        let labels = (self.labels.iter()).map(|(key, value)| 128 + key.len() + value.read().len());
        1024 * (1 + self.taints.len()) + labels.sum::<usize>()
    }
}

/// Returns the address that is woken when the [`Steering`] changes. No real node has this name.
pub(crate) fn steering_address() -> Address {
    Address::in_virtual(Resource::NODE, Key::named("*"))
}

/// Returns what the tenant has added to a mirrored node, except what was written back to the host.
pub(crate) fn of(virtual_node: &Node) -> Additions {
    let records = records(virtual_node);
    let [mut labels, mut taints] =
        [Part::Labels, Part::Taints].map(|part| tenants_own(part, virtual_node, &records));
    labels.remove(marks::CONTROLLED_BY);
    taints.retain(|_, taint| !taints::is_automatic(Taint::of(taint)));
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

/// Says whether deleting the node would lose a label, annotation, taint or cordon of the tenant's.
pub(crate) fn has_any(virtual_node: &Node) -> bool {
    let records = records(virtual_node);
    let mut keys = [Part::Labels, Part::Annotations]
        .into_iter()
        .flat_map(|part| tenants_own(part, virtual_node, &records).into_keys());
    keys.any(|key| !AUTOMATIC_KEYS.iter().any(|start| key.starts_with(start)))
        || !of(virtual_node).taints.is_empty()
}

/// Returns the entries of `part` that the host's node does not have.
fn tenants_own(part: Part, virtual_node: &Node, records: &BTreeMap<String, Record>) -> Keyed {
    let mut keyed = part.read(virtual_node);
    if let Some(Record { keys, agreed }) = records.get(part.name()) {
        keyed.retain(|key, _| !keys.contains(key) && !agreed.contains_key(key));
    }
    keyed
}

/// Checks the taint too, since the records of the first release and of vcluster show a cordon only that way.
pub(crate) fn was_cordoned_by_host(records: &BTreeMap<String, Record>) -> bool {
    let taints = records.get(Part::Taints.name());
    records.contains_key(SPEC)
        || taints.is_some_and(|it| it.keys.contains(&taint_key(&cordon_taint())))
}
