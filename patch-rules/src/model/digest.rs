//! This module defines the hash by which two processes tell that they have the same rules.

use std::fmt;

/// The hash is FNV-1a, since the standard library's hash may change between Rust releases.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Digest(pub u64);

impl Default for Digest {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl Digest {
    pub fn with(self, bytes: &[u8]) -> Self {
        let mix = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3);
        Self(bytes.iter().fold(self.0, mix))
    }

    pub fn with_each(self, parts: &[Self]) -> Self {
        (parts.iter()).fold(self, |digest, part| digest.with(&part.0.to_be_bytes()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:012x}", (self.0 ^ (self.0 >> 48)) & 0xffff_ffff_ffff)
    }
}
