//! Tells the metadata that the syncer gave one of its host objects from what others have added, so that a
//! replacement of the object keeps theirs.

use serde_json::{Value, json};

use super::marks;
use crate::api::json::Json;

const MAPS: [&str; 2] = ["labels", "annotations"];

/// Lists the object's labels and annotations in [`marks::SENT`], if it has any. Call it before adding marks.
pub(crate) fn record_own_keys(object: &mut Value) {
    let mut record = Value::Null;
    for map in MAPS {
        let keys = object["metadata"][map]
            .entries()
            .map(|(key, _)| key.as_str());
        record.put(map, Vec::from_iter(keys));
    }
    if !record.is_null() {
        object.annotate(marks::SENT, record.to_string());
    }
}

/// Gives `desired` the labels, annotations, finalizers and owners that others have added to `current`.
pub(crate) fn keep_foreign_metadata(desired: &mut Value, current: &Value) {
    let record = current.annotation(marks::SENT).unwrap_or_default();
    let record: Value = serde_json::from_str(record).unwrap_or_default();
    let (desired, current) = (desired.at("metadata"), &current["metadata"]);
    for map in MAPS {
        let mut foreign = current[map].as_object().cloned().unwrap_or_default();
        foreign.retain(|key, _| !key.starts_with(marks::PREFIX));
        for key in record[map].items() {
            foreign.remove(key.text());
        }
        foreign.append(desired.at(map).object());
        desired.put(map, foreign);
    }
    desired.put("finalizers", current["finalizers"].clone());
    // The syncer's owner may have been made again, and its old UID must not stay.
    let identity = |owner: &Value| json!([owner["kind"], owner["name"]]);
    let mut owners = desired["ownerReferences"].items().to_vec();
    let own = Vec::from_iter(owners.iter().map(identity));
    let foreign = current["ownerReferences"].items().iter();
    owners.extend(foreign.filter(|it| !own.contains(&identity(it))).cloned());
    desired.put("ownerReferences", owners);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replacement_drops_only_what_the_syncer_had_set() {
        let owner = |name, uid| json!({"kind": "Service", "name": name, "uid": uid});
        let mut current = json!({"metadata": {"labels": {"old": "1", "kept": "1"}}});
        record_own_keys(&mut current);
        let added = json!({"metadata": {
            "labels": {"backup": "daily"},
            "annotations": {"old": "theirs", marks::CONTENT: "stale"},
            "finalizers": ["example.com/hold"],
            "ownerReferences": [owner("vc", "1"), owner("other", "2")],
        }});
        json_patch::merge(&mut current, &added);
        let mut desired =
            json!({"metadata": {"labels": {"kept": "2"}, "ownerReferences": [owner("vc", "3")]}});

        keep_foreign_metadata(&mut desired, &current);

        let expected = json!({
            "labels": {"kept": "2", "backup": "daily"},
            "annotations": {"old": "theirs"},
            "finalizers": ["example.com/hold"],
            "ownerReferences": [owner("vc", "3"), owner("other", "2")],
        });
        assert_eq!(desired["metadata"], expected);
    }
}
