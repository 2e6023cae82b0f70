//! This module is an API server in memory. The tests in `tests/contract/` check that it behaves as
//! real ones do.

mod deletion;
mod nodes;
mod pods;
mod request;
mod resource_claims;
mod services;
mod storage;
mod store;
mod watch;
mod webhook;

use std::sync::Arc;

use serde_json::{Value, json};

pub use self::{
    request::{Reply, Request, Verb},
    watch::Watch,
    webhook::Review,
};
pub(crate) use self::{
    request::{Resource, Route},
    services::node_ports,
    store::{Change, Store},
};
use crate::{
    Side,
    object::{Object, timestamp},
};

/// Every server's clock starts at this time, in Unix seconds.
pub(crate) const EPOCH: i64 = 1_800_000_000;

/// A server is one cluster's API server together with its storage.
pub struct Server {
    /// This is the minor version, such as 33 for Kubernetes 1.33.
    pub(crate) minor: u32,
    /// This is the server's current time, in Unix seconds.
    pub now: i64,
    pub(crate) store: Store,
    /// A page of a list has at most this many items, since a real server may return fewer than the
    /// list's `limit`.
    pub(crate) longest_page: usize,
    side: Side,
}

impl Server {
    /// Creates an empty server of Kubernetes 1.`minor`, whose UIDs begin with the name of `side`.
    pub fn on(side: Side, minor: u32) -> Self {
        Self {
            minor,
            now: 0,
            store: Store::default(),
            longest_page: usize::MAX,
            side,
        }
    }

    /// Answers any request but a watch.
    pub fn handle(&mut self, request: &Request) -> Reply {
        if request.path == "/version" {
            let minor = self.minor;
            return Reply::new(
                200,
                json!({"major": "1", "minor": minor.to_string(), "gitVersion": format!("v1.{minor}.0")}),
            );
        }
        let route = Route::parse(&request.path)
            .filter(|route| route.subresource != "resize" || self.minor >= 33)
            .filter(|route| !route.resource.is_for_devices() || self.minor >= 34);
        let Some(route) = route else {
            return Reply::failure(
                404,
                "NotFound",
                "the server could not find the requested resource",
            );
        };
        self.dispatch(&route, request)
            .unwrap_or_else(|failure| failure.about(route.resource.kind(), route.name))
    }

    fn dispatch(&mut self, route: &Route, request: &Request) -> Result<Reply, Reply> {
        let body = &request.body;
        match (request.verb, route.name) {
            (Verb::Get, "") => return self.list(route),
            (Verb::Post, "") => return self.create(route, body.clone()),
            _ => {}
        }
        let old = self.store.get(route.resource, route.namespace, route.name);
        let old = old
            .cloned()
            .ok_or_else(|| match (request.verb, route.resource) {
                // A PUT may create a Service, so only the UID that it names stops this one.
                (Verb::Put, Resource::Service) => Reply::conflict("the object has another UID"),
                _ => route.not_found(),
            })?;
        match (request.verb, route.subresource) {
            (Verb::Get, _) => Ok(Reply::new(200, old)),
            (Verb::Post, "binding") => self.bind(&old, body),
            (Verb::Post, "token") => self.issue_token(route, body),
            (Verb::Post, other) => panic!("the model has no subresource {other:?}"),
            (Verb::Delete, _) => self.delete(route, old, body),
            (Verb::Put, _) => {
                check_precondition(&old, "uid", body.meta("uid"))?;
                self.update(route, old, body.clone())
            }
            (Verb::Merge | Verb::Strategic, _) => {
                let new = patched(&old, request);
                self.update(route, old, new)
            }
        }
    }

    fn create(&mut self, route: &Route, mut object: Value) -> Result<Reply, Reply> {
        let Route {
            resource,
            namespace,
            ..
        } = *route;
        if !namespace.is_empty() && self.store.get(Resource::Namespace, "", namespace).is_none() {
            return Err(Reply::failure(
                404,
                "NotFound",
                &format!("namespaces {namespace:?} not found"),
            ));
        }
        object["metadata"]["uid"] =
            format!("{}-{:04}", self.side, self.store.revision() + 1).into();
        object["metadata"]["creationTimestamp"] = timestamp(self.now);
        match resource {
            Resource::Pod => pods::prepare_creation(self.minor, &mut object)?,
            Resource::Node => nodes::prepare_creation(&mut object),
            Resource::ResourceClaim => object["status"] = json!({}),
            Resource::Claim | Resource::Volume => storage::prepare_creation(&mut object),
            Resource::Service => services::prepare_creation(self.store.all(resource), &mut object)?,
            _ if generation_of(resource, &object).is_some() => {
                object["metadata"]["generation"] = 1.into()
            }
            _ => {}
        }
        if self.store.get(resource, namespace, object.name()).is_some() {
            let message = format!("{} {:?} already exists", resource.plural(), object.name());
            return Err(Reply::failure(409, "AlreadyExists", &message));
        }
        normalise(route, &mut object);
        Ok(Reply::new(201, self.put(route, object)))
    }

    fn put(&mut self, route: &Route, object: Value) -> Arc<Value> {
        match route.is_dry_run() {
            true => object.into(),
            false => self.store.put(route.resource, object),
        }
    }

    fn update(&mut self, route: &Route, old: Arc<Value>, mut new: Value) -> Result<Reply, Reply> {
        check_precondition(&old, "resourceVersion", new.meta("resourceVersion"))?;
        if new.meta("uid").as_str().is_some_and(|uid| uid != old.uid()) {
            return Err(Reply::invalid("metadata.uid", "field is immutable"));
        }
        for field in [
            "uid",
            "resourceVersion",
            "generation",
            "creationTimestamp",
            "deletionTimestamp",
            "deletionGracePeriodSeconds",
        ] {
            new["metadata"].put(field, old.meta(field).clone());
        }
        let is_new = |finalizer| !old.meta("finalizers").items().contains(finalizer);
        if old.is_terminating() && new.meta("finalizers").items().iter().any(is_new) {
            return Err(Reply::invalid(
                "metadata.finalizers",
                "no new finalizers can be added if the object is being deleted",
            ));
        }
        normalise(route, &mut new);
        match route.resource {
            Resource::Pod => pods::prepare_update(self.minor, route.subresource, &old, &mut new)?,
            Resource::Node => nodes::prepare_update(route.subresource, &old, &mut new)?,
            Resource::ResourceClaim => {
                resource_claims::prepare_update(route.subresource, &old, &mut new)?
            }
            Resource::CsiNode => nodes::check_drivers(&old, &new)?,
            Resource::Claim | Resource::Volume => {
                storage::prepare_update(route.resource, route.subresource, &old, &mut new)?
            }
            Resource::Service => {
                let all = self.store.all(Resource::Service);
                services::prepare_update(self.minor, all, route.subresource, &old, &mut new)?;
            }
            resource if generation_of(resource, &old) != generation_of(resource, &new) => {
                new["metadata"]["generation"] =
                    json!(old.meta("generation").as_i64().map(|it| it + 1));
            }
            _ => {}
        }
        if old.grace() == Some(0) && new.meta("finalizers").is_null() {
            // An update that removes the last finalizer deletes the object, and is itself never
            // stored.
            self.store.remove(route.resource, &old);
            return Ok(Reply::new(200, new));
        }
        Ok(Reply::new(
            200,
            if new == *old {
                old
            } else {
                self.put(route, new)
            },
        ))
    }

    fn issue_token(&self, route: &Route, request: &Value) -> Result<Reply, Reply> {
        let bound = &request["spec"]["boundObjectRef"];
        let pod = self
            .store
            .get(Resource::Pod, route.namespace, bound["name"].text());
        let pod = pod.ok_or_else(|| {
            Reply::failure(
                404,
                "NotFound",
                &format!("pods {} not found", bound["name"]),
            )
        })?;
        check_precondition(pod, "uid", &bound["uid"])?;
        let life = request["spec"]["expirationSeconds"]
            .as_i64()
            .unwrap_or(3600);
        let mut reply = request.clone();
        reply["status"] = json!({
            "token": format!("token of {}", bound["uid"].text()),
            "expirationTimestamp": timestamp(self.now + life),
        });
        Ok(Reply::new(201, reply))
    }
}

/// Returns the parts whose change gives an object a new generation, if its kind is one with that
/// simple rule.
fn generation_of(resource: Resource, object: &Value) -> Option<Vec<&Value>> {
    match resource {
        Resource::Budget | Resource::NetworkPolicy | Resource::DeviceClass => {
            Some(vec![&object["spec"]])
        }
        Resource::EndpointSlice => Some(vec![
            &object["endpoints"],
            &object["ports"],
            object.meta("labels"),
        ]),
        Resource::Webhook => Some(vec![&object["webhooks"]]),
        _ => None,
    }
}

fn check_precondition(stored: &Value, field: &str, expected: &Value) -> Result<(), Reply> {
    if expected.is_null() || expected == stored.meta(field) {
        return Ok(());
    }
    Err(Reply::conflict(&format!(
        "the object has been modified: its {field} is not {expected}"
    )))
}

/// Returns `old` with the request's patch applied.
pub(crate) fn patched(old: &Value, request: &Request) -> Value {
    let mut new = old.clone();
    json_patch::merge(&mut new, &request.body);
    if request.verb == Verb::Strategic {
        pods::merge_containers(old, &request.body, &mut new);
    }
    new
}

/// Changes an object as a round trip through a real server's Go types would, which drops empty maps
/// and lists.
fn normalise(route: &Route, object: &mut Value) {
    object["apiVersion"] = route.resource.api_version().into();
    object["kind"] = route.resource.kind().into();
    if !route.namespace.is_empty() {
        object["metadata"]["namespace"] = route.namespace.into();
    }
    if route.resource == Resource::CsiNode {
        if object["spec"]["drivers"].items().is_empty() {
            object["spec"]["drivers"] = Value::Null;
        }
    } else if route.resource == Resource::EndpointSlice {
        for list in ["endpoints", "ports"] {
            if object[list].items().is_empty() {
                object[list] = Value::Null;
            }
        }
    } else if route.resource != Resource::Widget
        && let Some(spec) = object.get_mut("spec")
    {
        drop_empty_lists(spec);
    }
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
    }
    drop_empty_lists(&mut object["metadata"]);
}

fn drop_empty_lists(fields: &mut Value) {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, value| {
            !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
        });
    }
}
