//! Recognises mirrored nodes, and reads the record on each that says which keys came from the host.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    api::{parse, *},
    object::marks,
};

const FAKE_NODE: &str = "vcluster.loft.sh/fake-node";

const ORIGINAL_TAINTS: &str = "vcluster.loft.sh/original-taints";

/// Says whether the syncer mirrored this virtual Node or CSINode, or vcluster did and it is to be adopted.
pub(crate) fn is_mirrored(object: &Value) -> bool {
    let object = AnyObject::of(object);
    match object.label(marks::CONTROLLED_BY) {
        Some(controller) => controller == marks::CONTROLLER,
        None => {
            object.label(FAKE_NODE).is_some()
                || [marks::SENT, marks::MANAGED_LABELS]
                    .iter()
                    .any(|mark| object.annotation(mark).is_some())
        }
    }
}

/// Holds labels, annotations or taints by key. A taint's key is `key:effect`.
pub(crate) type Keyed = BTreeMap<String, Value>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    /// These keys came from the host. Any other key is the tenant's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub keys: BTreeSet<String>,
    /// Holds, for each key that is written back, the last value that both sides had.
    #[serde(
        skip_serializing_if = "BTreeMap::is_empty",
        deserialize_with = "parse::map"
    )]
    pub agreed: Keyed,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Labels,
    Annotations,
    Taints,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Labels, Self::Annotations, Self::Taints];

    /// Returns this part's key in [`marks::SENT`].
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Labels => ObjectMeta::LABELS.name(),
            Self::Annotations => ObjectMeta::ANNOTATIONS.name(),
            Self::Taints => NodeSpec::TAINTS.name(),
        }
    }

    pub(crate) fn read(self, node: &Node) -> Keyed {
        let entries = |map: &Map<Text>| {
            (map.iter()
                .map(|(key, value)| (key.into(), value.json().clone())))
            .collect()
        };
        match self {
            Self::Labels => entries(node.metadata().labels()),
            Self::Annotations => entries(node.metadata().annotations()),
            Self::Taints => (node.spec().taints().iter())
                .map(|taint| (taint_key(taint), taint.json().clone()))
                .collect(),
        }
    }

    pub fn write(self, node: &mut Node, mut keyed: Keyed) {
        let map = |keyed| Map::from_json(Value::from_iter(keyed));
        match self {
            Self::Labels => node.metadata_mut().set_labels(map(keyed)),
            Self::Annotations => node.metadata_mut().set_annotations(map(keyed)),
            Self::Taints => {
                // Keeping the order of the taints avoids a needless write.
                let mut taints: Vec<Value> = (node.spec().taints().iter())
                    .filter_map(|taint| keyed.remove(&taint_key(taint)))
                    .collect();
                taints.extend(keyed.into_values());
                node.spec_mut().set_taints(List::from_json(taints.into()));
            }
        }
    }
}

pub(crate) fn taint_key(taint: &Taint) -> String {
    format!("{}:{}", taint.key(), taint.effect())
}

pub(crate) fn records(virtual_node: &Node) -> BTreeMap<String, Record> {
    let ours = virtual_node
        .annotation(marks::SENT)
        .and_then(|record| serde_json::from_str(record).ok());
    ours.unwrap_or_else(|| vclusters_records(virtual_node))
}

/// Returns the keys that the node's record lists under this name.
pub(crate) fn recorded_keys(virtual_node: &Node, name: &str) -> BTreeSet<String> {
    records(virtual_node).remove(name).unwrap_or_default().keys
}

/// Reads vcluster's lists of mirrored keys. Its fake nodes list no labels, so those are known by prefix.
fn vclusters_records(virtual_node: &Node) -> BTreeMap<String, Record> {
    let mark = |name| virtual_node.annotation(name).unwrap_or_default();
    let listed = |name| mark(name).lines().map(str::to_owned).collect();
    let labels = if virtual_node.label(FAKE_NODE).is_some() {
        let invented = |key: &String| {
            key == FAKE_NODE
                || key.starts_with("kubernetes.io/")
                || key.starts_with("beta.kubernetes.io/")
        };
        Part::Labels
            .read(virtual_node)
            .into_keys()
            .filter(invented)
            .collect()
    } else {
        listed(marks::MANAGED_LABELS)
    };
    let taints: Vec<String> = serde_json::from_str(mark(ORIGINAL_TAINTS)).unwrap_or_default();
    let taints = taints
        .iter()
        .filter_map(|taint| parse::value(taint).ok())
        .map(|taint| taint_key(Taint::of(&taint)))
        .collect();
    let records = [labels, listed(marks::MANAGED_ANNOTATIONS), taints].map(|keys| Record {
        keys,
        agreed: Keyed::new(),
    });
    Part::ALL
        .into_iter()
        .map(|part| part.name().into())
        .zip(records)
        .collect()
}
