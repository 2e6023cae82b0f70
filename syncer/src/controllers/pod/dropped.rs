//! Finds the fields that the host drops from a new pod, because it is too old or has a feature gate off.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    api::*,
    plan::{Notice, Review},
};

/// A message names at most this many fields.
const MAX_NAMED: usize = 10;

/// Returns the checks on the host's reply to this pod's create. A created pod may start at any moment, so a
/// pod that asks for isolation is first sent as a dry run.
pub(super) fn review(pod: &Pod) -> Review {
    Review {
        adjust: None,
        after: warn_of_dropped,
        before: isolation(pod).next().map(|_| refuse_if_exposed as _),
    }
}

fn warn_of_dropped(sent: &Value, stored: &Value) -> Option<Notice> {
    let mut fields = Vec::new();
    let [sent, stored] = [sent, stored].map(|pod| Pod::of(pod).spec().json());
    find_dropped(sent, stored, &mut String::from("spec"), &mut fields);
    let message = format!(
        "The pod runs without what the host dropped: {}.",
        listed(&fields)
    );
    (!fields.is_empty()).then(|| Notice::new(Notice::FIELDS_DROPPED, message))
}

fn refuse_if_exposed(sent: &Value, stored: &Value) -> Result<(), String> {
    let kept: BTreeSet<_> = isolation(Pod::of(stored)).collect();
    let lost = Vec::from_iter(isolation(Pod::of(sent)).filter(|field| !kept.contains(field)));
    if lost.is_empty() {
        return Ok(());
    }
    Err(format!(
        "it would drop {}, and run the pod with less isolation than was asked for",
        listed(&lost)
    ))
}

fn listed(fields: &[String]) -> String {
    let named = fields[..fields.len().min(MAX_NAMED)].join(", ");
    match fields.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// Lists the fields that isolate the pod, and that some supported host may drop.
fn isolation(pod: &Pod) -> impl Iterator<Item = String> {
    let (spec, context) = (pod.spec(), pod.spec().security_context());
    let of_pod = [
        ("spec.hostUsers", spec.host_users() == Some(false)),
        (
            "spec.resources.limits",
            !spec.resources().limits().is_absent(),
        ),
        (
            "spec.securityContext.supplementalGroupsPolicy",
            context.supplemental_groups_policy() == "Strict",
        ),
    ];
    let of_pod = of_pod.into_iter().filter(|(_, is_set)| *is_set);
    let of_containers = containers(spec).flat_map(move |container| {
        let name = container.name();
        // A host before 1.30 has only the annotation, which a newer virtual server may have added.
        let annotation = format!("container.apparmor.security.beta.kubernetes.io/{name}");
        let profiles = [
            container.security_context().app_armor_profile().r#type(),
            context.app_armor_profile().r#type(),
            pod.annotation(&annotation).unwrap_or_default(),
        ];
        let profile = profiles.into_iter().find(|profile| !profile.is_empty());
        let confining = profile.filter(|profile| !profile.eq_ignore_ascii_case("unconfined"));
        let mounts = container.volume_mounts().iter();
        (mounts.filter(|mount| mount.recursive_read_only() == "Enabled"))
            .map(move |mount| format!("recursiveReadOnly of {name}'s volume {}", mount.name()))
            .chain(confining.map(|_| format!("appArmorProfile of {name}")))
    });
    of_pod.map(|(field, _)| field.into()).chain(of_containers)
}

/// Adds the path of each field of `sent` that `stored` lacks.
fn find_dropped(sent: &Value, stored: &Value, path: &mut String, found: &mut Vec<String>) {
    if stored.is_null() && !is_zero(sent, path) {
        return found.push(path.clone());
    }
    let mut descend = |step: &str, sent, stored| {
        let length = path.len();
        path.push_str(step);
        find_dropped(sent, stored, path, found);
        path.truncate(length);
    };
    match (sent, stored) {
        (Value::Object(sent), _) => {
            for (field, value) in sent
                .iter()
                .filter(|(field, value)| stored[field] != **value)
            {
                descend(&format!(".{field}"), value, &stored[field]);
            }
        }
        // Admission adds and moves items, so an item is matched by a unique name, or else by position.
        (Value::Array(sent), Value::Array(stored)) => {
            let mut by_name = BTreeMap::new();
            for item in stored {
                let entry = by_name.entry(name_of(item));
                entry.and_modify(|only| *only = None).or_insert(Some(item));
            }
            let is_in_place = sent.len() == stored.len();
            for (index, item) in sent.iter().enumerate() {
                let name = name_of(item);
                match by_name.get(name) {
                    Some(Some(only)) if !name.is_empty() => {
                        descend(&format!("[{name}]"), item, only)
                    }
                    _ if is_in_place && name_of(&stored[index]) == name => {
                        descend(&format!("[{index}]"), item, &stored[index])
                    }
                    _ => {}
                }
            }
        }
        _ => {}
    }
}

/// Returns the name of a container, a volume or a variable, or "" for an item that has no name.
fn name_of(item: &Value) -> &str {
    Container::of(item).name()
}

/// Says whether a server omits this value because it means the same as an absent field.
fn is_zero(value: &Value, path: &str) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(on) => !on && path != "spec.hostUsers",
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_dropped_field_is_named_and_lost_isolation_is_refused() {
        let app = |more: Value| {
            let mut container = json!({"name": "app"});
            json_patch::merge(&mut container, &more);
            json!({"containers": [container]})
        };
        let armor = |kind| app(json!({"securityContext": {"appArmorProfile": {"type": kind}}}));
        let bare = || app(json!({"securityContext": {}}));
        let signal = app(json!({"lifecycle": {"stopSignal": "SIGINT"}}));
        let beside_a_mesh =
            json!({"containers": [{"name": "mesh"}, {"name": "app", "lifecycle": {}}]});
        let tolerates = |keys: Value| json!({"tolerations": keys});
        for (sent, stored, dropped, exposed) in [
            (
                json!({"hostNetwork": false, "subdomain": ""}),
                json!({}),
                None,
                None,
            ),
            (
                json!({"hostUsers": false}),
                json!({"hostUsers": false}),
                None,
                None,
            ),
            (
                json!({"hostUsers": false}),
                json!({}),
                Some("spec.hostUsers"),
                Some("spec.hostUsers"),
            ),
            (
                json!({"resources": {"requests": {"cpu": "1"}}}),
                json!({}),
                Some("spec.resources"),
                None,
            ),
            (
                json!({"resources": {"limits": {"cpu": "1"}}}),
                json!({}),
                Some("spec.resources"),
                Some("spec.resources.limits"),
            ),
            (
                armor("Localhost"),
                bare(),
                Some("spec.containers[app].securityContext.appArmorProfile"),
                Some("appArmorProfile of app"),
            ),
            (armor("Unconfined"), bare(), Some("appArmorProfile"), None),
            (
                signal,
                beside_a_mesh,
                Some("spec.containers[app].lifecycle.stopSignal"),
                None,
            ),
            (
                tolerates(json!([{"key": "a", "value": "b"}])),
                tolerates(json!([{"key": "c"}, {"key": "a", "value": "b"}])),
                None,
                None,
            ),
        ] {
            let [sent, stored] = [sent, stored].map(|spec| json!({"spec": spec}));
            let warning = warn_of_dropped(&sent, &stored).map(|notice| notice.message);
            let before = review(Pod::of(&sent)).before;
            let refusal = before.and_then(|check| check(&sent, &stored).err());
            for (said, expected) in [(warning, dropped), (refusal, exposed)] {
                assert_eq!(said.is_some(), expected.is_some(), "{sent}: {said:?}");
                assert!(
                    said.iter()
                        .zip(expected)
                        .all(|(said, field)| said.contains(field)),
                    "{said:?}"
                );
            }
        }
    }

    #[test]
    fn an_apparmor_annotation_stands_for_the_field() {
        let annotations =
            json!({"container.apparmor.security.beta.kubernetes.io/app": "runtime/default"});
        let stored = json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"name": "app"}]}});
        let mut sent = stored.clone();
        sent["spec"]["securityContext"] = json!({"appArmorProfile": {"type": "RuntimeDefault"}});
        assert_eq!(refuse_if_exposed(&sent, &stored), Ok(()));
    }
}
