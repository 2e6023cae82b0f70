//! This module has CEL's arithmetic and its comparisons.

use std::cmp::Ordering;

use crate::{
    apply::evaluate::maps,
    model::{
        cel::{
            convert::{TOO_LARGE, whole},
            value::{Val, no_overload},
        },
        cost::Budget,
    },
};

pub(super) fn binary<'a>(
    name: &str,
    left: &Val<'a>,
    right: &Val<'a>,
    budget: &Budget,
) -> Result<Val<'a>, String> {
    let unfit = || no_overload(name, &[left.clone(), right.clone()]);
    let ordered = |holds: fn(Ordering) -> bool| match order(left, right, budget)? {
        Some(order) => Ok(Val::Bool(holds(order))),
        None if left.as_double().and(right.as_double()).is_some() => Err("NaN has no order".into()),
        None => Err(unfit()),
    };
    match (name, left, right) {
        ("_==_", ..) => equal(left, right, budget)?.map(Val::Bool).ok_or_else(|| {
            "`==` needs a quantity on its right, and none from `add` or `sub`; use `compareTo`"
                .into()
        }),
        ("_!=_", ..) => Ok(Val::Bool(equal(left, right, budget)? != Some(true))),
        ("_<_", ..) => ordered(Ordering::is_lt),
        ("_<=_", ..) => ordered(Ordering::is_le),
        ("_>_", ..) => ordered(Ordering::is_gt),
        ("_>=_", ..) => ordered(Ordering::is_ge),
        ("@in", _, Val::List(items)) => {
            for item in items.iter() {
                if equal(left, item, budget)? == Some(true) {
                    return Ok(Val::Bool(true));
                }
            }
            Ok(Val::Bool(false))
        }
        ("@in", _, Val::Map(_) | Val::Fields(..)) => maps::has(right, left, budget).map(Val::Bool),
        ("_+_", Val::Text(left), Val::Text(right)) => {
            budget.pay_for_text(left.len() + right.len())?;
            Ok(Val::text(&[&**left, &**right].concat()))
        }
        ("_+_", Val::List(left), Val::List(right)) => {
            budget.pay(left.len() + right.len())?;
            Ok(Val::List(left.iter().chain(&**right).cloned().collect()))
        }
        ("_+_", Val::Double(left), Val::Double(right)) => Ok(Val::Double(left + right)),
        ("_-_", Val::Double(left), Val::Double(right)) => Ok(Val::Double(left - right)),
        ("_*_", Val::Double(left), Val::Double(right)) => Ok(Val::Double(left * right)),
        ("_/_", Val::Double(left), Val::Double(right)) => Ok(Val::Double(left / right)),
        ("@in", ..) => Err(unfit()),
        (_, Val::Int(a), Val::Int(b)) => arithmetic(name, "int", (*a).into(), (*b).into()),
        (_, Val::Uint(a), Val::Uint(b)) => arithmetic(name, "uint", (*a).into(), (*b).into()),
        _ => Err(unfit()),
    }
}

fn arithmetic(
    name: &str,
    type_name: &str,
    left: i128,
    right: i128,
) -> Result<Val<'static>, String> {
    let result = match name {
        "_+_" => Some(left + right),
        "_-_" => Some(left - right),
        "_*_" => left.checked_mul(right),
        _ if right == 0 => return Err("division by zero".into()),
        "_/_" => Some(left / right),
        // There is no remainder where the quotient does not fit.
        _ => whole(type_name, Some(left / right)).map(|_| left % right),
    };
    whole(type_name, result).ok_or_else(|| TOO_LARGE.into())
}

pub(super) fn order(
    left: &Val<'_>,
    right: &Val<'_>,
    budget: &Budget,
) -> Result<Option<Ordering>, String> {
    match (left, right) {
        (Val::Text(left), Val::Text(right)) => budget.pay_for_text(left.len().min(right.len()))?,
        _ => budget.pay(1)?,
    }
    Ok(left.order(right))
}

/// Returns whether two values are equal, or `None` for a quantity and a value that Kubernetes
/// cannot compare it with. Inside a list or a map, such a pair counts as equal there.
pub(super) fn equal(
    left: &Val<'_>,
    right: &Val<'_>,
    budget: &Budget,
) -> Result<Option<bool>, String> {
    if let Some(order) = order(left, right, budget)? {
        return Ok(Some(order.is_eq()));
    }
    let differ =
        |left: &Val<'_>, right: &Val<'_>| equal(left, right, budget).map(|it| it == Some(false));
    Ok(Some(match (left, right) {
        (Val::Null, Val::Null) | (Val::Optional(None), Val::Optional(None)) => true,
        (_, Val::Null) => false,
        (Val::Type(left), Val::Type(right)) => left == right,
        (Val::Optional(Some(left)), Val::Optional(Some(right))) => {
            return equal(left, right, budget);
        }
        (Val::Quantity(left), Val::Quantity(right)) if !right.is_sum => left.order(**right).is_eq(),
        (Val::Quantity(_), _) => return Ok(None),
        (Val::List(left), Val::List(right)) if left.len() == right.len() => {
            for (left, right) in left.iter().zip(&**right) {
                if differ(left, right)? {
                    return Ok(Some(false));
                }
            }
            true
        }
        (Val::Map(_) | Val::Fields(..), Val::Map(_) | Val::Fields(..)) => {
            let keys = maps::keys(left, budget)?;
            if keys.len() != maps::keys(right, budget)?.len() {
                return Ok(Some(false));
            }
            for key in &keys {
                match (
                    maps::get(left, key, budget)?,
                    maps::get(right, key, budget)?,
                ) {
                    (Some(left), Some(right)) if !differ(&left, &right)? => {}
                    _ => return Ok(Some(false)),
                }
            }
            true
        }
        _ => false,
    }))
}
