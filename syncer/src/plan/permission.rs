//! Describes the RBAC permissions that a syncer needs.

use std::{collections::BTreeMap, fmt};

use crate::api::{Resource, Side};

/// Holds some verbs on one resource, as a rule of an RBAC role grants them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    side: Side,
    resource: Resource,
    subresource: Option<&'static str>,
    namespace: Option<String>,
    name: Option<String>,
    verbs: Vec<&'static str>,
}

impl Permission {
    /// On the host, a permission on a namespaced resource covers only the syncer's namespace.
    pub(crate) fn new(side: Side, resource: Resource, verbs: &[&'static str]) -> Self {
        Self {
            side,
            resource,
            subresource: None,
            namespace: None,
            name: None,
            verbs: verbs.into(),
        }
    }

    pub(crate) fn on_subresource(mut self, subresource: &'static str) -> Self {
        self.subresource = Some(subresource);
        self
    }

    pub(crate) fn in_namespace(mut self, namespace: &str) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    pub(crate) fn for_name(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Scopes the host's permissions to its namespace, and joins permissions that differ only in verbs.
    pub(crate) fn merge(mut all: Vec<Self>, host_namespace: &str) -> Vec<Self> {
        const ORDER: [&str; 7] = [
            "get", "list", "watch", "create", "update", "patch", "delete",
        ];
        // Two watches of one resource have a `Resource` each, and need the same permission.
        let mut resources = BTreeMap::new();
        for permission in &mut all {
            let it = permission.resource;
            let path = (it.api_version(), it.plural(), it.is_namespaced());
            permission.resource = *resources.entry(path).or_insert(it);
            if permission.side == Side::Host && permission.resource.is_namespaced() {
                permission.namespace = Some(host_namespace.into());
            }
        }
        all.sort();
        all.dedup_by(|next, kept| {
            let verbs = std::mem::replace(&mut next.verbs, kept.verbs.clone());
            let same = next == kept;
            if same {
                kept.verbs.extend(&verbs);
            }
            next.verbs = verbs;
            same
        });
        for Self { verbs, .. } in &mut all {
            verbs.sort_by_key(|verb| ORDER.iter().position(|known| known == verb));
            verbs.dedup();
        }
        all
    }

    /// Returns the server that must grant the permission.
    pub fn side(&self) -> Side {
        self.side
    }

    /// Returns the resource's API group, which is empty for the core group.
    pub fn api_group(&self) -> &str {
        let group = self.resource.api_version().split_once('/');
        group.map_or("", |(group, _)| group)
    }

    /// Returns the resource, such as `pods`.
    pub fn resource(&self) -> &str {
        self.resource.plural()
    }

    /// Returns the subresource, such as `status`.
    pub fn subresource(&self) -> Option<&str> {
        self.subresource
    }

    /// Returns the verbs, such as `list` and `watch`.
    pub fn verbs(&self) -> &[&str] {
        &self.verbs
    }

    /// Returns the one namespace where the permission is needed, or `None` for the whole cluster.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// Returns the one object for which the permission is needed, or `None` for all objects.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Formats all but the verbs, as in `leases.coordination.k8s.io pod-syncer-shop in tenant-shop`.
    pub fn target(&self) -> String {
        let mut text = self.resource().to_owned();
        let group = Some(self.api_group()).filter(|group| !group.is_empty());
        for (separator, part) in [("/", self.subresource), (".", group), (" ", self.name())] {
            text.extend(part.into_iter().flat_map(|part| [separator, part]));
        }
        match &self.namespace {
            Some(namespace) => format!("{text} in {namespace}"),
            None => format!("{text} cluster-wide"),
        }
    }
}

/// A permission prints as `get, update leases.coordination.k8s.io pod-syncer-shop in tenant-shop`.
impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verbs.join(", "), self.target())
    }
}
