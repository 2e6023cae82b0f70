//! This module defines the values that an expression computes with.

use std::{cmp::Ordering, ops::Deref, sync::Arc};

use serde_json::{Map, Value};

use crate::model::cel::quantity::Quantity;

/// Cloning a value copies nothing, since its parts are borrowed or shared.
#[derive(Clone, Debug)]
pub(crate) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Text(Text<'a>),
    List(Arc<[Val<'a>]>),
    /// This is a map that the expression built. Its entries are in the order of their keys.
    Map(Arc<[(Val<'a>, Val<'a>)]>),
    /// This is a map in a Kubernetes object. It is converted only as far as it is read.
    Fields(&'a Map<String, Value>, Level),
    Optional(Option<Arc<Val<'a>>>),
    Quantity(Arc<Quantity>),
    Type(&'static str),
}

#[derive(Clone, Debug)]
pub(crate) enum Text<'a> {
    Borrowed(&'a str),
    Shared(Arc<str>),
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Shared(text) => text,
        }
    }
}

/// A level says where a map is in its object. It matters because an API server omits empty labels
/// and annotations, which expressions still expect to find.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Level {
    Object,
    Metadata,
    Other,
}

impl Val<'_> {
    pub fn text(text: &str) -> Self {
        Self::Text(Text::Shared(text.into()))
    }

    pub fn optional(value: Option<Self>) -> Self {
        Self::Optional(value.map(Arc::new))
    }

    /// Builds a map. A later entry replaces an earlier one with the same key, or with no value deletes it.
    pub fn map(written: Vec<(Self, Option<Self>)>) -> Self {
        let mut entries: Vec<(Self, Self)> = Vec::new();
        for (key, value) in written {
            let place = entries.partition_point(|(other, _)| {
                match other.type_name().cmp(key.type_name()) {
                    Ordering::Equal => other.order(&key) == Some(Ordering::Less),
                    by_type => by_type.is_lt(),
                }
            });
            if entries
                .get(place)
                .is_some_and(|(other, _)| other.is_same_key(&key))
            {
                entries.remove(place);
            }
            if let Some(value) = value {
                entries.insert(place, (key, value));
            }
        }
        Self::Map(entries.into())
    }

    /// Two lists or two maps are never the same key, since Kubernetes compares their addresses.
    pub fn is_same_key(&self, other: &Val<'_>) -> bool {
        match (self, other) {
            (Self::Null, Val::Null) | (Self::Optional(None), Val::Optional(None)) => true,
            (Self::Type(left), Val::Type(right)) => left == right,
            _ => {
                self.type_name() == other.type_name() && self.order(other) == Some(Ordering::Equal)
            }
        }
    }

    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null_type",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Uint(_) => "uint",
            Self::Double(_) => "double",
            Self::Text(_) => "string",
            Self::List(_) => "list",
            Self::Map(_) | Self::Fields(..) => "map",
            Self::Optional(_) => "optional",
            Self::Quantity(_) => "quantity",
            Self::Type(_) => "type",
        }
    }

    /// Returns whether the value can be the key of a field access.
    pub fn is_scalar(&self) -> bool {
        matches!(
            self,
            Self::Bool(_) | Self::Int(_) | Self::Uint(_) | Self::Double(_) | Self::Text(_)
        )
    }

    /// Orders two scalars. A whole number that meets a double is rounded to a double first, as in
    /// Kubernetes. There is no order for NaN, or between types other than numbers.
    pub fn order(&self, other: &Val<'_>) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(left), Val::Bool(right)) => Some(left.cmp(right)),
            (Self::Text(left), Val::Text(right)) => Some(str::cmp(left, right)),
            (Self::Double(_), _) | (_, Val::Double(_)) => {
                self.as_double()?.partial_cmp(&other.as_double()?)
            }
            _ => Some(self.as_whole()?.cmp(&other.as_whole()?)),
        }
    }

    pub fn as_double(&self) -> Option<f64> {
        match *self {
            Self::Int(number) => Some(number as f64),
            Self::Uint(number) => Some(number as f64),
            Self::Double(number) => Some(number),
            _ => None,
        }
    }

    /// Returns a number of any type, if it has no fraction and fits an `int` or a `uint`.
    pub fn as_whole(&self) -> Option<i128> {
        match *self {
            Self::Int(number) => Some(number.into()),
            Self::Uint(number) => Some(number.into()),
            Self::Double(number) => {
                let fits = number > i64::MIN as f64 && number < u64::MAX as f64;
                (fits && number.fract() == 0.0).then_some(number as i128)
            }
            _ => None,
        }
    }
}

/// Words the failure of a call whose arguments have the wrong types. It shows no value, since one
/// may be large or confidential.
pub(crate) fn no_overload(name: &str, arguments: &[Val<'_>]) -> String {
    let types: Vec<_> = arguments.iter().map(Val::type_name).collect();
    no_overload_for(name, &types.join(", "))
}

pub(super) fn no_overload_for(name: &str, types: &str) -> String {
    let name = spelling(name);
    format!("no matching overload for '{name}' applied to ({types})")
}

/// Returns a function's name as people write it. The parser calls the operator `+`, for one, `_+_`.
pub(super) fn spelling(name: &str) -> String {
    name.replace(['_', '@'], "")
}
