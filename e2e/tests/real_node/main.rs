//! Real containers on a real kubelet, behind the syncer as its chart installs it.
//!
//! These need root and namespaces of their own: run `cargo real-node [FILTER]`.

mod claims;
mod edits;
mod founding_faults;
mod image;
mod kubelet_api;
mod lifecycle;
mod scripted_kubelet;
mod services;
mod whole_cluster;
mod workloads;

use e2e::object::merged;
use serde_json::{Value, json};

/// The patch that makes a plain pod's container run `script`, with `more` in its spec.
fn running(script: &str, more: Value) -> Value {
    let app = json!({"name": "app", "image": "app:1", "args": [script]});
    json!({"spec": {"containers": [merged(app, &more)]}})
}

/// The status of a plain pod's container.
fn app(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}
