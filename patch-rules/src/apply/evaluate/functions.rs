//! This module implements the CEL string functions whose cost or result can be far larger than
//! their arguments.
//!
//! Each function charges the budget before it does the work. They behave as in Kubernetes, and
//! count positions in characters.

use std::{
    any::Any,
    sync::{Arc, LazyLock},
};

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        functions::Function,
        types::{CelBool, CelInt, CelList, CelString, INT_TYPE, LIST_TYPE, STRING_TYPE, Type},
        value::{CowVal, FromVal, StaticVal, Val},
    },
};

use crate::{
    apply::evaluate::meter::{Outcome, pay},
    model::pattern::Pattern,
};

/// This value holds a regex that was compiled together with its expression.
#[derive(Clone, Debug)]
pub(super) struct Regex(pub Arc<Pattern>);

/// Implements the traits that let the interpreter pass one of our types between functions.
macro_rules! opaque {
    ($type:ty, $name:literal $(, $method:item)*) => {
        impl StaticVal for $type {}

        impl Val for $type {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type($name));
                &TYPE
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }

            $($method)*
        }
    };
}
pub(super) use opaque;

opaque!(Regex, "regex");

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    let regex = || Regex::cel_type().to_owned();
    let overloads: [(_, _, Function); 10] = [
        ("@find", vec![STRING_TYPE, regex()], find),
        ("@matches", vec![STRING_TYPE, regex()], matches),
        ("@indexOf", vec![STRING_TYPE, STRING_TYPE], index_of),
        (
            "@lastIndexOf",
            vec![STRING_TYPE, STRING_TYPE],
            last_index_of,
        ),
        ("@join", vec![LIST_TYPE], join),
        ("@join", vec![LIST_TYPE, STRING_TYPE], join),
        (
            "@replace",
            vec![STRING_TYPE, STRING_TYPE, STRING_TYPE],
            replace,
        ),
        (
            "@replace",
            vec![STRING_TYPE, STRING_TYPE, STRING_TYPE, INT_TYPE],
            replace,
        ),
        ("@split", vec![STRING_TYPE, STRING_TYPE], split),
        ("@split", vec![STRING_TYPE, STRING_TYPE, INT_TYPE], split),
    ];
    overloads
        .into_iter()
        .try_for_each(|(name, types, function)| {
            env.add_overload(name, &format!("{name}{}", types.len()), types, function)
        })
}

pub(super) fn cast<'b, 'v, T: FromVal<'b, 'v> + Val>(
    value: &'b (dyn Val + 'v),
) -> Result<&'b T, ExecutionError> {
    value
        .downcast_ref()
        .ok_or_else(|| ExecutionError::UnexpectedType {
            got: value.get_type().name().into(),
            want: T::cel_type().name().into(),
        })
}

pub(super) fn text<'b>(value: &'b (dyn Val + '_)) -> Result<&'b str, ExecutionError> {
    cast::<CelString>(value).map(CelString::inner)
}

/// Reads the optional last argument that limits a count. A missing or negative one means no limit.
fn limit(argument: Option<&CowVal<'_, '_>>) -> usize {
    let count = argument.and_then(|count| count.downcast_ref::<CelInt>());
    count
        .and_then(|count| (*count.inner()).try_into().ok())
        .unwrap_or(usize::MAX)
}

fn first_match<'b>(args: &'b [CowVal<'_, '_>]) -> Result<Option<&'b str>, ExecutionError> {
    let (text, Regex(pattern)) = (text(&*args[0])?, cast(&*args[1])?);
    pay(|budget| budget.pay_for_search(pattern, text.len()))?;
    Ok(pattern.regex.find(text).map(|found| found.as_str()))
}

fn matches<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(first_match(&args)?.is_some())))
}

fn find<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let found = first_match(&args)?.unwrap_or_default();
    Ok(CowVal::owned(CelString::from(found.to_owned())))
}

fn position<'b, 'v>(text: &str, offset: Option<usize>) -> CowVal<'b, 'v> {
    CowVal::owned(CelInt::from(
        offset.map_or(-1, |offset| text[..offset].chars().count() as i64),
    ))
}

fn index_of<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let whole = text(&*args[0])?;
    Ok(position(whole, whole.find(text(&*args[1])?)))
}

fn last_index_of<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let whole = text(&*args[0])?;
    Ok(position(whole, whole.rfind(text(&*args[1])?)))
}

fn join<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let parts = cast::<CelList>(&*args[0])?.inner().iter();
    let parts = parts
        .map(|part| text(&**part))
        .collect::<Result<Vec<_>, _>>()?;
    let separator = args.get(1).map_or(Ok(""), |separator| text(&**separator))?;
    pay(|budget| budget.pay_for_text(parts.len().saturating_mul(separator.len())))?;
    Ok(CowVal::owned(CelString::from(parts.join(separator))))
}

fn replace<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let (whole, from, to) = (text(&*args[0])?, text(&*args[1])?, text(&*args[2])?);
    let count = whole.matches(from).take(limit(args.get(3))).count();
    pay(|budget| budget.pay_for_text(count.saturating_mul(to.len() + 1)))?;
    Ok(CowVal::owned(CelString::from(
        whole.replacen(from, to, count),
    )))
}

fn split<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let (whole, separator, limit) = (text(&*args[0])?, text(&*args[1])?, limit(args.get(2)));
    // Rust matches an empty separator at both ends of the text too, while CEL matches it only
    // between characters.
    let ends = usize::from(separator.is_empty());
    let parts = whole
        .splitn(limit.saturating_add(ends), separator)
        .filter(|part| ends == 0 || !part.is_empty());
    let parts = parts.take(limit).map(|part| {
        pay(|budget| budget.pay(2))?;
        Ok(Box::new(CelString::from(part.to_owned())) as Box<dyn Val>)
    });
    Ok(CowVal::owned(CelList::from(
        parts.collect::<Result<Vec<_>, ExecutionError>>()?,
    )))
}
