//! Leaves a tenant's new objects out of a store while the syncer has no memory for them.
//!
//! Even an abridged object takes memory, and a tenant can create any number. An object that is left out is
//! treated as absent, until there is room at its next change or at a later list.

use std::time::Duration;

use patch_rules::Side;
use tracing::warn;

use super::{dispatcher::Dispatcher, watch::Watch};
use crate::{object::Object, plan::Notice};

/// A kind is listed again this often while some of its objects are left out.
pub(super) const RELIST_AFTER: Duration = Duration::from_secs(60);
/// Between two lists, at most this many left-out pods get an event.
const MOST_WARNED: usize = 20;

/// Says how much the syncer needs an object that is not stored yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Need {
    /// Something on the host depends on the object.
    Always,
    IfRoom,
    /// The object may have to wait, and its reason, timer and event then take more memory than it does. The
    /// number counts the waiting objects that are already stored.
    Pending(usize),
}

/// Counts the objects that one watch has left out since its last list began.
#[derive(Default)]
pub(super) struct Overflow {
    left_out: usize,
    /// Counts the waiting objects that the current list has admitted but not yet stored.
    pub listed: usize,
}

impl Overflow {
    /// Says whether the object may be stored, and warns if it may not.
    pub fn admits(&mut self, dispatcher: &mut Dispatcher, watch: &Watch, object: &Object) -> bool {
        let address = watch.address(object.key.clone());
        if watch.side == Side::Host || dispatcher.stores.kept(&address).is_some() {
            return true;
        }
        let budget = &dispatcher.stores.budget;
        let need = watch.need.map(|need| need(&dispatcher.context(), object));
        let has_room = match need.unwrap_or(Need::IfRoom) {
            Need::Always => true,
            Need::IfRoom => !budget.is_overrun(),
            Need::Pending(stored) => {
                let has_room = !budget.is_overrun() && stored + self.listed < budget.most_waiting();
                self.listed += usize::from(has_room);
                has_room
            }
        };
        if has_room {
            return true;
        }
        dispatcher.stores.of_address(&address).is_incomplete = true;
        self.left_out += 1;
        if self.left_out == 1 {
            let kind = watch.resource.label();
            warn!(
                kind,
                "no memory is left for more of the tenant's objects: raise --memory-limit"
            );
        }
        if self.left_out <= MOST_WARNED && watch.essential {
            let why = "This pod waits with others, since this cluster has more objects than the syncer has memory for. Delete those that are not needed, or ask the host's operator to raise its --memory-limit.";
            let notice = Notice::new(Notice::SYNC_FAILED, why.into());
            dispatcher.warn_of_unstored(address, object, notice);
        }
        false
    }

    pub fn has_left_out(&self) -> bool {
        self.left_out > 0
    }

    /// Says whether a list must pause until the host is listed, which shows what is [needed](Need).
    pub fn must_pause(&self, dispatcher: &Dispatcher, watch: &Watch) -> bool {
        let budget = &dispatcher.stores.budget;
        let is_full = budget.is_spent() || self.listed >= budget.most_waiting();
        (watch.side == Side::Virtual && watch.essential && is_full)
            && !dispatcher.stores.is_listed(Side::Host, watch.resource)
    }
}
