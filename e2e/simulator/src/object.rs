//! This module reads and edits Kubernetes objects as JSON.

use jiff::Timestamp;
use serde_json::Value;

pub(crate) trait Object {
    /// Returns the string, or an empty one if the value is not a string.
    fn text(&self) -> &str;
    /// Returns the list's items, or none if the value is not a list.
    fn items(&self) -> &[Value];
    /// Returns the list for editing. Any other value is first replaced by an empty list.
    fn list(&mut self) -> &mut Vec<Value>;
    fn unset(&mut self, field: &str);
    /// Sets a field, or removes it if `value` is null.
    fn put(&mut self, field: &str, value: Value);

    /// Returns the list item whose `field` is `value`, or null if there is none.
    fn item(&self, field: &str, value: &str) -> &Value {
        let found = self.items().iter().find(|item| item[field] == value);
        found.unwrap_or(&Value::Null)
    }

    fn meta(&self, field: &str) -> &Value;
    fn node(&self) -> Option<&str>;
    fn phase(&self) -> &str;
    fn condition(&self, kind: &str) -> &Value;

    fn name(&self) -> &str {
        self.meta("name").text()
    }

    fn namespace(&self) -> &str {
        self.meta("namespace").text()
    }

    fn uid(&self) -> &str {
        self.meta("uid").text()
    }

    fn is_terminating(&self) -> bool {
        !self.meta("deletionTimestamp").is_null()
    }

    fn grace(&self) -> Option<i64> {
        self.meta("deletionGracePeriodSeconds").as_i64()
    }

    fn is_terminal(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    fn is_disrupted(&self) -> bool {
        self.condition("DisruptionTarget")["status"] == "True"
    }
}

impl Object for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn list(&mut self) -> &mut Vec<Value> {
        if !self.is_array() {
            *self = Value::Array(Vec::new());
        }
        self.as_array_mut().expect("it was just made a list")
    }

    fn unset(&mut self, field: &str) {
        if let Some(fields) = self.as_object_mut() {
            fields.remove(field);
        }
    }

    fn put(&mut self, field: &str, value: Value) {
        match value {
            Value::Null => self.unset(field),
            value => self[field] = value,
        }
    }

    fn meta(&self, field: &str) -> &Value {
        &self["metadata"][field]
    }

    fn node(&self) -> Option<&str> {
        self["spec"]["nodeName"].as_str()
    }

    fn phase(&self) -> &str {
        self["status"]["phase"].text()
    }

    fn condition(&self, kind: &str) -> &Value {
        self["status"]["conditions"].item("type", kind)
    }
}

/// Returns a map's entries, or none if the value is not a map.
pub(crate) fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// Replaces the item that has the same `key` as `item`, or appends `item` if there is none.
pub(crate) fn upsert(list: &mut Value, key: &str, item: Value) {
    let list = list.list();
    match list.iter_mut().find(|known| known[key] == item[key]) {
        Some(known) => *known = item,
        None => list.push(item),
    }
}

/// Formats Unix seconds as an API server writes a time.
pub(crate) fn timestamp(seconds: i64) -> Value {
    let time = Timestamp::from_second(seconds).expect("the simulated clock stays in range");
    time.to_string().into()
}

/// Parses a time that an API server wrote into Unix seconds.
pub(crate) fn seconds(timestamp: &Value) -> i64 {
    timestamp.text().parse().map_or(0, Timestamp::as_second)
}
