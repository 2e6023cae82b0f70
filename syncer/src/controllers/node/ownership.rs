//! Decides which side owns each label, annotation and taint of a mirrored object.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    api::*,
    cluster::nodes::{
        record::{Keyed, Part, records},
        taints,
    },
    object::marks,
};

/// Admission adds this taint to every new node, and only a node lifecycle controller would remove it.
const NOT_READY: &str = "node.kubernetes.io/not-ready:NoSchedule";

/// Gives `virtual_node` the keys of `source` and the syncer's marks, and keeps the tenant's own keys.
///
/// `host_node` gets the tenant's changes to labels and taints under the `write_back` prefixes.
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
        let mut from_host = part.read(source);
        // A host that is itself a virtual cluster has our marks on its nodes.
        from_host.retain(|key, _| !key.starts_with(marks::PREFIX) && key != marks::CONTROLLED_BY);
        // The tenant's node lifecycle controller would undo a taint that the mirrored state does not call
        // for, and the removal of one that it does.
        let is_stray = |value: &Value| {
            part == Part::Taints && taints::is_due(Taint::of(value), virtual_node) == Some(false)
        };
        from_host.retain(|_, value| !is_stray(value));
        let keys: BTreeSet<String> = from_host.keys().chain(shown.keys()).cloned().collect();
        let before = std::mem::take(record);
        for key in keys {
            let (host_value, virtual_value) = (from_host.get(&key), shown.get(&key));
            let shared = part != Part::Annotations
                && key != NOT_READY
                && key != marks::CONTROLLED_BY
                && write_back.iter().any(|prefix| key.starts_with(prefix));
            let agreed = before.agreed.get(&key);
            if shared && virtual_value != host_value && virtual_value != agreed {
                set(&mut hosts, &key, virtual_value);
                set(&mut record.agreed, &key, agreed);
            } else if shared {
                set(&mut record.agreed, &key, host_value);
                set(&mut shown, &key, host_value);
            } else if host_value.is_some()
                || before.keys.contains(&key)
                || key == NOT_READY && virtual_value.is_some_and(is_stray)
            {
                set(&mut shown, &key, host_value);
                record.keys.extend(host_value.map(|_| key));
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
