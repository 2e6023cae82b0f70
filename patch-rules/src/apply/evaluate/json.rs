//! This module converts JSON to the interpreter's values and back. A map is converted only as far
//! as it is read.

use std::{
    slice,
    sync::{Arc, LazyLock, OnceLock},
};

use cel::{
    ExecutionError,
    common::{
        traits::{self, Container, Indexer, Iterable, Sizer, Zeroer},
        types::{
            CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional,
            CelString, CelUInt, Kind, Type,
        },
        value::{CowVal, Val},
    },
};
use serde_json::{Map, Value};

use crate::{
    apply::evaluate::meter::{keys, pay},
    model::cost::STEPS_PER_MAP,
};

static EMPTY: LazyLock<Value> = LazyLock::new(|| Map::new().into());

/// A level says where a map is in its object. It matters because an API server omits empty labels
/// and annotations, which expressions still expect to find.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Level {
    Object,
    Metadata,
    Other,
}

impl Level {
    /// Returns the keys that read as empty maps when they are absent.
    fn always_has(self) -> &'static [&'static str] {
        match self {
            Self::Object => &["metadata"],
            Self::Metadata => &["annotations", "labels"],
            Self::Other => &[],
        }
    }
}

/// Converts a whole Kubernetes object. Anything but a JSON object becomes null.
pub(super) fn object<'v>(object: &'v Value) -> Box<dyn Val + 'v> {
    match object {
        Value::Object(map) => Box::new(Fields::new(map, Level::Object)),
        _ => Box::new(CelNull),
    }
}

fn from_json<'v>(value: &'v Value, level: Level) -> Result<Box<dyn Val + 'v>, ExecutionError> {
    Ok(match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(number), _) => Box::new(CelInt::from(number)),
            (_, Some(number)) => Box::new(CelUInt::from(number)),
            _ => Box::new(CelDouble::from(number.as_f64().unwrap_or(f64::NAN))),
        },
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Array(items) => {
            pay(|budget| budget.pay(items.len()))?;
            let items = items.iter().map(|item| from_json(item, Level::Other));
            Box::new(CelList::from(items.collect::<Result<Vec<_>, _>>()?))
        }
        Value::Object(map) => Box::new(Fields::new(map, level)),
    })
}

pub(super) fn to_json(value: &dyn Val) -> Result<Value, ExecutionError> {
    let unfit =
        |what: &str| ExecutionError::function_error("the result", format!("JSON has no {what}"));
    pay(|budget| budget.pay(1))?;
    if let Some(text) = value.downcast_ref::<CelString>() {
        pay(|budget| budget.pay_for_text(text.len()))?;
        Ok(text.inner().into())
    } else if let Some(flag) = value.downcast_ref::<CelBool>() {
        Ok((*flag.inner()).into())
    } else if let Some(number) = value.downcast_ref::<CelInt>() {
        Ok((*number.inner()).into())
    } else if let Some(number) = value.downcast_ref::<CelUInt>() {
        Ok((*number.inner()).into())
    } else if let Some(number) = value.downcast_ref::<CelDouble>() {
        let number = serde_json::Number::from_f64(*number.inner());
        number
            .map(Value::Number)
            .ok_or_else(|| unfit("infinity or NaN"))
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| to_json(&**item)).collect()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.option().map_or(Ok(Value::Null), to_json)
    } else if let (Kind::Map, Some(map)) = (value.get_type().kind(), value.as_indexer()) {
        pay(|budget| budget.pay(STEPS_PER_MAP))?;
        let entry = |key: CelMapKey<'_>| match &key {
            CelMapKey::String(text) => {
                Ok((text.inner().to_owned(), to_json(&*map.get(key.inner())?)?))
            }
            _ => Err(unfit("keys but text")),
        };
        keys(value)?.into_iter().map(entry).collect()
    } else if value.downcast_ref::<CelNull>().is_some() {
        Ok(Value::Null)
    } else {
        Err(unfit(value.get_type().name()))
    }
}

/// This is the interpreter's view of one JSON map. As in Kubernetes, a null field counts as absent.
#[derive(Debug)]
struct Fields<'v> {
    map: &'v Map<String, Value>,
    level: Level,
    /// The keys are stored here because the interpreter borrows each key that it iterates over.
    keys: OnceLock<Box<[CelString<'v>]>>,
}

impl<'v> Fields<'v> {
    fn new(map: &'v Map<String, Value>, level: Level) -> Self {
        Self {
            map,
            level,
            keys: OnceLock::new(),
        }
    }

    fn stored(&self, key: &str) -> Option<&'v Value> {
        self.map.get(key).filter(|value| !value.is_null())
    }

    fn field(&self, key: &str) -> Option<&'v Value> {
        (self.stored(key)).or_else(|| self.level.always_has().contains(&key).then_some(&*EMPTY))
    }

    /// Returns the map's keys. Once the budget is exceeded it skips the stored ones, since the
    /// expression's result is then discarded.
    fn names(&self) -> impl Iterator<Item = &'v str> {
        let paid = pay(|budget| budget.pay(self.map.len())).is_ok();
        let stored = self
            .map
            .iter()
            .take_while(move |_| paid)
            .filter(|(_, value)| !value.is_null());
        let implied = self
            .level
            .always_has()
            .iter()
            .copied()
            .filter(|key| self.stored(key).is_none());
        stored.map(|(key, _)| key.as_str()).chain(implied)
    }

    fn lookup(&self, key: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError> {
        let Some(key) = key.downcast_ref::<CelString>() else {
            return Err(ExecutionError::UnexpectedType {
                got: key.get_type().name().into(),
                want: "string".into(),
            });
        };
        let value = self
            .field(key)
            .ok_or_else(|| ExecutionError::NoSuchKey(Arc::new(key.inner().into())))?;
        let is_metadata = self.level == Level::Object && key.inner() == "metadata";
        from_json(
            value,
            if is_metadata {
                Level::Metadata
            } else {
                Level::Other
            },
        )
    }
}

impl Val for Fields<'_> {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        CelMap::cel_type()
    }

    fn as_container(&self) -> Option<&dyn Container> {
        Some(self)
    }

    fn as_indexer<'b, 'w>(&'b self) -> Option<&'b (dyn Indexer + 'w)>
    where
        Self: 'w,
    {
        Some(self)
    }

    fn as_iterable<'b, 'w>(&'b self) -> Option<&'b (dyn Iterable + 'w)>
    where
        Self: 'w,
    {
        Some(self)
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        Some(self)
    }

    fn as_zeroer(&self) -> Option<&dyn Zeroer> {
        Some(self)
    }

    fn clone_as_boxed<'w>(&self) -> Box<dyn Val + 'w>
    where
        Self: 'w,
    {
        Box::new(Self::new(self.map, self.level))
    }
}

impl Container for Fields<'_> {
    fn contains(&self, key: &dyn Val) -> Result<bool, ExecutionError> {
        Ok((key.downcast_ref::<CelString>()).is_some_and(|key| self.field(key).is_some()))
    }
}

impl Indexer for Fields<'_> {
    fn get<'b, 'w>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'w>, ExecutionError>
    where
        Self: 'w,
    {
        Ok(CowVal::Owned(self.lookup(key)?))
    }

    fn steal<'w>(self: Box<Self>, key: &dyn Val) -> Result<Box<dyn Val + 'w>, ExecutionError>
    where
        Self: 'w,
    {
        let value = self.lookup(key)?;
        Ok(value)
    }
}

impl Sizer for Fields<'_> {
    fn size(&self) -> CelInt {
        (self.names().count() as i64).into()
    }
}

impl Zeroer for Fields<'_> {
    fn is_zero_value(&self) -> bool {
        self.names().next().is_none()
    }
}

impl Iterable for Fields<'_> {
    fn iter<'b, 'w>(&'b self) -> Box<dyn traits::Iterator<'b, 'w> + 'b>
    where
        Self: 'w,
    {
        let keys = self
            .keys
            .get_or_init(|| self.names().map(CelString::from).collect());
        Box::new(Keys(keys.iter()))
    }
}

struct Keys<'b, 'v>(slice::Iter<'b, CelString<'v>>);

impl<'b, 'v: 'w, 'w> traits::Iterator<'b, 'w> for Keys<'b, 'v> {
    fn next(&mut self) -> Option<&'b (dyn Val + 'w)> {
        Some(self.0.next()?)
    }
}
