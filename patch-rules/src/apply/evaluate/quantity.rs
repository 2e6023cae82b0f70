//! This module implements Kubernetes' CEL function `quantity('500m')` and the methods that compare
//! quantities.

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
    model::{error::quote, quantity::parse_quantity},
};

/// A quantity is held in billionths, which is the precision that Kubernetes has.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Quantity(i128);

opaque!(
    Quantity,
    "kubernetes.Quantity",
    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref() == Some(self)
    }
);

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    let this = || Quantity::cel_type().to_owned();
    env.add_overload("quantity", "quantity", vec![STRING_TYPE], |args| {
        let text = text(&*args[0])?;
        let invalid =
            || ExecutionError::function_error("quantity", format!("{} is not one", quote(text)));
        Ok(CowVal::owned(Quantity(
            parse_quantity(text).ok_or_else(invalid)?,
        )))
    })?;
    env.add_overload("isQuantity", "isQuantity", vec![STRING_TYPE], |args| {
        Ok(CowVal::owned(CelBool::from(
            parse_quantity(text(&*args[0])?).is_some(),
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
