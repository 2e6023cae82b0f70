//! This module describes where a write goes.

use std::{fmt, str::FromStr};

use crate::model::{
    error::{ParseError, unknown},
    version::Version,
};

/// A rule file uses this name for the object itself, as opposed to one of its subresources.
pub(crate) const NO_SUBRESOURCE: &str = "none";
pub(crate) const STATUS: &str = "status";

/// A rule is about objects of one of these kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// The object is a `v1` Pod.
    Pod,
    /// The object is a `v1` Node.
    Node,
    /// The object is a `storage.k8s.io/v1` CSINode.
    CsiNode,
    /// The object is the copy of a `v1` ConfigMap.
    ConfigMap,
    /// The object is the copy of a `v1` Secret.
    Secret,
    /// The object is the host claim of a `v1` PersistentVolumeClaim.
    PersistentVolumeClaim,
    /// The object is the copy of a `v1` Service.
    Service,
    /// The object is the copy of a `discovery.k8s.io/v1` EndpointSlice.
    EndpointSlice,
    /// The object is the copy of a `networking.k8s.io/v1` NetworkPolicy.
    NetworkPolicy,
    /// The object is the copy of a `policy/v1` PodDisruptionBudget.
    PodDisruptionBudget,
    /// The object is the copy of a `resource.k8s.io/v1` ResourceClaim.
    ResourceClaim,
}

impl Kind {
    /// Returns the name that Kubernetes and rule files use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Node => "Node",
            Self::CsiNode => "CSINode",
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
            Self::PersistentVolumeClaim => "PersistentVolumeClaim",
            Self::Service => "Service",
            Self::EndpointSlice => "EndpointSlice",
            Self::NetworkPolicy => "NetworkPolicy",
            Self::PodDisruptionBudget => "PodDisruptionBudget",
            Self::ResourceClaim => "ResourceClaim",
        }
    }

    /// Returns whether rules for this kind are applied with [`shape_copy`](crate::Rules::shape_copy).
    pub fn is_copied(self) -> bool {
        matches!(self, Self::ConfigMap | Self::Secret)
    }

    /// Returns whether rules for this kind act only on writes to the host.
    pub(crate) fn is_host_only(self) -> bool {
        !matches!(self, Self::Pod | Self::Node | Self::CsiNode)
    }

    /// Checks that rules for this kind may name the subresource. `none` is the object itself.
    pub fn subresource(self, name: &str) -> Result<&'static str, ParseError> {
        let known: &[&str] = match self {
            Self::Pod => &[NO_SUBRESOURCE, "status", "resize", "ephemeralcontainers"],
            Self::Node => &[NO_SUBRESOURCE, "status"],
            _ => &[NO_SUBRESOURCE],
        };
        let found = known.iter().copied().find(|known| *known == name);
        found.ok_or_else(|| ParseError(unknown(&format!("{self} subresource"), name, known)))
    }
}

impl FromStr for Kind {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        named(
            "kind",
            text,
            [
                Self::Pod,
                Self::Node,
                Self::CsiNode,
                Self::ConfigMap,
                Self::Secret,
                Self::PersistentVolumeClaim,
                Self::Service,
                Self::EndpointSlice,
                Self::NetworkPolicy,
                Self::PodDisruptionBudget,
                Self::ResourceClaim,
            ],
            Self::as_str,
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A side is one of the two API servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    /// The host is the cluster where pods run.
    Host,
    /// The virtual cluster is the one that the tenant uses.
    Virtual,
}

impl Side {
    /// Returns the name that rule files use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Virtual => "virtual",
        }
    }
}

impl FromStr for Side {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        named("side", text, [Self::Host, Self::Virtual], Self::as_str)
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// These are the Pod Security Standards. Each includes the checks of the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum PodSecurity {
    /// This standard allows everything.
    Privileged,
    /// This standard prevents known privilege escalations.
    Baseline,
    /// This standard also demands a hardened pod.
    Restricted,
}

impl PodSecurity {
    /// Returns the name that Kubernetes and rule files use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }
}

impl FromStr for PodSecurity {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        named(
            "Pod Security Standard",
            text,
            [Self::Privileged, Self::Baseline, Self::Restricted],
            Self::as_str,
        )
    }
}

impl fmt::Display for PodSecurity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

fn named<T: Copy, const N: usize>(
    what: &str,
    text: &str,
    all: [T; N],
    name: fn(T) -> &'static str,
) -> Result<T, ParseError> {
    let found = all.into_iter().find(|known| name(*known) == text);
    found.ok_or_else(|| ParseError(unknown(what, text, &all.map(name))))
}

/// A target says what is written, and to which server. It decides which rules apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) kind: Kind,
    pub(crate) side: Side,
    pub(crate) subresource: &'static str,
    pub(crate) server: Option<Version>,
    pub(crate) pod_security: Option<PodSecurity>,
    pub(crate) pod_security_warn: Option<PodSecurity>,
}

impl Target {
    /// Creates a target for a write to the object itself, on a server of unknown version.
    pub const fn new(kind: Kind, side: Side) -> Self {
        Self {
            kind,
            side,
            subresource: NO_SUBRESOURCE,
            server: None,
            pod_security: None,
            pod_security_warn: None,
        }
    }

    /// Directs the write to a subresource, such as `status`.
    #[must_use]
    pub const fn subresource(mut self, name: &'static str) -> Self {
        self.subresource = name;
        self
    }

    /// Sets the version of the server that is written to. Without it, no rule with a `server` range
    /// applies.
    #[must_use]
    pub const fn server(mut self, version: Version) -> Self {
        self.server = Some(version);
        self
    }

    /// Sets the standard that is enforced. Without one, no rule with `podSecurity` applies.
    #[must_use]
    pub const fn pod_security(mut self, standard: Option<PodSecurity>) -> Self {
        self.pod_security = standard;
        self
    }

    /// Sets a standard that only warns. It has an effect only if it is stricter than the enforced one.
    #[must_use]
    pub const fn pod_security_warn(mut self, standard: Option<PodSecurity>) -> Self {
        self.pod_security_warn = standard;
        self
    }

    /// Returns the target as it would be if the standard that only warns were enforced.
    pub(crate) fn enforcing_all(self) -> Self {
        self.pod_security(self.pod_security.max(self.pod_security_warn))
    }
}
