//! This module defaults and validates Nodes and CSINodes as an API server does.

use serde_json::{Value, json};

use super::Reply;
use crate::{object::Object, taints::NOT_READY};

pub(super) fn prepare_creation(node: &mut Value) {
    if node["spec"]["taints"].item("key", NOT_READY).is_null() {
        node["spec"]["taints"]
            .list()
            .push(json!({"key": NOT_READY, "effect": "NoSchedule"}));
    }
}

pub(super) fn prepare_update(subresource: &str, old: &Value, new: &mut Value) -> Result<(), Reply> {
    let kept = if subresource == "status" {
        "spec"
    } else {
        "status"
    };
    new.put(kept, old[kept].clone());
    let id = &old["spec"]["providerID"];
    if !id.is_null() && *id != new["spec"]["providerID"] {
        return Err(Reply::invalid(
            "spec.providerID",
            "node updates may not change providerID except from \"\" to valid",
        ));
    }
    Ok(())
}

pub(super) fn check_drivers(old: &Value, new: &Value) -> Result<(), Reply> {
    for driver in new["spec"]["drivers"].items() {
        let known = old["spec"]["drivers"].item("name", driver["name"].text());
        if !known.is_null() && known["nodeID"] != driver["nodeID"] {
            return Err(Reply::invalid("CSINodeDriver", "field is immutable"));
        }
    }
    Ok(())
}
