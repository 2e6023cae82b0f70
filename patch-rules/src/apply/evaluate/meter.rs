//! This module has the functions that a [program](crate::model::program) calls to charge its work
//! to the budget.

use cel::{
    DeclarationError, Env, ExecutionError,
    common::{
        functions::Function,
        types::{
            CelBytes, CelInt, CelList, CelMap, CelMapKey, CelOptional, CelString, DYN_TYPE, Kind,
        },
        value::{CowVal, Val},
    },
};

use crate::model::{
    cost::Budget,
    program::{LOOPED, SEARCHED, WEIGHED, WHOLE},
};

pub(super) type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

// The budget is thread-local because the interpreter's functions are plain pointers, which cannot
// carry state.
thread_local!(static BUDGET: Budget = const { Budget::new() });

pub(super) fn with_budget<T>(budget: &Budget, work: impl FnOnce() -> T) -> T {
    BUDGET.with(|shared| shared.0.swap(&budget.0));
    let outcome = work();
    BUDGET.with(|shared| shared.0.swap(&budget.0));
    outcome
}

pub(super) fn pay(
    payment: impl FnOnce(&Budget) -> Result<(), &'static str>,
) -> Result<(), ExecutionError> {
    BUDGET
        .with(payment)
        .map_err(|why| ExecutionError::function_error("budget", why))
}

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    let functions: [(_, _, Function); 4] = [
        (WEIGHED, 1, weighed),
        (WHOLE, 1, whole),
        (SEARCHED, 1, searched),
        (LOOPED, 2, looped),
    ];
    functions
        .into_iter()
        .try_for_each(|(name, arguments, function)| {
            env.add_overload(
                name,
                name,
                (0..arguments).map(|_| DYN_TYPE).collect(),
                function,
            )
        })
}

fn weighed<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    weigh(&*args[0])?;
    Ok(args.swap_remove(0))
}

/// Charges for the work of copying the value. A map of a Kubernetes object is only a reference, so
/// it costs one step.
fn weigh(value: &dyn Val) -> Result<(), ExecutionError> {
    if let Some(text) = value.downcast_ref::<CelString>() {
        return pay(|budget| budget.pay_for_text(text.len()));
    }
    if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        return pay(|budget| budget.pay_for_text(bytes.len()));
    }
    pay(|budget| budget.pay(1))?;
    if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().try_for_each(|item| weigh(&**item))
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        (map.inner().iter()).try_for_each(|(key, value)| weigh(key.inner()).and(weigh(&**value)))
    } else {
        value
            .downcast_ref::<CelOptional>()
            .and_then(CelOptional::option)
            .map_or(Ok(()), weigh)
    }
}

fn whole<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    copied(&*args[0]).map(CowVal::Owned)
}

fn searched<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    match args[0].get_type().kind() {
        Kind::Map => weighed(args),
        _ => whole(args),
    }
}

/// Copies the value into the interpreter's own map type, because that type never compares equal to
/// our view of a JSON map.
fn copied<'v>(value: &(dyn Val + 'v)) -> Result<Box<dyn Val + 'v>, ExecutionError> {
    pay(|budget| budget.pay(1))?;
    if let Some(list) = value.downcast_ref::<CelList>() {
        let items = list.inner().iter().map(|item| copied(&**item));
        return Ok(Box::new(CelList::from(
            items.collect::<Result<Vec<_>, _>>()?,
        )));
    }
    if let Some(inner) = value
        .downcast_ref::<CelOptional>()
        .and_then(CelOptional::option)
    {
        return Ok(Box::new(CelOptional::of(copied(inner)?)));
    }
    if let (Kind::Map, Some(map)) = (value.get_type().kind(), value.as_indexer()) {
        let entries = keys(value)?.into_iter().map(|key| {
            let value = copied(&*map.get(key.inner())?)?;
            Ok((key, value))
        });
        let entries =
            entries.collect::<Result<std::collections::HashMap<_, _>, ExecutionError>>()?;
        return Ok(Box::new(CelMap::from(entries)));
    }
    weigh(value)?;
    Ok(value.clone_as_boxed())
}

/// Returns a map's keys in sorted order, so that a value computed from them is the same each time.
pub(super) fn keys<'v>(map: &(dyn Val + 'v)) -> Result<Vec<CelMapKey<'v>>, ExecutionError> {
    let mut keys = Vec::new();
    if let Some(mut found) = map.as_iterable().map(|map| map.iter()) {
        while let Some(key) = found.next() {
            weigh(key)?;
            keys.push(CelMapKey::try_from(CowVal::Borrowed(key))?);
        }
    }
    keys.sort();
    Ok(keys)
}

fn looped<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let body = args[1]
        .downcast_ref::<CelInt>()
        .map_or(0, |nodes| *nodes.inner());
    let items = args[0].as_sizer().map_or(0, |items| *items.size().inner());
    pay(|budget| budget.pay(items.saturating_mul(body).try_into().unwrap_or(usize::MAX)))?;
    if args[0].get_type().kind() == Kind::Map {
        let keys = keys(&*args[0])?.into_iter().map(boxed);
        return Ok(CowVal::owned(CelList::from(keys.collect::<Vec<_>>())));
    }
    args.truncate(1);
    weighed(args)
}

fn boxed<'v>(key: CelMapKey<'v>) -> Box<dyn Val + 'v> {
    match key {
        CelMapKey::Bool(key) => Box::new(key),
        CelMapKey::Int(key) => Box::new(key),
        CelMapKey::String(key) => Box::new(key),
        CelMapKey::UInt(key) => Box::new(key),
    }
}
