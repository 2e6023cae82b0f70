//! This module computes the difference between two objects.

use serde_json::{Map, Value};

/// Returns the smallest merge patch (RFC 7386) from `current` to `desired`, or `None` if they are
/// equal. As in Kubernetes, a null field equals an absent one.
pub fn merge_patch(current: &Value, desired: &Value) -> Option<Value> {
    let Value::Object(wanted) = desired else {
        return (!same(current, desired)).then(|| desired.clone());
    };
    let mut patch = Map::new();
    for (key, value) in wanted {
        if let Some(change) = merge_patch(&current[key], value) {
            patch.insert(key.clone(), change);
        }
    }
    for (key, value) in current.as_object().into_iter().flatten() {
        if !value.is_null() && !wanted.contains_key(key) {
            patch.insert(key.clone(), Value::Null);
        }
    }
    (!patch.is_empty() || !current.is_object()).then_some(Value::Object(patch))
}

/// Returns whether two values are equal, counting a null field as an absent one.
pub(crate) fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(left), Value::Object(right)) => {
            left.iter().all(|(key, value)| same(value, &b[key]))
                && right
                    .iter()
                    .all(|(key, value)| value.is_null() || left.contains_key(key))
        }
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(a, b)| same(a, b))
        }
        _ => a == b,
    }
}
