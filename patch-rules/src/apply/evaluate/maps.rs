//! This module looks up a key in a map or a position in a list.

use crate::{
    apply::evaluate::json,
    model::{
        cel::value::{Text, Val, no_overload},
        cost::{BYTES_PER_STEP, Budget},
        error::quote,
    },
};

pub(super) fn pay_for_key(key: &Val<'_>, budget: &Budget) -> Result<(), &'static str> {
    match key {
        Val::Text(text) => budget.pay(text.len() / BYTES_PER_STEP),
        _ => Ok(()),
    }
}

/// Returns a map's keys in order.
pub(super) fn keys<'a>(map: &Val<'a>, budget: &Budget) -> Result<Vec<Val<'a>>, String> {
    match map {
        Val::Map(entries) => {
            budget.pay(entries.len())?;
            Ok(entries.iter().map(|(key, _)| key.clone()).collect())
        }
        Val::Fields(map, level) => {
            let names = json::names(map, *level, budget)?.into_iter();
            Ok(names.map(|name| Val::Text(Text::Borrowed(name))).collect())
        }
        other => Err(format!(
            "expected a list or a map, not a value of the type {}",
            other.type_name()
        )),
    }
}

/// Returns a map's value. A number also finds an `int` or a `uint` that is equal to it.
pub(super) fn get<'a>(
    map: &Val<'a>,
    key: &Val<'_>,
    budget: &Budget,
) -> Result<Option<Val<'a>>, String> {
    pay_for_key(key, budget)?;
    match (map, key) {
        (Val::Fields(map, level), Val::Text(key)) => {
            let found = json::field(map, *level, key);
            found
                .map(|(value, level)| json::read(value, level, budget))
                .transpose()
        }
        (Val::Map(entries), _) => {
            budget.pay(entries.len() / 16)?;
            let is_equal = |other: &Val<'_>| {
                matches!(other, Val::Int(_) | Val::Uint(_)) && other.as_whole() == key.as_whole()
            };
            let same = entries.iter().find(|(other, _)| other.is_same_key(key));
            let found = same.or_else(|| entries.iter().find(|(other, _)| is_equal(other)));
            Ok(found.map(|(_, value)| value.clone()))
        }
        _ => Ok(None),
    }
}

/// Returns `value[key]`. Only a list and a map have anything, and a list takes only a whole number.
pub(super) fn index<'a>(
    value: &Val<'a>,
    key: &Val<'a>,
    budget: &Budget,
) -> Result<Option<Val<'a>>, String> {
    let unfit = || no_overload("[]", &[value.clone(), key.clone()]);
    match value {
        _ if !key.is_scalar() => Err(unfit()),
        Val::List(items) => {
            let position = key
                .as_whole()
                .and_then(|it| i64::try_from(it).ok())
                .ok_or_else(unfit)?;
            Ok(usize::try_from(position)
                .ok()
                .and_then(|at| items.get(at))
                .cloned())
        }
        _ => get(value, key, budget),
    }
}

/// Returns whether [`index`] finds something, without the cost of converting an object's list.
pub(super) fn has<'a>(value: &Val<'a>, key: &Val<'a>, budget: &Budget) -> Result<bool, String> {
    match (value, key) {
        (Val::Fields(map, level), Val::Text(name)) => {
            pay_for_key(key, budget)?;
            Ok(json::field(map, *level, name).is_some())
        }
        (Val::List(_), _) => Ok(index(value, key, budget)?.is_some()),
        _ => Ok(get(value, key, budget)?.is_some()),
    }
}

/// Words the failure when [`index`] finds nothing.
pub(super) fn missing(value: &Val<'_>, key: &Val<'_>) -> String {
    match (value, key) {
        (Val::List(_), _) => "an index is outside its list".into(),
        (_, Val::Text(key)) => format!("no such key: {}", quote(key)),
        _ => format!("no such key of the type {}", key.type_name()),
    }
}
