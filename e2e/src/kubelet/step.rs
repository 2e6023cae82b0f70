//! What a kubelet does next with a pod, decided from the pod and its claims.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::script;
use super::status::{Draft, Setting, is, outcome};
use crate::object::{condition, is_terminal, is_terminating, phase, text};

pub(super) enum Step {
    Report(Value),
    /// Its last status is written, so the pod can go.
    Remove,
    /// Nothing until the pod changes, or until that time.
    Rest(Option<Timestamp>),
}

pub(super) fn next(pod: &Value, setting: &Setting, waits_for_claim: bool) -> Step {
    if is_terminal(pod) {
        return if is_terminating(pod) {
            Step::Remove
        } else {
            Step::Rest(None)
        };
    }
    let script = &pod["metadata"]["annotations"];
    if let Some(reason) = script[script::REJECTED].as_str() {
        let rejected =
            serde_json::json!({"phase": "Failed", "reason": reason, "message": "Pod was rejected"});
        return Step::Report(crate::object::merged(pod["status"].clone(), &rejected));
    }
    let on_stop = text(&script[script::ON_STOP]);
    let kill_at = time(&pod["metadata"]["deletionTimestamp"]);
    let deadline = time(&pod["status"]["startTime"])
        .zip(pod["spec"]["activeDeadlineSeconds"].as_i64())
        .map(|(start, seconds)| start + SignedDuration::from_secs(seconds));
    let is_past = |time: Option<Timestamp>| time.is_some_and(|time| time <= setting.now);
    let waiting =
        (script[script::WAITING].as_str()).or(waits_for_claim.then_some("ContainerCreating"));
    let exit_code = text(&script[script::EXIT_CODE]).parse().ok();

    let observed = &pod["status"]["observedGeneration"];
    let lags = !observed.is_null() && *observed != pod["metadata"]["generation"];

    let mut draft = Draft::of(pod, setting);
    if outcome(pod).is_some() {
        draft.stop(0);
    } else if is_terminating(pod) && lags {
        // A deletion is a new generation, which a kubelet reports before it stops anything.
    } else if is_terminating(pod) && (on_stop != "ignore" || phase(pod) != "Running") {
        draft.stop(on_stop.parse().unwrap_or(143));
    } else if is_past(kill_at) {
        draft.stop(137);
    } else if is_past(deadline) && condition(pod, "Ready")["reason"] != "PodFailed" {
        draft.failing = true;
    } else if is_past(deadline) {
        draft.fail(
            "DeadlineExceeded",
            "Pod was active on the node longer than the specified deadline",
        );
    } else if pod["status"]["startTime"].is_null() || (waiting.is_some() && phase(pod) == "Pending")
    {
        draft.wait(waiting);
    } else if let Some(code) = exit_code.filter(|_| is_first_run(pod)) {
        draft.exit(None, code);
    } else {
        draft.run();
    }
    let status = draft.finish();
    if status == pod["status"] {
        Step::Rest(kill_at.into_iter().chain(deadline).min())
    } else {
        Step::Report(status)
    }
}

/// A container that exited at each run would keep the servers busy for ever.
fn is_first_run(pod: &Value) -> bool {
    let first = &pod["status"]["containerStatuses"][0];
    is(first, "running") && first["restartCount"] == 0
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}
