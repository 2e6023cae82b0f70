//! Provides typed views of JSON, in which a misspelt field does not compile.
//!
//! A view is a [`Value`] under another name, so it costs nothing, and fields that it does not declare pass
//! through. A missing or mistyped field reads as empty. [`fields`](super::fields) declares the views.

use std::{collections::BTreeMap, marker::PhantomData};

use jiff::Timestamp;
use ref_cast::RefCast;
use serde_json::Value;

use super::json::{Json, stamp};

/// Names a field of the view `Owner`, whose value has the view `V`.
pub(crate) struct Field<Owner, V>(&'static str, PhantomData<(Owner, V)>);

impl<Owner, V> Field<Owner, V> {
    pub const fn new(name: &'static str) -> Self {
        Self(name, PhantomData)
    }

    pub const fn name(self) -> &'static str {
        self.0
    }

    /// Erases the value's type, so that fields of several types fit in one list.
    pub const fn any(self) -> Field<Owner, Any> {
        Field::new(self.0)
    }
}

impl<Owner, V> Clone for Field<Owner, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Owner, V> Copy for Field<Owner, V> {}

pub(crate) trait View: RefCast<From = Value> + Clone + 'static {
    /// The getter of a field that has this view returns this type.
    type Read<'a>;

    fn read(&self) -> Self::Read<'_>;
    fn from_json(json: Value) -> Self;
    fn json(&self) -> &Value;
    fn json_mut(&mut self) -> &mut Value;
    #[cfg(test)]
    fn shape() -> tests::Shape;

    fn of(json: &Value) -> &Self {
        Self::ref_cast(json)
    }

    fn of_mut(json: &mut Value) -> &mut Self {
        Self::ref_cast_mut(json)
    }

    /// Returns a view of null, which stands for a missing value.
    fn absent<'a>() -> &'a Self {
        Self::of(<&Value>::default())
    }

    fn into_json(mut self) -> Value {
        self.json_mut().take()
    }

    fn is_absent(&self) -> bool {
        self.json().is_null()
    }

    fn has<V>(&self, field: Field<Self, V>) -> bool {
        !self.json()[field.0].is_null()
    }

    /// Returns the field, and adds it as null if it is missing.
    fn at<V: View>(&mut self, field: Field<Self, V>) -> &mut V {
        V::of_mut(self.json_mut().at(field.0))
    }

    fn existing<V: View>(&mut self, field: Field<Self, V>) -> Option<&mut V> {
        self.json_mut().get_mut(field.0).map(V::of_mut)
    }

    /// Returns the items of a list field, and leaves a missing list missing.
    fn each<V: View>(&mut self, field: Field<Self, List<V>>) -> impl Iterator<Item = &mut V> {
        let items = self.json_mut().get_mut(field.0).map(Json::items_mut);
        items.unwrap_or_default().iter_mut().map(V::of_mut)
    }

    /// Sets the field. `None` and empty collections remove it, since servers store them as absent.
    fn put<V>(&mut self, field: Field<Self, V>, value: impl Fits<V>) {
        self.json_mut().put(field.0, value.into_value());
    }

    fn take<V: View>(&mut self, field: Field<Self, V>) -> V {
        V::from_json(self.json_mut().unset(field.0))
    }

    /// Gives the field the value that it has in `source`.
    fn copy<V>(&mut self, field: Field<Self, V>, source: &Self) {
        self.json_mut().put(field.0, source.json()[field.0].clone());
    }

    /// Returns the names of all the object's fields, declared or not.
    fn field_names(&self) -> impl Iterator<Item = &str> {
        self.json().entries().map(|(name, _)| name.as_str())
    }
}

/// A field with the view `V` can be set to any type that implements this trait.
pub(crate) trait Fits<V> {
    fn into_value(self) -> Value;
}

impl<V, T: Fits<V>> Fits<V> for Option<T> {
    fn into_value(self) -> Value {
        self.map_or(Value::Null, T::into_value)
    }
}

impl<V, T: Fits<V>> Fits<List<V>> for Vec<T> {
    fn into_value(self) -> Value {
        self.into_iter().map(T::into_value).collect()
    }
}

impl<V, T: Fits<V>, const N: usize> Fits<List<V>> for [T; N] {
    fn into_value(self) -> Value {
        self.into_iter().map(T::into_value).collect()
    }
}

impl Fits<Time> for Timestamp {
    fn into_value(self) -> Value {
        stamp(self)
    }
}

macro_rules! fits {
    ($($plain:ty => $view:ty),*) => {$(
        impl Fits<$view> for $plain {
            fn into_value(self) -> Value {
                self.into()
            }
        }
    )*};
}

fits!(&str => Text, String => Text, i64 => Int, bool => Bool, Value => Any);

/// Declares one view, with the type that its getters return and the shape that the API's schema must have.
macro_rules! view {
    ($(#[$doc:meta])* $name:ident $(<$item:ident>)?, |$it:ident| -> $read:ty $body:block, $shape:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, ::ref_cast::RefCast)]
        #[repr(transparent)]
        pub(crate) struct $name $(<$item>)? (::serde_json::Value $(, #[trivial] PhantomData<$item>)?);

        impl $(<$item: View>)? View for $name $(<$item>)? {
            type Read<'a> = $read;

            fn read(&self) -> Self::Read<'_> {
                let $it = self;
                $body
            }

            fn from_json(json: ::serde_json::Value) -> Self {
                Self(json $(, PhantomData::<$item>)?)
            }

            fn json(&self) -> &::serde_json::Value {
                &self.0
            }

            fn json_mut(&mut self) -> &mut ::serde_json::Value {
                &mut self.0
            }

            #[cfg(test)]
            fn shape() -> $crate::api::view::tests::Shape {
                use $crate::api::view::tests::Shape;
                $shape
            }
        }

        impl $(<$item: View>)? Fits<Self> for $name $(<$item>)? {
            fn into_value(self) -> ::serde_json::Value {
                self.0
            }
        }

        impl $(<$item: View>)? Fits<$name $(<$item>)?> for &$name $(<$item>)? {
            fn into_value(self) -> ::serde_json::Value {
                self.0.clone()
            }
        }
    };
}

view!(
    Text,
    |it| -> &'a str { it.0.text() },
    Shape::Scalar("string")
);
view!(
    Int,
    |it| -> Option<i64> { it.0.as_i64() },
    Shape::Scalar("integer")
);
view!(
    Bool,
    |it| -> Option<bool> { it.0.as_bool() },
    Shape::Scalar("boolean")
);
view!(Time, |it| -> Option<Timestamp> { it.0.time() }, Shape::Time);
view!(
    /// This view suits a value that is only copied, compared or removed.
    Any, |it| -> &'a Self { it }, Shape::Any
);
view!(
    List<V>,
    |it| -> &'a Self { it },
    Shape::List(Box::new(V::shape()))
);
view!(
    /// This view suits an object whose keys are data, such as labels.
    Map<V>, |it| -> &'a Self { it }, Shape::Map(Box::new(V::shape()))
);

/// Declares views of API types. A field `node_name: Text` is `nodeName` in JSON unless it says
/// `as "…"`, and gives `node_name()`, `node_name_mut()`, `set_node_name()` and the [`Field`] `NODE_NAME`.
macro_rules! views {
    (@name $field:ident) => { ::pastey::paste! { stringify!([<$field:lower_camel>]) } };
    (@name $field:ident $json:literal) => { $json };
    ($($(#[$doc:meta])* $name:ident { $($field:ident $(as $json:literal)?: $view:ty),* $(,)? })*) => {
        $(
            $crate::api::view::view!($(#[$doc])* $name, |it| -> &'a Self { it }, Shape::Object(
                stringify!($name),
                vec![$((views!(@name $field $($json)?), <$view>::shape())),*],
            ));

            impl<V: View> std::ops::Index<Field<Self, V>> for $name {
                type Output = V;

                fn index(&self, field: Field<Self, V>) -> &V {
                    V::of(&self.0[field.name()])
                }
            }

            ::pastey::paste! {
                #[allow(dead_code, reason = "few fields need all four")]
                impl $name {$(
                    pub const [<$field:upper>]: Field<Self, $view> = Field::new(views!(@name $field $($json)?));

                    pub fn $field(&self) -> <$view as View>::Read<'_> {
                        self[Self::[<$field:upper>]].read()
                    }

                    pub fn [<$field _mut>](&mut self) -> &mut $view {
                        self.at(Self::[<$field:upper>])
                    }

                    pub fn [<set_ $field>](&mut self, value: impl Fits<$view>) {
                        self.put(Self::[<$field:upper>], value);
                    }
                )*}
            }
        )*

        #[cfg(test)]
        pub(super) const DECLARED: &[&str] = &[$(stringify!($name)),*];
    };
}

/// Builds an object with the syntax of a struct: `build!(EnvVar { name: "A", value: "1" })`. It leaves out a
/// field that is `None`, and keeps a field that is empty.
macro_rules! build {
    ($name:ident { $($field:ident: $value:expr),* $(,)? }) => {
        ::pastey::paste! {
            <$name as $crate::api::view::View>::from_json($crate::api::view::object(&mut [
                $($crate::api::view::entry($name::[<$field:upper>], $value)),*
            ]))
        }
    };
}

pub(crate) use build;
pub(crate) use view;
pub(crate) use views;

pub(crate) fn entry<Owner, V>(
    field: Field<Owner, V>,
    value: impl Fits<V>,
) -> (&'static str, Value) {
    (field.0, value.into_value())
}

/// Joins the entries that [`build`] has made into an object, and leaves out the nulls.
pub(crate) fn object(entries: &mut [(&str, Value)]) -> Value {
    let mut object = serde_json::Map::new();
    for (name, value) in entries.iter_mut().filter(|(_, value)| !value.is_null()) {
        object.insert((*name).into(), value.take());
    }
    object.into()
}

impl Text {
    pub fn non_empty(&self) -> Option<&str> {
        self.0.as_str().filter(|text| !text.is_empty())
    }
}

impl<V: View> List<V> {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &V> + Clone {
        self.0.items().iter().map(V::of)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.0.items_mut().iter_mut().map(V::of_mut)
    }

    pub fn is_empty(&self) -> bool {
        self.0.items().is_empty()
    }

    pub fn push(&mut self, item: impl Fits<V>) {
        self.0.list().push(item.into_value());
    }

    pub fn push_front(&mut self, item: impl Fits<V>) {
        self.0.list().insert(0, item.into_value());
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&mut V) -> bool) {
        if let Some(items) = self.0.as_array_mut() {
            items.retain_mut(|item| keep(V::of_mut(item)));
        }
    }

    /// Returns the first item whose `key` is `value`. In a loop, use [`Self::by`].
    pub fn find(&self, key: Field<V, Text>, value: &str) -> Option<&V> {
        self.0.item(key.0, value).map(V::of)
    }

    pub fn by(&self, key: Field<V, Text>) -> Keyed<'_, V> {
        Keyed {
            positions: positions(self.0.items(), key.0),
            list: self,
        }
    }
}

fn positions<'a>(items: &'a [Value], key: &str) -> BTreeMap<&'a str, usize> {
    let mut positions = BTreeMap::new();
    for (position, item) in items.iter().enumerate() {
        positions.entry(item[key].text()).or_insert(position);
    }
    positions
}

/// Finds a list's items by key. If several items share a key, it finds the first.
pub(crate) struct Keyed<'a, V> {
    list: &'a List<V>,
    positions: BTreeMap<&'a str, usize>,
}

impl<'a, V: View> Keyed<'a, V> {
    pub fn position(&self, key: &str) -> Option<usize> {
        self.positions.get(key).copied()
    }

    pub fn get(&self, key: &str) -> Option<&'a V> {
        self.list.0.get(self.position(key)?).map(V::of)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.positions.contains_key(key)
    }
}

impl<V: View> Map<V> {
    /// Returns the entries in the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &V)> {
        self.0
            .entries()
            .map(|(key, value)| (key.as_str(), V::of(value)))
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        self.0.get(key).filter(|value| !value.is_null()).map(V::of)
    }

    /// Sets the key, or removes it if `value` is `None` or an empty collection.
    pub fn insert(&mut self, key: &str, value: impl Fits<V>) {
        self.0.put(key, value.into_value());
    }

    pub fn remove(&mut self, key: &str) {
        self.0.unset(key);
    }
}

impl<K: AsRef<str>, V: View, T: Fits<V>> FromIterator<(K, T)> for Map<V> {
    fn from_iter<I: IntoIterator<Item = (K, T)>>(entries: I) -> Self {
        let mut map = Self::from_json(object(&mut []));
        for (key, value) in entries {
            map.insert(key.as_ref(), value);
        }
        map
    }
}

#[cfg(test)]
pub(crate) mod tests;
