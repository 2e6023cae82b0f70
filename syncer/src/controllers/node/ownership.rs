//! Which side owns each label, annotation and taint of a mirrored object.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::object::{json::Json, marks};

const FAKE_NODE: &str = "vcluster.loft.sh/fake-node";
const ORIGINAL_TAINTS: &str = "vcluster.loft.sh/original-taints";
/// Admission adds it to every new node, and nothing in a virtual cluster removes it.
const NOT_READY: &str = "node.kubernetes.io/not-ready:NoSchedule";

/// Whether this virtual Node or CSINode is ours, or is vcluster's and so to be adopted.
pub(crate) fn is_mirrored(object: &Value) -> bool {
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
type Keyed = BTreeMap<String, Value>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    /// The keys that came from the host. Any other is the tenant's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    keys: BTreeSet<String>,
    /// For keys that are written back: the last value that both sides had.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    agreed: Keyed,
}

const PARTS: [&str; 3] = ["labels", "annotations", "taints"];

fn taint_key(taint: &Value) -> String {
    format!("{}:{}", taint["key"].text(), taint["effect"].text())
}

fn read(object: &Value, part: &str) -> Keyed {
    match part {
        "taints" => object["spec"]["taints"]
            .items()
            .iter()
            .map(|taint| (taint_key(taint), taint.clone()))
            .collect(),
        _ => object["metadata"][part]
            .entries()
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect(),
    }
}

fn write(object: &mut Value, part: &str, mut keyed: Keyed) {
    if part == "taints" {
        // Keeping the order spares a write.
        let mut taints: Vec<Value> = object["spec"]["taints"]
            .items()
            .iter()
            .filter_map(|taint| keyed.remove(&taint_key(taint)))
            .collect();
        taints.extend(keyed.into_values());
        object.at("spec").put("taints", taints);
    } else {
        object.at("metadata").put(part, Value::from_iter(keyed));
    }
}

fn records(tenant: &Value) -> BTreeMap<String, Record> {
    let ours = tenant
        .annotation(marks::SENT)
        .and_then(|record| serde_json::from_str(record).ok());
    ours.unwrap_or_else(|| vclusters_records(tenant))
}

/// vcluster lists what it mirrored, but for its placeholders, whose labels it made up.
fn vclusters_records(tenant: &Value) -> BTreeMap<String, Record> {
    let mark = |name| tenant.annotation(name).unwrap_or_default();
    let listed = |name| mark(name).lines().map(str::to_owned).collect();
    let labels = if tenant.label(FAKE_NODE).is_some() {
        let invented = |key: &String| {
            key == FAKE_NODE
                || key.starts_with("kubernetes.io/")
                || key.starts_with("beta.kubernetes.io/")
        };
        read(tenant, "labels")
            .into_keys()
            .filter(invented)
            .collect()
    } else {
        listed(marks::MANAGED_LABELS)
    };
    let taints: Vec<String> = serde_json::from_str(mark(ORIGINAL_TAINTS)).unwrap_or_default();
    let taints = taints
        .iter()
        .filter_map(|taint| serde_json::from_str(taint).ok())
        .map(|taint| taint_key(&taint))
        .collect();
    let records = [labels, listed(marks::MANAGED_ANNOTATIONS), taints].map(|keys| Record {
        keys,
        agreed: Keyed::new(),
    });
    PARTS.into_iter().map(String::from).zip(records).collect()
}

/// Gives `tenant` the keys of `source` and our marks, and keeps the tenant's own.
///
/// Where the tenant changed a label or taint under one of the `write_back` prefixes, `host` gets it.
pub(super) fn merge(source: &Value, tenant: &mut Value, host: &mut Value, write_back: &[String]) {
    let mut records = records(tenant);
    for part in PARTS {
        let record = records.entry(part.into()).or_default();
        let (mut shown, mut hosts) = (read(tenant, part), read(host, part));
        let mut theirs = read(source, part);
        // The host may be a virtual cluster itself.
        theirs.retain(|key, _| !key.starts_with(marks::PREFIX) && key != marks::CONTROLLED_BY);
        let keys: BTreeSet<String> = theirs.keys().chain(shown.keys()).cloned().collect();
        let before = std::mem::take(record);
        for key in keys {
            let (there, here) = (theirs.get(&key), shown.get(&key));
            let shared = part != "annotations"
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
        write(tenant, part, shown);
        write(host, part, hosts);
    }
    tenant
        .at("metadata")
        .at("labels")
        .put(marks::CONTROLLED_BY, marks::CONTROLLER);
    tenant.annotate(marks::SENT, serde_json::to_string(&records).ok());
}

fn set(keyed: &mut Keyed, key: &str, value: Option<&Value>) {
    match value {
        Some(value) => keyed.insert(key.into(), value.clone()),
        None => keyed.remove(key),
    };
}
