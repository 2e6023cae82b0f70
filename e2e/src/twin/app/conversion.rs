//! A conversion webhook for timers, which have `minutes` in `v1` and `seconds` in `v2`.

use serde_json::{Value, json};

use crate::object::{items, merged, text};

pub(super) fn review(review: &Value) -> Value {
    let request = &review["request"];
    let version = text(&request["desiredAPIVersion"]);
    let convert = |timer: &Value| {
        let from_minutes = timer["minutes"].as_i64().map(|minutes| minutes * 60);
        let seconds = timer["seconds"].as_i64().or(from_minutes);
        let change = match version.ends_with("/v1") {
            true => json!({"minutes": seconds.map(|seconds| seconds / 60), "seconds": null}),
            false => json!({"minutes": null, "seconds": seconds}),
        };
        merged(
            merged(timer.clone(), &change),
            &json!({"apiVersion": version}),
        )
    };
    json!({
        "apiVersion": review["apiVersion"],
        "kind": review["kind"],
        "response": {
            "uid": request["uid"],
            "result": {"status": "Success"},
            "convertedObjects": Vec::from_iter(items(&request["objects"]).iter().map(convert)),
        },
    })
}
