//! Stores an object's definition, which is its labels, annotations, owners and spec.
//!
//! The definition is most of a pod and seldom changes, so it is compressed and shared between versions.

use std::{num::NonZeroU64, sync::Arc};

use serde_json::Value;

use super::{
    marks,
    packed::Packed,
    raw::{Fields, Raw},
    scan::Scanner,
    strategy::Strategy,
};
use crate::api::{
    Key,
    json::{Json, fingerprint},
    parse::{self, Literal},
};

#[derive(Debug)]
pub(crate) struct Definition {
    user_metadata: Packed,
    spec: Option<Packed>,
    pub(super) strategy: &'static Strategy,
    /// Identifies the text that the definition was read from. An abridged definition has `None`.
    text_digest: Option<NonZeroU64>,
    /// This hash changes when any part does, except by the syncer's own Binding.
    pub digest: u64,
    pub assigned: Option<Key>,
    pub flags: u8,
}

impl Definition {
    /// Reuses `known`, the definition of an earlier version of the object, if the text is unchanged.
    pub fn read(raw: &Raw, strategy: &'static Strategy, known: Option<&Arc<Self>>) -> Arc<Self> {
        let spec = raw.spec.as_deref();
        let text_digest = NonZeroU64::new(fingerprint(&(&raw.user_metadata, spec)) | 1);
        if let Some(known) = known.filter(|known| known.text_digest == text_digest) {
            return known.clone();
        }
        let mut fields = Fields::of(spec);
        let assigned = strategy.assigned_field.and_then(|name| {
            let value = fields.text(name);
            fields.0.remove(name);
            (!value.is_empty()).then(|| Key::named(value))
        });
        let mut annotations = raw.user_metadata.inside("annotations");
        annotations.0.remove(marks::MIRRORED);
        let others = ["labels", "ownerReferences"].map(|name| raw.user_metadata.json(name));
        Arc::new(Self {
            user_metadata: Packed::new(&raw.user_metadata.to_json(), strategy.vocabulary),
            spec: spec.map(|it| Packed::new(it, strategy.vocabulary)),
            strategy,
            text_digest,
            digest: fingerprint(&(&fields, annotations, others)),
            assigned,
            flags: (strategy.definition_flags)(raw, &fields),
        })
    }

    /// Returns a definition with the text of `abridged`, which keeps this definition's digest and flags.
    pub(super) fn abridged(&self, abridged: &Raw) -> Arc<Self> {
        Arc::new(Self {
            user_metadata: Packed::new(&abridged.user_metadata.to_json(), self.strategy.vocabulary),
            spec: abridged
                .spec
                .as_deref()
                .map(|it| Packed::new(it, self.strategy.vocabulary)),
            text_digest: None,
            assigned: self.assigned.clone(),
            ..*self
        })
    }

    /// Returns the JSON of the labels, annotations and owners, and the JSON of the spec.
    pub(super) fn texts(&self) -> (String, Option<String>) {
        (self.user_metadata(), self.spec())
    }

    fn user_metadata(&self) -> String {
        self.user_metadata.text(self.strategy.vocabulary)
    }

    fn spec(&self) -> Option<String> {
        self.spec
            .as_ref()
            .map(|spec| spec.text(self.strategy.vocabulary))
    }

    pub(super) fn size(&self) -> usize {
        self.user_metadata.size() + self.spec.as_ref().map_or(0, Packed::size)
    }

    /// Gives the object its labels, annotations and owners.
    pub fn add_user_metadata(&self, object: &mut Value) {
        let mut fields = parse::value(&self.user_metadata()).unwrap_or_default();
        object.at("metadata").object().append(fields.object());
    }

    /// Reads one annotation without parsing the others.
    pub fn annotation(&self, key: &str) -> Option<String> {
        Scanner::pick(self.user_metadata().as_bytes(), &["annotations", key])
    }

    /// Says whether the spec's JSON contains this text, which is much quicker than parsing the spec.
    pub fn spec_contains(&self, text: &str) -> bool {
        self.spec().is_some_and(|spec| spec.contains(text))
    }

    /// Gives the object the fields of its spec that `only` names, or all of them if `only` is `None`.
    pub fn add_spec(&self, object: &mut Value, only: Option<&[&str]>) {
        let Some(text) = self.spec() else {
            return;
        };
        let spec = object.at("spec");
        match only {
            None => *spec = parse::value(&text).unwrap_or_default(),
            Some(names) => {
                let fields = Fields::of(Some(&text));
                for name in names {
                    spec.put(name, fields.get(name).map(|Literal(value)| value));
                }
            }
        }
    }
}
