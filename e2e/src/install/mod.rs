//! The commands with which a user installs pod-syncer: Helm, and `pod-syncer migrate`.

pub mod helm;
mod migrate;

pub use migrate::Migration;
