//! The record, on a host pod, of what was last sent to it.
//!
//! It tells "the tenant changed this" from "the host changed this": a field is sent again only when
//! the tenant's value no longer has the recorded digest.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::translate::is_fixed_mark;
use crate::object::{
    json::{Json, digest},
    marks,
};

pub(super) type Digests = BTreeMap<String, String>;

/// The lists whose containers have an image and resources that can be edited.
pub(super) const EDITABLE_LISTS: [&str; 2] = ["initContainers", "containers"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Sent {
    pub labels: Digests,
    pub annotations: Digests,
    /// By container. Taken before the rules, so that a new rule alone restarts nothing.
    pub images: Digests,
    /// Likewise.
    pub resources: Digests,
    pub deadline: String,
    pub tolerations: String,
    /// The node selector and node affinity.
    pub placement: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub gates: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub conditions: BTreeSet<String>,
}

impl Sent {
    /// The record of a host pod that has all of `wanted`, the translation of `tenant`.
    pub fn of(tenant: &Value, wanted: &Value) -> Self {
        let keyed = |map: &str| {
            let editable = wanted["metadata"][map]
                .entries()
                .filter(|(key, _)| !is_fixed_mark(key));
            editable
                .map(|(key, value)| (key.clone(), digest_of(value)))
                .collect()
        };
        let by_container = |field: &str| {
            let containers = EDITABLE_LISTS
                .iter()
                .flat_map(|list| tenant["spec"][list].items());
            containers
                .map(|container| {
                    (
                        container["name"].text().into(),
                        digest_of(&container[field]),
                    )
                })
                .collect()
        };
        let spec = &wanted["spec"];
        Self {
            labels: keyed("labels"),
            annotations: keyed("annotations"),
            images: by_container("image"),
            resources: by_container("resources"),
            deadline: digest_of(&spec["activeDeadlineSeconds"]),
            tolerations: digest_of(&spec["tolerations"]),
            placement: digest_of(&spec["nodeSelector"])
                + &digest_of(&spec["affinity"]["nodeAffinity"]),
            gates: gate_names(wanted),
            conditions: BTreeSet::new(),
        }
    }

    pub fn read(host: &Value) -> Option<Self> {
        serde_json::from_str(host.annotation(marks::SENT)?).ok()
    }

    /// The record for a pod that vcluster made, where `current` describes the tenant's pod.
    ///
    /// Images and resources count as sent: a difference may be a rewrite by vcluster or by
    /// admission, and undoing that would restart the container.
    pub fn adopt(current: &Self, host: &Value) -> Self {
        let managed: Vec<&str> = host
            .annotation(marks::MANAGED_ANNOTATIONS)
            .unwrap_or_default()
            .lines()
            .collect();
        let keyed = |map: &str, ours: &dyn Fn(&str) -> bool| {
            let sent = host["metadata"][map]
                .entries()
                .filter(|(key, _)| ours(key) && !is_fixed_mark(key));
            sent.map(|(key, value)| (key.clone(), digest_of(value)))
                .collect()
        };
        Self {
            labels: keyed("labels", &|key| current.labels.contains_key(key)),
            annotations: keyed("annotations", &|key| {
                current.annotations.contains_key(key) || managed.contains(&key)
            }),
            ..current.clone()
        }
    }

    pub fn write(&self, host: &mut Value) {
        host.annotate(marks::SENT, serde_json::to_string(self).ok());
    }
}

fn digest_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        value => digest(&value.to_string(), 12),
    }
}

pub(super) fn gate_names(pod: &Value) -> BTreeSet<String> {
    pod["spec"]["schedulingGates"]
        .items()
        .iter()
        .map(|gate| gate["name"].text().into())
        .collect()
}
