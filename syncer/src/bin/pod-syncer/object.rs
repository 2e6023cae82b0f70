//! The kinds, the fields and the marks that `go-back`, `doctor` and `status` read.

use std::{collections::BTreeMap, fmt};

use jiff::{SignedDuration, Timestamp};
use patch_rules::Side;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const CONTROLLED_BY: &str = "vcluster.loft.sh/controlled-by";
pub const MANAGED_BY: &str = "vcluster.loft.sh/managed-by";
pub const OBJECT_NAME: &str = "vcluster.loft.sh/object-name";
pub const OBJECT_NAMESPACE: &str = "vcluster.loft.sh/object-namespace";
pub const OBJECT_UID: &str = "vcluster.loft.sh/object-uid";
pub const ADOPTED_AT: &str = "pod-syncer/adopted-at";
pub const AUTHORITY: &str = "pod-syncer/authority";
pub const HOST_CLAIM: &str = "pod-syncer/host-claim";
pub const LINKS: &str = "pod-syncer/links";
pub const OWNER: &str = "pod-syncer/owner";
pub const RENEW_AT: &str = "pod-syncer/renew-at";
pub const SENT: &str = "pod-syncer/sent";
pub const STAND_IN: &str = "pod-syncer/stand-in";
pub const SUMMARY: &str = "pod-syncer/summary";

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
    NetworkPolicy,
    Ingress,
    #[serde(rename = "PersistentVolumeClaim")]
    Claim,
    StorageClass,
    ResourceClaim,
    DeviceClass,
    MutatingWebhookConfiguration,
    ReplicaSet,
    Job,
    Deployment,
    StatefulSet,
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
            Self::NetworkPolicy => ("apis/networking.k8s.io/v1", "networkpolicies"),
            Self::Ingress => ("apis/networking.k8s.io/v1", "ingresses"),
            Self::StorageClass => ("apis/storage.k8s.io/v1", "storageclasses"),
            Self::Claim => ("api/v1", "persistentvolumeclaims"),
            Self::MutatingWebhookConfiguration => (
                "apis/admissionregistration.k8s.io/v1",
                "mutatingwebhookconfigurations",
            ),
            Self::ResourceClaim => ("apis/resource.k8s.io/v1", "resourceclaims"),
            Self::DeviceClass => ("apis/resource.k8s.io/v1", "deviceclasses"),
            Self::ReplicaSet => ("apis/apps/v1", "replicasets"),
            Self::Deployment => ("apis/apps/v1", "deployments"),
            Self::StatefulSet => ("apis/apps/v1", "statefulsets"),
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
    pub resource_version: String,
    pub finalizers: Vec<String>,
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

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    /// Returns the flags of this pod's container that runs the syncer of that virtual cluster, if one does.
    pub fn syncer_flags(&self, name: &str, host_namespace: &str) -> Option<SyncerFlags<'_>> {
        SyncerFlags::in_spec(&self.spec).find(|it| it.tenant() == Some((name, host_namespace)))
    }

    /// Returns when this Lease runs out, if it has a holder.
    pub fn held_until(&self) -> Option<Timestamp> {
        let spec = &self.spec;
        (spec["holderIdentity"].as_str()).filter(|holder| !holder.is_empty())?;
        let renewed: Timestamp = spec["renewTime"].as_str()?.parse().ok()?;
        let duration = SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64()?);
        renewed.checked_add(duration).ok()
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

/// This is a container, which may give the syncer its flags as arguments or as variables.
pub struct SyncerFlags<'a>(&'a Value);

impl<'a> SyncerFlags<'a> {
    /// Returns the flags of each container in a pod's spec.
    pub fn in_spec(spec: &'a Value) -> impl Iterator<Item = Self> {
        items(&spec["containers"]).iter().map(Self)
    }

    /// Returns the virtual cluster's name and its host namespace, if the container is given both.
    pub fn tenant(&self) -> Option<(&str, &str)> {
        self.get("name").zip(self.get("host-namespace"))
    }

    fn get(&self, flag: &str) -> Option<&str> {
        let words = ["command", "args"]
            .into_iter()
            .flat_map(|list| items(&self.0[list]));
        let mut words = words.filter_map(Value::as_str);
        let (long, prefix) = (format!("--{flag}"), format!("--{flag}="));
        match words.find(|word| *word == long || word.starts_with(&prefix)) {
            Some(word) => word.strip_prefix(&prefix).or(words.next()).or(Some("")),
            None => {
                let variable = format!("POD_SYNCER_{}", flag.to_uppercase().replace('-', "_"));
                (items(&self.0["env"])
                    .iter()
                    .find(|it| it["name"] == *variable))?["value"]
                    .as_str()
            }
        }
    }

    pub fn is_on(&self, flag: &str) -> bool {
        self.get(flag).is_some_and(|value| value != "false")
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
