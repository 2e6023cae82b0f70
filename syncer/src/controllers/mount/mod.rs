//! Copies to the host the ConfigMaps and Secrets that pods refer to.

mod controller;
pub(crate) mod copies;
mod index;

use serde_json::Value;

pub(crate) use self::{controller::MountController, index::MountView};
use crate::object::{
    address::{Address, Key, Resource},
    api::*,
    marks::{
        Names, {self},
    },
};

/// A virtual ConfigMap or Secret that a pod refers to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Mount {
    pub resource: Resource,
    pub key: Key,
}

impl Mount {
    fn of(source: &Address) -> Self {
        Self {
            resource: source.resource,
            key: source.key.clone(),
        }
    }

    pub fn source(&self) -> Address {
        Address::in_virtual(self.resource, self.key.clone())
    }

    pub fn copy(&self, names: &Names) -> Address {
        Address::on_host(self.resource, &names.copy_name(&self.key))
    }
}

/// The start of a host object that stands for `source`.
pub(crate) fn marked(names: &Names, address: &Address, source: &Key) -> Value {
    let mut object = AnyObject::from_json(address.resource.named(address.key.name()));
    (object.metadata_mut().labels_mut()).insert(marks::OWNER, names.cluster.as_str());
    object.annotate(marks::SOURCE, source.as_str());
    object.into_json()
}
