//! An object as a server sent it, split in one pass into pieces that borrow from the reply.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt,
    hash::{Hash, Hasher},
};

use patch_rules::Side;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::{RawValue, to_raw_value};

use super::{
    address::{Key, Resource},
    api::ServiceSpec,
};

/// A JSON object whose values are not parsed yet.
#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Fields<'a>(#[serde(borrow)] pub BTreeMap<&'a str, &'a RawValue>);

impl<'a> Fields<'a> {
    pub fn of(object: Option<&'a RawValue>) -> Self {
        let fields = object.and_then(|object| serde_json::from_str(object.get()).ok());
        fields.unwrap_or_default()
    }

    /// `None` if the field is missing, or is no `T`.
    pub fn get<T: Deserialize<'a>>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.json(name)?).ok()
    }

    pub fn json(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.get())
    }

    /// For names, UIDs and the like, which have no escapes.
    pub fn text(&self, name: &str) -> &'a str {
        self.get(name).unwrap_or_default()
    }

    pub fn inside(&self, name: &str) -> Self {
        Self::of(self.0.get(name).copied())
    }

    pub fn keep(&mut self, names: &[&str]) {
        self.0.retain(|name, _| names.contains(name));
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }
}

impl Hash for Fields<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        for (name, value) in &self.0 {
            (name, value.get()).hash(hasher);
        }
    }
}

/// It serialises without its [definition](super::definition), which is stored apart.
#[derive(Default, Serialize)]
pub(crate) struct Raw<'a> {
    /// Without the labels, annotations and owners, and without `managedFields`, which nothing reads.
    pub metadata: Fields<'a>,
    /// The labels, annotations and owners.
    #[serde(skip)]
    pub user_metadata: Fields<'a>,
    #[serde(skip)]
    pub spec: Option<Cow<'a, RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Fields<'a>>,
    #[serde(flatten)]
    pub rest: Fields<'a>,
}

impl<'a> Raw<'a> {
    pub fn key(&self, side: Side, resource: Resource) -> Key {
        if side == Side::Virtual && resource.is_namespaced() {
            Key::new(self.metadata.text("namespace"), self.name())
        } else {
            Key::named(self.name())
        }
    }

    pub fn name(&self) -> &'a str {
        self.metadata.text("name")
    }

    /// Drops all of the spec but these fields.
    pub fn keep_of_spec(&mut self, names: &[&str]) {
        let mut spec = Fields::of(self.spec.as_deref());
        spec.keep(names);
        self.spec = to_raw_value(&spec).ok().map(Cow::Owned);
    }

    /// Drops the metadata that the server sets, but for the UID and the resource version.
    pub fn keep_identity(&mut self) {
        self.metadata.keep(&["resourceVersion", "uid"]);
    }

    /// Drops all of a Service but its address and ports.
    pub fn keep_service_address(&mut self) {
        self.keep_of_spec(&[ServiceSpec::CLUSTER_IP.name(), ServiceSpec::PORTS.name()]);
        self.status = None;
        self.metadata.keep(&["name", "resourceVersion", "uid"]);
        self.user_metadata.keep(&[]);
    }

    pub fn uid(&self) -> &'a str {
        self.metadata.text("uid")
    }

    pub fn resource_version(&self) -> u64 {
        self.metadata.text("resourceVersion").parse().unwrap_or(0)
    }
}

// A derived `flatten` would parse the values that it passes on.
impl<'de: 'a, 'a> Deserialize<'de> for Raw<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Raw<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key()? {
            match name {
                "metadata" => self.metadata = map.next_value()?,
                "spec" => self.spec = map.next_value::<Option<_>>()?.map(Cow::Borrowed),
                "status" => self.status = map.next_value()?,
                // A list's items lack these too.
                "apiVersion" | "kind" => drop(map.next_value::<IgnoredAny>()?),
                _ => drop(self.rest.0.insert(name, map.next_value()?)),
            }
        }
        self.metadata.0.remove("managedFields");
        for name in ["annotations", "labels", "ownerReferences"] {
            self.user_metadata
                .0
                .extend(self.metadata.0.remove_entry(name));
        }
        Ok(self)
    }
}
