//! This module serves lists and watches.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Reply, Resource, Route, Server};
use crate::object::Object;

/// A filter selects the objects of a list or a watch. It supports selectors that test equality, or
/// that a label is absent.
struct Filter {
    resource: Resource,
    /// Each entry has the path to a field, a value, and whether the field must equal that value or
    /// differ from it.
    wanted: Vec<(Vec<String>, String, bool)>,
}

impl Filter {
    fn of(route: &Route) -> Self {
        let mut wanted = Vec::new();
        if !route.namespace.is_empty() {
            wanted.push((
                vec!["metadata".into(), "namespace".into()],
                route.namespace.into(),
                true,
            ));
        }
        for selector in ["labelSelector", "fieldSelector"] {
            for term in route
                .parameter(selector)
                .iter()
                .flat_map(|terms| terms.split(','))
            {
                let absent = term.strip_prefix('!').map(|key| (key, ""));
                let (key, value) = (absent.or(term.split_once('=')))
                    .unwrap_or_else(|| panic!("the model has no selector like {term}"));
                let (key, is_equal) = key
                    .strip_suffix('!')
                    .map_or((key, true), |key| (key, false));
                let path = match selector {
                    "labelSelector" => vec!["metadata".into(), "labels".into(), key.into()],
                    _ => key.split('.').map(String::from).collect(),
                };
                wanted.push((path, value.into(), is_equal));
            }
        }
        Self {
            resource: route.resource,
            wanted,
        }
    }

    fn matches(&self, object: &Value) -> bool {
        self.wanted.iter().all(|(path, value, is_equal)| {
            (path.iter().fold(object, |at, field| &at[field]).text() == value) == *is_equal
        })
    }
}

/// A watch is a position in one collection's changes.
pub struct Watch {
    filter: Filter,
    revision: usize,
}

impl Watch {
    pub(crate) fn resource(&self) -> Resource {
        self.filter.resource
    }

    pub(crate) fn revision(&self) -> usize {
        self.revision
    }

    /// Returns whether [`Self::next`] has an event. It skips over the changes that are not for this
    /// watch.
    pub(crate) fn is_behind(&mut self, server: &Server) -> bool {
        for change in server.store.since(self.revision) {
            let states = [change.before.as_ref(), Some(&change.after)];
            if change.resource == self.filter.resource
                && states
                    .into_iter()
                    .flatten()
                    .any(|state| self.filter.matches(state))
            {
                return true;
            }
            self.revision += 1;
        }
        false
    }

    /// Returns the next event's type and object.
    pub fn next(&mut self, server: &Server) -> Option<(&'static str, Arc<Value>)> {
        if !self.is_behind(server) {
            return None;
        }
        let change = &server.store.since(self.revision)[0];
        self.revision += 1;
        Some(
            match change
                .before
                .as_ref()
                .filter(|before| self.filter.matches(before))
            {
                None => ("ADDED", change.after.clone()),
                Some(_) if change.removed => ("DELETED", change.after.clone()),
                Some(_) if self.filter.matches(&change.after) => ("MODIFIED", change.after.clone()),
                Some(before) => {
                    let mut last = Value::clone(before);
                    last["metadata"]["resourceVersion"] =
                        change.after.meta("resourceVersion").clone();
                    ("DELETED", last.into())
                }
            },
        )
    }

    /// Returns the object of a BOOKMARK event.
    pub(crate) fn bookmark(&self) -> Value {
        let resource = self.resource();
        json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind(),
            "metadata": {"resourceVersion": self.revision.to_string()},
        })
    }
}

impl Server {
    /// Returns the error that ends a watch whose revision is older than the watch cache.
    pub(crate) fn too_old(&self, revision: usize) -> Reply {
        let oldest = self.store.cached_from;
        let message = format!("too old resource version: {revision} ({oldest})");
        Reply::failure(410, "Expired", &message)
    }

    /// Empties the watch cache, as a restart does. With `compact`, etcd's history is compacted too.
    pub fn clear_watch_cache(&mut self, compact: bool) {
        self.store.cached_from = self.store.revision();
        if compact {
            self.store.compacted = self.store.revision();
        }
    }

    /// Starts the watch that `path` asks for.
    ///
    /// # Errors
    ///
    /// It returns the object of the ERROR event if the resource version is older than the watch
    /// cache.
    ///
    /// # Panics
    ///
    /// It panics if `path` names no collection or no resource version.
    pub fn watch(&self, path: &str) -> Result<Watch, Reply> {
        let route = Route::parse(path).expect("a watch names a collection");
        let revision = route
            .parameter("resourceVersion")
            .and_then(|version| version.parse().ok());
        let revision = revision.expect("the model's watches start from a resource version");
        if revision < self.store.cached_from {
            return Err(self.too_old(revision));
        }
        let filter = Filter::of(&route);
        Ok(Watch { filter, revision })
    }

    pub(super) fn list(&self, route: &Route) -> Result<Reply, Reply> {
        let token = route.parameter("continue").and_then(|token| {
            let (revision, skipped) = token.split_once('-')?;
            revision.parse().ok().zip(skipped.parse().ok())
        });
        let exact = (route.parameter("resourceVersionMatch"))
            .and_then(|_| route.parameter("resourceVersion")?.parse().ok());
        let (revision, skipped) = token.unwrap_or((exact.unwrap_or(self.store.revision()), 0));
        if revision < self.store.compacted {
            let message = "The resourceVersion for the provided list is too old.";
            return Err(Reply::failure(410, "Expired", message));
        }
        let limit = route
            .parameter("limit")
            .and_then(|limit| limit.parse().ok());
        let limit = limit.map_or(usize::MAX, |limit: usize| limit.min(self.longest_page));
        let (filter, objects) = (
            Filter::of(route),
            self.store.all_at(route.resource, revision),
        );
        let mut rest = objects
            .iter()
            .filter(|object| filter.matches(object))
            .skip(skipped);
        let untyped = |object: &Arc<Value>| {
            let mut item = Value::clone(object);
            item.unset("apiVersion");
            item.unset("kind");
            item
        };
        let kind = format!("{}List", route.resource.kind());
        let mut list = json!({
            "apiVersion": route.resource.api_version(),
            "kind": kind,
            "metadata": {"resourceVersion": revision.to_string()},
        });
        list["items"] = rest.by_ref().take(limit).map(untyped).collect();
        if rest.next().is_some() {
            list["metadata"]["continue"] = format!("{revision}-{}", skipped + limit).into();
        }
        Ok(Reply::new(200, list))
    }
}
