//! pod-syncer beside a real vcluster, by the steps in docs/install.md, which has the command.

mod beside;
mod scene;
mod takeover;
