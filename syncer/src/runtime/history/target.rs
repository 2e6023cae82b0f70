//! One question to the history, and how far its answer has got.

use std::sync::Arc;

use crate::{
    api::address::{Address, Key},
    object::{raw::Raw, stored::Object, strategy::Strategy},
};

/// Asks for the last state of an object that a live read has shown to be gone.
pub(crate) struct HistoryQuery {
    pub address: Address,
    /// Tells the object from others that have had its name.
    pub is_match: Box<dyn Fn(&Object) -> bool + Send + Sync>,
    /// The newest state of it that is known already.
    pub known: Option<Arc<Object>>,
    /// Nothing up to this resource version needs to be searched.
    pub since: u64,
    /// Comes back with the answer.
    pub ticket: u64,
}

pub(crate) struct HistoryResult {
    pub ticket: u64,
    /// A state in which the object had ended, or else its last. `None` if there is no trace of it.
    pub last: Option<Arc<Object>>,
    /// The server's resource version when the search began.
    pub searched_to: u64,
}

pub(super) struct SearchTarget {
    pub question: HistoryQuery,
    strategy: &'static Strategy,
    /// A watch has shown the object's removal.
    pub is_removed: bool,
    /// It has been seen terminating before it had ended.
    was_stopped: bool,
}

impl SearchTarget {
    pub fn new(question: HistoryQuery, strategy: &'static Strategy) -> Self {
        let was_stopped = question.known.as_deref().is_some_and(is_stopping);
        Self {
            question,
            strategy,
            is_removed: false,
            was_stopped,
        }
    }

    pub fn name(&self) -> &Key {
        &self.question.address.key
    }

    /// Takes note of an object that has the name. Returns whether it is the one that is sought.
    /// `keep` gives what there is room for of it.
    pub fn see(&mut self, raw: &Raw, keep: impl FnOnce(Object) -> Arc<Object>) -> bool {
        let known = (self.question.known.as_deref()).filter(|known| *known.uid == *raw.uid());
        let earlier = known.filter(|it| it.resource_version < raw.resource_version());
        let object = Object::new(self.name().clone(), raw, self.strategy, earlier);
        if known.is_none() && !(self.question.is_match)(&object) {
            return false;
        }
        // Of the states in which it had ended, the earliest tells best what came first.
        let is_better = match known.is_none() || earlier.is_some() {
            true => known.is_none() || self.doubt().is_none(),
            false => self.doubt().is_some() && object.has_ended,
        };
        self.was_stopped &= known.is_some();
        self.was_stopped |= is_stopping(&object);
        if is_better {
            self.question.known = Some(keep(object));
        }
        true
    }

    /// A terminal phase never changes, so no later state could say more.
    pub fn is_final(&self) -> bool {
        let known = self.question.known.as_ref();
        self.is_removed || known.is_some_and(|known| known.has_ended)
    }

    /// A state that is both terminal and terminating does not say which came first. This is then the
    /// revision of the state before it.
    pub fn doubt(&self) -> Option<u64> {
        let known = self.question.known.as_ref()?;
        let is_in_doubt = known.has_ended
            && known.is_terminating
            && !known.ended_before_deletion
            && !self.was_stopped;
        is_in_doubt.then(|| known.resource_version.saturating_sub(1))
    }
}

fn is_stopping(object: &Object) -> bool {
    object.is_terminating && !object.has_ended
}
