//! Reads and edits Helm values, both those of vcluster's chart and those of this project's.

mod flags;
pub mod quantity;
mod rule_files;

use std::{fs, path::Path};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::{
    flags::{flag_for, flags, lease_interval, options, with_defaults},
    rule_files::{is_rule_file_name, rule_file_order, rule_files},
};
use crate::yaml;

/// Parses one of the chart's files that are compiled into the binary.
pub fn chart_file<T: DeserializeOwned>(text: &str) -> T {
    let document = yaml::parse(text.as_bytes())
        .ok()
        .and_then(|mut all| all.pop());
    document.expect("the tests of `migrate` read each of these files")
}

/// A release's values can hold passwords, so this type has no `Debug` and is never printed whole.
#[derive(Clone)]
pub struct Values(pub Value);

impl Values {
    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display();
        let text = fs::read_to_string(path).map_err(|why| format!("cannot read {name}: {why}"))?;
        if is_blank(&text) {
            return Err(format!(
                "{name} is empty, as a failed `helm get values` leaves it; for a release that has no values, write {{}}"
            ));
        }
        let mut documents: Vec<Value> =
            yaml::parse(text.as_bytes()).map_err(|why| format!("{name} {why}"))?;
        documents.retain(|document| !document.is_null());
        match documents.pop().unwrap_or(Value::Object(Map::new())) {
            _ if !documents.is_empty() => Err(format!(
                "{name} has several YAML documents, which versions of Helm read differently; merge them"
            )),
            map @ Value::Object(_) => Ok(Self(map)),
            _ => Err(format!("{name} is not a map of Helm values")),
        }
    }

    /// Returns the value at a dotted path, or null if there is none.
    pub fn get(&self, path: &str) -> &Value {
        path.split('.').fold(&self.0, |value, key| &value[key])
    }

    /// Unlike [`get`](Self::get), this tells a missing value from a null, which removes a default.
    pub fn find(&self, path: &str) -> Option<&Value> {
        path.split('.')
            .try_fold(&self.0, |value, key| value.get(key))
    }

    /// Returns whether the value exists, and is not false, `auto` or empty.
    pub fn is_set(&self, path: &str) -> bool {
        match self.get(path) {
            Value::Null => false,
            Value::Bool(on) => *on,
            Value::Number(_) => true,
            Value::String(text) => !["", "false", "auto"].contains(&text.as_str()),
            Value::Array(items) => !items.is_empty(),
            Value::Object(entries) => !entries.is_empty(),
        }
    }

    /// Returns whether the value is explicitly false, which matters if it is true by default.
    pub fn is_off(&self, path: &str) -> bool {
        *self.get(path) == false || *self.get(path) == "false"
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path).as_str().filter(|text| !text.is_empty())
    }

    pub fn entries(&self, path: &str) -> impl Iterator<Item = (&str, &str)> + use<'_> {
        let entries = self.get(path).as_object().into_iter().flatten();
        entries.map(|(key, value)| (key.as_str(), value.as_str().unwrap_or_default()))
    }

    pub fn items(&self, path: &str) -> &[Value] {
        self.get(path).as_array().map_or(&[], Vec::as_slice)
    }

    /// Sets the value at a dotted path. A parent that is not a map is replaced by one.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        let slot = path.split('.').fold(&mut self.0, |parent, key| {
            if !parent.is_object() {
                parent.take();
            }
            &mut parent[key]
        });
        *slot = value.into();
    }

    /// Removes the value at a dotted path, and each parent that this leaves empty.
    pub fn remove(&mut self, path: &str) {
        let mut keys = path.split('.');
        let last = keys.next_back().unwrap_or(path);
        let parent = keys.try_fold(&mut self.0, |value, key| value.get_mut(key));
        if let Some(Value::Object(entries)) = parent
            && entries.remove(last).is_some()
            && entries.is_empty()
            && let Some((parent, _)) = path.rsplit_once('.')
        {
            self.remove(parent);
        }
    }

    /// Merges these values over `defaults` as Helm does, so a null removes a default.
    pub fn over(&self, mut defaults: Value) -> Self {
        json_patch::merge(&mut defaults, &self.0);
        Self(defaults)
    }

    /// Merges a later values file into these values as Helm does. A null stays, to remove the chart's default.
    pub fn merge(&mut self, later: Self) {
        merge(&mut self.0, later.0);
    }
}

fn merge(earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            for (key, value) in later {
                merge(earlier.entry(key).or_insert(Value::Null), value);
            }
        }
        (earlier, later) => *earlier = later,
    }
}

/// Returns whether the YAML has only comments and document separators. A parser would read that as `null`.
fn is_blank(yaml: &str) -> bool {
    let lines = yaml.trim_start_matches('\u{feff}').split(['\n', '\r']);
    lines
        .filter_map(|line| line.split('#').next())
        .all(|line| ["", "---", "..."].contains(&line.trim()))
}
