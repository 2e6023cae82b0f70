//! Which side owns each label, annotation and taint of a mirrored object.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::object::{api::*, marks, parse};

const FAKE_NODE: &str = "vcluster.loft.sh/fake-node";
const ORIGINAL_TAINTS: &str = "vcluster.loft.sh/original-taints";
/// Admission adds it to every new node, and nothing in a virtual cluster removes it.
const NOT_READY: &str = "node.kubernetes.io/not-ready:NoSchedule";

/// Whether this virtual Node or CSINode is ours, or is vcluster's and so to be adopted.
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

/// Labels, annotations or taints, by key. A taint's key is `key:effect`.
pub(super) type Keyed = BTreeMap<String, Value>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// The keys that came from the host. Any other is the tenant's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub keys: BTreeSet<String>,
    /// For keys that are written back: the last value that both sides had.
    #[serde(
        skip_serializing_if = "BTreeMap::is_empty",
        deserialize_with = "parse::map"
    )]
    pub agreed: Keyed,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Labels,
    Annotations,
    Taints,
}

impl Part {
    const ALL: [Self; 3] = [Self::Labels, Self::Annotations, Self::Taints];

    /// Its key in [`marks::SENT`].
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Labels => ObjectMeta::LABELS.name(),
            Self::Annotations => ObjectMeta::ANNOTATIONS.name(),
            Self::Taints => NodeSpec::TAINTS.name(),
        }
    }

    pub(super) fn read(self, node: &Node) -> Keyed {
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

    fn write(self, node: &mut Node, mut keyed: Keyed) {
        let map = |keyed| Map::from_json(Value::from_iter(keyed));
        match self {
            Self::Labels => node.metadata_mut().set_labels(map(keyed)),
            Self::Annotations => node.metadata_mut().set_annotations(map(keyed)),
            Self::Taints => {
                // Keeping the order spares a write.
                let mut taints: Vec<Value> = (node.spec().taints().iter())
                    .filter_map(|taint| keyed.remove(&taint_key(taint)))
                    .collect();
                taints.extend(keyed.into_values());
                node.spec_mut().set_taints(List::from_json(taints.into()));
            }
        }
    }
}

pub(super) fn taint_key(taint: &Taint) -> String {
    format!("{}:{}", taint.key(), taint.effect())
}

pub(super) fn records(virtual_node: &Node) -> BTreeMap<String, Record> {
    let ours = virtual_node
        .annotation(marks::SENT)
        .and_then(|record| serde_json::from_str(record).ok());
    ours.unwrap_or_else(|| vclusters_records(virtual_node))
}

/// vcluster lists the keys that it mirrored. On its placeholders it lists no labels: it made them up.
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

/// Gives `virtual_node` the keys of `source` and our marks, and keeps the tenant's own.
///
/// Where the tenant changed a label or taint under one of the `write_back` prefixes, `host_node` gets it.
pub(super) fn merge(
    source: &Node,
    virtual_node: &mut Node,
    host_node: &mut Node,
    write_back: &[String],
) {
    let mut records = records(virtual_node);
    for part in Part::ALL {
        let record = records.entry(part.name().into()).or_default();
        let (mut shown, mut hosts) = (part.read(virtual_node), part.read(host_node));
        let mut theirs = part.read(source);
        // A host that is itself a virtual cluster has our marks on its nodes.
        theirs.retain(|key, _| !key.starts_with(marks::PREFIX) && key != marks::CONTROLLED_BY);
        let keys: BTreeSet<String> = theirs.keys().chain(shown.keys()).cloned().collect();
        let before = std::mem::take(record);
        for key in keys {
            let (there, here) = (theirs.get(&key), shown.get(&key));
            let shared = part != Part::Annotations
                && key != NOT_READY
                && key != marks::CONTROLLED_BY
                && write_back.iter().any(|prefix| key.starts_with(prefix));
            let agreed = before.agreed.get(&key);
            if shared && here != there && here != agreed {
                set(&mut hosts, &key, here);
                set(&mut record.agreed, &key, agreed);
            } else if shared {
                set(&mut record.agreed, &key, there);
                set(&mut shown, &key, there);
            } else if there.is_some() || before.keys.contains(&key) || key == NOT_READY {
                set(&mut shown, &key, there);
                record.keys.extend(there.map(|_| key));
            }
        }
        part.write(virtual_node, shown);
        part.write(host_node, hosts);
    }
    virtual_node
        .metadata_mut()
        .labels_mut()
        .insert(marks::CONTROLLED_BY, marks::CONTROLLER);
    virtual_node.annotate(marks::SENT, serde_json::to_string(&records).ok());
}

fn set(keyed: &mut Keyed, key: &str, value: Option<&Value>) {
    match value {
        Some(value) => keyed.insert(key.into(), value.clone()),
        None => keyed.remove(key),
    };
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_in_a_record_that_the_tenant_has_edited_stays_text() {
        let odd = json!({"$serde_json::private::RawValue": "[]"});
        let mut node = Node::default();
        node.annotate(
            marks::SENT,
            json!({"labels": {"agreed": {"a": odd}}}).to_string(),
        );
        assert_eq!(records(&node)["labels"].agreed["a"], odd);
    }
}
