//! This module defines requests and replies, and parses request paths.

use std::{borrow::Cow, sync::Arc, time::Duration};

use serde_json::{Value, json};

use crate::object::Object;

/// A verb says what a request does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// The request is a GET of an object, a list or a watch.
    Get,
    /// The request is a POST.
    Post,
    /// The request is a PUT.
    Put,
    /// The request is a PATCH with a JSON merge patch.
    Merge,
    /// The request is a PATCH with a strategic merge patch.
    Strategic,
    /// The request is a DELETE.
    Delete,
}

/// This is one HTTP request to an API server.
#[derive(Clone, Debug)]
pub struct Request {
    /// The verb stands for the method and the content type.
    pub verb: Verb,
    /// The path includes the query, if there is one.
    pub path: String,
    /// The body is null if the request has none.
    pub body: Value,
}

impl Request {
    /// Creates a request from its parts.
    pub fn new(verb: Verb, path: impl Into<String>, body: Value) -> Self {
        Self {
            verb,
            path: path.into(),
            body,
        }
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        Route::parse(&self.path).is_some_and(|route| route.is_dry_run())
    }

    pub(crate) fn is_about(&self, resource: Resource) -> bool {
        Route::parse(&self.path).is_some_and(|route| route.resource == resource)
    }
}

/// This is one HTTP reply from an API server.
#[derive(Clone, Debug)]
pub struct Reply {
    /// This is the HTTP status.
    pub code: u16,
    /// The body is an object, a list or a `Status`.
    pub body: Arc<Value>,
}

impl Reply {
    pub(crate) fn new(code: u16, body: impl Into<Arc<Value>>) -> Self {
        Self {
            code,
            body: body.into(),
        }
    }

    pub(crate) fn failure(code: u16, reason: &str, message: &str) -> Self {
        Self::new(code, status(code, reason, message))
    }

    pub(crate) fn conflict(message: &str) -> Self {
        Self::failure(409, "Conflict", message)
    }

    pub(super) fn invalid(field: &str, why: &str) -> Self {
        let mut status = status(422, "Invalid", &format!("{field}: {why}"));
        status["details"] = json!({"causes": [{"field": field, "message": why}]});
        Self::new(422, status)
    }

    /// Puts the object's kind and name before a validation error's message, as a real server does.
    pub(super) fn about(mut self, kind: &str, name: &str) -> Self {
        if self.code == 422 {
            let message = &mut Arc::make_mut(&mut self.body)["message"];
            *message = format!(
                "{kind} {name:?} is invalid: {}",
                message.as_str().unwrap_or_default()
            )
            .into();
        }
        self
    }

    pub(crate) fn is_success(&self) -> bool {
        self.code < 300
    }
}

fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(
    clippy::enum_variant_names,
    reason = "a ResourceClaim is what Kubernetes calls it"
)]
pub(crate) enum Resource {
    Pod,
    Node,
    CsiNode,
    ConfigMap,
    Secret,
    Service,
    ServiceAccount,
    Claim,
    Namespace,
    Event,
    Lease,
    Budget,
    NetworkPolicy,
    EndpointSlice,
    Webhook,
    Volume,
    Class,
    ResourceClaim,
    DeviceClass,
    /// A Widget is a made-up custom resource for unit tests.
    Widget,
}

const NAMES: [(Resource, &str, &str); 20] = [
    (Resource::Pod, "Pod", "pods"),
    (Resource::Node, "Node", "nodes"),
    (Resource::CsiNode, "CSINode", "csinodes"),
    (Resource::ConfigMap, "ConfigMap", "configmaps"),
    (Resource::Secret, "Secret", "secrets"),
    (Resource::Service, "Service", "services"),
    (
        Resource::ServiceAccount,
        "ServiceAccount",
        "serviceaccounts",
    ),
    (
        Resource::Claim,
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
    ),
    (Resource::Namespace, "Namespace", "namespaces"),
    (Resource::Event, "Event", "events"),
    (Resource::Lease, "Lease", "leases"),
    (
        Resource::Budget,
        "PodDisruptionBudget",
        "poddisruptionbudgets",
    ),
    (Resource::NetworkPolicy, "NetworkPolicy", "networkpolicies"),
    (Resource::EndpointSlice, "EndpointSlice", "endpointslices"),
    (
        Resource::Webhook,
        "MutatingWebhookConfiguration",
        "mutatingwebhookconfigurations",
    ),
    (Resource::Volume, "PersistentVolume", "persistentvolumes"),
    (Resource::Class, "StorageClass", "storageclasses"),
    (Resource::ResourceClaim, "ResourceClaim", "resourceclaims"),
    (Resource::DeviceClass, "DeviceClass", "deviceclasses"),
    (Resource::Widget, "Widget", "widgets"),
];

impl Resource {
    pub fn kind(self) -> &'static str {
        NAMES[self as usize].1
    }

    pub fn plural(self) -> &'static str {
        NAMES[self as usize].2
    }

    pub fn api_version(self) -> &'static str {
        match self {
            Self::CsiNode | Self::Class => "storage.k8s.io/v1",
            Self::Lease => "coordination.k8s.io/v1",
            Self::Budget => "policy/v1",
            Self::NetworkPolicy => "networking.k8s.io/v1",
            Self::EndpointSlice => "discovery.k8s.io/v1",
            Self::Webhook => "admissionregistration.k8s.io/v1",
            Self::ResourceClaim | Self::DeviceClass => "resource.k8s.io/v1",
            Self::Widget => "example.com/v1",
            _ => "v1",
        }
    }

    /// Returns whether this kind came with Dynamic Resource Allocation, in Kubernetes 1.34.
    pub fn is_for_devices(self) -> bool {
        matches!(self, Self::ResourceClaim | Self::DeviceClass)
    }

    /// Returns the path of this resource's collection. `namespace` is empty for a cluster-wide one.
    pub fn collection(self, namespace: &str) -> String {
        let (version, plural) = (self.api_version(), self.plural());
        let root = if version == "v1" { "api" } else { "apis" };
        match namespace {
            "" => format!("/{root}/{version}/{plural}"),
            _ => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        }
    }

    pub fn path(self, object: &Value) -> String {
        format!("{}/{}", self.collection(object.namespace()), object.name())
    }
}

/// A route is a parsed request path. The parts that the path lacks are empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route<'a> {
    pub resource: Resource,
    pub namespace: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
    query: &'a str,
}

impl<'a> Route<'a> {
    pub fn parse(path: &'a str) -> Option<Self> {
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        let (group, rest) = match path.strip_prefix("/api/v1/") {
            Some(rest) => ("", rest),
            None => path.strip_prefix("/apis/")?.split_once("/v1/")?,
        };
        let scoped = rest
            .strip_prefix("namespaces/")
            .and_then(|rest| rest.split_once('/'));
        let (namespace, rest) = scoped.unwrap_or(("", rest));
        let mut parts = rest.split('/');
        let [plural, name, subresource] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let (resource, ..) = *NAMES.iter().find(|(.., known)| *known == plural)?;
        let served = group
            == resource
                .api_version()
                .strip_suffix("/v1")
                .unwrap_or_default();
        served.then_some(Self {
            resource,
            namespace,
            name,
            subresource,
            query,
        })
    }

    pub fn parameter(&self, name: &str) -> Option<Cow<'a, str>> {
        // Only the requested parameter is decoded, to save time.
        let is_named = |pair: &&str| {
            pair.strip_prefix(name)
                .is_some_and(|rest| rest.starts_with('='))
        };
        let pair = self.query.split('&').find(is_named)?;
        let (_, value) = form_urlencoded::parse(pair.as_bytes()).next()?;
        Some(value).filter(|value| !value.is_empty())
    }

    pub fn is_dry_run(&self) -> bool {
        self.parameter("dryRun").is_some()
    }

    /// Returns the timeout of the watch that `path` asks for, or `None` if the request is not a
    /// watch.
    pub fn watch_timeout(path: &'a str) -> Option<Duration> {
        let route = path.contains("watch=").then(|| Self::parse(path))??;
        route.parameter("watch")?;
        let seconds = route
            .parameter("timeoutSeconds")
            .and_then(|seconds| seconds.parse().ok());
        Some(Duration::from_secs(seconds.unwrap_or(1800)))
    }

    pub fn not_found(&self) -> Reply {
        let mut status = status(
            404,
            "NotFound",
            &format!("{} {:?} not found", self.resource.plural(), self.name),
        );
        status["details"] = json!({"name": self.name, "kind": self.resource.plural()});
        Reply::new(404, status)
    }
}
