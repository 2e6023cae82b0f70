//! Finds and counts the tenant's objects that wait: pods that have no host pod, and objects of any kind whose
//! last change is refused.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Scheduler,
    api::*,
    cluster::pods::{Phase, StoredPod, is_ours, is_virtually_scheduled, own_host_pod},
    object::Object as Stored,
    plan::Notice,
    runtime::Context,
};

/// A pod has this reason if nothing refuses it, but the syncer has not come to it or to what it needs.
pub(crate) const QUEUED: &str = "Queued";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Wait {
    pub reason: &'static str,
    /// A pod that has no host pod has waited since its creation. The start of any other wait is not stored.
    pub since: Option<Timestamp>,
}

/// Returns each object that waits at this moment, however briefly.
pub(crate) fn survey(context: &Context, is_held: bool) -> BTreeMap<Address, Wait> {
    // A pod's last plan can warn of an edit and end the pod, which then needs the edit no more.
    let is_over = |key| (context.find(key)).is_some_and(|it| it.has_ended && !it.is_terminating);
    let problems = (context.problems()).filter(|(key, _)| is_tenants(key) && !is_over(key));
    let mut found = BTreeMap::new();
    for (key, Notice { reason, .. }) in problems {
        let wait = Wait {
            reason,
            since: None,
        };
        found.entry(key.clone()).or_insert(wait);
    }
    let pods = context.stores.all(Side::Virtual, Resource::POD);
    for pod in pods.filter(|pod| lacks_host_pod(pod, context)) {
        let reason = if is_held { Notice::WRITES_HELD } else { QUEUED };
        let address = Address::in_virtual(Resource::POD, pod.key.clone());
        let wait = found.entry(address).or_insert(Wait {
            reason,
            since: None,
        });
        wait.since = pod.pick(&[Pod::METADATA.name(), ObjectMeta::CREATION_TIMESTAMP.name()]);
    }
    found
}

/// Says whether a key stands for something that the tenant made or sees, and not for the syncer's own upkeep.
pub(crate) fn is_tenants(key: &Address) -> bool {
    key.side == Side::Virtual && ![Resource::EVENT, Resource::LEASE].contains(&key.resource)
}

fn lacks_host_pod(pod: &Stored, context: &Context) -> bool {
    let options = &context.planner.options;
    let waits_for_its_scheduler = || {
        let fields = [
            PodSpec::SCHEDULER_NAME.name(),
            PodSpec::RESOURCE_CLAIMS.name(),
        ];
        options.scheduler == Scheduler::Virtual
            && pod.node_name().is_none()
            && is_virtually_scheduled(options, Pod::of(&pod.with_spec_fields(&fields)).spec())
    };
    pod.phase() == Phase::Pending
        && !pod.is_terminating
        && own_host_pod(pod, context).is_none()
        && !waits_for_its_scheduler()
        && is_ours(pod, context)
}

/// Counts the objects of one kind that wait for one reason.
#[derive(Debug, PartialEq, Serialize)]
pub(super) struct Group {
    pub kind: &'static str,
    pub reason: &'static str,
    pub count: usize,
    /// The oldest of them has waited since this time.
    pub since: Timestamp,
}

/// This is what a new process reads of the summary that an earlier one has written.
#[derive(Default, Deserialize)]
pub(super) struct Recorded {
    waiting: Vec<RecordedGroup>,
}

#[derive(Deserialize)]
struct RecordedGroup {
    kind: String,
    reason: String,
    since: Timestamp,
}

/// Remembers when each object that waits was first found, and its latest reason.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<Address, (Timestamp, &'static str)>);

impl Tally {
    /// Dates each wait back to the start of its recorded group, so that a restart resets no age.
    pub fn inherit(&mut self, recorded: &Recorded) {
        for (address, (first_found, reason)) in &mut self.0 {
            let is_own =
                |it: &&RecordedGroup| it.kind == address.resource.kind() && it.reason == *reason;
            if let Some(group) = recorded.waiting.iter().find(is_own) {
                *first_found = group.since.min(*first_found);
            }
        }
    }

    /// Groups the objects that the last survey found too. Every new pod lacks its host pod for a moment.
    pub fn count(&mut self, found: BTreeMap<Address, Wait>, now: Timestamp) -> Vec<Group> {
        let (earlier, mut groups) = (std::mem::take(&mut self.0), BTreeMap::new());
        for (address, Wait { reason, since }) in found {
            let first_found = earlier.get(&address).map(|(at, _)| *at);
            if let Some(first_found) = first_found {
                let (kind, since) = (address.resource.kind(), since.unwrap_or(first_found));
                let group = Group {
                    kind,
                    reason,
                    count: 0,
                    since,
                };
                let group = groups.entry((kind, reason)).or_insert(group);
                (group.count, group.since) = (group.count + 1, group.since.min(since));
            }
            self.0.insert(address, (first_found.unwrap_or(now), reason));
        }
        groups.into_values().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_wait_inherits_only_the_age_of_its_own_kind_and_reason() {
        let service = Address::in_virtual(Resource::SERVICE, Key::named("a/web"));
        let wait = Wait {
            reason: "HostRefused",
            since: None,
        };
        let found = || BTreeMap::from([(service.clone(), wait)]);
        for (kind, reason, since, expected) in [
            ("Service", "HostRefused", 1, 1),
            ("Service", "HostRefused", 99, 10),
            ("Service", "SyncRefused", 1, 10),
            ("Pod", "HostRefused", 1, 10),
        ] {
            let mut tally = Tally::default();
            tally.count(found(), at(10));
            let waiting = vec![RecordedGroup {
                kind: kind.into(),
                reason: reason.into(),
                since: at(since),
            }];
            tally.inherit(&Recorded { waiting });
            assert_eq!(
                tally.count(found(), at(15))[0].since,
                at(expected),
                "{kind} {reason}"
            );
        }
    }

    #[test]
    fn an_object_counts_from_its_second_survey_in_a_row() {
        let old_pod = (Resource::POD, "a/old", "HostRefused", Some(1));
        let new_pod = (Resource::POD, "a/new", "HostRefused", Some(12));
        let service = (Resource::SERVICE, "a/old", "SyncRefused", None);
        let edited = (Resource::SERVICE, "a/old", "HostRefused", None);
        let mut tally = Tally::default();
        for (now, found, expected) in [
            (10, vec![old_pod, service], vec![]),
            (
                15,
                vec![old_pod, new_pod, service],
                vec![
                    ("Pod", "HostRefused", 1, 1),
                    ("Service", "SyncRefused", 1, 10),
                ],
            ),
            (
                20,
                vec![old_pod, new_pod, edited],
                vec![
                    ("Pod", "HostRefused", 2, 1),
                    ("Service", "HostRefused", 1, 10),
                ],
            ),
            (25, vec![new_pod], vec![("Pod", "HostRefused", 1, 12)]),
            (30, vec![service], vec![]),
            (35, vec![service], vec![("Service", "SyncRefused", 1, 30)]),
        ] {
            let found = found.into_iter().map(|(resource, key, reason, since)| {
                let since = since.map(at);
                (
                    Address::in_virtual(resource, Key::named(key)),
                    Wait { reason, since },
                )
            });
            let groups = tally.count(found.collect(), at(now));
            let groups = groups
                .iter()
                .map(|it| (it.kind, it.reason, it.count, it.since.as_second()));
            assert_eq!(Vec::from_iter(groups), expected, "at {now}");
        }
    }
}
