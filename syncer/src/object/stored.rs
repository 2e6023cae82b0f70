//! An object as a store keeps it: compact JSON, and the few facts that are read at every change.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{address::Key, definition::Definition, json::Json, parse, raw::Raw};

#[derive(Debug)]
pub(crate) struct Object {
    pub key: Key,
    pub uid: Box<str>,
    pub resource_version: u64,
    /// All but its definition.
    json: Box<str>,
    pub definition: Arc<Definition>,
    /// The object that this one stands for or is about, where its watch says how to tell.
    pub source: Option<Key>,
    pub phase: Phase,
    pub is_terminating: bool,
    /// It was seen to finish before anyone asked for its deletion.
    pub finished_undisturbed: bool,
    /// When its deletion was first seen to have been asked for, in Unix seconds.
    pub deletion_asked: Option<i64>,
}

/// `status.phase`, in the detail that the order of work depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    Pending,
    Terminal,
    Other,
}

impl Object {
    /// `old` is an earlier state of the same object, with which this one shares what is unchanged.
    pub fn new(key: Key, raw: &Raw, old: Option<&Self>) -> Self {
        let deadline = raw.metadata.get::<&str>("deletionTimestamp");
        let deletion_asked = deadline.and_then(|deadline| {
            let grace = raw.metadata.get("deletionGracePeriodSeconds")?;
            Some((deadline.parse::<Timestamp>().ok()?.as_second()).saturating_sub(grace))
        });
        let phase = match raw.status.as_ref().map(|status| status.text("phase")) {
            Some("Pending") => Phase::Pending,
            Some("Succeeded" | "Failed") => Phase::Terminal,
            _ => Phase::Other,
        };
        Self {
            // The maps that hold the old key then share its text with this object.
            key: old.map_or(key, |old| old.key.clone()),
            uid: raw.uid().into(),
            resource_version: raw.resource_version(),
            json: raw.without_definition().into(),
            definition: Definition::read(raw, old.map(|old| &old.definition)),
            source: None,
            phase,
            is_terminating: deadline.is_some(),
            finished_undisturbed: (phase == Phase::Terminal && deadline.is_none())
                || old.is_some_and(|old| old.finished_undisturbed),
            deletion_asked: old.and_then(|old| old.deletion_asked).or(deletion_asked),
        }
    }

    pub fn value(&self) -> Value {
        let mut value = self.without_spec();
        self.definition.add_spec(&mut value, None);
        value
    }

    /// With nothing of its spec but a pod's node name, which is much quicker to parse.
    pub fn without_spec(&self) -> Value {
        let mut value = parse::value(&self.json).unwrap_or_default();
        self.definition.add_user_metadata(&mut value);
        if let Some(node) = &self.definition.node_name {
            value.at("spec").put("nodeName", node.as_str());
        }
        value
    }

    /// With only these fields of its spec, and a pod's node name.
    pub fn with_spec_fields(&self, fields: &[&str]) -> Value {
        let mut value = self.without_spec();
        self.definition.add_spec(&mut value, Some(fields));
        value
    }

    pub fn spec(&self) -> Value {
        let mut value = Value::Null;
        self.definition.add_spec(&mut value, None);
        value.unset("spec")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        controllers::pod::fixtures::{running, tenant, with},
        object::marks,
    };

    fn stored(pod: &Value, old: Option<&Object>) -> Object {
        let text = pod.to_string();
        let raw = Raw::parse(text.as_bytes()).unwrap();
        Object::new(Key::named(raw.name()), &raw, old)
    }

    #[test]
    fn a_pod_comes_out_whole_but_for_its_managed_fields() {
        let metadata = json!({"annotations": {"note": "\"é\"\n"}, "finalizers": ["a"]});
        let newer = json!({"metadata": metadata, "spec": {"future": [1]}, "future": {"a": 1}});
        let pod = with(tenant(), newer);
        let sent = with(pod.clone(), json!({"metadata": {"managedFields": [{}]}}));
        assert_eq!(stored(&sent, None).value(), pod);
        assert_eq!(
            Raw::parse(sent.to_string().as_bytes()).unwrap().value(),
            pod
        );
        let annotation = |key| stored(&sent, None).definition.annotation(key);
        assert_eq!(
            ["note", "none"].map(annotation),
            [Some("\"é\"\n".into()), None]
        );
    }

    #[test]
    fn a_key_that_is_special_to_serde_json_is_only_a_key() {
        let odd = json!({"$serde_json::private::RawValue": "no JSON"});
        let everywhere = json!({"spec": {"a": odd}, "status": {"a": odd}, "future": odd});
        let pod = with(tenant(), everywhere);
        let object = stored(&pod, None);
        assert_eq!(object.value(), pod);
        assert_eq!(object.with_spec_fields(&["a"])["spec"]["a"], odd);
    }

    #[test]
    fn managed_fields_need_not_be_utf_8() {
        let text = b"{\"metadata\":{\"managedFields\":[{\"f:\xff\":{}}],\"name\":\"web\"}}";
        assert_eq!(Raw::parse(text).unwrap().name(), "web");
    }

    #[test]
    fn only_an_edit_changes_a_pods_definition() {
        let old = stored(&tenant(), None);
        let mark = json!({"annotations": {marks::MIRRORED: "v1/h1"}});
        for (change, edited) in [
            (running(), false),
            (json!({"metadata": mark, "spec": {"nodeName": "n1"}}), false),
            (json!({"metadata": {"labels": {"a": "b"}}}), true),
            (json!({"metadata": {"annotations": {"a": "b"}}}), true),
            (json!({"metadata": {"ownerReferences": [{}]}}), true),
            (json!({"spec": {"activeDeadlineSeconds": 1}}), true),
        ] {
            let pod = with(tenant(), change);
            let new = stored(&pod, Some(&old));
            assert_eq!(
                new.definition.digest != old.definition.digest,
                edited,
                "{pod}"
            );
            assert_eq!(new.value(), pod);
        }
    }
}
