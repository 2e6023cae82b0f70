//! Decisions about what pods mount: copies of ConfigMaps and Secrets, and tokens.

pub(crate) mod copies;
pub(crate) mod tokens;

use serde_json::{Value, json};

use crate::{
    address::{Address, Key, Resource},
    json::Json,
    marks::{self, Names},
};

/// A virtual ConfigMap or Secret that a pod refers to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Mount {
    pub resource: Resource,
    pub key: Key,
}

impl Mount {
    pub fn source(&self) -> Address {
        Address::tenant(self.resource, self.key.clone())
    }

    pub fn copy(&self, names: &Names) -> Address {
        Address::host(self.resource, &names.copy_name(&self.key))
    }
}

/// The start of a host object that stands for `source`.
fn marked(names: &Names, address: &Address, source: &Key) -> Value {
    let mut object = address.resource.named(address.key.name());
    object
        .at("metadata")
        .put("labels", json!({marks::OWNER: names.cluster}));
    object.annotate(marks::SOURCE, source.as_str());
    object
}
