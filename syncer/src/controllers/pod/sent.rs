//! The record, on a host pod, of what was last sent to it.
//!
//! It tells "the tenant changed this" from "the host changed this": a field is sent again only when
//! the tenant's value no longer has the recorded digest.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{REGULAR_AND_INIT, translate::is_fixed_mark};
use crate::object::{api::*, json::digest, marks};

pub(super) type Digests = BTreeMap<String, String>;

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
    /// The record of a host pod that has all of `wanted`, the translation of `virtual_pod`.
    pub fn of(virtual_pod: &Pod, wanted: &Pod) -> Self {
        let by_container = |field: Field<Container, Any>| {
            let containers = REGULAR_AND_INIT
                .iter()
                .flat_map(|list| virtual_pod.spec()[*list].iter());
            containers
                .map(|container| (container.name().into(), digest_of(container[field].json())))
                .collect()
        };
        let (metadata, spec) = (wanted.metadata(), wanted.spec());
        Self {
            labels: by_key(metadata.labels(), &|_| true),
            annotations: by_key(metadata.annotations(), &|_| true),
            images: by_container(Container::IMAGE.any()),
            resources: by_container(Container::RESOURCES.any()),
            deadline: digest_of(spec[PodSpec::ACTIVE_DEADLINE_SECONDS].json()),
            tolerations: digest_of(spec.tolerations().json()),
            placement: digest_of(spec.node_selector().json())
                + &digest_of(spec.affinity().node_affinity().json()),
            gates: (spec.scheduling_gates().iter())
                .map(|gate| gate.name().into())
                .collect(),
            conditions: BTreeSet::new(),
        }
    }

    pub fn read(host_pod: &Pod) -> Option<Self> {
        serde_json::from_str(host_pod.annotation(marks::SENT)?).ok()
    }

    /// The record for a pod that vcluster made, where `current` describes the virtual pod.
    ///
    /// Images and resources count as sent: a difference may be a rewrite by vcluster or by
    /// admission, and undoing that would restart the container.
    pub fn adopt(current: &Self, host_pod: &Pod) -> Self {
        let managed: BTreeSet<&str> = host_pod
            .annotation(marks::MANAGED_ANNOTATIONS)
            .unwrap_or_default()
            .lines()
            .collect();
        let metadata = host_pod.metadata();
        Self {
            labels: by_key(metadata.labels(), &|key| current.labels.contains_key(key)),
            annotations: by_key(metadata.annotations(), &|key| {
                current.annotations.contains_key(key) || managed.contains(key)
            }),
            ..current.clone()
        }
    }

    pub fn write(&self, host_pod: &mut Pod) {
        host_pod.annotate(marks::SENT, serde_json::to_string(self).ok());
    }
}

/// The digests of those labels or annotations that are `included` and that an edit can change.
fn by_key(map: &Map<Text>, included: &dyn Fn(&str) -> bool) -> Digests {
    map.iter()
        .filter(|(key, _)| included(key) && !is_fixed_mark(key))
        .map(|(key, value)| (key.into(), digest_of(value.json())))
        .collect()
}

fn digest_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        value => digest(&value.to_string(), 12),
    }
}
