//! Tracks which pods refer to each ConfigMap and Secret, and whether its copy on the host is current.

mod index;
mod pods;

pub(crate) use self::index::{Content, Mounts, Unindexed, Use};
use super::pods::references::references_in;
use crate::{
    api::*,
    object::{Names, Object as Stored},
};

pub(crate) const KINDS: [Resource; 2] = [Resource::CONFIG_MAP, Resource::SECRET];

/// Returns the kind that rules name for one of [`KINDS`].
pub(crate) fn rule_kind(resource: Resource) -> patch_rules::Kind {
    match resource {
        Resource::SECRET => patch_rules::Kind::Secret,
        _ => patch_rules::Kind::ConfigMap,
    }
}

/// Identifies a virtual ConfigMap or Secret that a pod refers to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Mount {
    pub resource: Resource,
    pub key: Key,
}

impl Mount {
    pub fn of(source: &Address) -> Self {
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

    /// Says whether vcluster made the host pod, which therefore uses vcluster's copy instead of the syncer's.
    /// An ephemeral container that is added to such a pod still gets the syncer's copy.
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
