//! An object is identified by its server, its kind and its key.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    ptr,
    sync::Arc,
};

use patch_rules::Side;
use serde_json::Value;

use super::json::Json;

/// A key is `namespace/name` for a namespaced virtual object. It is only the name for a cluster-scoped
/// object, and for the host's objects, which all share one namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self([namespace, name].join("/").into())
    }

    pub fn named(name: &str) -> Self {
        Self(name.into())
    }

    /// Returns the key of a namespaced virtual object.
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

impl AsRef<str> for Key {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Identifies a kind of object. A controller can declare a kind in its own folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resource(pub &'static ApiResource);

impl Hash for Resource {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.label().hash(state);
    }
}

impl Ord for Resource {
    /// Compares pointers first, since a lookup by address compares a kind with itself many times.
    fn cmp(&self, other: &Self) -> Ordering {
        match ptr::eq(self.0, other.0) {
            true => Ordering::Equal,
            false => self.0.cmp(other.0),
        }
    }
}

impl PartialOrd for Resource {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ApiResource {
    kind: &'static str,
    plural: &'static str,
    label: &'static str,
    api_version: &'static str,
    namespaced: bool,
}

impl ApiResource {
    pub const fn namespaced(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            kind,
            plural,
            label: plural,
            api_version,
            namespaced: true,
        }
    }

    pub const fn cluster_wide(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            namespaced: false,
            ..Self::namespaced(api_version, kind, plural)
        }
    }

    /// Sets another label, so that the resource can have a second, separate watch.
    pub const fn labelled(self, label: &'static str) -> Self {
        Self { label, ..self }
    }
}

/// Declares each [`Resource`] on one line, by its API version, kind and plural.
macro_rules! resources {
    ($($visibility:vis $name:ident = $scope:ident $names:tt;)*) => {
        $($visibility const $name: Resource = Resource(&ApiResource::$scope $names);)*
    };
}
pub(crate) use resources;

impl Resource {
    resources! {
        pub POD = namespaced("v1", "Pod", "pods");
        pub NODE = cluster_wide("v1", "Node", "nodes");
        pub CSI_NODE = cluster_wide("storage.k8s.io/v1", "CSINode", "csinodes");
        pub CONFIG_MAP = namespaced("v1", "ConfigMap", "configmaps");
        pub SECRET = namespaced("v1", "Secret", "secrets");
        pub SERVICE = namespaced("v1", "Service", "services");
        pub ENDPOINT_SLICE = namespaced("discovery.k8s.io/v1", "EndpointSlice", "endpointslices");
        pub SERVICE_ACCOUNT = namespaced("v1", "ServiceAccount", "serviceaccounts");
        pub CLAIM = namespaced("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
        pub NAMESPACE = cluster_wide("v1", "Namespace", "namespaces");
        pub EVENT = namespaced("v1", "Event", "events");
        pub PRIORITY_CLASS = cluster_wide("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses");
        pub LEASE = namespaced("coordination.k8s.io/v1", "Lease", "leases");
        pub RESOURCE_CLAIM = namespaced("resource.k8s.io/v1", "ResourceClaim", "resourceclaims");
        pub DEVICE_CLASS = cluster_wide("resource.k8s.io/v1", "DeviceClass", "deviceclasses");
    }

    pub fn kind(self) -> &'static str {
        self.0.kind
    }

    pub fn plural(self) -> &'static str {
        self.0.plural
    }

    /// Returns the name of this resource's watch in metrics and health checks.
    pub fn label(self) -> &'static str {
        self.0.label
    }

    pub fn api_version(self) -> &'static str {
        self.0.api_version
    }

    pub fn is_namespaced(self) -> bool {
        self.0.namespaced
    }

    /// Returns a new object of this kind that has only a name.
    pub fn named(self, name: &str) -> Value {
        serde_json::json!({"apiVersion": self.api_version(), "kind": self.kind(), "metadata": {"name": name}})
    }
}

/// Identifies one object, whether or not the object exists.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Address {
    pub side: Side,
    pub resource: Resource,
    pub key: Key,
}

impl Address {
    pub fn on_host(resource: Resource, name: &str) -> Self {
        Self {
            side: Side::Host,
            resource,
            key: Key::named(name),
        }
    }

    pub fn in_virtual(resource: Resource, key: Key) -> Self {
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

pub(crate) fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}
