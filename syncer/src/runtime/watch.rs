//! Describes the watch of one kind, and what its store keeps of each object.

use super::{Context, Need};
use crate::{
    Permission, Planner,
    api::{Address, Key, Resource, Side},
    client::{Collection, field_selector},
    object::{Object, Raw, Strategy},
};

/// Describes the watch of one kind on one server. Every controller sees its changes and can read its store.
#[derive(Clone)]
pub(crate) struct Watch {
    pub side: Side,
    pub resource: Resource,
    /// The server sends only the objects that match this selector.
    pub selector: Option<Selector>,
    pub metadata_only: bool,
    /// The store needs only the [wanted](super::Effects::want) objects. This works only for a cluster-scoped
    /// kind without a selector.
    pub by_name: bool,
    /// All writes are held while an essential watch is broken. Other stores may go stale once listed.
    pub essential: bool,
    /// A server may lack the kind. The syncer then says that this flag has no effect, and goes on.
    pub optional_for: Option<&'static str>,
    /// If this is false, each object is only passed on, as a [`Change`](super::Change) that has no `old`.
    pub is_stored: bool,
    /// The objects may be stored [abridged](crate::object::abridged), since a tenant decides their size.
    pub may_abridge: bool,
    /// Decides which of a tenant's new objects are [left out](super::overflow) when memory runs short.
    pub need: Option<fn(&Context, &Object) -> Need>,
    pub strategy: Option<&'static Strategy>,
    /// The store keeps each field that any of these functions keeps. With none, it keeps whole objects.
    pub trims: Vec<Trim>,
    /// The first function that returns a key gives [`Object::source`]. The functions are called again only
    /// when the object's definition changes.
    pub sources: Vec<fn(&Planner, &Object) -> Option<Key>>,
}

/// Drops the fields that one reader of a store does not need, and returns false if it needs none.
type Trim = fn(&Planner, &mut Raw) -> bool;

#[derive(Clone, PartialEq)]
pub(crate) enum Selector {
    Label(&'static str, String),
    /// Selects the objects that lack this label.
    NoLabel(&'static str),
    /// Selects the objects whose label is missing, or has another value than this.
    OtherLabel(&'static str, &'static str),
    /// Selects by a field that is two levels deep, such as `metadata.name`.
    Field(&'static str, String),
    /// Holds any field selector. [`Self::matches`] cannot evaluate it, so a metadata watch must not use it.
    Fields(&'static str),
}

impl Watch {
    pub fn new(side: Side, resource: Resource) -> Self {
        Self {
            side,
            resource,
            selector: None,
            metadata_only: false,
            by_name: false,
            essential: false,
            optional_for: None,
            is_stored: true,
            may_abridge: side == Side::Virtual,
            need: None,
            strategy: None,
            trims: Vec::new(),
            sources: Vec::new(),
        }
    }

    pub fn of_metadata(side: Side, resource: Resource) -> Self {
        Self {
            metadata_only: true,
            ..Self::new(side, resource)
        }
    }

    pub(super) fn strategy(&self) -> &'static Strategy {
        self.strategy.unwrap_or(Strategy::PLAIN)
    }

    /// Returns what the store keeps of the object, or `None` if only its key is passed on.
    pub fn trim<'a>(&self, planner: &Planner, mut raw: Raw<'a>) -> Option<Raw<'a>> {
        let Some((last, others)) = self.trims.split_last() else {
            return Some(raw);
        };
        let mut kept = Vec::from_iter(others.iter().filter_map(|trim| {
            let mut copy = raw.clone();
            trim(planner, &mut copy).then_some(copy)
        }));
        let mut all = last(planner, &mut raw)
            .then_some(raw)
            .or_else(|| kept.pop())?;
        kept.into_iter().for_each(|other| all.add_fields_of(other));
        Some(all)
    }

    pub(super) fn address(&self, key: Key) -> Address {
        Address {
            side: self.side,
            resource: self.resource,
            key,
        }
    }

    pub(super) fn permission(&self) -> Permission {
        Permission::new(self.side, self.resource, &["list", "watch"])
    }

    pub(super) fn collection(&self) -> Collection<'static> {
        Collection {
            resource: self.resource,
            namespace: "",
            selector: self.selector.as_ref().map(Selector::as_parameter),
            metadata_only: self.metadata_only,
        }
    }
}

impl Selector {
    pub fn by_name(key: &Key) -> Self {
        Self::Field("metadata.name", key.name().into())
    }

    pub fn as_parameter(&self) -> (&'static str, String) {
        match self {
            Self::Label(key, value) => ("labelSelector", format!("{key}={value}")),
            Self::NoLabel(key) => ("labelSelector", format!("!{key}")),
            Self::OtherLabel(key, value) => ("labelSelector", format!("{key}!={value}")),
            Self::Field(path, value) => field_selector(path, value),
            Self::Fields(text) => ("fieldSelector", (*text).into()),
        }
    }

    /// Evaluates the selector locally, for a list that was made without it.
    pub(super) fn matches(&self, raw: &Raw) -> bool {
        match self {
            Self::Label(key, value) => raw.user_metadata.inside("labels").text(key) == value,
            Self::NoLabel(key) => !raw.user_metadata.inside("labels").has(key),
            Self::OtherLabel(key, value) => raw.user_metadata.inside("labels").text(key) != *value,
            Self::Field(path, value) => match path.split_once('.').unwrap_or_default() {
                ("metadata", field) => raw.metadata.text(field) == value,
                (part, field) => raw.rest.inside(part).text(field) == value,
            },
            Self::Fields(_) => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fields_value_adds_no_term() {
        let (_, selector) = Selector::Field("metadata.name", r"a\,b=c".into()).as_parameter();
        assert_eq!(selector, r"metadata.name=a\\\,b\=c");
    }
}
