//! An object as it is cached: compact JSON, and the few facts that route its events.

use std::sync::Arc;

use patch_rules::Side;
use serde_json::{Value, value::to_raw_value};

use super::{
    feed::{Feed, HOST_PODS, VIRTUAL_PODS},
    raw::{Fields, Raw},
    shape::Shape,
};
use crate::{
    Planner,
    controllers::{
        mount::Mount,
        node,
        pod::{
            translate, {self},
        },
    },
    object::{
        address::{Key, Resource},
        json::Json,
        marks,
    },
};

#[derive(Clone, Debug)]
pub(super) struct Object {
    pub key: Key,
    pub uid: Box<str>,
    pub version: u64,
    /// All but its shape.
    json: Box<str>,
    pub shape: Arc<Shape>,
    /// The virtual object that a host pod, a copy or a token Secret stands for; an event's pod.
    pub source: Option<Key>,
    pub facts: Facts,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    pub mounts: Box<[Mount]>,
    /// The pod has left `Pending`, or is being deleted.
    pub under_way: bool,
    /// The pod was seen to finish before anyone asked for its deletion.
    pub finished_undisturbed: bool,
    /// When its deletion was first seen to have been asked for, in Unix seconds.
    pub deletion_asked: Option<i64>,
    /// The node is ours, or the Secret is a copy and not a pod's tokens.
    pub mirrored: bool,
}

impl Object {
    /// `None` for an object that no decision reads. `old` is the one that the cache holds under `key`.
    pub fn read(
        feed: Feed,
        key: Key,
        raw: Raw,
        planner: &Planner,
        old: Option<&Self>,
    ) -> Option<Self> {
        if !is_wanted(feed, &key, &raw, planner) {
            return None;
        }
        let old = old.filter(|old| *old.uid == *raw.uid());
        let (mut source, mut facts) = (None, Facts::default());
        let mut raw = raw;
        let service_spec;
        match feed {
            Feed(Side::Virtual, Resource::EVENT) => {
                let involved = raw.rest.inside("involvedObject");
                source = (involved.text("kind") == "Pod")
                    .then(|| Key::new(key.namespace(), involved.text("name")));
                raw.metadata.keep(&["resourceVersion"]);
                raw.marks.keep(&[]);
                raw.rest.keep(&["count"]);
            }
            Feed(_, Resource::CONFIG_MAP | Resource::SECRET) => {
                let annotations = raw.marks.inside("annotations");
                source = Some(Key::named(&annotations.get::<String>(marks::SOURCE)?));
                facts.mirrored = annotations.has(marks::CONTENT);
                raw.metadata.keep(&["resourceVersion", "uid"]);
                raw.marks.keep(&["annotations", "ownerReferences"]);
            }
            Feed(Side::Host, Resource::NODE) if !planner.options.node_images => {
                raw.status
                    .as_mut()
                    .and_then(|status| status.0.remove("images"));
            }
            Feed(_, Resource::SERVICE) => {
                let mut spec = Fields::of(raw.spec);
                spec.keep(&["clusterIP", "ports"]);
                service_spec = to_raw_value(&spec).ok();
                (raw.spec, raw.status) = (service_spec.as_deref(), None);
                raw.metadata.keep(&["name", "resourceVersion", "uid"]);
                raw.marks.keep(&[]);
            }
            Feed(_, Resource::POD) => facts = Facts::of_pod(&raw, old.map(|old| &old.facts)),
            _ => {}
        }
        let mut object = Self {
            // The maps that hold the old key then share its text with this object.
            key: old.map_or(key, |old| old.key.clone()),
            uid: raw.uid().into(),
            version: raw.resource_version(),
            json: compact(&raw),
            shape: Shape::read(&raw, old.map(|old| &old.shape)),
            source,
            facts,
        };
        let same_shape = old.filter(|old| old.shape.digest == object.shape.digest);
        match (feed, same_shape) {
            (HOST_PODS, Some(old)) => object.source.clone_from(&old.source),
            (HOST_PODS, None) => object.source = planner.names.stands_for(&object.outline()),
            (VIRTUAL_PODS, Some(old)) => object.facts.mounts.clone_from(&old.facts.mounts),
            (VIRTUAL_PODS, None) => object.facts.mounts = object.mounts(),
            (Feed(Side::Virtual, Resource::NODE), _) => {
                let mut node = Value::Null;
                object.shape.add_marks(&mut node);
                object.facts.mirrored = node::is_mirrored(&node);
            }
            _ => {}
        }
        Some(object)
    }

    fn mounts(&self) -> Box<[Mount]> {
        let mut pod = Value::Null;
        self.shape.add_spec(&mut pod, None);
        translate::references_in(&self.key, pod.unset("spec"))
            .into_iter()
            .filter(|(resource, _)| *resource != Resource::CLAIM)
            .map(|(resource, key)| Mount { resource, key })
            .collect()
    }

    pub fn value(&self) -> Value {
        let mut value = self.outline();
        self.shape.add_spec(&mut value, None);
        value
    }

    /// With nothing of its spec but a pod's node name, which is much quicker to parse.
    pub fn outline(&self) -> Value {
        let mut value: Value = serde_json::from_str(&self.json).unwrap_or_default();
        self.shape.add_marks(&mut value);
        if let Some(node) = &self.shape.node {
            value.at("spec").put("nodeName", node.as_str());
        }
        value
    }
}

impl Facts {
    fn of_pod(pod: &Raw, old: Option<&Self>) -> Self {
        let metadata = &pod.metadata;
        let phase = (pod.status.as_ref()).map_or("", |status| status.text("phase"));
        let terminating = metadata.has("deletionTimestamp");
        Self {
            under_way: terminating || phase != "Pending",
            finished_undisturbed: (pod::is_terminal_phase(phase) && !terminating)
                || old.is_some_and(|old| old.finished_undisturbed),
            deletion_asked: old.and_then(|old| old.deletion_asked).or_else(|| {
                let grace = metadata.get("deletionGracePeriodSeconds")?;
                pod::deletion_asked(metadata.text("deletionTimestamp"), grace)
            }),
            ..Self::default()
        }
    }
}

fn is_wanted(feed: Feed, key: &Key, raw: &Raw, planner: &Planner) -> bool {
    let (names, name) = (&planner.names, key.name());
    match feed {
        Feed(Side::Virtual, Resource::CONFIG_MAP | Resource::SECRET) => false,
        Feed(Side::Host, Resource::SERVICE) => name == names.cluster || name == names.dns_service(),
        Feed(Side::Host, Resource::CLAIM) => names.may_be_host_name(name),
        Feed(Side::Host, Resource::EVENT) => {
            names.may_be_host_name(raw.rest.inside("involvedObject").text("name"))
        }
        _ => true,
    }
}

/// It is copied, since a buffer that is shrunk in place leaves a hole beside each cached object.
fn compact(raw: &Raw) -> Box<str> {
    let mut buffer = Vec::with_capacity(4096);
    let written = serde_json::to_writer(&mut buffer, raw).ok();
    written
        .and_then(|()| str::from_utf8(&buffer).ok())
        .unwrap_or_default()
        .into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::controllers::pod::fixtures::{planner, running, tenant, with};

    fn cached(pod: &Value, old: Option<&Object>) -> Object {
        let text = pod.to_string();
        let raw: Raw = serde_json::from_str(&text).unwrap();
        Object::read(VIRTUAL_PODS, raw.key(VIRTUAL_PODS), raw, &planner(), old).unwrap()
    }

    #[test]
    fn a_pod_comes_out_whole_but_for_its_managed_fields() {
        let metadata = json!({"annotations": {"note": "\"é\"\n"}, "finalizers": ["a"]});
        let newer = json!({"metadata": metadata, "spec": {"future": [1]}, "future": {"a": 1}});
        let pod = with(tenant(), newer);
        let sent = with(pod.clone(), json!({"metadata": {"managedFields": [{}]}}));
        assert_eq!(cached(&sent, None).value(), pod);
    }

    #[test]
    fn only_an_edit_reshapes_a_pod() {
        let old = cached(&tenant(), None);
        let mark = json!({"annotations": {marks::MIRRORED: "v1/h1"}});
        for (change, reshaped) in [
            (running(), false),
            (json!({"metadata": mark, "spec": {"nodeName": "n1"}}), false),
            (json!({"metadata": {"labels": {"a": "b"}}}), true),
            (json!({"metadata": {"annotations": {"a": "b"}}}), true),
            (json!({"metadata": {"ownerReferences": [{}]}}), true),
            (json!({"spec": {"activeDeadlineSeconds": 1}}), true),
        ] {
            let pod = with(tenant(), change);
            let new = cached(&pod, Some(&old));
            assert_eq!(new.shape.digest != old.shape.digest, reshaped, "{pod}");
            assert_eq!(new.value(), pod);
        }
    }
}
