//! Events in the virtual cluster: the host's about a pod, and our own.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    Action, Planner, Purpose,
    controllers::pod::{has_container, translate},
    object::{
        address::{Address, Key, Resource},
        json::{Json, digest, stamp},
        marks::{
            cut, {self},
        },
    },
    plan::{Notice, Verb},
};

/// The start of the name of each event about an object. An event's name has 253 bytes at most.
pub(crate) fn name_prefix(object: &str) -> String {
    format!("{}.", cut(object, 220).trim_end_matches(['.', '-']))
}

/// Where a host event's mirror belongs. vcluster uses the same name, so the two never both show.
pub(crate) fn mirror_address(event: &Value, pod: &Key) -> Address {
    let suffix = event
        .name()
        .strip_prefix(event["involvedObject"]["name"].text())
        .and_then(|rest| rest.strip_prefix('.'));
    let suffix = suffix
        .filter(|suffix| suffix.len() <= 32)
        .map_or_else(|| digest(event.name(), 16), str::to_owned);
    Address::in_virtual(
        Resource::EVENT,
        Key::new(pod.namespace(), &(name_prefix(pod.name()) + &suffix)),
    )
}

/// How often it happened. The scheduler counts in a series, the kubelet in `count`.
fn count(event: &Value) -> i64 {
    event["series"]["count"]
        .as_i64()
        .or(event["count"].as_i64())
        .unwrap_or(1)
}

/// The write that shows a host event on `tenant`, given the mirror that is `shown` already.
pub(crate) fn mirror(
    planner: &Planner,
    event: &Value,
    tenant: &Value,
    shown: Option<&Value>,
) -> Option<Action> {
    let field_path = &event["involvedObject"]["fieldPath"];
    let container = field_path
        .text()
        .split_once('{')
        .and_then(|(_, rest)| rest.strip_suffix('}'));
    if container.is_some_and(|name| !has_container(tenant, name))
        || shown.is_some_and(|shown| count(shown) >= count(event))
    {
        return None;
    }
    let first_of = |times: [&Value; 3]| times.into_iter().find_map(Json::time).map(stamp);
    let mut progress = json!({"message": in_virtual_names(planner, event["message"].text(), tenant), "count": count(event)});
    progress.put(
        "lastTimestamp",
        first_of([
            &event["series"]["lastObservedTime"],
            &event["lastTimestamp"],
            &event["eventTime"],
        ]),
    );

    let address = mirror_address(event, &Key::of(tenant));
    if let Some(shown) = shown {
        return Some(Action::guarded(
            Purpose::Update,
            address,
            Verb::Merge(None),
            shown,
            progress,
        ));
    }
    let mut mirrored = new_event(planner, &address, Resource::POD, tenant);
    mirrored.object().append(progress.object());
    mirrored
        .at("involvedObject")
        .put("fieldPath", field_path.clone());
    mirrored.put(
        "firstTimestamp",
        first_of([
            &event["firstTimestamp"],
            &event["eventTime"],
            &event["metadata"]["creationTimestamp"],
        ]),
    );
    for field in ["type", "reason", "source"] {
        mirrored.put(field, event[field].clone());
    }
    if mirrored["source"]["component"].is_null() {
        mirrored
            .at("source")
            .put("component", event["reportingComponent"].clone());
    }
    Some(Action::create(Purpose::Create, address, mirrored))
}

/// Replaces the host's names for the pod and for what it refers to.
pub(crate) fn in_virtual_names(planner: &Planner, message: &str, tenant: &Value) -> String {
    let (names, key) = (&planner.names, Key::of(tenant));
    let (host_name, host_namespace) = (names.host_name(&key), &names.host_namespace);
    let mut message = message
        .replace(&format!("{host_namespace}/{host_name}"), key.as_str())
        .replace(
            &format!("{host_name}_{host_namespace}"),
            &format!("{}_{}", key.name(), key.namespace()),
        )
        .replace(&host_name, key.name());
    for (resource, referred) in translate::references(tenant) {
        let host_name = translate::host_name_of(names, resource, &referred);
        message = message
            .replace(&format!("{host_namespace}/{host_name}"), referred.as_str())
            .replace(&host_name, referred.name());
    }
    message
}

/// Our own event about a virtual object. The same words get the same name, and so show once.
pub(crate) fn own(
    planner: &Planner,
    resource: Resource,
    object: &Value,
    kind: &str,
    notice: &Notice,
    now: Timestamp,
) -> Action {
    let name = name_prefix(object.name())
        + &digest(
            &format!("{}{}{}", object.uid(), notice.reason, notice.message),
            16,
        );
    let namespace = if resource.is_namespaced() {
        object.namespace()
    } else {
        "default"
    };
    let address = Address::in_virtual(Resource::EVENT, Key::new(namespace, &name));
    let mut event = new_event(planner, &address, resource, object);
    let mut fields = json!({
        "type": kind,
        "reason": notice.reason,
        "message": cut(&notice.message, 1024),
        "source": {"component": marks::CONTROLLER},
        "count": 1,
        "firstTimestamp": stamp(now),
        "lastTimestamp": stamp(now),
    });
    event.object().append(fields.object());
    Action::create(Purpose::Create, address, event)
}

fn new_event(planner: &Planner, address: &Address, resource: Resource, object: &Value) -> Value {
    let mut event = Resource::EVENT.named(address.key.name());
    event
        .at("metadata")
        .put("labels", json!({marks::OWNER: planner.names.cluster}));
    let mut involved = json!({"apiVersion": resource.api_version(), "kind": resource.kind(), "name": object.name(), "uid": object.uid()});
    involved.put("namespace", object["metadata"]["namespace"].clone());
    event.put("involvedObject", involved);
    event
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::pod::fixtures::{planner, tenant, with};

    fn host_event(extra: Value) -> Value {
        let event = json!({
            "metadata": {"name": "web-x-shop-x-vc.18a"},
            "involvedObject": {"name": "web-x-shop-x-vc"},
            "reason": "Scheduled",
            "message": "Successfully assigned host/web-x-shop-x-vc to n1",
        });
        with(event, extra)
    }

    #[test]
    fn a_host_event_shows_under_virtual_names() {
        let action = mirror(
            &planner(),
            &host_event(json!({"series": {"count": 3}})),
            &tenant(),
            None,
        )
        .unwrap();
        assert_eq!(action.name(), "shop/web.18a");
        assert_eq!(
            action.body["message"],
            "Successfully assigned shop/web to n1"
        );
        assert_eq!(
            (&action.body["count"], &action.body["involvedObject"]["uid"]),
            (&json!(3), &json!("v1"))
        );
    }

    #[test]
    fn only_a_higher_count_is_written_again() {
        let shown = json!({"count": 2});
        for (count, written) in [(1, false), (2, false), (3, true)] {
            assert_eq!(
                mirror(
                    &planner(),
                    &host_event(json!({"count": count})),
                    &tenant(),
                    Some(&shown)
                )
                .is_some(),
                written
            );
        }
    }

    #[test]
    fn an_injected_containers_events_are_hidden() {
        for (container, shown) in [("app", true), ("mesh", false)] {
            let event = host_event(
                json!({"involvedObject": {"fieldPath": format!("spec.containers{{{container}}}")}}),
            );
            assert_eq!(mirror(&planner(), &event, &tenant(), None).is_some(), shown);
        }
    }
}
