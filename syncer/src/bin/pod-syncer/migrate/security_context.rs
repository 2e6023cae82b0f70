//! Gives the syncer's container a security context that passes wherever vcluster's does.

use serde_json::Value;

use super::record::Derived;
use crate::{
    helm::Values,
    vcluster::{CONTAINER_CONTEXT, POD_CONTEXT},
};

/// The chart's other defaults only take rights away, which no policy refuses.
pub fn derive(config: &Values, derived: &mut Derived) {
    let effective = |field: &str| {
        let values = [CONTAINER_CONTEXT, POD_CONTEXT].map(|context| &config.get(context)[field]);
        let set = values.into_iter().find(|value| !value.is_null());
        set.cloned().unwrap_or_default()
    };
    let mut follow =
        |field: &str, value: Value| derived.insert(format!("securityContext.{field}"), value);
    // Where vcluster names no user, the host assigns one, as OpenShift does from the namespace's range.
    // Where it runs as root, the host allows any user, and the syncer keeps its own.
    if effective("runAsUser") != 0 {
        for field in ["runAsUser", "runAsGroup"] {
            follow(field, effective(field));
        }
    }
    // OpenShift's `anyuid` constraint refuses every seccomp profile, even the runtime's default.
    follow("seccompProfile", effective("seccompProfile"));
    for field in ["seLinuxOptions", "appArmorProfile"] {
        if !effective(field).is_null() {
            follow(field, effective(field));
        }
    }
    if effective("privileged") == false {
        follow("privileged", false.into());
    }
}
