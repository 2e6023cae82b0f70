//! This module runs a call whose arguments are known. It has the functions for lists, optionals
//! and quantities.

use std::cmp::Ordering;

use crate::{
    apply::evaluate::{maps, operators, text},
    model::{
        cel::{
            convert::{CONVERSIONS, TOO_LARGE, convert},
            quantity::{Quantity, Unfit},
            types::Type,
            value::{Val, no_overload},
        },
        cost::Budget,
        error::quote,
    },
};

/// `only` has the argument types that the call was compiled for, if it has no choice of them.
pub(super) fn call<'a>(
    name: &str,
    only: Option<&[Type]>,
    arguments: &[Val<'a>],
    budget: &Budget,
) -> Result<Val<'a>, String> {
    let unfit = || no_overload(name, arguments);
    if let [left, right] = arguments
        && name.starts_with(['_', '@'])
    {
        return operators::binary(name, left, right, budget);
    }
    if only.is_some_and(|types| {
        types
            .iter()
            .zip(arguments)
            .any(|(it, value)| !it.admits(value))
    }) {
        return Err(unfit());
    }
    for argument in arguments {
        if let Val::Text(text) = argument {
            budget.pay_for_text(text.len())?;
        }
    }
    Ok(match (name, arguments) {
        ("!_", [Val::Bool(flag)]) => Val::Bool(!flag),
        ("-_", [Val::Int(number)]) => Val::Int(number.checked_neg().ok_or(TOO_LARGE)?),
        ("-_", [Val::Double(number)]) => Val::Double(-number),
        (_, [value]) if CONVERSIONS.contains(&name) => convert(name, value)?,

        ("size", [Val::List(items)]) => Val::Int(items.len() as i64),
        ("size", [map @ (Val::Map(_) | Val::Fields(..))]) => {
            Val::Int(maps::keys(map, budget)?.len() as i64)
        }
        ("sum", [Val::List(items)]) => sum(items, only, budget)?,
        ("min", [Val::List(items)]) => extreme(name, items, Ordering::Greater, budget)?,
        ("max", [Val::List(items)]) => extreme(name, items, Ordering::Less, budget)?,
        ("indexOf", [Val::List(items), wanted]) => {
            position(items.iter().enumerate(), wanted, budget)?
        }
        ("lastIndexOf", [Val::List(items), wanted]) => {
            position(items.iter().enumerate().rev(), wanted, budget)?
        }
        ("join", [Val::List(items)]) => text::join(items, "", budget)?,
        ("join", [Val::List(items), Val::Text(separator)]) => text::join(items, separator, budget)?,

        ("optional.none", []) => Val::Optional(None),
        ("optional.ofNonZeroValue", [value]) if is_zero(value, budget)? => Val::Optional(None),
        ("optional.of" | "optional.ofNonZeroValue", [value]) => Val::optional(Some(value.clone())),
        ("hasValue", [Val::Optional(inner)]) => Val::Bool(inner.is_some()),
        ("value", [Val::Optional(inner)]) => inner
            .as_deref()
            .cloned()
            .ok_or("the optional has no value")?,

        ("isQuantity", [Val::Text(text)]) => {
            Val::Bool(Quantity::parse(text).err() != Some(Unfit::NoQuantity))
        }
        ("quantity", [Val::Text(text)]) => match Quantity::parse(text) {
            Ok(quantity) => Val::Quantity(quantity.into()),
            Err(Unfit::NoQuantity) => return Err(format!("quantity: {} is not one", quote(text))),
            Err(Unfit::TooLarge) => return Err(QUANTITY_TOO_LARGE.into()),
        },
        (_, [Val::Quantity(quantity), rest @ ..]) => {
            of_quantity(name, **quantity, rest).ok_or_else(unfit)??
        }
        (_, [Val::Text(text), rest @ ..]) => {
            text::call(name, text, rest, budget).ok_or_else(unfit)??
        }
        _ => return Err(unfit()),
    })
}

const QUANTITY_TOO_LARGE: &str = "a quantity needs more than 38 digits";

/// Returns `None` if a quantity has no such method.
fn of_quantity(
    name: &str,
    quantity: Quantity,
    rest: &[Val<'_>],
) -> Option<Result<Val<'static>, &'static str>> {
    let other = match (name, rest) {
        (_, [Val::Quantity(other)]) => Some(**other),
        ("add" | "sub", [Val::Int(number)]) => Some(Quantity::of_integer(*number)),
        _ => None,
    };
    let result = |sum: Option<Quantity>| Ok(Val::Quantity(sum.ok_or(QUANTITY_TOO_LARGE)?.into()));
    Some(match name {
        "asApproximateFloat" => Ok(Val::Double(quantity.as_double())),
        "isInteger" => Ok(Val::Bool(quantity.as_integer().is_some())),
        "asInteger" => (quantity.as_integer().map(Val::Int))
            .ok_or("the quantity is not written as an integer; use `asApproximateFloat`"),
        "compareTo" => Ok(Val::Int(quantity.order(other?) as i64)),
        "isGreaterThan" => Ok(Val::Bool(quantity.order(other?).is_gt())),
        "isLessThan" => Ok(Val::Bool(quantity.order(other?).is_lt())),
        "add" => result(quantity.plus(other?)),
        "sub" => result(quantity.minus(other?)),
        _ => return None,
    })
}

/// The sum of no items is a zero of the list's compiled type, or else an `int`.
fn sum<'a>(items: &[Val<'a>], only: Option<&[Type]>, budget: &Budget) -> Result<Val<'a>, String> {
    budget.pay(items.len())?;
    let compiled = only.and_then(|types| types.first()?.parameters().first());
    let zero = match compiled
        .map(Type::name)
        .or(items.first().map(Val::type_name))
    {
        Some("double") => Val::Double(0.0),
        Some("uint") => Val::Uint(0),
        _ => Val::Int(0),
    };
    items.iter().try_fold(zero, |sum, item| {
        operators::binary("_+_", &sum, item, budget)
    })
}

/// An item replaces the best so far if that one is `worse`. As in Kubernetes, an item that cannot
/// be compared with the best is passed over.
fn extreme<'a>(
    name: &str,
    items: &[Val<'a>],
    worse: Ordering,
    budget: &Budget,
) -> Result<Val<'a>, String> {
    let mut best = items
        .first()
        .ok_or_else(|| format!("an empty list has no {name}"))?;
    for item in items {
        if !item.is_scalar() {
            return Err(format!(
                "a list with an item of the type {} has no {name}",
                item.type_name()
            ));
        }
        if operators::order(best, item, budget)? == Some(worse) {
            best = item;
        }
    }
    Ok(best.clone())
}

fn position<'b, 'a: 'b>(
    items: impl Iterator<Item = (usize, &'b Val<'a>)>,
    wanted: &Val<'_>,
    budget: &Budget,
) -> Result<Val<'static>, String> {
    for (position, item) in items {
        if operators::equal(item, wanted, budget)? == Some(true) {
            return Ok(Val::Int(position as i64));
        }
    }
    Ok(Val::Int(-1))
}

fn is_zero(value: &Val<'_>, budget: &Budget) -> Result<bool, String> {
    Ok(match value {
        Val::Null => true,
        Val::Bool(flag) => !flag,
        Val::Text(text) => text.is_empty(),
        Val::List(items) => items.is_empty(),
        Val::Map(_) | Val::Fields(..) => maps::keys(value, budget)?.is_empty(),
        _ => value.as_double() == Some(0.0),
    })
}
