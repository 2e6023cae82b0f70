//! This module converts JSON to an expression's values, and back.

use std::sync::LazyLock;

use serde_json::{Map, Number, Value};

use crate::model::{
    cel::value::{Level, Text, Val},
    cost::{Budget, STEPS_PER_MAP},
};

static EMPTY: LazyLock<Value> = LazyLock::new(|| Map::new().into());

pub(super) fn read<'a>(value: &'a Value, level: Level, budget: &Budget) -> Result<Val<'a>, String> {
    Ok(match value {
        Value::Null => Val::Null,
        Value::Bool(flag) => Val::Bool(*flag),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(number), _) => Val::Int(number),
            (_, Some(number)) => Val::Uint(number),
            _ => Val::Double(number.as_f64().unwrap_or(f64::NAN)),
        },
        Value::String(text) => Val::Text(Text::Borrowed(text)),
        Value::Array(items) => {
            budget.pay(items.len())?;
            let items = items.iter().map(|item| read(item, Level::Other, budget));
            Val::List(items.collect::<Result<_, _>>()?)
        }
        Value::Object(map) => Val::Fields(map, level),
    })
}

/// Returns the keys that read as empty maps when they are absent.
fn implied(level: Level) -> &'static [&'static str] {
    match level {
        Level::Object => &["metadata"],
        Level::Metadata => &["annotations", "labels"],
        Level::Other => &[],
    }
}

/// As in Kubernetes, a null field counts as absent.
fn stored<'a>(map: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    map.get(key).filter(|value| !value.is_null())
}

/// Returns a field of an object's map, with its level.
pub(super) fn field<'a>(
    map: &'a Map<String, Value>,
    level: Level,
    key: &str,
) -> Option<(&'a Value, Level)> {
    let value = stored(map, key).or_else(|| implied(level).contains(&key).then(|| &*EMPTY))?;
    let is_metadata = level == Level::Object && key == "metadata";
    Some((
        value,
        if is_metadata {
            Level::Metadata
        } else {
            Level::Other
        },
    ))
}

/// Returns the keys of an object's map in order, so that a value computed from them is the same each time.
pub(super) fn names<'a>(
    map: &'a Map<String, Value>,
    level: Level,
    budget: &Budget,
) -> Result<Vec<&'a str>, String> {
    budget.pay(map.len())?;
    let present = map.iter().filter(|(_, value)| !value.is_null());
    let absent = implied(level)
        .iter()
        .filter(|key| stored(map, key).is_none());
    let mut names: Vec<_> = present
        .map(|(key, _)| key.as_str())
        .chain(absent.copied())
        .collect();
    names.sort_unstable();
    Ok(names)
}

pub(super) fn write(value: &Val<'_>, budget: &Budget) -> Result<Value, String> {
    let unfit = |what: &str| format!("the result: JSON has no {what}");
    let entry = |key: &str, value: &Val<'_>| {
        budget.pay_for_text(key.len())?;
        Ok((key.to_owned(), write(value, budget)?))
    };
    budget.pay(if value.type_name() == "map" {
        STEPS_PER_MAP
    } else {
        1
    })?;
    match value {
        Val::Null | Val::Optional(None) => Ok(Value::Null),
        Val::Optional(Some(inner)) => write(inner, budget),
        Val::Bool(flag) => Ok((*flag).into()),
        Val::Int(number) => Ok((*number).into()),
        Val::Uint(number) => Ok((*number).into()),
        Val::Double(number) => Number::from_f64(*number)
            .map(Value::Number)
            .ok_or_else(|| unfit("infinity or NaN")),
        Val::Text(text) => {
            budget.pay_for_text(text.len())?;
            Ok((**text).into())
        }
        Val::List(items) => items.iter().map(|item| write(item, budget)).collect(),
        Val::Map(entries) => (entries.iter())
            .map(|(key, value)| match key {
                Val::Text(key) => entry(key, value),
                _ => Err(unfit("keys but text")),
            })
            .collect(),
        Val::Fields(map, level) => (names(map, *level, budget)?.into_iter())
            .filter_map(|key| Some((key, field(map, *level, key)?)))
            .map(|(key, (value, level))| entry(key, &read(value, level, budget)?))
            .collect(),
        Val::Quantity(_) | Val::Type(_) => Err(unfit(value.type_name())),
    }
}
