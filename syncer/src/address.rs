//! How an object is found: its server, its kind and its key.

use std::{fmt, sync::Arc};

use patch_rules::Side;
use serde_json::Value;

use crate::json::Json;

/// `namespace/name` for the virtual cluster's namespaced objects. Only the name for cluster-wide
/// objects, and for the host's, which all share one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self([namespace, name].join("/").into())
    }

    pub fn named(name: &str) -> Self {
        Self(name.into())
    }

    /// The key of a namespaced virtual object.
    pub fn of(object: &Value) -> Self {
        Self::new(object.namespace(), object.name())
    }

    pub fn namespace(&self) -> &str {
        self.0
            .split_once('/')
            .map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::borrow::Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Resource {
    Pod,
    Node,
    CsiNode,
    ConfigMap,
    Secret,
    Service,
    ServiceAccount,
    Claim,
    Namespace,
    Event,
    Lease,
}

impl Resource {
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Pod => ("Pod", "pods"),
            Self::Node => ("Node", "nodes"),
            Self::CsiNode => ("CSINode", "csinodes"),
            Self::ConfigMap => ("ConfigMap", "configmaps"),
            Self::Secret => ("Secret", "secrets"),
            Self::Service => ("Service", "services"),
            Self::ServiceAccount => ("ServiceAccount", "serviceaccounts"),
            Self::Claim => ("PersistentVolumeClaim", "persistentvolumeclaims"),
            Self::Namespace => ("Namespace", "namespaces"),
            Self::Event => ("Event", "events"),
            Self::Lease => ("Lease", "leases"),
        }
    }

    pub fn kind(self) -> &'static str {
        self.names().0
    }

    pub fn plural(self) -> &'static str {
        self.names().1
    }

    pub fn api_version(self) -> &'static str {
        match self {
            Self::CsiNode => "storage.k8s.io/v1",
            Self::Lease => "coordination.k8s.io/v1",
            _ => "v1",
        }
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(self, Self::Node | Self::CsiNode | Self::Namespace)
    }

    /// The start of a new object of this kind.
    pub fn named(self, name: &str) -> Value {
        serde_json::json!({"apiVersion": self.api_version(), "kind": self.kind(), "metadata": {"name": name}})
    }
}

/// One object, whether or not it exists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address {
    pub side: Side,
    pub resource: Resource,
    pub key: Key,
}

impl Address {
    pub fn host(resource: Resource, name: &str) -> Self {
        Self {
            side: Side::Host,
            resource,
            key: Key::named(name),
        }
    }

    pub fn tenant(resource: Resource, key: Key) -> Self {
        Self {
            side: Side::Virtual,
            resource,
            key,
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.side, self.resource.kind(), self.key)
    }
}
