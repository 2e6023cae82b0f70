//! What a controller asks to have watched.

use patch_rules::Side;

use super::{Context, Need};
use crate::{
    Permission, Planner,
    client::Collection,
    object::{
        address::{Address, Key, Resource},
        raw::Raw,
        stored::Object,
    },
};

/// One kind of object on one server. Each has one owner, and every controller sees its changes.
#[derive(Clone)]
pub(crate) struct Watch {
    pub side: Side,
    pub resource: Resource,
    /// Has the server leave out what is not ours.
    pub selector: Option<Selector>,
    pub metadata_only: bool,
    /// Its store need hold only the objects that are [wanted](super::Effects::want). It is for a kind
    /// that is in no namespace, and takes no selector.
    pub by_name: bool,
    /// All writes are held while it is broken. Any other store may go stale once it has been listed.
    pub essential: bool,
    /// Otherwise each object is only passed on, as a [`Change`](super::Change) that has no `old`.
    pub is_stored: bool,
    /// Its objects may be stored [abridged](crate::object::abridged), since a tenant decides their size.
    pub may_abridge: bool,
    /// Decides which of a tenant's new objects are [left out](super::overflow) when memory runs short.
    pub need: fn(&Context, &Object) -> Need,
    /// Drops what no plan reads. If it returns false, only the object's key is passed on.
    pub trim: fn(&Planner, &mut Raw) -> bool,
    /// Gives [`Object::source`]. It is asked again only when the object's definition changes.
    pub source: fn(&Planner, &Object) -> Option<Key>,
}

#[derive(Clone)]
pub(crate) enum Selector {
    Label(&'static str, String),
    /// The objects that lack this label.
    NoLabel(&'static str),
    /// A field of `metadata` or of another object at the top level, such as `metadata.name`.
    Field(&'static str, String),
    /// Any field selector. It is not for a watch of metadata, which may have to judge for itself.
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
            is_stored: true,
            may_abridge: side == Side::Virtual,
            need: |_, _| Need::WhileThereIsRoom,
            trim: |_, _| true,
            source: |_, _| None,
        }
    }

    /// One whose server sends only the objects' metadata.
    pub fn of_metadata(side: Side, resource: Resource) -> Self {
        Self {
            metadata_only: true,
            ..Self::new(side, resource)
        }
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
            Self::Field(path, value) => {
                let value = value
                    .replace('\\', r"\\")
                    .replace(',', r"\,")
                    .replace('=', r"\=");
                ("fieldSelector", format!("{path}={value}"))
            }
            Self::Fields(text) => ("fieldSelector", (*text).into()),
        }
    }

    /// What the server would decide.
    pub(super) fn matches(&self, raw: &Raw) -> bool {
        match self {
            Self::Label(key, value) => raw.user_metadata.inside("labels").text(key) == value,
            Self::NoLabel(key) => !raw.user_metadata.inside("labels").has(key),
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
