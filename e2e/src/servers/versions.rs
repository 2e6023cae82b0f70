//! The table of pinned versions, `versions.json`.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::Context;
use serde::Deserialize;

#[derive(Deserialize)]
struct Table {
    /// Oldest first.
    kubernetes: Vec<Release>,
    tools: Vec<Package>,
}

#[derive(Deserialize)]
struct Release {
    version: String,
    packages: Vec<Package>,
}

/// One conda-forge archive.
#[derive(Deserialize)]
pub(super) struct Package {
    pub programs: Vec<String>,
    pub archive: String,
    pub sha256: String,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../versions.json")).expect("versions.json is malformed")
});

pub(super) fn tools() -> &'static [Package] {
    &TABLE.tools
}

/// A Kubernetes version in the table. It is written and parsed as `1.31`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version(usize);

impl Version {
    /// Every version, oldest first.
    pub fn all() -> Vec<Self> {
        (0..TABLE.kubernetes.len()).map(Self).collect()
    }

    /// The first in the table.
    pub fn oldest() -> Self {
        Self(0)
    }

    /// The last in the table.
    pub fn newest() -> Self {
        Self(TABLE.kubernetes.len() - 1)
    }

    /// The host's version in this run: `POD_SYNCER_E2E_HOST`, or the newest.
    pub fn host() -> Self {
        Self::from_env("POD_SYNCER_E2E_HOST")
    }

    /// The virtual cluster's version in this run: `POD_SYNCER_E2E_VIRTUAL`, or the newest.
    pub fn tenant() -> Self {
        Self::from_env("POD_SYNCER_E2E_VIRTUAL")
    }

    fn from_env(variable: &str) -> Self {
        match std::env::var(variable) {
            Ok(value) => value
                .parse()
                .unwrap_or_else(|error| panic!("{variable}: {error}")),
            Err(_) => Self::newest(),
        }
    }

    /// The pinned release, such as `1.31.4`.
    pub fn release(self) -> &'static str {
        &TABLE.kubernetes[self.0].version
    }

    /// 31, of 1.31.
    pub fn minor(self) -> u32 {
        let minor = self
            .release()
            .split('.')
            .nth(1)
            .and_then(|minor| minor.parse().ok());
        minor.expect("a version in versions.json is not 1.MINOR.PATCH")
    }

    pub(super) fn packages(self) -> &'static [Package] {
        &TABLE.kubernetes[self.0].packages
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor())
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Version {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let all = Self::all();
        let found = all
            .iter()
            .find(|each| each.to_string() == text || each.release() == text);
        found
            .copied()
            .with_context(|| format!("Kubernetes {text:?} is not pinned; choose one of {all:?}"))
    }
}
