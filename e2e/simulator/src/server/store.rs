//! This module does what etcd does: it stores the objects, and a log of their changes.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use super::Resource;
use crate::object::Object;

/// A change is one revision of the store.
#[derive(Clone, Debug)]
pub(crate) struct Change {
    pub resource: Resource,
    /// This is the object's earlier state, or `None` if the change created it.
    pub before: Option<Arc<Value>>,
    /// This is the object's new state, or its last state if the change removed it.
    pub after: Arc<Value>,
    pub removed: bool,
}

#[derive(Default)]
pub(crate) struct Store {
    /// Each kind's objects are sorted by namespace and name.
    objects: BTreeMap<Resource, Vec<Arc<Value>>>,
    /// The change with revision `n` is at index `n - 1`.
    log: Vec<Change>,
    /// Nothing can be listed at a revision before this.
    pub compacted: usize,
    /// No watch can begin at a revision before this, since the watch cache has nothing older.
    pub cached_from: usize,
}

impl Store {
    pub fn revision(&self) -> usize {
        self.log.len()
    }

    pub fn since(&self, revision: usize) -> &[Change] {
        self.log.get(revision..).unwrap_or_default()
    }

    pub fn all(&self, resource: Resource) -> &[Arc<Value>] {
        self.objects.get(&resource).map_or(&[], Vec::as_slice)
    }

    pub fn all_at(&self, resource: Resource, revision: usize) -> Vec<Arc<Value>> {
        let mut objects = self.all(resource).to_vec();
        for change in self
            .since(revision)
            .iter()
            .rev()
            .filter(|change| change.resource == resource)
        {
            replace(&mut objects, &change.after, change.before.clone());
        }
        objects
    }

    /// Returns whether `holds` was true of a kind's objects at some revision from `oldest` on.
    pub fn any_state_since(
        &self,
        resource: Resource,
        oldest: usize,
        holds: &dyn Fn(&[Arc<Value>]) -> bool,
    ) -> bool {
        let mut changes =
            (oldest..self.revision()).filter(|index| self.log[*index].resource == resource);
        holds(self.all(resource)) || changes.any(|revision| holds(&self.all_at(resource, revision)))
    }

    pub fn get(&self, resource: Resource, namespace: &str, name: &str) -> Option<&Arc<Value>> {
        self.all(resource)
            .iter()
            .find(|object| object.name() == name && object.namespace() == namespace)
    }

    pub fn put(&mut self, resource: Resource, object: Value) -> Arc<Value> {
        self.commit(resource, object, false)
    }

    pub fn remove(&mut self, resource: Resource, object: &Value) -> Arc<Value> {
        self.commit(resource, object.clone(), true)
    }

    fn commit(&mut self, resource: Resource, mut object: Value, removed: bool) -> Arc<Value> {
        object["metadata"]["resourceVersion"] = (self.revision() + 1).to_string().into();
        let after = Arc::new(object);
        let before = replace(
            self.objects.entry(resource).or_default(),
            &after,
            (!removed).then(|| after.clone()),
        );
        self.log.push(Change {
            resource,
            before,
            after: after.clone(),
            removed,
        });
        after
    }
}

/// Replaces the object that has the namespace and name of `like` with `new`, and returns the old
/// one.
fn replace(
    objects: &mut Vec<Arc<Value>>,
    like: &Value,
    new: Option<Arc<Value>>,
) -> Option<Arc<Value>> {
    let key = (like.namespace(), like.name());
    let found = objects.binary_search_by(|object| (object.namespace(), object.name()).cmp(&key));
    let old = found.ok().map(|index| objects.remove(index));
    if let Some(new) = new {
        objects.insert(found.unwrap_or_else(|index| index), new);
    }
    old
}
