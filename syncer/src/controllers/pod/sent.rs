//! Records, in an annotation on each host pod, what was last sent to that pod.
//!
//! The record tells "the tenant changed this" from "the host changed this": a field is sent again only when
//! the tenant's value no longer has the recorded digest.

mod packed;

use std::collections::{BTreeMap, BTreeSet};

use patch_rules::{Kind, PodSecurity};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) use self::packed::BYTES_PER_KEY;
use super::translate::is_fixed_mark;
use crate::{
    Planner,
    api::{json::digest, *},
    object::marks,
};

pub(super) type Digests = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Sent {
    pub labels: Digests,
    pub annotations: Digests,
    /// Holds a digest for each container, taken before the rules so that a new rule alone restarts nothing.
    /// If a rule computes the field, digests of the rules and of their result follow.
    pub images: Digests,
    /// Holds each container's resources, in the same form as `images`.
    pub resources: Digests,
    /// This is the digest of the pod-level resources, before the rules.
    #[serde(rename = "podResources", skip_serializing_if = "String::is_empty")]
    pub pod_resources: String,
    pub deadline: String,
    pub tolerations: String,
    /// This is the digest of the node selector and the node affinity.
    pub placement: String,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub gates: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub conditions: BTreeSet<String>,
    /// A compact pod stores its `labels` and `annotations` here. Both strings are empty in memory, once the
    /// record is [unpacked](Self::unpacked).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packed: Option<[String; 2]>,
}

impl Sent {
    /// Returns the record of a host pod that has all of `wanted`, the translation of `virtual_pod`.
    pub fn of(planner: &Planner, virtual_pod: &Pod, wanted: &Pod) -> Self {
        let by_container = |field: Field<Container, Any>| {
            let mut digests = Digests::new();
            for list in REGULAR_AND_INIT {
                let computed = computing_rules(planner, list, field)
                    .map(|rules| (rules, wanted.spec()[list].by(Container::NAME)));
                for container in virtual_pod.spec()[list].iter() {
                    let mut record = digest_of(container[field].json());
                    if let Some((rules, results)) = &computed {
                        let result = results.get(container.name()).unwrap_or(Container::absent());
                        record = format!("{record} {rules} {}", digest_of(result[field].json()));
                    }
                    digests.insert(container.name().into(), record);
                }
            }
            digests
        };
        let (metadata, spec) = (wanted.metadata(), wanted.spec());
        Self {
            labels: by_key(metadata.labels(), &|_| true),
            annotations: by_key(metadata.annotations(), &|_| true),
            images: by_container(Container::IMAGE.any()),
            resources: by_container(Container::RESOURCES.any()),
            pod_resources: digest_of(virtual_pod.spec().resources().json()),
            deadline: digest_of(spec[PodSpec::ACTIVE_DEADLINE_SECONDS].json()),
            tolerations: digest_of(spec.tolerations().json()),
            placement: digest_of(spec.node_selector().json())
                + &digest_of(spec.affinity().node_affinity().json()),
            gates: (spec.scheduling_gates().iter())
                .map(|gate| gate.name().into())
                .collect(),
            conditions: BTreeSet::new(),
            packed: None,
        }
    }

    pub fn read(host_pod: &Pod) -> Option<Self> {
        serde_json::from_str(host_pod.annotation(marks::SENT)?).ok()
    }

    /// Unpacks the digests of those keys that the host pod has, or that `current` wants it to have.
    pub fn unpacked(mut self, current: &Self, host_pod: &Pod) -> Self {
        if let Some([labels, annotations]) = self.packed.as_mut().map(std::mem::take) {
            let unpack = |text: &str, wanted: &Digests, on_host: &Map<Text>| {
                packed::unpack(
                    text,
                    wanted
                        .keys()
                        .map(String::as_str)
                        .chain(on_host.field_names()),
                )
            };
            let metadata = host_pod.metadata();
            self.labels = unpack(&labels, &current.labels, metadata.labels());
            self.annotations = unpack(&annotations, &current.annotations, metadata.annotations());
        }
        self
    }

    /// Returns the record for a pod that vcluster made, where `current` describes the virtual pod.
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
        let compact = self.packed.as_ref().map(|_| Self {
            labels: Digests::new(),
            annotations: Digests::new(),
            packed: Some([&self.labels, &self.annotations].map(packed::pack)),
            ..self.clone()
        });
        let stored = compact.as_ref().unwrap_or(self);
        host_pod.annotate(marks::SENT, serde_json::to_string(stored).ok());
    }
}

/// Returns the digests of those labels or annotations that are `included` and that an edit can change.
fn by_key(map: &Map<Text>, included: &dyn Fn(&str) -> bool) -> Digests {
    map.iter()
        .filter(|(key, _)| included(key) && !is_fixed_mark(key))
        .map(|(key, value)| (key.into(), digest_of(value.json())))
        .collect()
}

/// Says whether a container's image or resources must be sent, given their current and last sent records.
/// They must if the tenant has changed them, or if unchanged rules now compute another value.
pub(super) fn is_due(now: Option<&String>, sent: Option<&String>) -> bool {
    let [now, sent] = [now, sent].map(|record| record.map(|text| Vec::from_iter(text.split(' '))));
    match (now.as_deref(), sent.as_deref()) {
        (Some([_, rules, _]), Some([_, then, _])) if rules == then => now != sent,
        (now, sent) => now.map(<[_]>::first) != sent.map(<[_]>::first),
    }
}

/// Returns a digest of the rules in force, if any rule computes this field of a container.
fn computing_rules(
    planner: &Planner,
    list: ContainerList,
    field: Field<Container, Any>,
) -> Option<String> {
    let target = planner.target(Kind::Pod, Side::Host);
    let path = format!("spec.{}[*].{}", list.name(), field.name())
        .parse()
        .ok()?;
    // The host's version and the Pod Security Standard decide which rules apply.
    let selected = || {
        let standard = planner.options.pod_security.map_or("", PodSecurity::as_str);
        let (revision, version) = (planner.rules.revision(), planner.host_version);
        digest(&format!("{revision} {version} {standard}"), 12)
    };
    planner.rules.computes(&target, &path).then(selected)
}

pub(super) fn digest_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        value => digest(&value.to_string(), 12),
    }
}
