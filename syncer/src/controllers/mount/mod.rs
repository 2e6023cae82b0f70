//! Copies to the host the ConfigMaps and Secrets that pods refer to.

mod controller;
pub(crate) mod copies;
mod index;
mod pods;
pub(crate) mod tampering;

use serde_json::Value;

pub(crate) use self::{
    controller::MountController,
    index::{MountView, Unindexed},
};
use super::pod::translate::references_in;
use crate::object::{
    address::{Address, Key, Resource},
    api::*,
    marks::{
        Names, {self},
    },
    stored::Object as Stored,
};

const KINDS: [Resource; 2] = [Resource::CONFIG_MAP, Resource::SECRET];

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

    /// Whether the host pod is one that vcluster made, and so names vcluster's copy in place of ours.
    /// A debug container that is added to such a pod gets ours all the same.
    fn is_left_to_vcluster(&self, names: &Names, pod: &Stored, host_pod: &Stored) -> bool {
        let names_copy = |name: String| host_pod.definition.spec_contains(&format!("\"{name}\""));
        let is_debugged = || {
            let mut pod = pod.with_spec_fields(&[PodSpec::EPHEMERAL_CONTAINERS.name()]);
            let debuggers = Pod::of_mut(&mut pod).take(Pod::SPEC).into_json();
            references_in(&self.key, debuggers).contains(&(self.resource, self.key.clone()))
        };
        !pod.is_abridged
            && !names_copy(names.copy_name(&self.key))
            && names_copy(names.host_name(&self.key))
            && !is_debugged()
    }
}

/// The start of a host object that stands for `source`.
pub(crate) fn marked(names: &Names, address: &Address, source: &Key) -> Value {
    let mut object = AnyObject::from_json(address.resource.named(address.key.name()));
    (object.metadata_mut().labels_mut()).insert(marks::OWNER, names.cluster.as_str());
    object.annotate(marks::SOURCE, source.as_str());
    object.into_json()
}
