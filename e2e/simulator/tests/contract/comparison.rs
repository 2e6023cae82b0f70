//! This module decides whether the model's object and the real server's are alike enough.

use serde_json::Value;

/// Each server makes up its own values for these fields, so only their presence is compared.
const OWN: [&str; 5] = [
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
    "lastTransitionTime",
];

/// Returns the first field in which the two objects differ.
///
/// A real server may add defaults to a spec or a Node's status. It may add nothing to metadata or
/// to a pod's status, where the syncer's decisions and its quiet depend on every field.
pub fn difference(model: &Value, real: &Value) -> Option<String> {
    let mut real = real.clone();
    real["metadata"].as_object_mut()?.remove("managedFields");
    let exact: &[&str] = if model["kind"] == "Pod" {
        &["metadata", "status"]
    } else {
        &["metadata"]
    };
    let lacking = || {
        exact
            .iter()
            .find_map(|part| first_missing(&real[part], &model[part], part))
    };
    first_missing(model, &real, "").or_else(lacking)
}

/// Returns the path of the first thing in `part` that `whole` lacks.
fn first_missing(part: &Value, whole: &Value, path: &str) -> Option<String> {
    match (part, whole) {
        (Value::Object(fields), Value::Object(known)) => fields.iter().find_map(|(name, value)| {
            let path = format!("{path}.{name}");
            match known.get(name) {
                None => Some(path),
                Some(_) if OWN.contains(&name.as_str()) => None,
                Some(other) => first_missing(value, other, &path),
            }
        }),
        (Value::Array(items), Value::Array(known)) if items.len() == known.len() => {
            let mut pairs = items.iter().zip(known).enumerate();
            pairs.find_map(|(index, (item, other))| {
                first_missing(item, other, &format!("{path}[{index}]"))
            })
        }
        _ => (part != whole).then(|| path.into()),
    }
}
