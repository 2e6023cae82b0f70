//! An aggregated API server, which keeps notes in memory.
//!
//! Notes have no namespace and cannot be watched. So no controller of the cluster asks for them, and
//! other cases go on undisturbed.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use http::request::Parts;
use serde_json::{Value, json};

use crate::Api;
use crate::object::name;

const GROUP: &str = "notes.example.com";
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

static NOTES: Mutex<BTreeMap<String, Value>> = Mutex::new(BTreeMap::new());

/// Returns an HTTP status and a body.
pub(super) async fn answer(head: &Parts, path: &[&str], mut body: Value) -> Result<(u16, Value)> {
    let version = format!("{GROUP}/v1");
    let (verb, called) = match (head.method.as_str(), path) {
        ("GET", ["apis", GROUP, "v1"]) => return Ok((200, discovery(&version))),
        ("POST", ["apis", GROUP, "v1", "notes"]) => ("create", name(&body).to_owned()),
        ("GET", ["apis", GROUP, "v1", "notes"]) => ("list", String::new()),
        ("GET", ["apis", GROUP, "v1", "notes", name]) => ("get", name.to_string()),
        ("DELETE", ["apis", GROUP, "v1", "notes", name]) => ("delete", name.to_string()),
        _ => return Ok(failure(404, "NotFound")),
    };
    let caller = header_values(head, "x-remote-user").concat();
    if !is_allowed(&caller, &header_values(head, "x-remote-group"), verb).await? {
        return Ok(failure(403, "Forbidden"));
    }
    let mut notes = NOTES.lock().unwrap_or_else(PoisonError::into_inner);
    let found = match verb {
        "create" => {
            body["author"] = caller.into();
            notes.insert(called, body.clone());
            return Ok((201, body));
        }
        "list" => {
            let items = Vec::from_iter(notes.values());
            Some(json!({"apiVersion": version, "kind": "NoteList", "items": items}))
        }
        "get" => notes.get(&called).cloned(),
        _ => notes.remove(&called),
    };
    Ok(found.map_or(failure(404, "NotFound"), |found| (200, found)))
}

fn discovery(version: &str) -> Value {
    let notes = json!({
        "name": "notes",
        "singularName": "note",
        "kind": "Note",
        "namespaced": false,
        "verbs": ["create", "delete", "get", "list"],
    });
    json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": [notes]})
}

fn failure(code: u16, reason: &str) -> (u16, Value) {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason});
    (code, status)
}

fn header_values<'a>(head: &'a Parts, name: &str) -> Vec<&'a str> {
    let values = head.headers.get_all(name).iter();
    values.filter_map(|value| value.to_str().ok()).collect()
}

/// Asks the cluster that the pod is in, as real aggregated servers do. That takes the pod's
/// variables, its token and its cluster's certificate.
async fn is_allowed(user: &str, groups: &[&str], verb: &str) -> Result<bool> {
    let [host, port] = ["HOST", "PORT"].map(|it| std::env::var(format!("KUBERNETES_SERVICE_{it}")));
    let file = |name| std::fs::read_to_string(format!("{ACCOUNT}/{name}"));
    let server = format!("https://{}:{}", host?, port?);
    let cluster = Api::new(&server, &file("ca.crt")?, &file("token")?)?;
    let attributes = json!({"group": GROUP, "resource": "notes", "verb": verb});
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {"user": user, "groups": groups, "resourceAttributes": attributes},
    });
    Ok(cluster.try_create(&review).await?["status"]["allowed"] == true)
}
