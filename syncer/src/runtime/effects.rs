//! What a controller can ask the runtime to do, besides the writes of its plans.

use super::HistoryQuery;
use crate::{api::address::Address, plan::notice::Notice};

/// What a controller asks of the runtime. It is done once every controller has had its call.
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
    SearchHistory(Address, HistoryQuery),
}

impl Effects {
    /// Has this controller reconcile the key.
    pub fn enqueue(&mut self, key: Address) {
        self.0.push(Effect::Enqueue(key));
    }

    /// Tells whichever controller has this key that it needs work. The shared indexes use it, since
    /// they know no controller.
    pub fn invalidate(&mut self, key: Address) {
        self.0.push(Effect::Invalidate(key));
    }

    /// The key stands for another object now, so its retry state is void.
    pub fn reset(&mut self, key: Address) {
        self.0.push(Effect::Reset(key));
    }

    /// Tells the plans that wait for this address, as a change of its object would.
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

    /// A read has shown the object at this resource version, and the store must catch up with it.
    pub fn expect(&mut self, address: Address, resource_version: u64) {
        self.0.push(Effect::Expect(address, resource_version));
    }

    /// A read has shown that the object is no longer at this resource version.
    pub fn expect_change(&mut self, address: Address, seen: u64) {
        self.0.push(Effect::ExpectChange(address, seen));
    }

    /// Has the question answered for this key, through [`Signal::HistorySearched`](super::Signal::HistorySearched).
    pub fn search_history(&mut self, key: Address, question: HistoryQuery) {
        self.0.push(Effect::SearchHistory(key, question));
    }

    pub fn report(&mut self, report: Report) {
        self.0.push(Effect::Report(report));
    }
}

/// Something for the tenant to see about a virtual object.
pub(crate) struct Report {
    pub subject: Address,
    pub uid: Box<str>,
    pub notice: Notice,
    pub is_warning: bool,
}
