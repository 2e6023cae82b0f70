//! vcluster's settings, as its chart has them.

use std::{fs, path::Path};

use serde_json::{Map, Value};

use crate::yaml;

/// The label in the switch's values for vcluster, which no node has.
pub const NO_NODE: (&str, &str) = ("pod-syncer", "never");
pub const NODE_LABELS: &str = "sync.fromHost.nodes.selector.labels";
/// `migrate` gives vcluster's pods this annotation, which tells them from those that still sync pods.
pub const SWITCHED_POD: &str = "pod-syncer/switched";
pub const POD_ANNOTATIONS: &str = "controlPlane.statefulSet.pods.annotations";

/// The values of a Helm release. They can hold passwords, so they are never printed whole.
#[derive(Clone)]
pub struct Config(pub Value);

impl Config {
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

    /// The setting at a dotted path, or null.
    pub fn get(&self, path: &str) -> &Value {
        path.split('.').fold(&self.0, |value, key| &value[key])
    }

    /// Whether the setting is there, and neither false, `auto` nor empty.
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

    /// Whether a setting that is on by default has been switched off.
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

    /// Replaces the setting, and whatever on the way to it is not a map.
    pub fn set(&mut self, path: &str, value: impl Into<Value>) {
        let slot = path.split('.').fold(&mut self.0, |parent, key| {
            if !parent.is_object() {
                parent.take();
            }
            &mut parent[key]
        });
        *slot = value.into();
    }

    /// These values over a chart's `defaults`, as Helm merges them.
    pub fn over(&self, mut defaults: Value) -> Self {
        json_patch::merge(&mut defaults, &self.0);
        Self(defaults)
    }

    pub fn syncs_pods(&self) -> bool {
        self.is_set("sync.toHost.pods.enabled")
    }

    /// Whether its node settings are the switch's, and no longer the user's.
    pub fn is_switched(&self) -> bool {
        self.entries(NODE_LABELS).any(|label| label == NO_NODE)
    }
}

/// Whether YAML has nothing but comments and the marks between documents. A parser reads that as `null`.
fn is_blank(yaml: &str) -> bool {
    let lines = yaml.trim_start_matches('\u{feff}').split(['\n', '\r']);
    lines
        .filter_map(|line| line.split('#').next())
        .all(|line| ["", "---", "..."].contains(&line.trim()))
}
