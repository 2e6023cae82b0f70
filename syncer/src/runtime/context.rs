//! What a controller can read when it is called.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Owner,
    retry::{Retries, RetryState},
    store::Stores,
};
use crate::{
    Planner, api::address::Address, client::ServerClock, object::stored::Object,
    plan::notice::Notice,
};

/// This and the [indexes](crate::cluster::Indexes) are all that controllers share.
pub(crate) struct Context<'a> {
    pub planner: &'a Planner,
    pub stores: &'a Stores,
    pub term: Term,
    pub owner: &'a Owner,
    pub(super) clock: &'a ServerClock,
    pub(super) retries: &'a Retries,
}

impl Context<'_> {
    /// By the virtual server's clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// What to keep of an object that may have to outlast its server's copy.
    pub fn last_state(&self, object: &Object) -> Arc<Object> {
        object.last_state(&self.stores.budget, &self.planner.options.host_annotation)
    }

    /// Whether the last try at some write for this key has failed.
    pub fn is_failing(&self, key: &Address) -> bool {
        self.retries.of_key(key).any(RetryState::is_failing)
    }

    /// What keeps this key from making progress, once that is worth telling the tenant.
    pub fn problem(&self, key: &Address) -> Option<&Notice> {
        self.retries.of_key(key).find_map(RetryState::problem)
    }
}

/// The time for which this process has been the one that writes.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub began: Instant,
    /// The same by the virtual server's clock, and never earlier than the truth.
    pub began_at: Timestamp,
    /// Until then, a create that an earlier leader sent may still be stored.
    pub late_writes_until: Option<Instant>,
}
