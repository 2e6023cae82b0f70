//! This module finds, for each item of a desired list, the matching item of the current list.
//!
//! Positions alone are not enough, since admission webhooks insert containers. Items with the same
//! name, or with no name, are paired in order. A tenant can make a list very long, so pairing must
//! not search the list once for each item.

use std::{collections::HashMap, hash::Hash, slice};

use serde_json::Value;

use crate::model::path::Segment;

pub(crate) enum Counterparts<'a> {
    /// The items that a selector such as `[name=app]` matches are paired in order.
    Selected(&'a Segment, slice::Iter<'a, Value>),
    /// Both lists have the same names in the same order, which is the usual case once they are in
    /// sync.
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
            let mut positions = Positions::of(stored.iter().map(name));
            Self::Found(
                stored,
                list.iter()
                    .map(|item| positions.take(&name(item)))
                    .collect(),
            )
        }
    }

    /// Returns the counterpart of the next selected item, which is at `position` in the desired
    /// list.
    pub fn next(&mut self, position: usize) -> Option<&'a Value> {
        match self {
            Self::Selected(segment, rest) => rest.find(|item| segment.names_item(0, item)),
            Self::Aligned(stored) => stored.get(position),
            Self::Found(stored, found) => stored.get(found[position]?),
        }
    }
}

/// Returns `list` with the items of `stored` at the ascending positions `missing` put back. Each
/// goes after the nearest item that came before it, so that an unchanged list keeps its order.
pub(crate) fn put_back(stored: &[Value], missing: &[usize], list: Vec<Value>) -> Vec<Value> {
    let identity = |item| name(item).ok_or(item);
    let mut positions = Positions::of(list.iter().map(identity));
    let mut before = vec![Vec::new(); list.len() + 1];
    let mut gap = 0;
    for (position, item) in stored.iter().enumerate() {
        if missing.binary_search(&position).is_ok() {
            before[gap].push(item.clone());
        } else if let Some(at) = positions.take(&identity(item)) {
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

/// This index holds the positions of each key in a list, in descending order.
struct Positions<K>(HashMap<K, Vec<usize>>);

impl<K: Eq + Hash> Positions<K> {
    fn of(keys: impl DoubleEndedIterator<Item = K> + ExactSizeIterator) -> Self {
        let mut positions = HashMap::<K, Vec<usize>>::new();
        for (position, key) in keys.enumerate().rev() {
            positions.entry(key).or_default().push(position);
        }
        Self(positions)
    }

    /// Removes and returns the first position of the key that is still free.
    fn take(&mut self, key: &K) -> Option<usize> {
        self.0.get_mut(key)?.pop()
    }
}
