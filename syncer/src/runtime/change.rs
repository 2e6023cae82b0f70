//! Defines the changes and signals that the runtime passes to the controllers.

use std::sync::Arc;

use super::{HistoryResult, Report};
use crate::{
    api::{Address, Key, Resource, Side},
    object::Object,
};

/// Holds an object's states before and after a change. Both are `None` if the watch's `trims` reject it.
pub(crate) struct Change<'a> {
    pub address: &'a Address,
    pub old: Option<&'a Arc<Object>>,
    pub new: Option<&'a Arc<Object>>,
    /// Holds the object as its DELETED event showed it, which may be newer than `old`.
    pub last: Option<&'a Arc<Object>>,
}

impl Change<'_> {
    pub fn kind(&self) -> (Side, Resource) {
        (self.address.side, self.address.resource)
    }

    /// Says whether the object was created or deleted, or replaced by another of the same name.
    pub fn is_another_object(&self) -> bool {
        self.old.map(|old| &old.uid) != self.new.map(|new| &new.uid)
    }

    /// Says whether the stored object was deleted, even if another has taken its name.
    pub fn old_is_gone(&self) -> bool {
        self.old.is_some() && self.is_another_object()
    }

    /// Yields the distinct [`Object::source`]s of the old and the new state.
    pub fn sources(&self) -> impl Iterator<Item = &Key> {
        let [old, new] = [self.old, self.new.or(self.last)].map(|object| object?.source.as_ref());
        old.filter(|_| old != new).into_iter().chain(new)
    }

    /// Says whether the object's spec, labels, annotations or owners have changed.
    pub fn is_edit(&self) -> bool {
        let both = self.old.zip(self.new);
        both.is_some_and(|(old, new)| old.definition.digest != new.definition.digest)
    }
}

/// Announces something other than a change of an object. Most controllers handle one or two signals at most.
#[derive(Clone, Copy)]
pub(crate) enum Signal<'a> {
    /// A kind that is not stored is about to be listed. Any object that the list omits has been deleted.
    ListBegun(Side, Resource),
    /// A kind has been listed, and each difference has been passed on as a [`Change`].
    Listed(Side, Resource),
    /// The rules or a server's version have changed.
    SettingsChanged,
    /// This process is about to make its first write.
    Started,
    /// Some controller's plan [needs](crate::plan::Plan::needs) this key.
    Needed(&'a Address),
    /// A shared index has changed in a way that [affects](super::Effects::invalidate) this key.
    Invalidated(&'a Address),
    /// Some controller, or the runtime, has something to tell the tenant.
    Reported(&'a Report),
    /// The [search](super::Effects::search_history) that this controller asked for has ended.
    HistorySearched(&'a Address, &'a HistoryResult),
}
