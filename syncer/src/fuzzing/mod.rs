//! The targets in `e2e/fuzz` call these functions, which take any input and panic if a parser is wrong.

use patch_rules::Side;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{
    NodeSelector,
    api::{Map, Resource, View},
    client::{RequestError, list::split, stream::parse_event},
    cluster::pods,
    object::{Object, Raw, scan::Scanner},
    runtime::refused_fields::{RefusedField, leave_out},
};

/// Parses with `serde_json`. Returns `None` if the input has a key that `serde_json` treats specially.
fn reference(bytes: &[u8]) -> Option<Value> {
    let value = serde_json::from_slice::<Value>(bytes).ok()?;
    let ours = crate::api::parse::value(str::from_utf8(bytes).ok()?).ok()?;
    let is_special = ours.to_string().contains("$serde_json::");
    assert!(is_special || ours == value);
    (!is_special).then_some(value)
}

/// Takes each line as a state of one object, and checks that a store returns the state unchanged.
pub fn stored_object(input: &[u8]) {
    let mut old = None;
    for line in input.split(|byte| *byte == b'\n') {
        let expected = reference(line).and_then(as_stored);
        let Some(raw) = Raw::parse(line) else {
            assert!(expected.is_none() || line.contains(&b'\\') || has_duplicates(line));
            continue;
        };
        let object = Object::new(
            raw.key(Side::Virtual, Resource::POD),
            &raw,
            pods::STRATEGY,
            old.as_ref(),
        );
        let value = object.value();
        if let Some(expected) = expected.filter(|_| !has_duplicates(line)) {
            assert_eq!(value, expected);
            assert_eq!(raw.value(), expected);
            let version = Scanner::pick::<String>(line, &["metadata", "resourceVersion"]);
            assert_eq!(
                version.as_deref(),
                expected["metadata"]["resourceVersion"].as_str()
            );
        }
        old = Some(object);
    }
}

/// Says whether a key may be repeated. No server repeats one, and parsers differ on which value counts.
fn has_duplicates(text: &[u8]) -> bool {
    let colons = |text: &[u8]| text.iter().filter(|byte| **byte == b':').count();
    reference(text).is_none_or(|value| colons(value.to_string().as_bytes()) != colons(text))
}

/// Returns the object as a store keeps it, or `None` if no API server would send it.
fn as_stored(mut object: Value) -> Option<Value> {
    let fields = object.as_object_mut()?;
    fields.retain(|name, value| match name.as_str() {
        "apiVersion" | "kind" => false,
        "spec" | "status" => !value.is_null(),
        _ => true,
    });
    let metadata = fields.get_mut("metadata")?.as_object_mut()?;
    metadata.remove("managedFields");
    fields
        .get("status")
        .is_none_or(Value::is_object)
        .then_some(object)
}

/// Checks that a list splits as `serde_json` parses it, and that a truncated list is detected. The first byte
/// gives the size of the chunks, and the rest is the list.
pub fn list(input: &[u8]) {
    let Some((&chunk_size, list)) = input.split_first() else {
        return;
    };
    let (items, envelope) = split(list, usize::from(chunk_size) + 1);
    assert_eq!(split(list, usize::MAX), (items.clone(), envelope.clone()));
    let is_json = |text: &Vec<u8>| serde_json::from_slice::<IgnoredAny>(text).is_ok();
    if serde_json::from_slice::<IgnoredAny>(list).is_err_and(|error| error.is_eof()) {
        assert!(!is_json(&envelope));
    }

    let Some(Value::Object(mut expected)) = reference(list).filter(|_| !has_duplicates(list))
    else {
        return;
    };
    let Some(Value::Array(expected_items)) = expected.remove("items") else {
        return;
    };
    if expected_items.iter().all(Value::is_object) && !expected.values().any(Value::is_array) {
        let items: Vec<_> = items.iter().filter_map(|item| reference(item)).collect();
        assert_eq!(items, expected_items);
        expected.insert("items".into(), json!([]));
        assert_eq!(reference(&envelope), Some(expected.into()));
    }
}

/// Checks a watch event's type and resource version against `serde_json`, and that an `ERROR` is no object.
pub fn watch_event(line: &[u8]) {
    let parsed = parse_event(line);
    let Some(event) = reference(line).filter(|event| event.is_object() && !has_duplicates(line))
    else {
        return;
    };
    let is_plain = !line.contains(&b'\\');
    match parsed {
        Ok(parsed) => {
            assert!(event["type"] == parsed.r#type && parsed.r#type != "ERROR");
            let version = event["object"]["metadata"]["resourceVersion"].as_str();
            let version = version.and_then(|version| version.parse().ok());
            assert!(!is_plain || parsed.object.resource_version() == version.unwrap_or(0));
        }
        Err(error) if event["type"] == "ERROR" => {
            let status = &event["object"];
            assert!(error.code == 0 || status.is_array() || status["code"] == error.code);
        }
        Err(error) => {
            assert_eq!(error.code, 0);
            let is_object = as_stored(event["object"].clone()).is_some();
            assert!(!(is_plain && is_object && event["type"].is_string()));
        }
    }
}

/// Checks that a `Status` is bounded, that a webhook's is not trusted, and that no phase is ever omitted.
pub fn refusal(status: &[u8]) {
    let Ok(error) = serde_json::from_slice::<RequestError>(status) else {
        return;
    };
    let error = error.received(None);
    assert!(error.to_string().len() < 4096);
    assert!(error.retry_after.is_none_or(|pause| pause.as_secs() < 60));
    if error.message.starts_with("admission webhook ") {
        assert!(error.validation_causes("Pod", "web").is_empty());
        assert!(error.missing_permission().is_none());
    }

    let pod = |phase, code| {
        let container = json!({"name": "app", "state": {"terminated": {"exitCode": code}}});
        json!({
            "metadata": {"name": "web", "annotations": {"mark": phase}},
            "spec": {"nodeName": phase},
            "status": {"phase": phase, "qosClass": phase, "containerStatuses": [container]},
        })
    };
    let (current, wanted) = (pod("Running", 0), pod("Failed", 7));
    let causes = error.details.causes.iter();
    let fields: Vec<_> = causes
        .filter_map(|cause| RefusedField::from_cause(cause, &wanted))
        .collect();
    for field in &fields {
        field.in_any_item();
    }
    let mut desired = wanted.clone();
    leave_out(&fields, &current, &mut desired);
    assert_eq!(desired["status"]["phase"], "Failed");
    assert_eq!(desired["metadata"], wanted["metadata"]);

    let mut of_another_pod = pod("Failed", 8);
    leave_out(&fields, &current, &mut of_another_pod);
    let statuses = &of_another_pod["status"]["containerStatuses"];
    assert_eq!(statuses[0]["state"]["terminated"]["exitCode"], 8);
}

/// Checks that two selectors, one on each line, match when joined exactly what both match alone.
pub fn selector(text: &str) {
    let (first, second) = text.split_once('\n').unwrap_or((text, "a"));
    let parts = [first, second].map(str::parse::<NodeSelector>);
    let both = format!("{first},{second}").parse::<NodeSelector>();
    let [Ok(first), Ok(second)] = parts else {
        return;
    };
    let both = both.expect("two selectors with a comma between are one");
    for labels in [json!({}), json!({"a": ""}), json!({"a": "b", "a.b/c": "d"})] {
        let matches = |selector: &NodeSelector| selector.matches(Map::of(&labels));
        assert_eq!(matches(&both), matches(&first) && matches(&second));
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use super::*;

    #[test]
    fn every_seed_passes() {
        type Target = fn(&[u8]);
        let targets: [(&str, Target); 5] = [
            ("stored_object", stored_object),
            ("list", list),
            ("watch_event", watch_event),
            ("refusal", refusal),
            ("selector", |text| selector(str::from_utf8(text).unwrap())),
        ];
        let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("../e2e/fuzz/seeds");
        for (name, target) in targets {
            for seed in fs::read_dir(seeds.join(name)).unwrap() {
                target(&fs::read(seed.unwrap().path()).unwrap());
            }
        }
    }
}
