use serde_json::json;

use super::*;
use crate::{
    api::{Address, Resource},
    object::{Raw, Strategy},
    runtime::HistoryQuery,
};

const NOW: u64 = 1_000_000_000;
/// etcd has compacted everything up to this revision, which leaves 100,000 revisions.
const COMPACTED: u64 = NOW - 100_000;

/// Holds the revisions at which an object was created, finished and removed, counted from [`COMPACTED`].
#[derive(Clone, Copy)]
struct Life(i64, i64, i64);

impl Life {
    fn state_at(self, revision: u64) -> Option<String> {
        let [created, finished, removed] =
            [self.0, self.1, self.2].map(|it| COMPACTED.strict_add_signed(it));
        let (phase, version) = match revision {
            _ if !(created..removed).contains(&revision) => return None,
            _ if revision < finished => ("Running", created),
            _ => ("Succeeded", finished),
        };
        let metadata = json!({"uid": "u", "resourceVersion": version.to_string()});
        Some(json!({"metadata": metadata, "status": {"phase": phase}}).to_string())
    }
}

fn unknown() -> SearchTarget {
    const ENDS: &Strategy = &Strategy {
        has_ended: |raw| raw.status.as_ref().unwrap().text("phase") != "Running",
        ..*Strategy::PLAIN
    };
    let query = HistoryQuery {
        address: Address::on_host(Resource::POD, "any"),
        is_match: Box::new(|_| true),
        known: None,
        since: 0,
        ticket: 0,
    };
    SearchTarget::new(query, ENDS)
}

/// Searches a history that has these objects and `others` more, after a restart of the server. Returns how
/// many objects were found finished, and how many requests the search took.
fn search(lives: &[Life], others: usize, has_events: bool) -> (usize, usize) {
    let mut targets = Vec::from_iter(lives.iter().map(|_| unknown()));
    let (mut bisection, mut requests) = (Bisection::new(&targets, NOW, NOW), 0);
    while let Some(probe) = bisection.next_probe(&targets) {
        requests += 1;
        assert!(requests < 10_000, "it never ends");
        let Probe::List(list) = probe else {
            let created = lives.iter().map(|it| COMPACTED.strict_add_signed(it.0));
            bisection.add_hints(created.enumerate().filter(|_| has_events).collect());
            continue;
        };
        let mut listed = Listed {
            objects: list.only.map_or(others, |_| 0),
            ..Listed::default()
        };
        for (index, life) in lives.iter().enumerate() {
            let is_listed = list.revision > COMPACTED && list.only.is_none_or(|it| it == index);
            if let Some(state) = life.state_at(list.revision).filter(|_| is_listed) {
                assert!(targets[index].see(&Raw::parse(state.as_bytes()).unwrap(), Into::into));
                listed.present.insert(index);
                listed.objects += 1;
            }
        }
        bisection.learn(list, (list.revision > COMPACTED).then_some(&listed));
    }
    assert!((targets.iter().enumerate()).all(|(index, it)| bisection.is_settled(index, it)));
    (targets.iter().filter(|it| it.is_final()).count(), requests)
}

#[test]
fn one_objects_end_is_found_if_the_history_has_it() {
    let (old, young, brief) = (
        Life(-9, 776, 777),
        Life(70_000, 72_499, 72_500),
        Life(7, 9, 10),
    );
    for (case, life, others, has_events, found) in [
        ("older than the history", old, 50_000, false, 1),
        ("gone just after compaction", Life(-9, 1, 2), 0, false, 1),
        ("gone just before it", Life(-9, 0, 1), 0, true, 0),
        ("young, in a sample", young, 0, false, 1),
        ("young, among too many", young, 50_000, false, 0),
        ("young, named by an event", young, 50_000, true, 1),
        ("brief, named by an event", brief, 0, true, 1),
        ("brief, between two samples", brief, 0, false, 0),
    ] {
        let (finished, requests) = search(&[life], others, has_events);
        assert_eq!(finished, found, "{case}");
        assert!(requests <= 120, "{case}: {requests} requests");
    }
}

#[test]
fn a_hundred_objects_share_their_requests() {
    let hundred = |life: fn(i64) -> Life| Vec::from_iter((0..100).map(life));
    let finished_first = hundred(|n| Life(100 + n, 9000 + n, 50_000 + 7 * n));
    let killed = hundred(|n| Life(100 + n, 50_000 + 7 * n, 50_001 + 7 * n));
    let compacted = hundred(|n| Life(-900 + n, -700 + n, -500 + n));
    for (case, lives, others, found, most_requests) in [
        ("finished, and then drained", &finished_first, 0, 100, 50),
        ("killed by the drain", &killed, 0, 100, 1000),
        ("killed, among many others", &killed, 50_000, 100, 2000),
        ("all past the horizon", &compacted, 0, 0, 100),
    ] {
        let (finished, requests) = search(lives, others, true);
        assert_eq!(finished, found, "{case}");
        assert!(requests <= most_requests, "{case}: {requests} requests");
    }
}

#[test]
fn the_states_before_an_end_that_is_also_terminating_tell_which_came_first() {
    let (running, stopping) = (("Running", false), ("Running", true));
    let (failed, failed_and_deleted) = (("Failed", false), ("Failed", true));
    for (second, by_itself) in [(failed, true), (stopping, false)] {
        let states = [running, second, failed_and_deleted, failed_and_deleted];
        let state_at = |revision: u64| {
            let (phase, is_terminating) = states[usize::try_from(revision).unwrap() - 1];
            let mut metadata = json!({"uid": "u", "resourceVersion": revision.to_string()});
            if is_terminating {
                metadata["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
            }
            json!({"metadata": metadata, "status": {"phase": phase}}).to_string()
        };
        let see = |target: &mut SearchTarget, revision| {
            target.see(
                &Raw::parse(state_at(revision).as_bytes()).unwrap(),
                Into::into,
            )
        };
        let mut targets = [unknown()];
        see(&mut targets[0], 4);
        let mut bisection = Bisection::new(&targets, 9, 9);
        while let Some(Probe::List(list)) = bisection.next_probe(&targets) {
            see(&mut targets[0], list.revision);
            bisection.learn(list, Some(&Listed::default()));
        }
        let last = targets[0].query.known.as_ref().unwrap();
        let expected = if by_itself { 2 } else { 3 };
        assert_eq!(
            (last.ended_before_deletion, last.resource_version),
            (by_itself, expected)
        );
    }
}

#[test]
fn a_short_history_is_sampled_whole() {
    let all = BTreeSet::from_iter(samples(10, 40));
    assert_eq!(all, BTreeSet::from_iter(10..=50));
}
