//! What a real workload needs besides a status: its references, mounts, tokens, edits and events.

mod admission;
mod batch;
mod downward_api;
mod dropped_fields;
mod edits;
mod events;
mod host_annotations;
mod host_paths;
pub mod host_refusals;
mod hosts_writer;
mod identities;
mod links;
mod mounts;
mod network;
mod placement;
mod references;
mod resize;
mod tokens;

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::Pod;
use e2e::object::{condition, items, text};
use serde_json::{Value, json};

/// The item of that name in a list of containers, volumes or variables, or null.
fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = items(list).iter().find(|item| item["name"] == name);
    found.unwrap_or(&Value::Null)
}

fn names(list: &Value) -> Vec<&str> {
    items(list).iter().map(|item| text(&item["name"])).collect()
}

/// The one container of a plain pod, with more fields.
fn app(fields: Value) -> Value {
    json!([e2e::object::merged(
        json!({"name": "app", "image": "app:1"}),
        &fields
    )])
}

fn config_map(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}})
}

fn secret(name: &str, value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"key": value}})
}

/// What a ConfigMap or a Secret holds under `key`.
fn content(object: &Value, key: &str) -> String {
    let stored = text(&object["data"][key]);
    match text(&object["kind"]) {
        "Secret" => String::from_utf8(BASE64_STANDARD.decode(stored).unwrap()).unwrap(),
        _ => stored.into(),
    }
}

/// Waits for a Warning on the pod, and asserts that its message says `why`.
async fn is_warned(pod: &Pod, reason: &str, why: &str) {
    let event = pod.event(reason).await;
    assert_eq!(event["type"], "Warning");
    assert!(text(&event["message"]).contains(why), "{event}");
}

async fn is_unschedulable(pod: &Pod) {
    pod.until("is unschedulable", |pod| {
        condition(pod, "PodScheduled")["reason"] == "Unschedulable"
    })
    .await;
}
