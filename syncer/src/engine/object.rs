//! An object as it is cached: compact JSON, and the few facts that route its events.

use std::collections::BTreeMap;

use patch_rules::Side;
use serde_json::{Value, json, value::RawValue};

use super::{
    feed::{Feed, HOST_PODS},
    server::{Failure, parse},
};
use crate::{
    Planner,
    address::{Key, Resource},
    json::Json,
    marks,
    mounts::Mount,
    node,
    plan::fingerprint,
    pod::{is_terminal_phase, translate},
};

type Fields<'a> = BTreeMap<&'a str, &'a RawValue>;

#[derive(Clone, Debug)]
pub(super) struct Object {
    pub key: Key,
    pub uid: Box<str>,
    pub version: u64,
    json: Box<str>,
    /// Changes when the labels, annotations, owners or spec do, other than by our own Binding.
    pub shape: u64,
    /// The virtual object that a host pod, a copy or a token Secret stands for; an event's pod.
    pub source: Option<Key>,
    pub facts: Facts,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    pub node: Option<Key>,
    pub mounts: Box<[Mount]>,
    /// The pod has left `Pending`, or is being deleted.
    pub under_way: bool,
    pub has_readiness_gates: bool,
    /// The pod was seen to finish before anyone asked for its deletion.
    pub finished_undisturbed: bool,
    /// When its deletion was first seen to have been asked for, in Unix seconds.
    pub deletion_asked: Option<i64>,
    /// The node is ours, or the Secret is a copy and not a pod's tokens.
    pub mirrored: bool,
}

/// An object from a list or a watch, split into its fields but not parsed any deeper.
pub(super) struct Raw<'a> {
    fields: Fields<'a>,
    metadata: Fields<'a>,
    pub key: Key,
    pub version: u64,
}

fn fields<'a>(parent: &Fields<'a>, name: &str) -> Fields<'a> {
    parent
        .get(name)
        .and_then(|raw| serde_json::from_str(raw.get()).ok())
        .unwrap_or_default()
}

/// For names, UIDs and the like, which have no escapes.
fn text<'a>(parent: &Fields<'a>, name: &str) -> &'a str {
    parent
        .get(name)
        .and_then(|raw| serde_json::from_str(raw.get()).ok())
        .unwrap_or_default()
}

impl<'a> Raw<'a> {
    pub fn parse(feed: Feed, raw: &'a RawValue) -> Result<Self, Failure> {
        let mut all: Fields = parse(raw.get().as_bytes())?;
        let mut metadata = fields(&all, "metadata");
        all.remove("metadata");
        metadata.remove("managedFields");
        let key = match feed {
            Feed(Side::Virtual, resource) if resource.is_namespaced() => {
                Key::new(text(&metadata, "namespace"), text(&metadata, "name"))
            }
            _ => Key::named(text(&metadata, "name")),
        };
        Ok(Self {
            key,
            version: text(&metadata, "resourceVersion").parse().unwrap_or(0),
            fields: all,
            metadata,
        })
    }

    pub fn has_uid(&self, uid: &str) -> bool {
        text(&self.metadata, "uid") == uid
    }

    /// `None` for an object that no decision reads. `old` is the one that the cache holds under its key.
    pub fn ingest(mut self, feed: Feed, planner: &Planner, old: Option<&Object>) -> Option<Object> {
        let names = &planner.names;
        let name = self.key.name();
        match feed {
            Feed(Side::Virtual, Resource::ConfigMap | Resource::Secret) => return None,
            Feed(Side::Host, Resource::Service)
                if name != names.cluster && name != names.dns_service() =>
            {
                return None;
            }
            Feed(Side::Host, Resource::Claim) if !names.may_be_host_name(name) => return None,
            Feed(Side::Host, Resource::Event)
                if !names
                    .may_be_host_name(text(&fields(&self.fields, "involvedObject"), "name")) =>
            {
                return None;
            }
            Feed(Side::Virtual, Resource::Event) => {
                self.metadata.retain(|field, _| *field == "resourceVersion");
                let involved = fields(&self.fields, "involvedObject");
                let pod = (text(&involved, "kind") == "Pod")
                    .then(|| Key::new(self.key.namespace(), text(&involved, "name")));
                self.fields.retain(|field, _| *field == "count");
                return Some(Object {
                    source: pod,
                    ..self.compact(0)
                });
            }
            _ => {}
        }
        let spec = fields(&self.fields, "spec");
        let old = old.filter(|old| self.has_uid(&old.uid));
        let mut object = self.compact(self.shape(&spec));
        if let Some(old) = old {
            object.key = old.key.clone();
        }
        match feed.1 {
            Resource::Pod => self.read_pod(feed, planner, &spec, old, &mut object),
            Resource::ConfigMap | Resource::Secret => {
                let annotations = fields(&self.metadata, "annotations");
                let source: String = serde_json::from_str(annotations.get(marks::SOURCE)?.get()).ok()?;
                object.source = Some(Key::named(&source));
                object.facts.mirrored = annotations.contains_key(marks::CONTENT);
            }
            Resource::Node if feed.0 == Side::Virtual => object.facts.mirrored = node::is_mirrored(&object.value()),
            Resource::Node if !planner.options.node_images => object.trim(|node| drop(node.at("status").unset("images"))),
            Resource::Service => object.trim(|service| {
                let spec = json!({"clusterIP": service["spec"]["clusterIP"], "ports": service["spec"]["ports"]});
                *service = json!({"metadata": {"name": service.name(), "uid": service.uid()}, "spec": spec});
            }),
            _ => {}
        }
        Some(object)
    }

    fn read_pod(
        &self,
        feed: Feed,
        planner: &Planner,
        spec: &Fields,
        old: Option<&Object>,
        object: &mut Object,
    ) {
        match old.filter(|old| old.shape == object.shape) {
            Some(old) => {
                (object.source, object.facts.mounts) =
                    (old.source.clone(), old.facts.mounts.clone())
            }
            None if feed == HOST_PODS => {
                let marks = |field| {
                    self.metadata
                        .get(field)
                        .and_then(|raw| serde_json::from_str::<Value>(raw.get()).ok())
                };
                let mut metadata = json!({"name": self.key.name()});
                metadata.put("labels", marks("labels"));
                metadata.put("annotations", marks("annotations"));
                object.source = planner
                    .names
                    .stands_for(&Value::from_iter([("metadata", metadata)]));
            }
            None => {
                let spec = self
                    .fields
                    .get("spec")
                    .and_then(|spec| serde_json::from_str(spec.get()).ok());
                let referred =
                    translate::references_in(&object.key, spec.unwrap_or_default()).into_iter();
                object.facts.mounts = referred
                    .filter(|(resource, _)| *resource != Resource::Claim)
                    .map(|(resource, key)| Mount { resource, key })
                    .collect();
            }
        }
        let phase = text(&fields(&self.fields, "status"), "phase");
        let terminating = self.metadata.contains_key("deletionTimestamp");
        let facts = &mut object.facts;
        facts.node = Some(text(spec, "nodeName"))
            .filter(|node| !node.is_empty())
            .map(Key::named);
        facts.under_way = terminating || phase != "Pending";
        facts.has_readiness_gates = spec.contains_key("readinessGates");
        facts.finished_undisturbed = (is_terminal_phase(phase) && !terminating)
            || old.is_some_and(|old| old.facts.finished_undisturbed);
        let asked = || {
            let deadline: jiff::Timestamp =
                text(&self.metadata, "deletionTimestamp").parse().ok()?;
            let grace = self
                .metadata
                .get("deletionGracePeriodSeconds")?
                .get()
                .parse()
                .ok()?;
            Some(deadline.as_second().saturating_sub(grace))
        };
        facts.deletion_asked = old
            .and_then(|old| old.facts.deletion_asked)
            .or_else(|| terminating.then(asked)?);
    }

    fn shape(&self, spec: &Fields) -> u64 {
        let annotations = fields(&self.metadata, "annotations");
        let own = self
            .metadata
            .iter()
            .filter(|(field, _)| ["labels", "ownerReferences"].contains(field));
        let parts = own
            .chain(spec.iter().filter(|(field, _)| **field != "nodeName"))
            .chain(
                annotations
                    .iter()
                    .filter(|(key, _)| **key != marks::MIRRORED),
            );
        fingerprint(
            &parts
                .map(|(field, raw)| (*field, raw.get()))
                .collect::<Vec<_>>(),
        )
    }

    fn compact(&self, shape: u64) -> Object {
        #[derive(serde::Serialize)]
        struct Whole<'a> {
            metadata: &'a Fields<'a>,
            #[serde(flatten)]
            rest: &'a Fields<'a>,
        }
        let json = serde_json::to_string(&Whole {
            metadata: &self.metadata,
            rest: &self.fields,
        })
        .unwrap_or_default();
        let uid = text(&self.metadata, "uid").into();
        Object {
            key: self.key.clone(),
            uid,
            version: self.version,
            json: json.as_str().into(),
            shape,
            source: None,
            facts: Facts::default(),
        }
    }
}

impl Object {
    pub fn value(&self) -> Value {
        serde_json::from_str(&self.json).unwrap_or_default()
    }

    /// A pod with nothing of its spec but the node name, which is much quicker to parse.
    pub fn outline(&self) -> Value {
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Outline {
            metadata: Value,
            status: Value,
        }
        let Outline { metadata, status } = serde_json::from_str(&self.json).unwrap_or_default();
        let spec = json!({"nodeName": self.facts.node.as_ref().map(Key::as_str)});
        Value::from_iter([("metadata", metadata), ("spec", spec), ("status", status)])
    }

    fn trim(&mut self, edit: impl FnOnce(&mut Value)) {
        let mut value = self.value();
        edit(&mut value);
        self.json = value.to_string().as_str().into();
    }
}
