//! Tells the values that `migrate` derived from those that the operator chose, so that the first follow
//! vcluster's settings and the second stay.
//!
//! It is a three-way merge, like that of `kubectl apply`. `pod-syncer.yaml` records what the last run derived.

use std::collections::BTreeMap;

use pod_syncer::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::helm::Values;

pub const KEY: &str = "migrated";

/// This holds values of our chart by their dotted paths. A null removes the chart's default.
pub type Derived = BTreeMap<String, Value>;

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart_version: Option<String>,
    pub values: Derived,
    /// These are the names of the rules that vcluster's settings call for.
    pub rules: Vec<String>,
}

impl Record {
    pub fn of(ours: &Values) -> Result<Option<Self>, String> {
        let record = Some(ours.get(KEY)).filter(|_| ours.is_set(KEY));
        (record.map(Self::deserialize).transpose())
            .map_err(|why| format!("`{KEY}` is not as `migrate` wrote it: {why}"))
    }

    pub fn version(&self) -> Option<Version> {
        self.chart_version.as_ref()?.parse().ok()
    }

    pub fn write(&self, ours: &mut Values) {
        ours.set(KEY, json!(self));
    }
}

/// Changes in `ours` what has changed from `before` to `now`, and returns the operator's own values
/// that stood in the way. A value that the operator has deleted stays deleted.
pub fn merge(before: &Derived, now: &Derived, ours: &mut Values) -> Derived {
    let mut own = Derived::new();
    let gone = before.keys().filter(|path| !now.contains_key(*path));
    for path in now.keys().chain(gone) {
        let new = now.get(path);
        match (ours.find(path).cloned(), before.get(path)) {
            (current, old) if current.as_ref() == old => match new {
                Some(new) => ours.set(path, new.clone()),
                None => ours.remove(path),
            },
            (Some(Value::Array(mut items)), Some(Value::Array(old))) => {
                let new = new.and_then(Value::as_array).cloned().unwrap_or_default();
                items.retain(|item| new.contains(item) || !old.contains(item));
                let is_added = |item: &Value| !old.contains(item) && !items.contains(item);
                let added = Vec::from_iter(new.into_iter().filter(is_added));
                ours.set(path, [items, added].concat());
            }
            (Some(Value::Object(mut entries)), Some(Value::Object(old))) => {
                let new = new.and_then(Value::as_object).cloned().unwrap_or_default();
                entries.retain(|key, value| {
                    old.get(key) != Some(value) || new.get(key) == Some(value)
                });
                for (key, value) in new {
                    if old.get(&key) != Some(&value) {
                        entries.entry(key).or_insert(value);
                    }
                }
                ours.set(path, entries);
            }
            (Some(current), _) => drop(own.insert(path.clone(), current)),
            (None, _) => {}
        }
    }
    own
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_derived_value_follows_and_the_operators_stays() {
        // Each row has what was derived, what is derived now, the value in the file, and the result.
        for (before, now, current, expected) in [
            ("", "1", "", "1"),
            ("1", "2", "1", "2"),
            ("1", "", "1", ""),
            ("", "null", "", "null"),
            ("null", "", "null", ""),
            ("1", "2", "", ""),
            ("1", "2", "3", "3"),
            ("1", "", "3", "3"),
            ("", "[1]", "[3]", "[3]"),
            ("[1]", "[1]", "[3]", "[3]"),
            ("[1,2]", "[2,4]", "[1,2,3]", "[2,3,4]"),
            ("[1]", "", "[1,3]", "[3]"),
            (
                r#"{"a":1,"b":1,"c":1,"d":1}"#,
                r#"{"b":2,"c":2,"d":1,"e":2}"#,
                r#"{"a":1,"b":1,"c":3}"#,
                r#"{"b":2,"c":3,"e":2}"#,
            ),
        ] {
            let parse = |text| serde_json::from_str::<Value>(text).ok();
            let derived = |text| Derived::from_iter(parse(text).map(|it| ("a.b".into(), it)));
            let file = |text| parse(text).map_or(json!({}), |it| json!({"a": {"b": it}}));
            let mut ours = Values(file(current));

            merge(&derived(before), &derived(now), &mut ours);

            assert_eq!(ours.0, file(expected), "{before} {now} {current}");
        }
    }
}
