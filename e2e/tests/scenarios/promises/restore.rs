//! Puts recorded objects into a control plane's etcd, as a restore from a backup does.
//!
//! An API server would give each a new UID, and marks, names and digests are made from UIDs. The test
//! would then have to work those out again, and would no longer read what the release wrote.

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::ControlPlane;
use e2e::object::{collection_path, name, path, text, uid};
use serde_json::{Value, json};

/// Stores the objects as JSON, which an API server reads as well as its own protobuf.
pub async fn restore(plane: &ControlPlane, objects: &[Value]) {
    let etcd = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let (etcd, url) = (etcd.build().unwrap(), plane.etcd_url());
    for object in objects {
        let [key, value] = [key(object), object.to_string()].map(|it| BASE64_STANDARD.encode(it));
        let put = etcd.post(format!("{url}/v3/kv/put"));
        let reply = put.body(json!({"key": key, "value": value}).to_string());
        reply.send().await.unwrap().error_for_status().unwrap();
    }
    for object in objects {
        let cached = format!("{}?resourceVersion=0", path(object));
        let is_restored = |stored: &Value| uid(stored) == uid(object);
        plane.until(&cached, "is restored", is_restored).await;
    }
}

fn key(object: &Value) -> String {
    let collection = collection_path(object);
    let folder = match text(&object["kind"]) {
        "Node" => "minions",
        "Service" => "services/specs",
        _ => collection.rsplit('/').next().unwrap(),
    };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/registry/{folder}/{namespace}/{}", name(object)),
        None => format!("/registry/{folder}/{}", name(object)),
    }
}
