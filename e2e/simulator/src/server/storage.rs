//! This module validates claims and volumes.

use serde_json::{Value, json};

use super::{Reply, Resource};
use crate::object::Object;

pub(super) fn prepare_creation(object: &mut Value) {
    object["status"] = json!({"phase": "Pending"});
    if object["spec"]["volumeMode"].is_null() {
        object["spec"]["volumeMode"] = "Filesystem".into();
    }
}

pub(super) fn prepare_update(
    resource: Resource,
    subresource: &str,
    old: &Value,
    new: &mut Value,
) -> Result<(), Reply> {
    let kept = if subresource == "status" {
        "spec"
    } else {
        "status"
    };
    new[kept] = old[kept].clone();
    if new["status"]["conditions"].items().is_empty() {
        new["status"].unset("conditions");
    }
    // A claim's volume can be named once. No schedule expands a claim.
    let mut spec = new["spec"].clone();
    if old["spec"]["volumeName"].is_null() {
        spec.unset("volumeName");
    }
    match resource == Resource::Claim && spec != old["spec"] {
        true => Err(Reply::invalid("spec", "spec is immutable after creation")),
        false => Ok(()),
    }
}
