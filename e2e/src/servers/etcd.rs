//! What is done to a control plane's etcd, past its API server.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::ControlPlane;
use crate::object::{collection_path, name, path, text, uid};

impl ControlPlane {
    /// Stores the objects as they are, as a restore from a backup does. An API server would give each a new
    /// UID, and marks, names and digests are made from UIDs.
    pub async fn restore(&self, objects: &[Value]) {
        for object in objects {
            // An API server reads JSON as well as its own protobuf.
            let [key, value] =
                [key(object), object.to_string()].map(|it| BASE64_STANDARD.encode(it));
            self.ask_etcd("put", json!({"key": key, "value": value}))
                .await;
        }
        for object in objects {
            let cached = format!("{}?resourceVersion=0", path(object));
            let is_restored = |stored: &Value| uid(stored) == uid(object);
            self.until(&cached, "is restored", is_restored).await;
        }
    }

    /// Drops all of etcd's history, as the API server does every five minutes with the older part of it.
    pub async fn compact_etcd(&self) {
        let now = self.get("/api/v1/namespaces?limit=1").await;
        let revision = &now["metadata"]["resourceVersion"];
        self.ask_etcd("compaction", json!({"revision": revision}))
            .await;
    }

    async fn ask_etcd(&self, call: &str, body: Value) {
        let etcd = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        let request = etcd
            .build()
            .unwrap()
            .post(format!("{}/v3/kv/{call}", self.etcd_url()));
        let reply = request.body(body.to_string()).send().await;
        reply.unwrap().error_for_status().unwrap();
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
