//! Defines what a controller can ask the runtime to do, besides the writes of its plans.

use super::HistoryQuery;
use crate::{api::Address, plan::Notice};

/// Collects a controller's requests to the runtime, which carries them out after calling all controllers.
#[derive(Default)]
pub(crate) struct Effects(pub(super) Vec<Effect>);

pub(super) enum Effect {
    Enqueue(Address),
    Invalidate(Address),
    Reset(Address),
    Wake(Address),
    Evict(Address),
    Want(Address, bool),
    Expect(Address, u64),
    ExpectChange(Address, u64),
    Report(Report),
    CountRuleWarning(String),
    SearchHistory(Address, HistoryQuery),
}

impl Effects {
    /// Queues the key for this controller.
    pub fn enqueue(&mut self, key: Address) {
        self.0.push(Effect::Enqueue(key));
    }

    /// Tells whichever controller has this key that it needs work. The shared indexes use it, since
    /// they know no controller.
    pub fn invalidate(&mut self, key: Address) {
        self.0.push(Effect::Invalidate(key));
    }

    /// Drops the key's retry state, because the key now stands for another object.
    pub fn reset(&mut self, key: Address) {
        self.0.push(Effect::Reset(key));
    }

    /// Wakes the plans that wait for this address, as a change of its object would.
    pub fn wake(&mut self, address: Address) {
        self.0.push(Effect::Wake(address));
    }

    /// Drops an object from its store. Use it only for a kind that no other controller reads.
    pub fn evict(&mut self, address: Address) {
        self.0.push(Effect::Evict(address));
    }

    /// Says whether the store of a watch [by name](super::Watch::by_name) must hold this object. A key that
    /// has it as a target is reconciled only once it has been listed.
    pub fn want(&mut self, address: Address, is_wanted: bool) {
        self.0.push(Effect::Want(address, is_wanted));
    }

    /// Records that a read showed the object at this resource version, so the store must catch up.
    pub fn expect(&mut self, address: Address, resource_version: u64) {
        self.0.push(Effect::Expect(address, resource_version));
    }

    /// Records that a read showed the object to have changed since the resource version `seen`.
    pub fn expect_change(&mut self, address: Address, seen: u64) {
        self.0.push(Effect::ExpectChange(address, seen));
    }

    /// Starts a search, which ends in [`Signal::HistorySearched`](super::Signal::HistorySearched).
    pub fn search_history(&mut self, key: Address, query: HistoryQuery) {
        self.0.push(Effect::SearchHistory(key, query));
    }

    pub fn count_rule_warning(&mut self, rule: &str) {
        self.0.push(Effect::CountRuleWarning(rule.into()));
    }

    pub fn report(&mut self, report: Report) {
        self.0.push(Effect::Report(report));
    }
}

/// Holds a notice for the tenant about a virtual object.
#[derive(Clone)]
pub(crate) struct Report {
    pub subject: Address,
    pub uid: Box<str>,
    pub notice: Notice,
    pub is_warning: bool,
}
