//! Builds the events in the virtual cluster: mirrors of the host's pod events, and the syncer's own events.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Action, Planner, Purpose,
    api::{json::digest, *},
    cluster::pods::{messages::VirtualNames, virtual_address},
    object::marks::{self, truncate},
    plan::{Notice, Write},
    runtime::Report,
};

/// Returns the prefix of the names of an object's events. An event's name has at most 253 bytes.
pub(crate) fn name_prefix(object: &str) -> String {
    format!("{}.", truncate(object, 220).trim_end_matches(['.', '-']))
}

/// Returns the address of a host event's mirror. vcluster uses the same name, so no event shows twice.
pub(crate) fn mirror_address(event: &str, host_pod: &str, pod: &Key) -> Address {
    let suffix = event
        .strip_prefix(host_pod)
        .and_then(|rest| rest.strip_prefix('.'));
    let suffix = suffix
        .filter(|suffix| suffix.len() <= 32)
        .map_or_else(|| digest(event, 16), str::to_owned);
    Address::in_virtual(
        Resource::EVENT,
        Key::new(pod.namespace(), &(name_prefix(pod.name()) + &suffix)),
    )
}

/// Returns how often the event occurred. The scheduler counts in `series`, and the kubelet in `count`.
fn count(event: &Event) -> i64 {
    event.series().count().or(event.count()).unwrap_or(1)
}

/// Returns the write that shows a host event on `virtual_pod`. `shown` is the existing mirror, if any.
pub(crate) fn mirror(
    planner: &Planner,
    event: &Value,
    virtual_pod: &Value,
    shown: Option<&Value>,
) -> Option<Action> {
    let (event, pod) = (Event::of(event), Pod::of(virtual_pod));
    let involved = event.involved_object();
    let container =
        (involved.field_path().split_once('{')).and_then(|(_, rest)| rest.strip_suffix('}'));
    let injected = container.filter(|name| containers(pod.spec()).all(|own| own.name() != *name));
    // The tenant sees an injected container's event only if it may explain why the pod does not start.
    let may_block_start = event.r#type() == "Warning" && pod.status().phase() == "Pending";
    // Tokens are issued after the Binding, so a quick kubelet misses their Secret once. A real failure to
    // issue them has its own event.
    let awaits_tokens = event.reason() == "FailedMount"
        && (event.message()).ends_with(&format!(
            "secret \"{}\" not found",
            planner.names.token_secret_name(pod.uid())
        ));
    if injected.is_some() && !may_block_start
        || awaits_tokens
        || shown.is_some_and(|shown| count(Event::of(shown)) >= count(event))
    {
        return None;
    }
    let address = mirror_address(event.name(), involved.name(), &pod.key());
    let mut mirrored = match shown {
        Some(_) => Event::default(),
        None => new_event(
            planner,
            &address,
            &virtual_address(&pod.key()),
            Some(pod.uid()),
        ),
    };
    let message = VirtualNames::of(&planner.names, pod).translate(event.message());
    mirrored.set_message(match injected {
        Some(name) => format!("The host's container {name}: {message}"),
        None => message,
    });
    mirrored.set_count(count(event));
    mirrored.set_last_timestamp(
        (event.series().last_observed_time())
            .or(event.last_timestamp())
            .or(event.event_time()),
    );
    if shown.is_some() {
        return Some(write(planner, address, shown, mirrored));
    }

    if injected.is_none() {
        (mirrored.involved_object_mut()).copy(ObjectReference::FIELD_PATH, involved);
    }
    mirrored.set_first_timestamp(
        (event.first_timestamp())
            .or(event.event_time())
            .or(event.metadata().creation_timestamp()),
    );
    for field in [
        Event::TYPE,
        Event::REASON,
        Event::ACTION,
        Event::REPORTING_COMPONENT,
    ] {
        mirrored.copy(field, event);
    }
    mirrored.copy(Event::SOURCE, event);
    // A kubelet's instance is the pod's node. Any other instance names a part of the host's control plane.
    if event.reporting_instance() == event.source().host() {
        mirrored.copy(Event::REPORTING_INSTANCE, event);
    }
    if !mirrored.source().has(EventSource::COMPONENT) {
        (mirrored.source_mut()).set_component(&event[Event::REPORTING_COMPONENT]);
    }
    Some(write(planner, address, None, mirrored))
}

impl Report {
    /// Derives the name from the UID, reason and topic, so that notices which share those share one event.
    pub(super) fn event_address(&self) -> Address {
        let (uid, notice) = (&self.uid, &self.notice);
        let suffix = digest(&format!("{uid}{}{}", notice.reason, notice.topic()), 16);
        event_address(&self.subject, &suffix)
    }

    fn message(&self) -> &str {
        truncate(&self.notice.message, 1024)
    }

    pub(super) fn is_shown_by(&self, event: &Value) -> bool {
        Event::of(event).message() == self.message()
    }
}

/// Returns the write that shows the syncer's event, given the existing event `shown`. A new text raises the
/// count. An unchanged text does not, so that a cluster at rest sees no write.
pub(crate) fn own(
    planner: &Planner,
    event: &Report,
    shown: Option<&Value>,
    now: Timestamp,
) -> Option<Action> {
    let address = event.event_address();
    let mut body = match shown {
        Some(shown) if event.is_shown_by(shown) => return None,
        Some(_) => Event::default(),
        None => new_own_event(planner, &address, &event.subject, Some(&event.uid), now),
    };
    body.set_message(event.message());
    body.set_count(shown.map_or(1, |shown| count(Event::of(shown)).saturating_add(1)));
    body.set_last_timestamp(now);
    if shown.is_none() {
        body.set_type(if event.is_warning {
            "Warning"
        } else {
            "Normal"
        });
        body.set_reason(event.notice.reason);
    }
    Some(write(planner, address, shown, body))
}

fn write(planner: &Planner, address: Address, shown: Option<&Value>, mut event: Event) -> Action {
    let Some(shown) = shown else {
        (event.metadata_mut().labels_mut()).insert(marks::OWNER, planner.names.cluster.as_str());
        return Action::create(address, event.into_json());
    };
    let (verb, body) = (Write::Merge(None), event.into_json());
    Action::guarded(Purpose::Update, address, verb, shown, body)
}

/// Returns the address of an event about `subject`. A cluster-wide object has its events in `default`.
pub(super) fn event_address(subject: &Address, suffix: &str) -> Address {
    let name = name_prefix(subject.key.name()) + suffix;
    match (subject.side, subject.key.namespace()) {
        (Side::Host, _) => Address::on_host(Resource::EVENT, &name),
        (_, "") => Address::in_virtual(Resource::EVENT, Key::new("default", &name)),
        (_, namespace) => Address::in_virtual(Resource::EVENT, Key::new(namespace, &name)),
    }
}

/// Says whether the syncer wrote this event in its own name. vcluster's syncer of pods signs with the same
/// name, so the label decides. Only an event about held writes has none.
pub(crate) fn is_own(event: &Event) -> bool {
    event.source().component() == marks::CONTROLLER
        && (event.label(marks::OWNER).is_some() || event.reason() == Notice::WRITES_HELD)
}

pub(super) fn new_own_event(
    planner: &Planner,
    address: &Address,
    subject: &Address,
    uid: Option<&str>,
    now: Timestamp,
) -> Event {
    let mut event = new_event(planner, address, subject, uid);
    event.source_mut().set_component(marks::CONTROLLER);
    event.set_reporting_component(marks::CONTROLLER);
    event.set_first_timestamp(now);
    event
}

fn new_event(planner: &Planner, address: &Address, subject: &Address, uid: Option<&str>) -> Event {
    let namespace = match subject.side {
        Side::Host => &planner.names.host_namespace,
        Side::Virtual => subject.key.namespace(),
    };
    let mut event = Event::from_json(Resource::EVENT.named(address.key.name()));
    event.set_involved_object(build!(ObjectReference {
        api_version: subject.resource.api_version(),
        kind: subject.resource.kind(),
        namespace: subject.resource.is_namespaced().then_some(namespace),
        name: subject.key.name(),
        uid: uid,
    }));
    event
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        fixtures::{planner, tenant, with},
        plan::Notice,
    };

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
    fn an_events_times_come_from_whichever_fields_its_writer_uses() {
        let at = |minute| format!("2030-01-01T00:0{minute}:00Z");
        let precise = |minute| format!("2030-01-01T00:0{minute}:00.123456Z");
        for (times, first, last) in [
            (
                json!({"firstTimestamp": at(1), "lastTimestamp": at(2)}),
                1,
                2,
            ),
            (json!({"eventTime": precise(3)}), 3, 3),
            (
                json!({"eventTime": precise(3), "series": {"lastObservedTime": precise(4)}}),
                3,
                4,
            ),
        ] {
            let body = mirror(&planner(), &host_event(times), &tenant(), None)
                .unwrap()
                .body;
            assert_eq!(body["firstTimestamp"], at(first));
            assert_eq!(body["lastTimestamp"], at(last));
        }
    }

    #[test]
    fn references_show_under_virtual_names() {
        let volumes = json!([{"secret": {"secretName": "db"}}, {"persistentVolumeClaim": {"claimName": "a.b"}}]);
        let pod = with(tenant(), json!({"spec": {"volumes": volumes}}));
        let copy = planner().names.copy_name(&Key::new("shop", "db"));
        for (message, expected) in [
            (
                format!("secret \"{copy}\" not found"),
                "secret \"db\" not found",
            ),
            (
                format!("no key é in Secret host/{copy}."),
                "no key é in Secret shop/db.",
            ),
            (
                "[a.b-x-shop-x-vc,host/a.b-x-shop-x-vc]".into(),
                "[a.b,shop/a.b]",
            ),
        ] {
            let names = planner().names;
            assert_eq!(
                VirtualNames::of(&names, Pod::of(&pod)).translate(&message),
                expected
            );
        }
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
    fn texts_of_one_topic_are_counted_on_one_event() {
        let write = |message: &str, shown: Option<&Value>| {
            let topic = Some("quota".into());
            let event = Report {
                subject: Address::in_virtual(Resource::POD, Key::of(&tenant())),
                uid: "v1".into(),
                notice: Notice {
                    topic,
                    ..Notice::new("HostRefused", message.into())
                },
                is_warning: true,
            };
            own(&planner(), &event, shown, Timestamp::UNIX_EPOCH)
        };
        let first = write("used: 1", None).unwrap();
        assert_eq!(write("used: 1", Some(&first.body)), None);
        let second = write("used: 2", Some(&first.body)).unwrap();
        assert_eq!(
            (second.name(), &second.body["count"]),
            (first.name(), &json!(2))
        );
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
