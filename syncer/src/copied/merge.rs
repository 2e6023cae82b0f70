//! Brings a copy up to date, and leaves alone what the host has added to it.
//!
//! The copy's annotation [`marks::SENT`] records what was last sent: the names of the spec's fields, and a
//! digest of each label and annotation.

use serde_json::Value;

use crate::{
    api::{
        AnyObject, ObjectMeta, Service,
        json::{Json, digest},
    },
    object::marks,
};

const FIELDS: &str = "fields";
const MAPS: [&str; 2] = [ObjectMeta::LABELS.name(), ObjectMeta::ANNOTATIONS.name()];
const METADATA: &str = AnyObject::METADATA.name();
/// Any kind's spec has this name.
pub(super) const SPEC: &str = Service::SPEC.name();
/// A kind that has no spec, such as an EndpointSlice, has its content beside these fields.
const NOT_CONTENT: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

fn record_of(copy: &Value) -> Option<Value> {
    serde_json::from_str(copy.annotation(marks::SENT)?).ok()
}

/// Says whether the copy's last write gave it this annotation.
pub(crate) fn was_sent(copy: &Value, annotation: &str) -> bool {
    record_of(copy)
        .is_some_and(|record| record[ObjectMeta::ANNOTATIONS.name()][annotation].is_string())
}

/// Returns `current` with the content, the labels and the annotations of `wanted`, and with a new record.
pub(super) fn merged(current: Option<&Value>, mut wanted: Value) -> Value {
    let mut desired = current.unwrap_or(&wanted).clone();
    let sent = current.and_then(record_of);
    let mut record = Value::Null;

    let has_spec = wanted.get(SPEC).is_some();
    let [from, to] = [&mut wanted, &mut desired].map(|it| if has_spec { it.at(SPEC) } else { it });
    // Without a record, as on a copy that vcluster made, no field can be told to be the host's.
    let was_sent =
        |field: &str| (sent.as_ref()).is_none_or(|it| it[FIELDS].items().contains(&field.into()));
    (to.object()).retain(|field, _| NOT_CONTENT.contains(&field.as_str()) || !was_sent(field));
    for (field, value) in from
        .entries()
        .filter(|(it, _)| !NOT_CONTENT.contains(&it.as_str()))
    {
        record.at(FIELDS).list().push(field.as_str().into());
        match value {
            // A translation says so of a field that the copy must not have, whoever has set it.
            Value::Null => drop(to.unset(field)),
            value => *to.at(field) = value.clone(),
        }
    }

    let sent = sent.unwrap_or_default();
    for map in MAPS {
        let mut values = desired.at(METADATA).unset(map);
        let wanted = &wanted[METADATA][map];
        for (key, _) in sent[map].entries().filter(|(key, _)| wanted[key].is_null()) {
            values.unset(key);
        }
        for (key, value) in wanted.entries() {
            let digest = digest(value.text(), 8);
            // A value that a host controller has rewritten stands until the tenant changes it, or the two
            // would undo each other's writes for ever.
            if sent[map][key] != digest || values[key].is_null() {
                values.put(key, value.clone());
            }
            record.at(map).put(key, digest);
        }
        desired.at(METADATA).put(map, values);
    }
    desired.annotate(marks::SENT, record.to_string());
    desired
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::with;

    #[test]
    fn only_what_the_tenant_has_changed_is_sent() {
        let note = |value: Value| json!({"metadata": {"annotations": {"note": value}}});
        let spec = |spec: Value| json!({"spec": spec});
        let unrecorded =
            json!({"metadata": {"annotations": {marks::SENT: null}}, "spec": {"c": 3}});
        let first = with(note(json!("mine")), spec(json!({"a": 1, "b": 2})));
        let same = || json!({});
        for (what, by_tenant, by_host, expected) in [
            ("at rest", same(), same(), same()),
            (
                "a field edited on the host",
                same(),
                spec(json!({"a": 9})),
                same(),
            ),
            (
                "a field added on the host",
                same(),
                spec(json!({"c": 3})),
                spec(json!({"c": 3})),
            ),
            (
                "a field removed",
                spec(json!({"b": null})),
                same(),
                spec(json!({"b": null})),
            ),
            ("no record", same(), unrecorded, same()),
            (
                "a value rewritten on the host",
                same(),
                note(json!("theirs")),
                note(json!("theirs")),
            ),
            (
                "a value removed on the host",
                same(),
                note(Value::Null),
                same(),
            ),
            (
                "a value changed on both sides",
                note(json!("new")),
                note(json!("theirs")),
                note(json!("new")),
            ),
            (
                "a value removed",
                note(Value::Null),
                note(json!("theirs")),
                note(Value::Null),
            ),
        ] {
            let current = with(merged(None, first.clone()), by_host);
            let mut desired = merged(Some(&current), with(first.clone(), by_tenant));
            desired["metadata"]["annotations"].unset(marks::SENT);
            assert_eq!(desired, with(first.clone(), expected), "{what}");
        }
    }

    #[test]
    fn a_kind_without_a_spec_has_its_content_at_the_top() {
        let current = merged(
            None,
            json!({"kind": "EndpointSlice", "endpoints": [1], "ports": [2]}),
        );
        let desired = merged(Some(&current), json!({"ports": [3]}));
        assert_eq!(
            [&desired["kind"], &desired["endpoints"], &desired["ports"]],
            [&json!("EndpointSlice"), &Value::Null, &json!([3])]
        );
    }
}
