//! This module carries out one verb at one path.
//!
//! It walks down the current and the desired object together. Null stands for an absent value
//! during the walk, so that nothing is allocated until something changes.

use std::cell::Cell;

use serde_json::Value;

use crate::{
    apply::{
        diff::same,
        pairing::{Counterparts, put_back},
    },
    model::{
        cost::Budget,
        path::{Path, Segment},
        rule::Edit,
    },
};

impl Path {
    /// Applies the verb `ignore` at this path: `desired` gets the value that `current` has. A list
    /// item that `current` lacks loses the field.
    pub fn ignore(&self, current: &Value, desired: &mut Value) {
        Walk::new(&Edit::Ignore, false, &Budget::new()).down(&self.0, current, desired);
    }
}

pub(crate) struct Walk<'a> {
    edit: &'a Edit,
    creating: bool,
    patched: bool,
    if_absent: bool,
    budget: &'a Budget,
    failure: Cell<Option<&'static str>>,
}

impl<'a> Walk<'a> {
    /// Prepares a walk. `patched` says that the desired object was made by patching the current
    /// one, so the values that they share have already been rewritten.
    pub fn new(edit: &'a Edit, patched: bool, budget: &'a Budget) -> Self {
        Self {
            edit,
            creating: false,
            patched,
            if_absent: false,
            budget,
            failure: Cell::new(None),
        }
    }

    /// Makes a `set` leave alone each place that has a value.
    pub fn if_absent(self, if_absent: bool) -> Self {
        Self { if_absent, ..self }
    }

    /// Returns whether `desired` changed. `current` is `None` for a create.
    pub fn apply(
        mut self,
        path: &Path,
        current: Option<&Value>,
        desired: &mut Value,
    ) -> Result<bool, &'static str> {
        self.creating = current.is_none();
        let changed = self.down(&path.0, current.unwrap_or(&Value::Null), desired);
        self.failure.get().map_or(Ok(changed), Err)
    }

    /// Records a failure to pay from the budget, which `apply` then returns. Only edits that
    /// enlarge an object or search in it are charged.
    fn paid<T>(&self, outcome: Result<T, &'static str>) -> Option<T> {
        outcome.map_err(|why| self.failure.set(Some(why))).ok()
    }

    fn down(&self, segments: &[Segment], current: &Value, desired: &mut Value) -> bool {
        if self.creating && matches!(self.edit, Edit::Keep | Edit::Once) {
            return false;
        }
        let Some((segment, rest)) = segments.split_first() else {
            return self.leaf(current, desired);
        };
        let shape = if desired.is_null() {
            current
        } else {
            &*desired
        };
        let changed = match segment {
            Segment::Key(key) => self.entry(key, rest, current, desired),
            _ if shape.is_object() => self.entries(segment, rest, current, desired),
            _ if rest.is_empty() => self.whole_items(segment, current, desired),
            _ => self.named_items(segment, rest, current, desired),
        };
        // An API server does not store an empty map or list, so one that was left here would be
        // sent again on every write.
        if changed && !self.creating && current.is_null() && is_empty(desired) {
            *desired = Value::Null;
        }
        changed
    }

    fn leaf(&self, current: &Value, desired: &mut Value) -> bool {
        let wanted = match self.edit {
            Edit::Once if is_empty(current) => return false,
            Edit::Keep | Edit::Ignore | Edit::Once => current,
            Edit::Remove => &Value::Null,
            // An API server writes `{}` for some absent maps, but an empty text is the tenant's choice.
            Edit::Set(_) if self.if_absent && (desired.is_string() || !is_empty(desired)) => {
                return false;
            }
            Edit::Set(value) if same(value, desired) => return false,
            Edit::Set(value) => match self.paid(self.budget.pay_for_copy(value)) {
                Some(()) => value,
                None => return false,
            },
            Edit::Add(item) => return self.add(item, desired),
            // The caller turns a `Compute` into a `Set`, and a `Pass` into an `Ignore`.
            Edit::Compute(_) | Edit::Pass(_) => return false,
            Edit::Rewrite(_) if self.patched && current == desired => return false,
            Edit::Rewrite(rewrite) => {
                let rewritten = |text| self.paid(rewrite.apply(text, self.budget))?;
                match desired.as_str().and_then(rewritten) {
                    Some(text) => &Value::String(text),
                    None => return false,
                }
            }
        };
        let changed = !same(wanted, desired);
        if changed {
            *desired = wanted.clone();
        }
        changed
    }

    fn add(&self, item: &Value, list: &mut Value) -> bool {
        let is_added = (list.is_null() || list.is_array())
            && !items(list).iter().any(|present| same(present, item))
            && self.paid(self.budget.pay_for_copy(item)).is_some();
        if is_added {
            *list = take_items(list).into_iter().chain([item.clone()]).collect();
        }
        is_added
    }

    fn entry(&self, key: &str, rest: &[Segment], current: &Value, desired: &mut Value) -> bool {
        let current = &current[key];
        if let Some(child) = desired.get_mut(key) {
            let changed = self.down(rest, current, child);
            if changed
                && child.is_null()
                && let Some(map) = desired.as_object_mut()
            {
                map.remove(key);
            }
            return changed;
        }
        let mut child = Value::Null;
        let changed =
            (desired.is_null() || desired.is_object()) && self.down(rest, current, &mut child);
        if changed {
            desired[key] = child;
        }
        changed
    }

    fn entries(
        &self,
        segment: &Segment,
        rest: &[Segment],
        current: &Value,
        desired: &mut Value,
    ) -> bool {
        let mut changed = false;
        if let Some(map) = desired.as_object_mut() {
            map.retain(|key, child| {
                let edited = segment.names_key(key) && self.down(rest, &current[key], child);
                changed |= edited;
                !(edited && child.is_null())
            });
        }
        if self.edit.keeps_current()
            && let Some(map) = current.as_object()
        {
            for key in map.keys().filter(|key| segment.names_key(key)) {
                changed |= desired.get(key).is_none() && self.entry(key, rest, current, desired);
            }
        }
        changed
    }

    /// Edits each item of `desired` that `segment` selects, comparing it with its counterpart in
    /// `current`.
    fn named_items(
        &self,
        segment: &Segment,
        rest: &[Segment],
        current: &Value,
        desired: &mut Value,
    ) -> bool {
        let Some(list) = desired.as_array_mut() else {
            return false;
        };
        let (whole, mut changed) = (rest.is_empty(), false);
        // The items are paired before any edit, since an edit may change the name that pairs them.
        let mut counterparts = Counterparts::new(segment, list, items(current));
        let mut removed = Vec::new();
        for (position, item) in list.iter_mut().enumerate() {
            if !segment.names_item(position, item) {
                continue;
            }
            let paired = counterparts.next(position);
            // An item with no counterpart is being created, and `keep` and `once` do not restrict a
            // create.
            if paired.is_none() && !whole && matches!(self.edit, Edit::Keep | Edit::Once) {
                continue;
            }
            if !self.down(rest, paired.unwrap_or(&Value::Null), item) {
                continue;
            }
            changed = true;
            match item {
                Value::Null if whole => removed.push(position),
                Value::Null => *item = Value::Object(Default::default()),
                _ => {}
            }
        }
        if !removed.is_empty() {
            let mut positions = 0..;
            list.retain(|_| {
                positions
                    .next()
                    .is_some_and(|at| removed.binary_search(&at).is_err())
            });
        }
        changed
    }

    /// Handles a path that ends at whole list items, where the verb may add or remove items.
    fn whole_items(&self, segment: &Segment, current: &Value, desired: &mut Value) -> bool {
        if self.edit.keeps_current() && *segment == Segment::Each {
            return self.leaf(current, desired);
        }
        if !(desired.is_null() || desired.is_array()) {
            return false;
        }
        let named = positions(segment, items(desired)).count();
        let mut changed = self.named_items(segment, &[], current, desired);
        if !matches!(segment, Segment::Where { .. }) {
            return changed;
        }
        if self.edit.keeps_current() {
            let stored = items(current);
            let missing: Vec<_> = positions(segment, stored).skip(named).collect();
            if !missing.is_empty() {
                *desired = put_back(stored, &missing, take_items(desired)).into();
                changed = true;
            }
        } else if let (Edit::Set(value), 0) = (self.edit, named)
            && self.paid(self.budget.pay_for_copy(value)).is_some()
        {
            let mut list = take_items(desired);
            list.push(Value::clone(value));
            *desired = list.into();
            changed = true;
        }
        changed
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn take_items(list: &mut Value) -> Vec<Value> {
    list.as_array_mut().map(std::mem::take).unwrap_or_default()
}

/// Returns the positions of the items that `segment` selects.
fn positions(segment: &Segment, list: &[Value]) -> impl Iterator<Item = usize> {
    (0..list.len()).filter(|&at| segment.names_item(at, &list[at]))
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
