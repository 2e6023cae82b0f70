//! Shows the host's events, and the syncer's own, in the virtual cluster.

pub(crate) mod mirror;
