//! Where a write goes.

use std::{fmt, str::FromStr};

use crate::model::{
    error::{ParseError, unknown},
    version::Version,
};

/// How a file names the object itself, as opposed to one of its subresources.
pub(crate) const NO_SUBRESOURCE: &str = "none";
pub(crate) const STATUS: &str = "status";

/// The kind of object that a rule is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A `v1` Pod.
    Pod,
    /// A `v1` Node.
    Node,
    /// A `storage.k8s.io/v1` CSINode.
    CsiNode,
}

impl Kind {
    /// The name that Kubernetes and rule files use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Node => "Node",
            Self::CsiNode => "CSINode",
        }
    }

    /// Checks that rules for this kind may name the subresource. `none` is the object itself.
    pub fn subresource(self, name: &str) -> Result<&'static str, ParseError> {
        let known: &[&str] = match self {
            Self::Pod => &[NO_SUBRESOURCE, "status", "resize", "ephemeralcontainers"],
            Self::Node => &[NO_SUBRESOURCE, "status"],
            Self::CsiNode => &[NO_SUBRESOURCE],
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
            [Self::Pod, Self::Node, Self::CsiNode],
            Self::as_str,
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One of the two API servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    /// The cluster where pods run.
    Host,
    /// The tenant's cluster.
    Virtual,
}

impl Side {
    /// The name that rule files use.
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

/// A Pod Security Standard. Each includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum PodSecurity {
    /// Allows everything.
    Privileged,
    /// Prevents known privilege escalations.
    Baseline,
    /// Also demands a hardened pod.
    Restricted,
}

impl PodSecurity {
    /// The name that Kubernetes and rule files use.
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

/// What is written, and to which server. It decides which rules apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) kind: Kind,
    pub(crate) side: Side,
    pub(crate) subresource: &'static str,
    pub(crate) server: Option<Version>,
    pub(crate) pod_security: Option<PodSecurity>,
}

impl Target {
    /// A write to the object itself, on a server of unknown version.
    pub const fn new(kind: Kind, side: Side) -> Self {
        Self {
            kind,
            side,
            subresource: NO_SUBRESOURCE,
            server: None,
            pod_security: None,
        }
    }

    /// A write to a subresource, such as `status`.
    #[must_use]
    pub const fn subresource(mut self, name: &'static str) -> Self {
        self.subresource = name;
        self
    }

    /// The version of the server written to. Without it, no rule with a `server` range applies.
    #[must_use]
    pub const fn server(mut self, version: Version) -> Self {
        self.server = Some(version);
        self
    }

    /// The standard that is enforced. Without one, no rule with `podSecurity` applies.
    #[must_use]
    pub const fn pod_security(mut self, standard: Option<PodSecurity>) -> Self {
        self.pod_security = standard;
        self
    }
}
