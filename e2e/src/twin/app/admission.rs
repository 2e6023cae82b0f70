//! Admission webhooks. The path after `/admit` says what to do.

use std::time::Duration;

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::object::{merged, text};

pub(super) async fn review(action: &[&str], review: &Value) -> Result<Value> {
    let request = &review["request"];
    let (operation, kind) = (text(&request["operation"]), text(&request["kind"]["kind"]));
    let object = match operation {
        "DELETE" => &request["oldObject"],
        _ => &request["object"],
    };
    let allowed = json!({"allowed": true});
    let denied = json!({"allowed": false, "status": {"message": format!("{operation} {kind}")}});
    let response = match action {
        ["deny"] => denied,
        ["deny-if-it-has", word] if object.to_string().contains(word) => denied,
        ["deny-if-it-has", _] => allowed,
        ["wait", seconds] => {
            tokio::time::sleep(Duration::from_secs(seconds.parse()?)).await;
            allowed
        }
        // The value shows which webhooks came before this one.
        ["add", key] => {
            let data = object["data"].as_object().into_iter().flatten();
            let mut keys: Vec<_> = data.map(|(key, _)| key.as_str()).collect();
            keys.sort_unstable();
            let value = format!("after {}", keys.join(" "));
            adding(&format!("/data/{key}"), json!(value))
        }
        ["add-init-container"] => {
            let container = json!({"name": "added", "image": "app:1", "args": ["echo added"]});
            adding("/spec/initContainers", json!([container]))
        }
        _ => bail!("there is no webhook at {action:?}"),
    };
    Ok(json!({
        "apiVersion": review["apiVersion"],
        "kind": review["kind"],
        "response": merged(response, &json!({"uid": request["uid"]})),
    }))
}

fn adding(path: &str, value: Value) -> Value {
    let patch = json!([{"op": "add", "path": path, "value": value}]).to_string();
    json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)})
}
