//! This module does an API server's part in calling the syncer's admission webhook for Services.
//!
//! The model evaluates no CEL. It has the webhook's three conditions built in, and a contract test
//! compares them with the real ones.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Request, Resource, Route, Server, Verb, patched, services};
use crate::object::Object;

/// A review is a request that waits for the webhook's answer.
#[derive(Clone, Debug)]
pub struct Review {
    pub(crate) url: String,
    /// This is the `AdmissionReview` that the webhook gets.
    pub body: Value,
    path: String,
}

impl Server {
    /// Returns what the server asks the webhook before it handles this create or patch, if anything.
    pub fn review(&self, request: &Request) -> Option<Review> {
        let route = Route::parse(&request.path)
            .filter(|it| it.resource == Resource::Service && it.subresource.is_empty())?;
        let webhook = &self.store.all(Resource::Webhook).first()?["webhooks"][0];
        let old = self.store.get(route.resource, route.namespace, route.name);
        let mut object = match request.verb {
            Verb::Post => request.body.clone(),
            Verb::Merge => patched(old?, request),
            _ => return None,
        };
        services::set_defaults(&mut object);
        object["metadata"]["namespace"] = route.namespace.into();
        let is_called = object["spec"]["clusterIP"] != "None"
            && old.is_none_or(|old| old["spec"] != object["spec"])
            && (route.namespace, object.name()) != ("default", "kubernetes");
        let body = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": format!("request-{}", self.store.revision()),
            "namespace": route.namespace,
            "dryRun": route.is_dry_run(),
            "object": object,
            "oldObject": old.map(|old| &**old),
        }});
        is_called.then(|| Review {
            url: webhook["clientConfig"]["url"].text().into(),
            body,
            path: request.path.clone(),
        })
    }
}

impl Review {
    pub(crate) fn service(&self) -> &Value {
        &self.body["request"]["object"]
    }

    /// Returns the write that the server goes on to make, unless the answer denies it.
    pub(crate) fn admitted(&self, answer: &Value) -> Option<Request> {
        let (response, mut object) = (&answer["response"], self.service().clone());
        if let Some(patch) = response["patch"].as_str() {
            let patch = BASE64_STANDARD
                .decode(patch)
                .expect("a webhook's patch is base64");
            let patch: json_patch::Patch =
                serde_json::from_slice(&patch).expect("it is a JSON patch");
            json_patch::patch(&mut object, &patch)
                .expect("it fits the object that it was made for");
        }
        let verb = match self.body["request"]["oldObject"] {
            Value::Null => Verb::Post,
            _ => Verb::Put,
        };
        (response["allowed"] == true).then(|| Request::new(verb, &*self.path, object))
    }
}
