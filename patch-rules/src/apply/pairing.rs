//! Which item of the target's list an item of the desired list is.
//!
//! Positions alone will not do, since admission inserts containers. Items of one name, or of none,
//! pair in their order. A tenant chooses a list's length, so no item is searched for.

use std::{collections::HashMap, hash::Hash, slice};

use serde_json::Value;

use crate::model::path::Segment;

pub(crate) enum Counterparts<'a> {
    /// A selector's items pair in their order.
    Selected(&'a Segment, slice::Iter<'a, Value>),
    /// Both lists have the same names in the same order, as they do at rest.
    Aligned(&'a [Value]),
    Found(&'a [Value], Vec<Option<usize>>),
}

impl<'a> Counterparts<'a> {
    pub fn new(segment: &'a Segment, list: &[Value], stored: &'a [Value]) -> Self {
        if matches!(segment, Segment::Where { .. }) {
            Self::Selected(segment, stored.iter())
        } else if list.iter().zip(stored).all(|(a, b)| name(a) == name(b)) {
            Self::Aligned(stored)
        } else {
            let mut places = Places::of(stored.iter().map(name));
            Self::Found(
                stored,
                list.iter().map(|item| places.take(&name(item))).collect(),
            )
        }
    }

    /// The counterpart of the next item that the segment names, which is at `position`.
    pub fn next(&mut self, position: usize) -> Option<&'a Value> {
        match self {
            Self::Selected(segment, rest) => rest.find(|item| segment.names_item(0, item)),
            Self::Aligned(stored) => stored.get(position),
            Self::Found(stored, found) => stored.get(found[position]?),
        }
    }
}

/// `list` with the items of `stored` at the ascending positions `missing`. Each goes after the
/// nearest item that came before it, so that a list at rest keeps its order.
pub(crate) fn put_back(stored: &[Value], missing: &[usize], list: Vec<Value>) -> Vec<Value> {
    let identity = |item| name(item).ok_or(item);
    let mut places = Places::of(list.iter().map(identity));
    let mut before = vec![Vec::new(); list.len() + 1];
    let mut gap = 0;
    for (position, item) in stored.iter().enumerate() {
        if missing.binary_search(&position).is_ok() {
            before[gap].push(item.clone());
        } else if let Some(at) = places.take(&identity(item)) {
            gap = at + 1;
        }
    }
    let items = list.into_iter().map(Some).chain([None]);
    let runs = before.into_iter().zip(items);
    runs.flat_map(|(added, item)| added.into_iter().chain(item))
        .collect()
}

fn name(item: &Value) -> Option<&Value> {
    item.get("name").or_else(|| item.get("type"))
}

/// The positions of each key in a list, the last first.
struct Places<K>(HashMap<K, Vec<usize>>);

impl<K: Eq + Hash> Places<K> {
    fn of(keys: impl DoubleEndedIterator<Item = K> + ExactSizeIterator) -> Self {
        let mut places = HashMap::<K, Vec<usize>>::new();
        for (position, key) in keys.enumerate().rev() {
            places.entry(key).or_default().push(position);
        }
        Self(places)
    }

    /// The key's first position that is not yet taken.
    fn take(&mut self, key: &K) -> Option<usize> {
        self.0.get_mut(key)?.pop()
    }
}
