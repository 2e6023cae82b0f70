//! Servers on loopback that a test puts before or behind an API server, to make requests fail.

pub(crate) mod listener;
pub mod proxy;
pub mod relay;
mod webhook;

pub use webhook::{Admission, Verdict, Webhook};
