//! The kinds, the fields and the marks that `go-back` reads.

use std::{collections::BTreeMap, fmt};

use patch_rules::Side;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const CONTROLLED_BY: &str = "vcluster.loft.sh/controlled-by";
pub const MANAGED_BY: &str = "vcluster.loft.sh/managed-by";
pub const OBJECT_NAME: &str = "vcluster.loft.sh/object-name";
pub const OBJECT_NAMESPACE: &str = "vcluster.loft.sh/object-namespace";
pub const OBJECT_UID: &str = "vcluster.loft.sh/object-uid";
pub const ADOPTED_AT: &str = "pod-syncer/adopted-at";
pub const LINKS: &str = "pod-syncer/links";
pub const OWNER: &str = "pod-syncer/owner";
pub const RENEW_AT: &str = "pod-syncer/renew-at";
pub const SENT: &str = "pod-syncer/sent";
pub const STAND_IN: &str = "pod-syncer/stand-in";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Kind {
    #[default]
    Pod,
    ConfigMap,
    Secret,
    Service,
    Namespace,
    Node,
    #[serde(rename = "CSINode")]
    CsiNode,
    Lease,
    EndpointSlice,
    PodDisruptionBudget,
    ReplicaSet,
    Job,
}

impl Kind {
    /// Returns the path of the objects in a namespace, or of all objects if `namespace` is empty.
    pub fn path(self, namespace: &str) -> String {
        let (group, resource) = self.group_and_resource();
        match namespace {
            "" => format!("/{group}/{resource}"),
            _ => format!("/{group}/namespaces/{namespace}/{resource}"),
        }
    }

    fn group_and_resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Pod => ("api/v1", "pods"),
            Self::ConfigMap => ("api/v1", "configmaps"),
            Self::Secret => ("api/v1", "secrets"),
            Self::Service => ("api/v1", "services"),
            Self::Namespace => ("api/v1", "namespaces"),
            Self::Node => ("api/v1", "nodes"),
            Self::CsiNode => ("apis/storage.k8s.io/v1", "csinodes"),
            Self::Lease => ("apis/coordination.k8s.io/v1", "leases"),
            Self::EndpointSlice => ("apis/discovery.k8s.io/v1", "endpointslices"),
            Self::PodDisruptionBudget => ("apis/policy/v1", "poddisruptionbudgets"),
            Self::ReplicaSet => ("apis/apps/v1", "replicasets"),
            Self::Job => ("apis/batch/v1", "jobs"),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.group_and_resource().1)
    }
}

/// This is an object of any kind. It can hold tokens, so it has no `Debug`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Object {
    /// The items of a list do not name their kind, so the reader sets this.
    #[serde(skip)]
    pub kind: Kind,
    pub metadata: Metadata,
    pub spec: Value,
    pub status: Value,
    pub data: BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Value,
    pub deletion_timestamp: Value,
}

impl Object {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    pub fn is_terminating(&self) -> bool {
        !self.metadata.deletion_timestamp.is_null()
    }

    /// Returns whether this pod will never run a container again.
    pub fn is_finished(&self) -> bool {
        matches!(self.status["phase"].as_str(), Some("Succeeded" | "Failed"))
    }

    pub fn address(&self, side: Side) -> Address {
        Address {
            side: side.as_str(),
            kind: self.kind,
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone(),
            uid: self.metadata.uid.clone(),
        }
    }
}

/// This identifies one object in one of the two clusters.
#[derive(Debug, Serialize)]
pub struct Address {
    #[serde(rename = "cluster")]
    pub side: &'static str,
    pub kind: Kind,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
    #[serde(skip)]
    pub uid: String,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.side, self.kind, self.name)
    }
}

/// Returns the items of a JSON list, or none if the value is no list.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
