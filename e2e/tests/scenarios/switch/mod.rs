//! The switch from vcluster and the uninstall, as far as they can be shown without a vcluster.

mod admission;
mod adoption;
mod files;
mod forecast;
mod no_store;
mod rerun;
mod site;
mod uninstall;

use e2e::Stage;
use e2e::object::merged;
use serde_json::{Value, json};

/// Creates an object in the host namespace.
async fn on_host(stage: &Stage, kind: &str, name: &str, rest: Value) -> Value {
    let metadata = json!({"name": name, "namespace": stage.host_namespace()});
    let object = json!({"apiVersion": "v1", "kind": kind, "metadata": metadata});
    stage.host().create(&merged(object, &rest)).await
}

fn secret(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": {"a": "1"}})
}

/// The patch that has a pod mount that Secret.
fn mounting(secret: &str) -> Value {
    json!({"spec": {"volumes": [{"name": "a", "secret": {"secretName": secret}}]}})
}
