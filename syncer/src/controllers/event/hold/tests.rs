use serde_json::json;

use super::{notices::*, *};
use crate::{
    api::{Address, Key, Pod, Resource, View},
    fixtures::{now, planner, with},
    object::marks,
};

fn about_pod(number: usize) -> HoldEvent {
    HoldEvent {
        subject: Address::in_virtual(Resource::POD, Key::new("shop", &format!("web-{number}"))),
        uid: Some(number.to_string().into()),
        message: tenants_message("pairing"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_counts_once_it_has_lasted_without_a_break() {
    let mut since = BTreeMap::new();
    for (seconds, checks, expected) in [
        (0, "rules", ""),
        (9, "pairing rules", ""),
        (1, "pairing rules", "rules"),
        (9, "pairing", "pairing"),
        (1, "host vcluster", ""),
        (29, "host vcluster", ""),
        (1, "host vcluster", "host"),
        (1, "vcluster", ""),
    ] {
        tokio::time::advance(Duration::from_secs(seconds)).await;
        let holds = checks.split(' ').map(FailingCheck::named).collect();
        let holds = lasting(holds, &mut since);
        let names = Vec::from_iter(holds.iter().map(FailingCheck::name));
        assert_eq!(names.join(" "), expected, "{checks}");
    }
}

#[tokio::test(start_paused = true)]
async fn events_are_bounded_in_rate_and_number_and_repeated_before_they_expire() {
    let mut recorder = Recorder::new(Side::Virtual, 50);
    let mut round = |pods: usize| {
        let due = recorder.due((0..pods).map(about_pod));
        let recorded = due.iter().map(|event| (event.identity(), Instant::now()));
        recorder.recorded.extend(recorded);
        due.len()
    };
    assert_eq!(
        [3, 3, 999, 999, 999, 999].map(&mut round),
        [3, 0, 20, 20, 7, 0]
    );
    tokio::time::advance(REPEAT_AFTER).await;
    assert_eq!(round(3), 3);
}

#[test]
fn two_processes_give_an_event_one_name_and_its_repetition_another() {
    let name = |event: HoldEvent, now| event.create(&planner(), period(now), now).target;
    let first = name(about_pod(1), now());
    assert_eq!(first, name(about_pod(1), now() + ROUND));
    assert_ne!(first, name(about_pod(1), now() + REPEAT_AFTER));
    let successor = HoldEvent {
        uid: Some("another".into()),
        ..about_pod(1)
    };
    assert_ne!(first, name(successor, now()));
}

#[test]
fn no_event_has_the_token_and_the_tenants_has_nothing_of_the_operators() {
    let reason = "paired with team-b as shop. To pair these two, pass --accept-pairing 0123abcd";
    let message = operators_message("pairing", reason);
    assert!(!message.contains("0123abcd") && !message.contains("team-b"));
    assert!(operators_message("rules", "a.yaml:3:\nno verb").ends_with("a.yaml:3: no verb"));
    assert!(!tenants_message("unpaid-bill").contains("unpaid"));
}

#[test]
fn which_pods_wait() {
    let ago = |seconds| now() - Duration::from_secs(seconds);
    let old = |patch| with(json!({"metadata": {"creationTimestamp": ago(60)}}), patch);
    let metadata = |fields| old(json!({"metadata": fields}));
    let scheduled = |status| {
        old(json!({"status": {"conditions": [{"type": "PodScheduled", "status": status}]}}))
    };
    let later = now() + Duration::from_secs(20);
    for (pod, expected) in [
        (old(json!({})), [true, true]),
        (
            metadata(json!({"creationTimestamp": ago(1)})),
            [false, false],
        ),
        (
            metadata(json!({"deletionTimestamp": later})),
            [false, false],
        ),
        (metadata(json!({"deletionTimestamp": ago(9)})), [true, true]),
        (
            metadata(json!({"annotations": {marks::MIRRORED: "v1/h1"}})),
            [true, false],
        ),
        (scheduled("False"), [true, false]),
        (scheduled("True"), [true, true]),
    ] {
        let waits = [false, true].map(|others| is_overdue(Pod::of(&pod), others, now()));
        assert_eq!(waits, expected, "{pod}");
    }
}
