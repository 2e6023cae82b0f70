//! Holds the objects of one store, for lookup by key and for iteration in key order.

use std::{
    borrow::Borrow,
    collections::{BTreeSet, HashSet},
    hash::{Hash, Hasher},
    ops::Bound,
    sync::Arc,
};

use crate::{api::Key, object::Object};

/// Lookups use a hash set, since each change needs about a dozen of them and a tree is slower.
#[derive(Default)]
pub(super) struct Objects {
    by_key: HashSet<ByKey>,
    order: BTreeSet<Key>,
}

/// Stands for the key that the object holds. An entry is then a third as large as one of a map.
struct ByKey(Arc<Object>);

impl Borrow<str> for ByKey {
    fn borrow(&self) -> &str {
        self.0.key.as_str()
    }
}

impl Hash for ByKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.key.as_str().hash(state);
    }
}

impl PartialEq for ByKey {
    fn eq(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }
}

impl Eq for ByKey {}

impl Objects {
    pub fn get(&self, key: &str) -> Option<&Arc<Object>> {
        self.by_key.get(key).map(|it| &it.0)
    }

    pub fn has(&self, key: &str) -> bool {
        self.by_key.contains(key)
    }

    pub fn len(&self) -> usize {
        self.by_key.len()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.order.iter()
    }

    /// Yields the objects in no particular order.
    pub fn values(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.by_key.iter().map(|it| &it.0)
    }

    pub fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = &Arc<Object>> {
        (self
            .order
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded)))
        .take_while(move |key| key.as_str().starts_with(prefix))
        .filter_map(|key| self.get(key.as_str()))
    }

    pub fn before(&self, key: &Key) -> Option<&Arc<Object>> {
        self.get(self.order.range::<Key, _>(..key).next_back()?.as_str())
    }

    /// Returns the object that previously had the same key.
    pub fn insert(&mut self, object: Arc<Object>) -> Option<Arc<Object>> {
        let key = object.key.clone();
        let old = self.by_key.replace(ByKey(object));
        if old.is_none() {
            self.order.insert(key);
        }
        old.map(|it| it.0)
    }

    pub fn remove(&mut self, key: &Key) -> Option<Arc<Object>> {
        self.order.remove(key);
        self.by_key.take(key.as_str()).map(|it| it.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::{Raw, Strategy};

    #[test]
    fn the_order_follows_each_change() {
        let mut objects = Objects::default();
        let replaced = ["b/2", "a/1", "b/1", "b/3", "c/1", "b/2"].map(|key| {
            let object = Object::new(Key::named(key), &Raw::default(), Strategy::PLAIN, None);
            objects.insert(Arc::new(object)).is_some()
        });
        assert_eq!(replaced, [false, false, false, false, false, true]);
        assert!(objects.remove(&Key::named("b/1")).is_some());

        let in_b = objects.with_prefix("b/").map(|it| it.key.as_str());
        assert_eq!(Vec::from_iter(in_b), ["b/2", "b/3"]);
        let before = |key| Some(objects.before(&Key::named(key))?.key.as_str());
        assert_eq!(["a/1", "b/2"].map(before), [None, Some("a/1")]);
        assert_eq!([objects.len(), objects.keys().count()], [4, 4]);
    }
}
