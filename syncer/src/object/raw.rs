//! Splits an object from a server, in one pass, into pieces that borrow from the reply.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Deserialize;
use serde_json::Value;

use super::scan::Scanner;
use crate::api::{Key, Resource, Side, json::Json, parse};

/// Holds a JSON object whose values are not parsed yet.
#[derive(Clone, Default, Hash)]
pub(crate) struct Fields<'a>(pub BTreeMap<&'a str, &'a str>);

impl<'a> Fields<'a> {
    /// Returns no fields if `json` is not a JSON object.
    pub fn of(json: Option<&'a str>) -> Self {
        let fields = json.and_then(|json| Scanner::read(json.as_bytes(), Self::scan));
        fields.unwrap_or_default()
    }

    fn scan(scanner: &mut Scanner<'a>) -> Option<Self> {
        let mut fields = Self::default();
        scanner.fields(|name, value| fields.take(name, value))?;
        Some(fields)
    }

    fn take(&mut self, name: &'a str, value: &mut Scanner<'a>) -> Option<()> {
        self.0.insert(name, value.json()?);
        Some(())
    }

    pub fn to_json(&self) -> String {
        object_of(self.0.iter().map(|(name, json)| (*name, *json)))
    }

    /// Estimates the length of [`Self::to_json`].
    pub fn text_len(&self) -> usize {
        let lengths = self.0.iter().map(|(name, json)| name.len() + json.len());
        lengths.sum::<usize>() + 4 * self.0.len()
    }

    /// Returns `None` if the field is missing, or does not parse as a `T`.
    pub fn get<T: Deserialize<'a>>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.json(name)?).ok()
    }

    pub fn json(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).copied()
    }

    /// Borrows a string that has no escapes, such as a name or a UID. Any other value reads as empty.
    pub fn text(&self, name: &str) -> &'a str {
        self.get(name).unwrap_or_default()
    }

    pub fn inside(&self, name: &str) -> Self {
        Self::of(self.json(name))
    }

    pub fn keep(&mut self, names: &[&str]) {
        self.0.retain(|name, _| names.contains(name));
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }
}

/// Joins fields into a JSON object. The names were read without escapes, and so need no escaping. The text is
/// allocated once at its exact size, so a store can keep it as it is.
fn object_of<'a>(fields: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> String {
    let fields = (fields.enumerate()).flat_map(|(index, (name, json))| {
        [if index == 0 { "\"" } else { ",\"" }, name, "\":", json]
    });
    let pieces = ["{"].into_iter().chain(fields).chain(["}"]);
    let mut object = String::with_capacity(pieces.clone().map(str::len).sum());
    object.extend(pieces);
    object
}

#[derive(Clone, Default)]
pub(crate) struct Raw<'a> {
    /// This leaves out the labels, annotations and owners, and also `managedFields`, which nothing reads.
    pub metadata: Fields<'a>,
    /// This holds the labels, annotations and owners.
    pub user_metadata: Fields<'a>,
    pub spec: Option<Cow<'a, str>>,
    pub status: Option<Fields<'a>>,
    pub rest: Fields<'a>,
}

impl<'a> Raw<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        Scanner::read(text, Self::scan)
    }

    pub fn scan(scanner: &mut Scanner<'a>) -> Option<Self> {
        let mut raw = Self::default();
        scanner.fields(|name, value| match name {
            "metadata" => value.fields(|name, value| match name {
                "managedFields" => value.skip(),
                "annotations" | "labels" | "ownerReferences" => raw.user_metadata.take(name, value),
                _ => raw.metadata.take(name, value),
            }),
            "spec" | "status" if value.take("null").is_some() => Some(()),
            "spec" => value.json().map(|spec| raw.spec = Some(spec.into())),
            "status" => Fields::scan(value).map(|status| raw.status = Some(status)),
            // A list's items lack these two fields, so they are dropped from every object.
            "apiVersion" | "kind" => value.skip(),
            _ => raw.rest.take(name, value),
        })?;
        Some(raw)
    }

    /// Returns the JSON of everything but the [definition](super::definition), which is stored separately.
    pub fn without_definition(&self) -> String {
        let metadata = self.metadata.to_json();
        let status = self.status.as_ref().map(Fields::to_json);
        let parts = [
            ("metadata", Some(&*metadata)),
            ("status", status.as_deref()),
        ];
        let parts = parts
            .into_iter()
            .filter_map(|(name, json)| Some((name, json?)));
        object_of(parts.chain(self.rest.0.iter().map(|(name, json)| (*name, *json))))
    }

    /// Parses an object that is not stored, as [`Object::value`](super::stored::Object::value) would.
    pub fn value(&self) -> Value {
        let parsed = |json: &str| parse::value(json).unwrap_or_default();
        let mut value = parsed(&self.without_definition());
        for (name, json) in &self.user_metadata.0 {
            *value.at("metadata").at(name) = parsed(json);
        }
        if let Some(spec) = &self.spec {
            *value.at("spec") = parsed(spec);
        }
        value
    }

    pub fn key(&self, side: Side, resource: Resource) -> Key {
        match self.metadata.text("namespace") {
            _ if side == Side::Host && resource.is_namespaced() => Key::named(self.name()),
            "" => Key::named(self.name()),
            namespace => Key::new(namespace, self.name()),
        }
    }

    pub fn name(&self) -> &'a str {
        self.metadata.text("name")
    }

    /// Drops the metadata that the server sets, but for the UID and the resource version.
    pub fn keep_identity(&mut self) {
        self.metadata.keep(&["resourceVersion", "uid"]);
    }

    /// Drops all but the name, UID and resource version, and these fields of the spec and of the metadata.
    pub fn keep_only(&mut self, spec: &[&str], user_metadata: &[&str]) {
        let mut kept = Fields::of(self.spec.as_deref());
        kept.keep(spec);
        self.spec = Some(kept.to_json().into());
        self.status = None;
        self.metadata.keep(&["name", "resourceVersion", "uid"]);
        self.user_metadata.keep(user_metadata);
    }

    /// Adds what another trimmed form of the same object has kept.
    pub fn add_fields_of(&mut self, other: Self) {
        self.metadata.0.extend(other.metadata.0);
        self.user_metadata.0.extend(other.user_metadata.0);
        self.rest.0.extend(other.rest.0);
        if let Some(status) = other.status {
            self.status.get_or_insert_default().0.extend(status.0);
        }
        if other.spec.is_some() && other.spec != self.spec {
            let mut spec = Fields::of(self.spec.as_deref());
            spec.0.extend(Fields::of(other.spec.as_deref()).0);
            self.spec = Some(spec.to_json().into());
        }
    }

    pub fn uid(&self) -> &'a str {
        self.metadata.text("uid")
    }

    pub fn resource_version(&self) -> u64 {
        self.metadata.text("resourceVersion").parse().unwrap_or(0)
    }
}
