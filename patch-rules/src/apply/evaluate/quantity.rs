//! Kubernetes' `quantity('500m')`, for comparing resources.

use std::{any::Any, cmp::Ordering, sync::LazyLock};

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        functions::Function,
        types::{CelBool, CelDouble, CelInt, STRING_TYPE, Type},
        value::{CowVal, StaticVal, Val},
    },
};

use crate::{
    apply::evaluate::{
        functions::{cast, opaque, text},
        meter::Outcome,
    },
    model::error::quote,
};

/// In billionths, which is as exact as Kubernetes is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Quantity(i128);

opaque!(
    Quantity,
    "kubernetes.Quantity",
    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref() == Some(self)
    }
);

impl Quantity {
    fn parse(text: &str) -> Option<Self> {
        let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if !fraction.bytes().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let among = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
        let (twos, tens) = if let Some(step) = among(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            (10 * (step + 1), 0)
        } else if let Some(step) = among(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
            (0, 3 * step as i64 - 9)
        } else {
            (
                0,
                suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
            )
        };
        let digits = format!("{whole}{fraction}").parse::<i128>().ok()?;
        let size = digits.checked_abs()?.checked_mul(1 << twos)?;
        let tens = tens + 9 - fraction.len() as i64;
        let scale = 10i128.checked_pow(tens.unsigned_abs().try_into().ok()?)?;
        let size = match tens {
            0.. => size.checked_mul(scale)?,
            _ => size.checked_add(scale - 1)? / scale,
        };
        Some(Self(size * digits.signum()))
    }
}

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    let this = || Quantity::cel_type().to_owned();
    env.add_overload("quantity", "quantity", vec![STRING_TYPE], |args| {
        let text = text(&*args[0])?;
        let invalid =
            || ExecutionError::function_error("quantity", format!("{} is not one", quote(text)));
        Ok(CowVal::owned(Quantity::parse(text).ok_or_else(invalid)?))
    })?;
    env.add_overload("isQuantity", "isQuantity", vec![STRING_TYPE], |args| {
        Ok(CowVal::owned(CelBool::from(
            Quantity::parse(text(&*args[0])?).is_some(),
        )))
    })?;
    let methods: [(_, _, Function); 4] = [
        ("asApproximateFloat", vec![], |args| {
            Ok(CowVal::owned(CelDouble::from(
                cast::<Quantity>(&*args[0])?.0 as f64 / 1e9,
            )))
        }),
        ("compareTo", vec![this()], |args| {
            Ok(CowVal::owned(CelInt::from(order(&args)? as i64)))
        }),
        ("isGreaterThan", vec![this()], |args| {
            is(&args, Ordering::Greater)
        }),
        ("isLessThan", vec![this()], |args| is(&args, Ordering::Less)),
    ];
    (methods.into_iter()).try_for_each(|(name, types, method)| {
        env.add_member_overload(name, name, this(), types, method)
    })
}

fn order(args: &[CowVal<'_, '_>]) -> Result<Ordering, ExecutionError> {
    Ok(cast::<Quantity>(&*args[0])?.cmp(cast(&*args[1])?))
}

fn is<'b, 'v>(args: &[CowVal<'b, 'v>], wanted: Ordering) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(order(args)? == wanted)))
}
