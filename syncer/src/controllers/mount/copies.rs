//! Builds the host's copy of a ConfigMap or Secret.

use patch_rules::Side;
use serde_json::Value;

use crate::{
    Planner,
    api::{json::digest, *},
    cluster::{
        copies::{CONTENT_FIELDS, marked, secret_type},
        mounts::{Mount, rule_kind},
    },
    object::{marks, record_own_keys},
    plan::{Plan, admission},
};

/// Builds the copy, or returns `None` if a rule refuses it. `plan` then says why.
///
/// A copy is never `immutable`, since the tenant can delete and recreate an immutable source.
pub(crate) fn desired(
    planner: &Planner,
    mount: &Mount,
    source: &Value,
    plan: &mut Plan,
) -> Option<Value> {
    let kind = rule_kind(mount.resource);
    let (mut copy, trace) = (planner.rules).shape_copy(&planner.target(kind, Side::Host), source);
    plan.note(&trace);
    if let Some(refusal) = trace.refusal() {
        let message = format!(
            "{kind} {:?} is not copied to the host. {refusal}",
            mount.key.name()
        );
        plan.warn(admission::reason_for(refusal), message);
        return None;
    }
    plan.note_would_deny(
        &format!("{kind} {:?}: ", mount.key.name()),
        trace.warnings(),
    );
    record_own_keys(&mut copy);
    let content = content(source, &copy);
    let names = &planner.names;
    json_patch::merge(&mut copy, &marked(names, &mount.copy(names), &mount.key));
    AnyObject::of_mut(&mut copy).annotate(marks::CONTENT, content);
    for field in CONTENT_FIELDS {
        ConfigMap::of_mut(&mut copy).copy(field, ConfigMap::of(source));
    }
    Some(copy)
}

/// Returns the value of [`marks::CONTENT`]: a digest of the data and of the keys that the rules gave `shaped`,
/// then its type unless that is `Opaque`.
fn content(source: &Value, shaped: &Value) -> String {
    let [data, binary] = CONTENT_FIELDS.map(|field| ConfigMap::of(source)[field].json());
    // The UID salts the digest, so that a reader of the host's metadata cannot test guesses at a password.
    let mut text = format!("{}{data}{binary}", ConfigMap::of(source).uid());
    // A copy that has no such keys keeps the digest that earlier releases stored, and is not written again.
    let shaped_object = AnyObject::of(shaped);
    if shaped_object.annotation(marks::SENT).is_some() {
        text += &shaped_object.metadata().json().to_string();
    }
    let digest = digest(&text, 32);
    secret_type(shaped).map_or(digest.clone(), |kind| format!("{digest} {kind}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::json::Json, fixtures::planner};

    const USED: &str = "secrets-store.csi.k8s.io/used";

    fn copy_of(source: Value) -> Value {
        let mount = Mount {
            resource: Resource::SECRET,
            key: Key::new("shop", "db"),
        };
        desired(&planner(), &mount, &source, &mut Plan::default()).unwrap()
    }

    #[test]
    fn the_digest_changes_only_with_what_is_copied() {
        let content = |labels: Value, value: &str| {
            let source = json!({"metadata": {"uid": "1", "labels": labels}, "data": {"a": value}});
            copy_of(source)
                .annotation(marks::CONTENT)
                .unwrap()
                .to_owned()
        };
        let plain = content(json!({}), "YQ==");

        assert_eq!(plain, digest(r#"1{"a":"YQ=="}null"#, 32));
        assert_eq!(plain, content(json!({"team": "shop"}), "YQ=="));
        assert_ne!(plain, content(json!({}), "Yg=="));
        assert_ne!(plain, content(json!({USED: "true"}), "YQ=="));
    }

    #[test]
    fn only_ours_a_copy_cannot_ask_the_host_for_a_token() {
        let copy = copy_of(json!({
            "metadata": {"annotations": {"kubernetes.io/service-account.name": "admin"}},
            "type": "kubernetes.io/service-account-token",
        }));
        assert!(!copy.to_string().contains("service-account"), "{copy}");
    }
}
