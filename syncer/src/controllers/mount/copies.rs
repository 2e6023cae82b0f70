//! Plans the host's copy of a ConfigMap or Secret.

use serde_json::Value;

use crate::{
    Action,
    api::{json::digest, *},
    cluster::{
        copies::{CONTENT_FIELDS, marked},
        mounts::Mount,
    },
    object::{Names, marks},
    plan::Plan,
};

/// Keeps only the types that a kubelet needs to pull images. The host's controllers act on other types: for
/// example, they would fill a service account token Secret with a host token.
fn secret_type(source: &Value) -> Option<&str> {
    Some(Secret::of(source).r#type())
        .filter(|kind| ["kubernetes.io/dockerconfigjson", "kubernetes.io/dockercfg"].contains(kind))
}

/// Returns the value of [`marks::CONTENT`] for a copy: a digest, then the Secret's type if that is kept.
pub(crate) fn content(source: &Value) -> String {
    // The UID salts the digest, so that a reader of the host's metadata cannot test guesses at a password.
    let [data, binary] = CONTENT_FIELDS.map(|field| ConfigMap::of(source)[field].json());
    let digest = digest(
        &format!("{}{data}{binary}", ConfigMap::of(source).uid()),
        32,
    );
    secret_type(source).map_or(digest.clone(), |kind| format!("{digest} {kind}"))
}

/// Builds the copy. It is never `immutable`, since the tenant can delete and recreate an immutable source.
pub(super) fn desired(names: &Names, mount: &Mount, source: &Value) -> Value {
    let mut desired = marked(names, &mount.copy(names), &mount.key);
    AnyObject::of_mut(&mut desired).annotate(marks::CONTENT, content(source));
    Secret::of_mut(&mut desired).set_type(secret_type(source));
    for field in CONTENT_FIELDS {
        ConfigMap::of_mut(&mut desired).copy(field, ConfigMap::of(source));
    }
    desired
}

/// `source` is `None` if no pod uses it or it does not exist. Only the metadata of `copy` is read.
pub(crate) fn plan(
    names: &Names,
    mount: &Mount,
    source: Option<&Value>,
    copy: Option<&Value>,
    plan: &mut Plan,
) {
    let address = mount.copy(names);
    let Some(source) = source else {
        return plan
            .actions
            .extend(copy.map(|copy| Action::delete(address, copy)));
    };
    let desired = desired(names, mount, source);
    let Some(copy) = copy else {
        return plan.push(Action::create(address, desired));
    };
    let copied = AnyObject::of(copy)
        .annotation(marks::CONTENT)
        .unwrap_or_default();
    if copied.split_once(' ').map(|(_, kind)| kind) != secret_type(source) {
        // A Secret's type cannot change.
        plan.push(Action::delete(address.clone(), copy).blocking());
        plan.push(Action::create(address, desired));
    } else if Some(copied) != AnyObject::of(&desired).annotation(marks::CONTENT) {
        plan.push(Action::replace(address, copy, desired));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        Purpose,
        api::{Key, Resource},
    };

    fn actions(source: Option<&Value>, copy: Option<&Value>) -> Vec<Action> {
        let mut made = Plan::default();
        plan(
            &Names::new("vc", "host"),
            &Mount {
                resource: Resource::SECRET,
                key: Key::new("shop", "db"),
            },
            source,
            copy,
            &mut made,
        );
        made.actions
    }

    #[test]
    fn a_copy_follows_its_source() {
        let source = json!({"type": "Opaque", "data": {"a": "YQ=="}});
        let copy = actions(Some(&source), None).remove(0).body;
        let changed = json!({"type": "Opaque", "data": {"a": "Yg=="}});
        let retyped = json!({"type": "kubernetes.io/dockercfg", "data": {"a": "YQ=="}});
        for (source, expected) in [
            (Some(&source), &[][..]),
            (Some(&changed), &[Purpose::Update]),
            (Some(&retyped), &[Purpose::Delete, Purpose::Create]),
            (None, &[Purpose::Delete]),
        ] {
            assert_eq!(
                actions(source, Some(&copy))
                    .iter()
                    .map(Action::purpose)
                    .collect::<Vec<_>>(),
                expected
            );
        }
    }

    #[test]
    fn only_ours_a_copy_cannot_ask_the_host_for_a_token() {
        let source = json!({
            "metadata": {"annotations": {"kubernetes.io/service-account.name": "admin"}},
            "type": "kubernetes.io/service-account-token",
        });
        let copy = actions(Some(&source), None).remove(0).body;
        assert!(!copy.to_string().contains("service-account"), "{copy}");
    }
}
