//! A client that speaks JSON to one API server.

mod json;
pub mod object;
mod watch;

use std::fmt;

use http::Method;
use serde_json::{Value, json};

pub use watch::{Change, Watch};

use crate::object::{collection_path, items, name, path, text};
use crate::tasks::background;
use crate::tasks::wait::poll;
use crate::{PATIENCE, eventually};

/// A request that did not succeed.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The HTTP status, or 0 if no reply came.
    pub code: u16,
    /// The request, and the server's message.
    pub message: String,
    /// The server's whole `Status`, or null.
    pub status: Value,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (HTTP {})", self.message, self.code)
    }
}

impl std::error::Error for Refusal {}

/// One user's connection to one API server. Paths are the server's own, with any query.
///
/// Methods that return no `Result` panic on a refusal.
#[derive(Clone)]
pub struct Api {
    http: reqwest::Client,
    server: String,
    token: String,
}

impl Api {
    /// A client that trusts only the PEM certificate `authority`.
    pub fn new(server: &str, authority: &str, token: &str) -> anyhow::Result<Self> {
        use_ring();
        let http = reqwest::Client::builder()
            .tls_certs_only([reqwest::Certificate::from_pem(authority.as_bytes())?])
            .no_proxy()
            .build()?;
        Ok(Self {
            http,
            server: server.into(),
            token: token.into(),
        })
    }

    /// A request that is yet to be sent, for a caller that reads the reply itself.
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let url = format!("{}{path}", self.server);
        self.http.request(method, url).bearer_auth(&self.token)
    }

    /// Any request. A null `body` is not sent, and a reply that is not JSON comes as a string.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value, Refusal> {
        let refusal = |code, why: &str, status| Refusal {
            code,
            message: format!("{method} {path}: {why}"),
            status,
        };
        let mut request = self.request(method.clone(), path).timeout(PATIENCE);
        if !body.is_null() {
            request = request
                .header("content-type", content_type)
                .body(body.to_string());
        }
        let reply = background::run(async {
            let reply = request.send().await?;
            anyhow::Ok((reply.status(), reply.text().await?))
        });
        let (code, reply) = reply
            .await
            .map_err(|error| refusal(0, &format!("{error:#}"), Value::Null))?;
        let value = json::parse(&reply).unwrap_or_else(|_| json!(reply));
        if code.is_success() {
            return Ok(value);
        }
        let why = value["message"].as_str().unwrap_or(&reply).to_owned();
        Err(refusal(code.as_u16(), &why, value))
    }

    /// A GET.
    pub async fn try_get(&self, path: &str) -> Result<Value, Refusal> {
        self.send(Method::GET, path, JSON, &Value::Null).await
    }

    /// A GET.
    pub async fn get(&self, path: &str) -> Value {
        granted(self.try_get(path).await)
    }

    /// A GET of what may not exist.
    pub async fn find(&self, path: &str) -> Option<Value> {
        unless_missing(self.try_get(path).await)
    }

    /// A collection's items, each with its `apiVersion` and `kind`.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        typed_items(&self.get(path).await)
    }

    /// A POST.
    pub async fn try_post(&self, path: &str, body: &Value) -> Result<Value, Refusal> {
        self.send(Method::POST, path, JSON, body).await
    }

    /// Creates an object where its kind and namespace say.
    pub async fn try_create(&self, object: &Value) -> Result<Value, Refusal> {
        self.try_post(&collection_path(object), object).await
    }

    /// Creates an object where its kind and namespace say.
    pub async fn create(&self, object: &Value) -> Value {
        granted(self.try_create(object).await)
    }

    /// Creates or changes an object, by server-side apply.
    pub async fn apply(&self, object: &Value) -> Value {
        let path = format!("{}?fieldManager=e2e&force=true", path(object));
        granted(
            self.send(Method::PATCH, &path, "application/apply-patch+yaml", object)
                .await,
        )
    }

    /// Reads an object, changes it and puts it back, again if another write came between.
    pub async fn update(&self, path: &str, mut change: impl FnMut(&mut Value)) -> Value {
        loop {
            let mut object = self.get(path).await;
            change(&mut object);
            match self.send(Method::PUT, path, JSON, &object).await {
                Err(refusal) if refusal.code == 409 => {}
                reply => return granted(reply),
            }
        }
    }

    /// A JSON merge patch.
    pub async fn try_patch(&self, path: &str, patch: &Value) -> Result<Value, Refusal> {
        self.send(Method::PATCH, path, "application/merge-patch+json", patch)
            .await
    }

    /// A JSON merge patch.
    pub async fn patch(&self, path: &str, patch: &Value) -> Value {
        granted(self.try_patch(path, patch).await)
    }

    /// A strategic merge patch, which merges lists such as containers and conditions by key.
    pub async fn strategic_patch(&self, path: &str, patch: &Value) -> Value {
        let content_type = "application/strategic-merge-patch+json";
        granted(self.send(Method::PATCH, path, content_type, patch).await)
    }

    /// A DELETE with `DeleteOptions`.
    pub(crate) async fn try_delete(&self, path: &str, options: &Value) -> Result<Value, Refusal> {
        self.send(Method::DELETE, path, JSON, options).await
    }

    /// Deletes an object or a collection, as kubectl does. Returns whether it was there.
    pub async fn delete(&self, path: &str) -> bool {
        let options = json!({"propagationPolicy": "Background"});
        unless_missing(self.try_delete(path, &options).await).is_some()
    }

    /// Deletes with a grace period; 0 forces it. Returns whether it was there.
    pub async fn delete_with_grace(&self, path: &str, seconds: u32) -> bool {
        let options = json!({"gracePeriodSeconds": seconds, "propagationPolicy": "Background"});
        unless_missing(self.try_delete(path, &options).await).is_some()
    }

    /// Evicts the pod at `path`, as a drain does.
    pub async fn evict(&self, path: &str) {
        let name = path.rsplit('/').next();
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
        granted(self.try_post(&format!("{path}/eviction"), &eviction).await);
    }

    /// Makes a namespace in which pods can be created at once.
    pub async fn create_namespace(&self, name: &str) {
        self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await;
        self.ensure_service_account(name, "default").await;
    }

    /// Creates the service account unless it exists.
    pub async fn ensure_service_account(&self, namespace: &str, name: &str) {
        let metadata = json!({"namespace": namespace, "name": name});
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
        match self.try_create(&account).await {
            Err(refusal) if refusal.code == 409 => {}
            reply => drop(granted(reply)),
        }
    }

    /// Waits until the object exists and `is_so`, and returns it.
    pub async fn until(&self, path: &str, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
        let mut last = None;
        let found = poll(PATIENCE, async || {
            last = self.find(path).await;
            last.take_if(|object| is_so(object))
        });
        found.await.unwrap_or_else(|| {
            let last = last.map_or("absent".into(), |object| object.to_string());
            panic!("waited {PATIENCE:?} in vain until {path} {what}. It is {last}")
        })
    }

    /// Waits until the object does not exist.
    pub async fn until_gone(&self, path: &str) {
        let what = format!("{path} is gone");
        eventually(&what, async || {
            self.find(path).await.is_none().then_some(())
        })
        .await;
    }

    /// Waits for an event with that reason about `object`, and returns it.
    pub async fn event(&self, object: &Value, reason: &str) -> Value {
        let selector = format!("involvedObject.name={},reason={reason}", name(object));
        let path = match object["metadata"]["namespace"].as_str() {
            Some(namespace) => {
                format!("/api/v1/namespaces/{namespace}/events?fieldSelector={selector}")
            }
            None => format!("/api/v1/events?fieldSelector={selector}"),
        };
        eventually(&format!("there is an event with {selector}"), async || {
            self.list(&path).await.pop()
        })
        .await
    }
}

const JSON: &str = "application/json";

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, which pinned downloads and loopback do not need"
)]
pub(crate) fn use_ring() {
    // An error says that a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn granted(reply: Result<Value, Refusal>) -> Value {
    reply.unwrap_or_else(|refusal| panic!("{refusal}"))
}

fn unless_missing(reply: Result<Value, Refusal>) -> Option<Value> {
    match reply {
        Err(refusal) if refusal.code == 404 => None,
        reply => Some(granted(reply)),
    }
}

/// A server leaves the type out of a list's items.
fn typed_items(list: &Value) -> Vec<Value> {
    let mut items = items(&list["items"]).to_vec();
    for item in &mut items {
        item["apiVersion"] = list["apiVersion"].clone();
        item["kind"] = text(&list["kind"]).trim_end_matches("List").into();
    }
    items
}
