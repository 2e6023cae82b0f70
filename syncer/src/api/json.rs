//! Reads and edits API objects as JSON, so that fields newer than this build pass through.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

/// These accessors read a missing or mistyped field as empty, and never panic.
pub(crate) trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    fn time(&self) -> Option<Timestamp>;
    fn item(&self, field: &str, value: &str) -> Option<&Value>;

    fn items_mut(&mut self) -> &mut [Value];
    /// Returns this value as a list, after replacing any other value with an empty list.
    fn list(&mut self) -> &mut Vec<Value>;
    /// Returns this value as an object, after replacing any other value with an empty object.
    fn object(&mut self) -> &mut Map<String, Value>;
    /// Returns the field, and adds it as null if it is missing.
    fn at(&mut self, field: &str) -> &mut Value;
    /// Sets the field. Null and empty collections remove it, since servers store them as absent.
    fn put(&mut self, field: &str, value: impl Into<Value>);
    fn unset(&mut self, field: &str) -> Value;
    /// Calls `visit` on each value at a path such as `a/*/b`, where `*` means every item of a list.
    fn each(&mut self, path: &str, visit: &mut dyn FnMut(&mut Value));

    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn uid(&self) -> &str;
    fn resource_version(&self) -> Option<u64>;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn annotate(&mut self, key: &str, value: impl Into<Value>);
    fn is_terminating(&self) -> bool;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn time(&self) -> Option<Timestamp> {
        self.as_str()?.parse().ok()
    }

    fn item(&self, field: &str, value: &str) -> Option<&Value> {
        self.items().iter().find(|item| item[field] == value)
    }

    fn items_mut(&mut self) -> &mut [Value] {
        self.as_array_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    fn list(&mut self) -> &mut Vec<Value> {
        match self {
            Value::Array(items) => items,
            other => {
                *other = Value::Array(Vec::new());
                other.list()
            }
        }
    }

    fn object(&mut self) -> &mut Map<String, Value> {
        match self {
            Value::Object(fields) => fields,
            other => {
                *other = Value::Object(Map::new());
                other.object()
            }
        }
    }

    fn at(&mut self, field: &str) -> &mut Value {
        self.object().entry(field).or_insert(Value::Null)
    }

    fn put(&mut self, field: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Null => drop(self.unset(field)),
            Value::Array(items) if items.is_empty() => drop(self.unset(field)),
            Value::Object(fields) if fields.is_empty() => drop(self.unset(field)),
            value => *self.at(field) = value,
        }
    }

    fn unset(&mut self, field: &str) -> Value {
        let removed = self.as_object_mut().and_then(|fields| fields.remove(field));
        removed.unwrap_or_default()
    }

    fn each(&mut self, path: &str, visit: &mut dyn FnMut(&mut Value)) {
        match path.split_once('/').unwrap_or((path, "")) {
            ("", _) => visit(self),
            ("*", rest) => self
                .items_mut()
                .iter_mut()
                .for_each(|item| item.each(rest, visit)),
            (field, rest) => self
                .get_mut(field)
                .into_iter()
                .for_each(|value| value.each(rest, visit)),
        }
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    fn resource_version(&self) -> Option<u64> {
        self["metadata"]["resourceVersion"].text().parse().ok()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn annotate(&mut self, key: &str, value: impl Into<Value>) {
        let metadata = self.at("metadata");
        let mut annotations = metadata.unset("annotations");
        annotations.put(key, value);
        metadata.put("annotations", annotations);
    }

    fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }
}

/// Returns the first hex digits of the text's SHA-256. Objects store the result, so it must never change.
pub(crate) fn digest(text: &str, digits: usize) -> String {
    hex::encode(&Sha256::digest(text)[..digits / 2])
}

/// Formats a time as API servers store it, in whole seconds.
pub(crate) fn stamp(time: Timestamp) -> Value {
    format!("{time:.0}").into()
}

/// Returns the paths of the fields that a merge patch touches, without their values.
pub(crate) fn patched_fields(patch: &Value) -> Vec<String> {
    leaves(patch, |_| true)
}

/// Returns the paths of the fields that a merge patch removes.
pub(crate) fn removed_fields(patch: &Value) -> Vec<String> {
    leaves(patch, Value::is_null)
}

fn leaves(patch: &Value, is_wanted: fn(&Value) -> bool) -> Vec<String> {
    let mut paths = Vec::new();
    for (field, value) in patch.entries() {
        if value.entries().next().is_none() && is_wanted(value) {
            paths.push(field.clone());
        }
        let below = leaves(value, is_wanted);
        paths.extend(below.iter().map(|rest| format!("{field}.{rest}")));
    }
    paths
}

/// Returns a hash that can be compared only within one process, and so must never be stored.
pub(crate) fn fingerprint(value: &(impl Hash + ?Sized)) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
