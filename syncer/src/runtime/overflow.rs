//! Leaves a tenant's new objects out of a store while it has more than the syncer can keep track of.
//!
//! Even an abridged object takes memory, and a tenant can store any number. What is left out is as if it
//! did not exist, until one of its changes or a later list finds room for it.

use std::time::Duration;

use patch_rules::Side;
use tracing::warn;

use super::{dispatcher::Dispatcher, watch::Watch};
use crate::{object::stored::Object, plan::notice::Notice};

/// How often a kind is listed again while some of it is left out.
pub(super) const RELIST_AFTER: Duration = Duration::from_secs(60);
/// How many of the pods that are left out get an event, from one list to the next.
const MOST_TOLD: usize = 20;

/// How much the syncer needs an object that its store does not have yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Need {
    /// Something on the host depends on it.
    Always,
    WhileThereIsRoom,
    /// It may have to wait, and a reason, a timer and an event then take more memory than the object does.
    /// The store has this many others of the sort.
    OneOfTheWaiting(usize),
}

/// What one watch has left out since it last began a list.
#[derive(Default)]
pub(super) struct Overflow {
    left_out: usize,
    /// The waiting objects of a list that is under way, which are not in the store yet.
    pub listed: usize,
}

impl Overflow {
    /// Whether the object goes into its store.
    pub fn admits(&mut self, dispatcher: &mut Dispatcher, watch: &Watch, object: &Object) -> bool {
        let address = watch.address(object.key.clone());
        if watch.side == Side::Host || dispatcher.stores.kept(&address).is_some() {
            return true;
        }
        let budget = &dispatcher.stores.budget;
        let need = watch.need.map(|need| need(&dispatcher.context(), object));
        let has_room = match need.unwrap_or(Need::WhileThereIsRoom) {
            Need::Always => true,
            Need::WhileThereIsRoom => !budget.is_overrun(),
            Need::OneOfTheWaiting(stored) => {
                let has_room = !budget.is_overrun() && stored + self.listed < budget.most_waiting();
                self.listed += usize::from(has_room);
                has_room
            }
        };
        if has_room {
            return true;
        }
        dispatcher.stores.of_address(&address).lacks_some = true;
        self.left_out += 1;
        if self.left_out == 1 {
            let kind = watch.resource.label();
            warn!(
                kind,
                "no memory is left for more of the tenant's objects: raise --memory-limit"
            );
        }
        if self.left_out <= MOST_TOLD && watch.essential {
            let why = "This pod waits with others, since this cluster has more objects than the syncer has memory for. Delete those that are not needed, or ask the host's operator to raise its --memory-limit.";
            let notice = Notice::new(Notice::SYNC_FAILED, why.into());
            dispatcher.warn_of_unstored(address, object, notice);
        }
        false
    }

    pub fn has_left_out(&self) -> bool {
        self.left_out > 0
    }

    /// Whether a list must pause until the host has been listed, which tells what is [needed](Need).
    pub fn must_pause(&self, dispatcher: &Dispatcher, watch: &Watch) -> bool {
        let budget = &dispatcher.stores.budget;
        let is_full = budget.is_spent() || self.listed >= budget.most_waiting();
        (watch.side == Side::Virtual && watch.essential && is_full)
            && !dispatcher.stores.is_listed(Side::Host, watch.resource)
    }
}
