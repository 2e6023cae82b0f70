//! The order in which a pod's phase, conditions, container states and events came.
//!
//! A kubelet reports what it finds when it looks, so two runs on one cluster do not show the same
//! list: a short state may be missing from either. Only those states may be, and what both sides
//! show must come in the same order.

use std::collections::BTreeMap;

use serde_json::Value;

use super::shown::container_statuses;
use crate::object::{items, phase, text};

pub(super) type Tracks = BTreeMap<String, Track>;

/// The values that one thing had, oldest first.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Track {
    values: Vec<Seen>,
    /// How many values the kubelet reported for it, if it reported any.
    reported: Option<usize>,
    /// Whether its fleeting values have no place in the order: they come by chance, or with each restart.
    is_loose: bool,
}

#[derive(Clone, PartialEq)]
struct Seen {
    value: String,
    /// Whether it can pass between two looks of a kubelet.
    is_fleeting: bool,
}

/// Events that a slow moment causes, on any cluster.
const BY_CHANCE: [&str; 7] = [
    "skip schedule deleting pod",
    "Warning Unhealthy",
    "Warning BackOff",
    "failed to sync configmap cache",
    "failed to sync secret cache",
    "failed to fetch token",
    "Normal Killing",
];

/// A scheduler, a kubelet or the syncer says one of these if it sees a pod before its claim is ready.
const BEFORE_A_CLAIM: [&str; 7] = [
    "pod has unbound immediate PersistentVolumeClaims",
    "waiting for ephemeral volume controller",
    "persistentvolumeclaim \"",
    "running PreBind plugin \"VolumeBinding\"",
    "error processing PVC",
    "The pod waits for claim",
    "The pod waits until claim",
];

pub(super) fn awaits_claim(message: &str) -> bool {
    BEFORE_A_CLAIM.iter().any(|part| message.contains(part))
}

/// A scheduler posts its event after the Binding, so a kubelet's can come before it or after it.
pub(super) fn is_the_schedulers(event: &Value) -> bool {
    ["Scheduled", "FailedScheduling", "Preempted"].contains(&text(&event["reason"]))
}

/// `reported` are the states of the pod that really ran.
pub(super) fn tracks(states: &[Value], reported: &[&Value], events: &[&Value]) -> Tracks {
    let (mut tracks, reported) = (of_states(states), of_states(reported.iter().copied()));
    for (key, track) in &mut tracks {
        // That one may be a virtual scheduler's.
        let reported = reported
            .get(key)
            .filter(|_| key != "condition PodScheduled");
        track.reported = reported.map(|track| track.values.len());
    }
    for event in events {
        let [kind, reason, message] = ["type", "reason", "message"].map(|key| text(&event[key]));
        let value = format!("{kind} {reason}: {message}");
        let key = if is_the_schedulers(event) {
            "scheduler events".into()
        } else {
            format!("events {}", text(&event["involvedObject"]["fieldPath"]))
        };
        let track = tracks.entry(key.trim_end().into()).or_default();
        track.is_loose = true;
        if track.values.iter().all(|seen| seen.value != value) {
            let is_fleeting =
                BY_CHANCE.iter().any(|part| value.contains(part)) || awaits_claim(message);
            track.values.push(Seen { value, is_fleeting });
        }
    }
    tracks
}

fn of_states<'a>(states: impl IntoIterator<Item = &'a Value>) -> Tracks {
    let mut tracks = Tracks::new();
    let mut note = |key: String, value: String, is_fleeting, has_restarted: bool| {
        let track = tracks.entry(key).or_default();
        track.is_loose |= has_restarted;
        if track.values.last().is_none_or(|last| last.value != value) {
            track.values.push(Seen { value, is_fleeting });
        }
    };
    for pod in states {
        let has_init = !items(&pod["spec"]["initContainers"]).is_empty();
        let is_running = phase(pod) == "Running";
        note("phase".into(), phase(pod).into(), is_running, false);
        for condition in items(&pod["status"]["conditions"]) {
            let [kind, status] = ["type", "status"].map(|key| text(&condition[key]));
            let is_fleeting = match kind {
                "Ready" | "ContainersReady" | "PodReadyToStartContainers" => status != "Unknown",
                "PodResizeInProgress" => true,
                "PodScheduled" => awaits_claim(text(&condition["message"])),
                "Initialized" => has_init && status == "False",
                _ => false,
            };
            note(
                format!("condition {kind}"),
                status.into(),
                is_fleeting,
                false,
            );
        }
        for status in container_statuses(pod) {
            for (state, about) in status["state"].as_object().into_iter().flatten() {
                let reason = text(&about["reason"]);
                let is_fleeting = match (state.as_str(), reason) {
                    ("waiting", "PodInitializing") => has_init,
                    ("waiting", "ContainerCreating" | "CrashLoopBackOff") | ("running", _) => true,
                    ("terminated", _) => pod["spec"]["restartPolicy"] != "Never",
                    _ => false,
                };
                let code = about.get("exitCode").map(Value::to_string);
                let value = format!("{state} {reason} {}", code.unwrap_or_default());
                let key = format!("container {} states", text(&status["name"]));
                let has_restarted = status["restartCount"].as_u64() > Some(0);
                note(key, value.trim_end().into(), is_fleeting, has_restarted);
            }
        }
    }
    tracks
}

impl Track {
    pub fn rewrite(&mut self, rewritten: impl Fn(&str) -> String) {
        for seen in &mut self.values {
            seen.value = rewritten(&seen.value);
        }
    }

    /// Whether two runs on one cluster could have given these two.
    pub fn agrees_with(&self, other: &Self) -> bool {
        [(self, other), (other, self)].iter().all(|(one, other)| {
            let is_matched = |seen: &Seen| seen.is_fleeting || other.span(seen).is_some();
            // More changes than the kubelet made are a flap of the syncer's making.
            one.reported.is_none_or(|count| one.values.len() <= count)
                && one.values.iter().all(is_matched)
        }) && !self.values.iter().any(|first| {
            let is_swapped = |next| self.has_before(first, next) && other.has_before(next, first);
            self.values.iter().any(is_swapped)
        })
    }

    /// The first and the last place of a value.
    fn span(&self, seen: &Seen) -> Option<(usize, usize)> {
        let is_it = |each: &Seen| each.value == seen.value;
        let mut values = self.values.iter();
        values.clone().position(is_it).zip(values.rposition(is_it))
    }

    fn has_before(&self, first: &Seen, next: &Seen) -> bool {
        let spans = self.span(first).zip(self.span(next));
        let has_place = |at: usize| !(self.is_loose && self.values[at].is_fleeting);
        spans
            .is_some_and(|((_, end), (start, _))| end < start && has_place(end) && has_place(start))
    }
}

impl std::fmt::Display for Track {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let values: Vec<_> = self.values.iter().map(|seen| &*seen.value).collect();
        f.write_str(&values.join(" → "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A letter for each value. A small one is fleeting.
    fn track(letters: &str, reported: Option<usize>) -> Track {
        let seen = |letter: char| Seen {
            value: letter.into(),
            is_fleeting: letter.is_lowercase(),
        };
        let values = letters.chars().map(seen).collect();
        Track {
            values,
            reported,
            is_loose: false,
        }
    }

    #[test]
    fn events_keep_their_order_only_among_those_of_one_reporter() {
        let of = |reasons: [&str; 2]| {
            let [first, second] = reasons.map(|reason| serde_json::json!({"reason": reason}));
            tracks(&[], &[], &[&first, &second])
        };
        for (one, other, may_swap) in [
            ("Scheduled", "SysctlForbidden", true),
            ("FailedScheduling", "Scheduled", false),
            ("FailedMount", "SandboxChanged", false),
        ] {
            assert_eq!(of([one, other]) == of([other, one]), may_swap, "{one}");
        }
    }

    #[test]
    fn only_an_event_that_comes_by_chance_may_move() {
        for (reason, agree) in [("BackOff", true), ("Failed", false)] {
            let of = |reasons: [&str; 2]| {
                let [first, second] =
                    reasons.map(|reason| serde_json::json!({"type": "Warning", "reason": reason}));
                tracks(&[], &[], &[&first, &second])
                    .remove("events")
                    .unwrap()
            };
            let (one, other) = ([reason, "FailedMount"], ["FailedMount", reason]);
            assert_eq!(of(one).agrees_with(&of(other)), agree, "{reason}");
        }
    }

    #[test]
    fn a_state_may_move_only_if_its_container_has_restarted() {
        for (restarts, agree) in [(0, false), (1, true)] {
            let of = |states: [&str; 2]| {
                let pods = states.map(|state| {
                    let status = serde_json::json!({"name": "app", "restartCount": restarts, "state": {state: {}}});
                    serde_json::json!({"status": {"containerStatuses": [status]}})
                });
                of_states(&pods).remove("container app states").unwrap()
            };
            let (one, other) = (["running", "terminated"], ["terminated", "running"]);
            assert_eq!(of(one).agrees_with(&of(other)), agree, "{restarts}");
        }
    }

    #[test]
    fn only_a_fleeting_state_may_be_missing_and_none_may_move() {
        for (direct, mirrored, reported, agree) in [
            ("PrS", "PrS", None, true),
            ("PrS", "PS", None, true),
            ("PS", "PrS", None, true),
            ("PrS", "Pr", None, false),
            ("PrS", "PUrS", None, false),
            ("PrS", "rPS", None, false),
            ("ft", "ftft", Some(4), true),
            ("ft", "ftft", Some(2), false),
            ("", "W", None, false),
        ] {
            let found = track(direct, None).agrees_with(&track(mirrored, reported));
            assert_eq!(found, agree, "{direct} and {mirrored}");
        }
    }
}
