//! An object as a store keeps it: compact JSON, and the few facts that are read at every change.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    abridged::{self, Extras},
    address::Key,
    budget::{Budget, Charge},
    cut::{self, Cut},
    definition::Definition,
    json::Json,
    parse,
    raw::{Fields, Raw},
    scan::Scanner,
};

/// What an object costs besides its text: its fields, and its entries in the stores, the queue and
/// the controllers' indexes.
const OVERHEAD: usize = 640;
/// An object that holds no more text than this would be little smaller abridged.
const SMALL: usize = 1024;
/// The longest status that is kept of an abridged object which is gone: while the budget is spent,
/// and otherwise.
const LAST_STATUS: [usize; 2] = [8 << 10, 256 << 10];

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
    /// Only [a little](abridged) of it is here.
    pub is_abridged: bool,
    /// It is abridged, and nothing of its status is here but its phase.
    pub lacks_status: bool,
    /// The length of its whole JSON, also if it is abridged.
    text_len: u32,
    charge: Option<Charge>,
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
    ///
    /// An object that is too large to parse is [cut down](cut).
    pub fn new(key: Key, raw: &Raw, old: Option<&Self>) -> Self {
        cut::within_limits(raw, |raw| Self::read(key, raw, old))
    }

    fn read(key: Key, raw: &Raw, old: Option<&Self>) -> Self {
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
        let json = raw.without_definition();
        let spec_len = raw.spec.as_ref().map_or(0, |spec| spec.len());
        let text_len = json.len() + raw.user_metadata.text_len() + spec_len;
        Self {
            // The maps that hold the old key then share its text with this object.
            key: old.map_or(key, |old| old.key.clone()),
            uid: raw.uid().into(),
            resource_version: raw.resource_version(),
            json: json.into(),
            definition: Definition::read(raw, old.map(|old| &old.definition)),
            source: None,
            phase,
            is_terminating: deadline.is_some(),
            finished_undisturbed: (phase == Phase::Terminal && deadline.is_none())
                || old.is_some_and(|old| old.finished_undisturbed),
            deletion_asked: old.and_then(|old| old.deletion_asked).or(deletion_asked),
            is_abridged: false,
            lacks_status: false,
            text_len: text_len.try_into().unwrap_or(u32::MAX),
            charge: None,
        }
    }

    pub fn abridged(&self, extras: Extras) -> Self {
        let (user_metadata, spec) = self.definition.texts();
        let whole = Raw {
            user_metadata: Fields::of(Some(&user_metadata)),
            spec: spec.map(Into::into),
            ..Raw::parse(self.json.as_bytes()).unwrap_or_default()
        };
        abridged::of(whole, extras, |raw, has_status| Self {
            key: self.key.clone(),
            uid: self.uid.clone(),
            json: raw.without_definition().into(),
            definition: self.definition.abridged(raw),
            source: self.source.clone(),
            is_abridged: true,
            lacks_status: self.lacks_status || !has_status,
            charge: None,
            ..*self
        })
    }

    /// Whether its spec or its metadata is past a limit, and was [cut down](cut).
    pub fn is_cut(&self) -> bool {
        let cuts = Scanner::pick::<Vec<Cut>>(self.json.as_bytes(), &[cut::RECORD]);
        cuts.iter().flatten().any(|cut| !cut.is_of_status())
    }

    pub fn is_worth_abridging(&self) -> bool {
        !self.is_abridged && self.json.len() + self.definition.size() > SMALL
    }

    pub fn may_stay_whole(&self, budget: &Budget) -> bool {
        !self.is_worth_abridging() || budget.admits_whole(self.size())
    }

    /// What to keep of an object that cannot be read again. It has these annotations in any case.
    pub fn last_state(&self, budget: &Budget, annotations: &[String]) -> Arc<Self> {
        let kept = match self.may_stay_whole(budget) {
            true => Self {
                key: self.key.clone(),
                uid: self.uid.clone(),
                json: self.json.clone(),
                definition: self.definition.clone(),
                source: self.source.clone(),
                charge: None,
                ..*self
            },
            false => self.abridged(Extras {
                status: LAST_STATUS[usize::from(!budget.is_spent())],
                annotations,
            }),
        };
        kept.charged_to(budget)
    }

    /// Whether it is the same object as `stored`, in the same state or a later one.
    pub fn stands_in_for(&self, stored: &Self) -> bool {
        self.uid == stored.uid && self.resource_version >= stored.resource_version
    }

    /// About the bytes that it costs to keep.
    pub fn size(&self) -> usize {
        OVERHEAD + self.key.as_str().len() + self.json.len() + self.definition.size()
    }

    pub fn text_len(&self) -> usize {
        self.text_len as usize
    }

    pub fn charged_to(mut self, budget: &Budget) -> Arc<Self> {
        self.charge = Some(budget.charge(self.size()));
        Arc::new(self)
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
    fn an_abridged_pod_is_small_and_still_says_which_it_is() {
        let long = Value::from_iter((0..5000).map(|key| (key.to_string(), key.to_string())));
        let mut annotations = long.clone();
        annotations[marks::MIRRORED] = "v1/h1".into();
        let metadata = json!({"labels": long, "annotations": annotations, "finalizers": [long]});
        let spec = json!({"nodeName": "n1", "enableServiceLinks": false, "nodeSelector": long});
        let exit = json!([{"state": {"terminated": {"exitCode": 3}}}]);
        let status = json!({"phase": "Failed", "conditions": [long], "containerStatuses": exit});
        let pod = json!({"metadata": metadata, "spec": spec, "status": status, "future": long});
        let whole = stored(&with(tenant(), pod), None);

        let abridged = whole.abridged(Extras::default());

        assert!(abridged.size() < OVERHEAD + SMALL && abridged.lacks_status);
        assert_eq!(abridged.text_len(), whole.text_len());
        assert_eq!(abridged.definition.digest, whole.definition.digest);
        let value = abridged.value();
        assert_eq!(value.annotation(marks::MIRRORED), Some("v1/h1"));
        assert_eq!(Key::of(&value), Key::of(&tenant()));
        assert_eq!(
            [&value["spec"], &value["status"]],
            [
                &json!({"nodeName": "n1", "enableServiceLinks": false}),
                &json!({"phase": "Failed"})
            ]
        );
        let again = stored(&whole.value(), Some(&abridged));
        assert_eq!(again.value(), whole.value());

        let last = whole.abridged(Extras {
            status: 1000,
            ..Extras::default()
        });
        assert!(!last.lacks_status);
        assert_eq!(last.value()["status"]["containerStatuses"], exit);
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
