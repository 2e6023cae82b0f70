//! This module defines server versions, and ranges of them.

use std::{fmt, str::FromStr};

use crate::model::error::{ParseError, quote};

/// This is an API server's version. Parsing drops a leading `v` and a vendor's suffix.
///
/// ```
/// # use patch_rules::Version;
/// assert_eq!("v1.32.3-eks-1".parse(), Ok(Version::new(1, 32, 3)));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    major: u32,
    minor: u32,
    patch: u32,
}

impl Version {
    /// Creates the version `major.minor.patch`.
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self {
            major,
            minor,
            patch,
        }
    }

    /// Returns the first and last version that the text covers. For example, `1.30` covers every
    /// `1.30.x`.
    fn span(text: &str) -> Option<(Self, Self)> {
        let numbers = text.strip_prefix('v').unwrap_or(text).split('.');
        let numbers: Vec<u32> = numbers.map(|n| n.parse().ok()).collect::<Option<_>>()?;
        match numbers[..] {
            [major, minor] => Some((
                Self::new(major, minor, 0),
                Self::new(major, minor, u32::MAX),
            )),
            [major, minor, patch] => Some((
                Self::new(major, minor, patch),
                Self::new(major, minor, patch),
            )),
            _ => None,
        }
    }
}

impl FromStr for Version {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let numbers = text.split(['-', '+']).next().unwrap_or(text);
        Self::span(numbers).map(|(first, _)| first).ok_or_else(|| {
            ParseError(format!(
                "{} is not a version such as 1.32 or v1.32.3",
                quote(text)
            ))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

/// A range holds the versions from `from` up to, but not including, `before`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range {
    from: Version,
    before: Version,
}

impl Range {
    pub fn contains(self, version: Version) -> bool {
        (self.from..self.before).contains(&version)
    }
}

impl FromStr for Range {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let malformed = || {
            ParseError(format!(
                "{} is not a range such as \"1.30\", \">=1.32\" or \">=1.30, <1.33\"",
                quote(text)
            ))
        };
        let (lowest, highest) = (Version::new(0, 0, 0), Version::new(u32::MAX, 0, 0));
        let mut range = Self {
            from: lowest,
            before: highest,
        };
        let mut rest = text.trim();
        loop {
            let operand = rest.trim_start_matches(['<', '>', '=']);
            let operator = &rest[..rest.len() - operand.len()];
            let operand = operand.trim_start();
            let (version, tail) = operand.split_once([' ', ',']).unwrap_or((operand, ""));
            let (first, last) = Version::span(version).ok_or_else(malformed)?;
            let next = match last.patch.checked_add(1) {
                Some(patch) => Version { patch, ..last },
                None => Version::new(last.major, last.minor.saturating_add(1), 0),
            };
            let (from, before) = match operator {
                "" | "=" => (first, next),
                ">=" => (first, highest),
                ">" => (next, highest),
                "<=" => (lowest, next),
                "<" => (lowest, first),
                _ => return Err(malformed()),
            };
            range.from = range.from.max(from);
            range.before = range.before.min(before);
            rest = tail.trim_start_matches([' ', ',']);
            if rest.is_empty() {
                break;
            }
        }
        if range.from >= range.before {
            return Err(ParseError(format!(
                "no version is in {}: all of its parts must hold at once",
                quote(text)
            )));
        }
        Ok(range)
    }
}
