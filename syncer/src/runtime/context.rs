//! Defines what a controller can read when it is called.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Owner,
    retry::{Retries, RetryState},
    store::Stores,
};
use crate::{
    Planner,
    api::{Address, Resource, Side},
    client::ServerClock,
    object::Object,
    plan::Notice,
};

/// Controllers share only this context and the [indexes](crate::cluster::Indexes).
pub(crate) struct Context<'a> {
    pub planner: &'a Planner,
    pub stores: &'a Stores,
    pub term: Term,
    pub owner: &'a Owner,
    pub(super) clock: &'a ServerClock,
    pub(super) retries: &'a Retries,
}

impl<'a> Context<'a> {
    /// Returns the same stores under other settings, for plans that are only shown.
    pub fn with_planner(&self, planner: &'a Planner) -> Self {
        Self { planner, ..*self }
    }

    pub fn find(&self, address: &Address) -> Option<&'a Arc<Object>> {
        self.stores.find(address)
    }

    /// Looks up an object of the virtual cluster in its store.
    pub fn in_virtual(&self, resource: Resource, key: impl AsRef<str>) -> Option<&'a Arc<Object>> {
        self.stores.get(Side::Virtual, resource, key.as_ref())
    }

    /// Looks up an object of the host in its store.
    pub fn on_host(&self, resource: Resource, name: impl AsRef<str>) -> Option<&'a Arc<Object>> {
        self.stores.get(Side::Host, resource, name.as_ref())
    }

    /// Returns the time on the virtual server's clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Returns a copy of the object to keep after its deletion, trimmed to fit the memory budget.
    pub fn last_state(&self, object: &Object) -> Arc<Object> {
        object.last_state(&self.stores.budget, &self.planner.options.host_annotation)
    }

    /// Says whether the last attempt at some write for this key has failed, or is paused.
    pub fn is_failing(&self, key: &Address) -> bool {
        self.retries.of_key(key).any(RetryState::is_failing)
    }

    /// Returns what blocks this key, once that is worth telling the tenant.
    pub fn problem(&self, key: &Address) -> Option<&Notice> {
        self.retries.of_key(key).find_map(RetryState::problem)
    }

    /// Yields the [problem](Self::problem) of every key, once for each controller that has one.
    pub fn problems(&self) -> impl Iterator<Item = (&'a Address, &'a Notice)> {
        (self.retries.all()).filter_map(|(item, state)| Some((&item.key, state.problem()?)))
    }
}

/// Describes this process's current term as the leader.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub began: Instant,
    /// The term began at this time on the virtual server's clock, or slightly before it.
    pub began_at: Timestamp,
    /// Until this time, a create that an earlier leader sent may still be stored.
    pub late_writes_until: Option<Instant>,
}
