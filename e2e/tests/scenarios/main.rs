//! What pod-syncer promises, held against real API servers.
//!
//! The scenarios are one program, so that they can share servers. Each module is a guarantee or a
//! topic.

mod harness;
