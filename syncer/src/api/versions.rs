//! Declares the versions of Kubernetes that the tests cover.

use std::fmt;

use patch_rules::Version;

/// This release is tested on these minor versions of Kubernetes.
pub const TESTED_VERSIONS: TestedVersions = TestedVersions {
    oldest: 29,
    newest: 34,
};

/// Holds a range of minor versions of Kubernetes, which prints as `1.29 to 1.34`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TestedVersions {
    oldest: u32,
    newest: u32,
}

impl TestedVersions {
    /// Returns the first release of the oldest minor version.
    pub fn oldest(self) -> Version {
        Version::new(1, self.oldest, 0)
    }

    /// Returns the first release of the newest minor version.
    pub fn newest(self) -> Version {
        Version::new(1, self.newest, 0)
    }

    /// Says whether `version` is a release of a minor version in the range.
    pub fn contains(self, version: Version) -> bool {
        (self.oldest()..Version::new(1, self.newest + 1, 0)).contains(&version)
    }
}

impl fmt::Display for TestedVersions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{} to 1.{}", self.oldest, self.newest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_patch_of_the_newest_minor_is_inside() {
        let range = TestedVersions {
            oldest: 3,
            newest: 5,
        };
        let versions =
            [(2, 9), (3, 0), (5, 99), (6, 0)].map(|(minor, patch)| Version::new(1, minor, patch));
        assert_eq!(
            versions.map(|it| range.contains(it)),
            [false, true, true, false]
        );
    }
}
