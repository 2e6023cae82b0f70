//! This module sends the same requests to a new in-memory server and to a real one.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use e2e::{
    ControlPlane, PATIENCE,
    object::{items, name, text},
};
use http::Method;
use serde_json::{Value, json};
use simulator::{Request, Server, Side, Verb};

use crate::comparison::difference;

/// These watches are compared. Schedules change the label, so pods enter and leave the second one.
const WATCHED: [&str; 2] = [
    "/api/v1/pods?",
    "/api/v1/pods?labelSelector=tenant.example/own%3D0",
];

/// A request has UIDs and resource versions at these paths, which must be translated because each
/// server makes up its own.
const IDENTITIES: [&str; 5] = [
    "/metadata/uid",
    "/metadata/resourceVersion",
    "/preconditions/uid",
    "/preconditions/resourceVersion",
    "/spec/boundObjectRef/uid",
];

pub struct ServerPair<'a> {
    real: &'a ControlPlane,
    pub model: Server,
    what: String,
    /// This maps each UID or resource version of the model to the real server's.
    identities: BTreeMap<String, Value>,
    touched: BTreeSet<String>,
    watches: Vec<(simulator::Watch, e2e::Watch)>,
}

impl<'a> ServerPair<'a> {
    pub async fn new(real: &'a ControlPlane, side: Side, what: String) -> Self {
        let model = Server::on(side, real.version().minor());
        let mut watches = Vec::new();
        for path in WATCHED {
            watches.push((
                model.watch(&format!("{path}&resourceVersion=0")).unwrap(),
                real.watch(path).await,
            ));
        }
        let what = format!("{what}, on {}", real.version());
        Self {
            real,
            model,
            what,
            identities: BTreeMap::new(),
            touched: BTreeSet::new(),
            watches,
        }
    }

    /// Sends a request to both servers, which must give the same answer and then store the same
    /// object.
    pub async fn send(&mut self, request: &Request) {
        let is_namespace = request.path == "/api/v1/namespaces";
        // The real server keeps this Service itself, and would put it back.
        if request
            .path
            .starts_with("/api/v1/namespaces/default/services")
            && !request.path.contains("dryRun")
        {
            self.model.handle(request);
            return;
        }
        let is_list = request.path.contains('?') || request.path == "/version";
        if is_namespace {
            // The answers are not compared, since no controller deletes namespaces and the real
            // server may still have this one from an earlier schedule.
            self.model.handle(request);
            drop(self.real.try_post(&request.path, &request.body).await);
        } else if request.verb != Verb::Get || !(is_list || request.path.matches('/').count() == 4)
        {
            self.compare(request).await;
        }
        if request.verb != Verb::Get && !is_namespace && name(&request.body) != "kubernetes" {
            let path = object_path(request);
            self.compare(&Request::new(Verb::Get, &path, Value::Null))
                .await;
            self.touched.insert(path);
        }
    }

    /// Sends a request to both servers, which must give the same answer.
    pub async fn compare(&mut self, request: &Request) {
        self.model.now = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap()
            .as_secs()
            .cast_signed();
        let model = self.model.handle(request);
        let real = self
            .send_to_real(&with_allocations(request, &model.body))
            .await;
        let (code, real) =
            real.map_or_else(|refusal| (refusal.code, refusal.status), |body| (200, body));
        let context = format!(
            "{}: {request:?}\nmodel: {}\nreal: {real}",
            self.what, model.body
        );
        let model_code = if model.code < 300 { 200 } else { model.code };
        assert_eq!(
            (model_code, &model.body["reason"], &model.body["kind"]),
            (code, &real["reason"], &real["kind"]),
            "{context}"
        );
        // The syncer reads these words in a refusal.
        for words in ["already allocated", "range of valid IPs is 10.96.0.0/16"] {
            let [model, real] =
                [&*model.body, &real].map(|it| text(&it["message"]).contains(words));
            assert_eq!(model, real, "{words:?} in {context}");
        }
        if model.body["metadata"]["uid"].is_null() {
            return;
        }
        assert_eq!(difference(&model.body, &real), None, "{context}");
        if model.body["kind"] == "Service" {
            let rest = |it: &Value| json!([it["spec"], it["status"]]);
            assert_eq!(rest(&model.body), rest(&real), "{context}");
        }
        if request.path.contains("dryRun") {
            return;
        }
        for field in ["uid", "resourceVersion"] {
            let (key, real) = (
                text(&model.body["metadata"][field]),
                &real["metadata"][field],
            );
            let is_new = !self.identities.values().any(|known| known == real);
            let agrees = self
                .identities
                .get(key)
                .map_or(is_new, |known| known == real);
            assert!(agrees, "only one server has a new {field}, in {context}");
            self.identities.insert(key.into(), real.clone());
        }
    }

    async fn send_to_real(&self, request: &Request) -> Result<Value, e2e::Refusal> {
        let mut body = request.body.clone();
        for pointer in IDENTITIES {
            if let Some(identity) = body.pointer_mut(pointer) {
                // A value that the model never gave out becomes one that the real server does not
                // have either.
                *identity = self
                    .identities
                    .get(text(identity))
                    .cloned()
                    .unwrap_or(json!("1"));
            }
        }
        let (method, content_type) = match request.verb {
            Verb::Get => (Method::GET, ""),
            Verb::Post => (Method::POST, "application/json"),
            Verb::Put => (Method::PUT, "application/json"),
            Verb::Delete => (Method::DELETE, "application/json"),
            Verb::Merge => (Method::PATCH, "application/merge-patch+json"),
            Verb::Strategic => (Method::PATCH, "application/strategic-merge-patch+json"),
        };
        self.real
            .send(method, &request.path, content_type, &body)
            .await
    }

    /// Lists a collection in pages on both servers. The pages must be the same, even though an
    /// object is deleted between them.
    pub async fn list_in_pages(&mut self, collection: &str) {
        let all = self.real.list(collection).await;
        assert!(all.len() > 2, "one page would hold all of {collection}");
        let last = format!("{collection}/{}", name(&all[all.len() - 1]));
        let mut tokens = [String::new(), String::new()];
        loop {
            let [model, real] =
                tokens.map(|token| format!("{collection}?limit=2&continue={token}"));
            let model = self
                .model
                .handle(&Request::new(Verb::Get, model, Value::Null))
                .body;
            let pages = [&*model, &self.real.get(&real).await];
            let names = pages.map(|page| {
                Vec::from_iter(
                    items(&page["items"])
                        .iter()
                        .map(|item| (name(item), &item["kind"])),
                )
            });
            assert_eq!(names[0], names[1], "a page of {}", self.what);
            tokens = pages.map(|page| text(&page["metadata"]["continue"]).to_owned());
            assert_eq!(
                tokens[0].is_empty(),
                tokens[1].is_empty(),
                "the last page of {}",
                self.what
            );
            if tokens[0].is_empty() {
                return;
            }
            self.send(&Request::new(
                Verb::Delete,
                &last,
                json!({"gracePeriodSeconds": 0}),
            ))
            .await;
        }
    }

    /// Empties both servers, and checks that their watches have shown the same changes.
    pub async fn finish(mut self) {
        for path in std::mem::take(&mut self.touched) {
            if let Some(object) = self.real.find(&path).await {
                if !object["metadata"]["finalizers"].is_null() {
                    let release = json!({"metadata": {"finalizers": null}});
                    self.compare(&Request::new(Verb::Merge, &path, release))
                        .await;
                }
                self.compare(&Request::new(
                    Verb::Delete,
                    &path,
                    json!({"gracePeriodSeconds": 0}),
                ))
                .await;
            }
        }
        for (model, real) in &mut self.watches {
            while let Some((kind, object)) = model.next(&self.model) {
                let change = tokio::time::timeout(PATIENCE, real.next()).await;
                let change = change.unwrap_or_else(|_| {
                    panic!("{}: the real watch lacks {kind} {object}", self.what)
                });
                let found = (change.deleted, difference(&object, &change.object));
                assert_eq!(
                    found,
                    (kind == "DELETED", None),
                    "{}: a watch\nmodel: {kind} {object}\nreal: {}",
                    self.what,
                    change.object
                );
            }
        }
    }
}

/// A real server allocates at random, so it is asked for the cluster IP and the node ports that the
/// model has chosen.
fn with_allocations(request: &Request, reply: &Value) -> Request {
    let (mut request, chosen) = (request.clone(), &reply["spec"]);
    if reply["kind"] == "Service" && request.body["spec"].is_object() {
        let spec = &mut request.body["spec"];
        if request.verb == Verb::Post {
            spec["clusterIP"] = chosen["clusterIP"].clone();
        }
        if !chosen["ports"][0]["nodePort"].is_null() {
            spec["ports"] = chosen["ports"].clone();
        }
    }
    request
}

/// Returns the path of the object that a write is about.
fn object_path(request: &Request) -> String {
    let subresources = [
        "/status",
        "/binding",
        "/token",
        "/resize",
        "/ephemeralcontainers",
    ];
    let path = request.path.split('?').next().unwrap_or_default();
    match subresources
        .iter()
        .find_map(|subresource| path.strip_suffix(subresource))
    {
        Some(path) => path.into(),
        None if request.verb == Verb::Post => format!("{path}/{}", name(&request.body)),
        None => path.into(),
    }
}
