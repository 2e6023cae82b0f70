//! Patch rules.
