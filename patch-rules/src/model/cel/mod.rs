//! This module compiles CEL as a Kubernetes API server does for an admission policy.
//!
//! The `cel` crate only parses the text. Its interpreter has no budget and no type checker, and
//! many of its results differ from Kubernetes', so types, values and functions are defined here.
//! The scenario `rules::same_as_kubernetes` compares them with a real server.

mod calls;
mod compile;
pub(crate) mod convert;
mod program;
pub(crate) mod quantity;
mod regex;
mod syntax;
pub(crate) mod tree;
pub(crate) mod types;
pub(crate) mod value;
