//! Lists and watches.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Reply, Resource, Route, Server};
use crate::object::Object;

/// Which objects a list or watch is about. Selectors are equalities only.
struct Filter {
    resource: Resource,
    /// Each is the path to a field, a value, and whether the field must have it or must not.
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
                let (key, value) = (term.split_once('='))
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

/// A position in one collection's changes.
pub struct Watch {
    filter: Filter,
    revision: usize,
}

impl Watch {
    pub(crate) fn resource(&self) -> Resource {
        self.filter.resource
    }

    /// Whether it is of every namespace, or of a kind that is in none.
    pub(crate) fn is_cluster_wide(&self) -> bool {
        (self.filter.wanted.iter()).all(|(path, ..)| *path != ["metadata", "namespace"])
    }

    /// Whether [`Self::next`] has something. Skips what is not for this watch.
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

    /// The next event's type and object.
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

    /// The object of a BOOKMARK event.
    pub(crate) fn bookmark(&self) -> Value {
        let resource = self.resource();
        json!({
            "apiVersion": resource.api_version(),
            "kind": resource.kind(),
            "metadata": {"resourceVersion": self.revision.to_string()},
        })
    }
}

pub(crate) fn expired() -> Reply {
    Reply::failure(410, "Expired", "too old resource version")
}

impl Server {
    /// Starts the watch that `path` asks for. `None` if its resource version is compacted.
    ///
    /// # Panics
    /// If `path` names no collection or no resource version.
    pub fn watch(&self, path: &str) -> Option<Watch> {
        let route = Route::parse(path).expect("a watch names a collection");
        let revision = route
            .parameter("resourceVersion")
            .and_then(|version| version.parse().ok());
        let revision = revision.expect("the model's watches start from a resource version");
        (revision >= self.store.compacted).then(|| Watch {
            filter: Filter::of(&route),
            revision,
        })
    }

    pub(super) fn list(&self, route: &Route) -> Result<Reply, Reply> {
        let token = route.parameter("continue").and_then(|token| {
            let (revision, skipped) = token.split_once('-')?;
            revision.parse().ok().zip(skipped.parse().ok())
        });
        let (revision, skipped) = token.unwrap_or((self.store.revision(), 0));
        if revision < self.store.compacted {
            return Err(expired());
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
