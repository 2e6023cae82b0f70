//! This module validates writes of resource claims as an API server does.

use serde_json::Value;

use super::Reply;
use crate::object::Object;

pub(super) fn prepare_update(subresource: &str, old: &Value, new: &mut Value) -> Result<(), Reply> {
    if subresource != "status" {
        new["status"] = old["status"].clone();
        return match new["spec"] == old["spec"] {
            true => Ok(()),
            false => Err(Reply::invalid("spec", "field is immutable")),
        };
    }
    let mut status = new["status"].take();
    super::drop_empty_lists(&mut status);
    let [was, is] = [&old["status"], &status].map(|it| &it["allocation"]);
    let mut users = status["reservedFor"].items().iter();
    if !was.is_null() && !is.is_null() && was != is {
        return Err(Reply::invalid("status.allocation", "field is immutable"));
    }
    if is.is_null() && users.len() > 0 {
        let why = "may not be specified when `allocated` is not set";
        return Err(Reply::invalid("status.reservedFor", why));
    }
    if old.is_terminating() && users.any(|it| !old["status"]["reservedFor"].items().contains(it)) {
        let why = "new entries may not be added while `deletionTimestamp` is set";
        return Err(Reply::invalid("status.reservedFor", why));
    }
    *new = old.clone();
    new["status"] = status;
    Ok(())
}
