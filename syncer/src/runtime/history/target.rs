//! Defines a history query, its result, and the progress of the search for it.

use std::sync::Arc;

use crate::{
    api::{Address, Key},
    object::{Object, Raw, Strategy},
};

/// Asks for the last state of an object that a live read has shown to be gone.
pub(crate) struct HistoryQuery {
    pub address: Address,
    /// Distinguishes the object from others that have had the same name.
    pub is_match: Box<dyn Fn(&Object) -> bool + Send + Sync>,
    /// Holds the newest state of the object that is already known.
    pub known: Option<Arc<Object>>,
    /// Nothing up to this resource version needs to be searched.
    pub since: u64,
    /// The result repeats this number, so that the controller can match it to its query.
    pub ticket: u64,
}

pub(crate) struct HistoryResult {
    pub ticket: u64,
    /// Holds a terminal state of the object, or else its last state. It is `None` if no state was found.
    pub last: Option<Arc<Object>>,
    /// The server was at this resource version when the search began.
    pub searched_to: u64,
}

pub(super) struct SearchTarget {
    pub query: HistoryQuery,
    strategy: &'static Strategy,
    /// A watch has shown the object's removal.
    pub is_removed: bool,
    /// The object was seen terminating before it reached a terminal phase.
    was_stopped: bool,
}

impl SearchTarget {
    pub fn new(query: HistoryQuery, strategy: &'static Strategy) -> Self {
        let was_stopped = query.known.as_deref().is_some_and(is_stopping);
        Self {
            query,
            strategy,
            is_removed: false,
            was_stopped,
        }
    }

    pub fn name(&self) -> &Key {
        &self.query.address.key
    }

    /// Records a state of an object with the right name, and returns whether it is the queried object. `keep`
    /// trims the state to fit the memory budget.
    pub fn see(&mut self, raw: &Raw, keep: impl FnOnce(Object) -> Arc<Object>) -> bool {
        let known = (self.query.known.as_deref()).filter(|known| *known.uid == *raw.uid());
        let earlier = known.filter(|it| it.resource_version < raw.resource_version());
        let object = Object::new(self.name().clone(), raw, self.strategy, earlier);
        if known.is_none() && !(self.query.is_match)(&object) {
            return false;
        }
        // The earliest terminal state shows best whether the object finished before its deletion.
        let is_better = match known.is_none() || earlier.is_some() {
            true => known.is_none() || self.revision_to_check().is_none(),
            false => self.revision_to_check().is_some() && object.has_ended,
        };
        self.was_stopped &= known.is_some();
        self.was_stopped |= is_stopping(&object);
        if is_better {
            self.query.known = Some(keep(object));
        }
        true
    }

    /// Says whether the object was removed or is in a terminal phase, so that no later state matters.
    pub fn is_final(&self) -> bool {
        let known = self.query.known.as_ref();
        self.is_removed || known.is_some_and(|known| known.has_ended)
    }

    /// Returns the revision before the known state if that state is both terminal and terminating, and it is
    /// not yet known which of the two happened first.
    pub fn revision_to_check(&self) -> Option<u64> {
        let known = self.query.known.as_ref()?;
        let is_ambiguous = known.has_ended
            && known.is_terminating
            && !known.ended_before_deletion
            && !self.was_stopped;
        is_ambiguous.then(|| known.resource_version.saturating_sub(1))
    }
}

fn is_stopping(object: &Object) -> bool {
    object.is_terminating && !object.has_ended
}
