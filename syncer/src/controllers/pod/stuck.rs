//! Says in a pod's own condition why it has no host pod, since an event expires.

use std::time::Duration;

use jiff::Timestamp;

use super::{Snapshot, conditions::POD_SCHEDULED, scheduling::is_replaced};
use crate::{
    Action, Purpose,
    api::*,
    cluster::pods::{messages::message_for_tenant, mirrored_from},
    object::marks::truncate,
    plan::{Notice, Plan, Write, admission},
};

/// The message is updated only this often, since a quota's refusal quotes its ever-changing usage.
const NEW_MESSAGE_EVERY: Duration = Duration::from_secs(60);

/// These are the reasons for which a pod can lack its host pod.
const REASONS: [&str; 7] = [
    Notice::POD_REFUSED,
    "HostRefused",
    "MountFailed",
    Notice::HOST_NAME_TAKEN,
    admission::DENIED,
    admission::FAILED,
    Notice::SYNC_FAILED,
];

/// Says whether [`plan`] wrote this `PodScheduled` condition.
pub(super) fn is_ours(condition: &PodCondition) -> bool {
    condition.status() == "False" && REASONS.contains(&condition.reason())
}

/// Returns the reason and the message that [`plan`] has given the pod.
pub(crate) fn cause(pod: &Pod) -> Option<(String, String)> {
    let shown = (pod.status().conditions()).find(PodCondition::TYPE, POD_SCHEDULED);
    let shown = shown.filter(|it| is_ours(it))?;
    Some((shown.reason().into(), shown.message().into()))
}

/// Sets `PodScheduled=False` with this reason. The write does not mark the pod as mirrored.
pub(super) fn plan(snapshot: &Snapshot, why: &Notice, plan: &mut Plan) {
    let Some(pod) = snapshot
        .virtual_pod
        .filter(|pod| is_waiting(snapshot, pod) && REASONS.contains(&why.reason))
    else {
        return;
    };
    let shown = pod
        .status()
        .conditions()
        .find(PodCondition::TYPE, POD_SCHEDULED);
    let shown = shown.unwrap_or(PodCondition::absent());
    // A scheduler in the virtual cluster has bound the pod, and we do not overwrite its condition.
    if shown.status() == "True" {
        return;
    }
    // The pod may be another kubelet's, on a node that we have not seen yet, so only an event says why.
    let unknown_node = node_name(pod).filter(|node| !snapshot.cluster.may_use_node(node));
    if let Some(node) = unknown_node.filter(|_| !is_ours(shown)) {
        return plan.waits.push(Address::on_host(Resource::NODE, node));
    }
    let message = message_for_tenant(snapshot.planner, why, pod.json());
    let message = truncate(&message, 1024);
    if shown.reason() == why.reason {
        if shown.message() == message {
            return;
        }
        if let Some(wait) = time_to_new_message(shown, snapshot.now) {
            plan.again_within(Some(wait));
            return;
        }
    }
    let mut conditions = pod.status().conditions().clone();
    conditions.retain(|condition| condition.r#type() != POD_SCHEDULED);
    conditions.push(build!(PodCondition {
        r#type: POD_SCHEDULED,
        status: "False",
        reason: why.reason,
        message: message,
        last_probe_time: snapshot.now,
        last_transition_time: shown.last_transition_time().unwrap_or(snapshot.now),
    }));
    let mut patch = Pod::default();
    patch.status_mut().set_conditions(conditions);
    let (address, verb) = (snapshot.virtual_address(), Write::Merge(Some("status")));
    let action = Action::guarded(
        Purpose::Status,
        address,
        verb,
        pod.json(),
        patch.into_json(),
    );
    plan.push(action.with_intent(&(why.reason, message)));
}

/// Says whether the pod waits for a host pod. A gated pod keeps the API server's own reason.
fn is_waiting(snapshot: &Snapshot, pod: &Pod) -> bool {
    let is_own = |host| snapshot.belong_together(pod, host) && !is_replaced(pod, host);
    mirrored_from(pod).is_none()
        && !snapshot.host_pod.is_some_and(is_own)
        && snapshot.deleted_host_of(pod).is_none()
        && !has_ended(pod)
        && !pod.is_terminating()
        && pod.spec().scheduling_gates().is_empty()
}

fn time_to_new_message(shown: &PodCondition, now: Timestamp) -> Option<Duration> {
    let age = Duration::try_from(now.duration_since(shown.last_probe_time()?)).ok()?;
    NEW_MESSAGE_EVERY
        .checked_sub(age)
        .filter(|wait| !wait.is_zero())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{
        api::json::stamp,
        controllers::pod::fixtures::Story,
        fixtures::{now, tenant, terminating, with},
    };

    fn planned(story: &Story) -> Plan {
        let why = Notice::new("HostRefused", "web-x-shop-x-vc is over quota".into());
        story.plan(|snapshot, made| plan(snapshot, &why, made))
    }

    #[test]
    fn the_condition_is_in_virtual_names_and_marks_nothing() {
        let body = planned(&Story::new(tenant())).actions.remove(0).body;
        let condition = &body["status"]["conditions"][0];
        assert_eq!(condition["message"], "web is over quota");
        assert!(is_ours(PodCondition::of(condition)));
        assert_eq!(body["metadata"], json!({"resourceVersion": "1"}));
    }

    #[test]
    fn a_pod_that_may_be_another_kubelets_is_left_alone() {
        let mut story = Story::new(with(tenant(), json!({"spec": {"nodeName": "own"}})));
        assert_eq!(planned(&story).actions.len(), 1);
        story.cluster.forbids_nodes = true;
        let plan = planned(&story);
        assert_eq!((plan.actions.len(), plan.waits.len()), (0, 1));
    }

    #[test]
    fn the_condition_is_written_only_when_it_changes() {
        let shown = |status, reason, message, age| {
            let at = stamp(now() - Duration::from_secs(age));
            let condition = json!({"type": "PodScheduled", "status": status, "reason": reason, "message": message, "lastProbeTime": at});
            Story::new(with(
                tenant(),
                json!({"status": {"conditions": [condition]}}),
            ))
        };
        let gated = json!({"spec": {"schedulingGates": [{"name": "g"}]}});
        for (case, story, writes, again_after) in [
            (
                "the same",
                shown("False", "HostRefused", "web is over quota", 99),
                0,
                None,
            ),
            (
                "another reason",
                shown("False", "PodRefused", "", 0),
                1,
                None,
            ),
            (
                "another text, soon",
                shown("False", "HostRefused", "", 20),
                0,
                Some(40),
            ),
            (
                "another text, later",
                shown("False", "HostRefused", "", 60),
                1,
                None,
            ),
            ("bound by the tenant", shown("True", "", "", 0), 0, None),
            ("gated", Story::new(with(tenant(), gated)), 0, None),
            (
                "terminating",
                Story::new(with(tenant(), terminating(30))),
                0,
                None,
            ),
            ("on the host", Story::sent(tenant()), 0, None),
        ] {
            let plan = planned(&story);
            assert_eq!(
                (plan.actions.len(), plan.again_after),
                (writes, again_after.map(Duration::from_secs)),
                "{case}"
            );
        }
    }
}
