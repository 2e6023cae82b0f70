//! pod-syncer beside a real vcluster, as two processes. docs/contributing/vcluster.md has the command.

mod beside;
mod charts;
mod scene;
mod scheduler;
mod settings;
mod takeover;
