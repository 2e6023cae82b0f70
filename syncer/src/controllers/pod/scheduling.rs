//! Decides when an unscheduled host pod is replaced, and when a pod may not run on the node that it names.

use std::time::Duration;

use super::{
    Snapshot,
    translate::{self, Placement},
};
use crate::{
    Scheduler,
    api::*,
    cluster::{nodes::additions::steering_address, pods::is_virtually_scheduled},
    object::marks,
    plan::Plan,
};

/// A controller's pod waits this long for a node that is closed to it, and is then failed and replaced.
const CLOSED_NODE_TIMEOUT: Duration = Duration::from_secs(20);
const MIN_AGE_TO_REPLACE: Duration = Duration::from_secs(5);

/// Says whether the virtual pod has released this host pod, which never had a node.
pub(super) fn is_replaced(virtual_pod: &Pod, host_pod: &Pod) -> bool {
    node_name(host_pod).is_none()
        && virtual_pod.annotation(marks::REPLACING) == Some(host_pod.uid())
}

/// Says whether a host pod that has no node yet could get the wrong node, or never get the right node.
pub(super) fn is_misplaced(
    snapshot: &Snapshot,
    virtual_pod: &Pod,
    host_pod: &Pod,
    plan: &mut Plan,
) -> bool {
    if node_name(host_pod).is_some() {
        return false;
    }
    // The claims' copies may have gone since, and their names may be another's by now.
    let claims = translate::resource_claims::record(snapshot, virtual_pod, &mut plan.waits);
    match claims.as_ref().map(Option::as_deref) {
        Ok(claims) if claims != host_pod.annotation(marks::RESOURCE_CLAIMS) => return true,
        Ok(Some(_)) if node_name(virtual_pod).is_some() => return false,
        Ok(_) => {}
        Err(_) => return true,
    }
    plan.waits.push(steering_address());
    let digest = Placement::of(snapshot, virtual_pod).map(|steered| steered.map(|it| it.digest()));
    node_name(virtual_pod).is_some()
        || is_virtually_scheduled(&snapshot.planner.options, virtual_pod.spec())
        || !digest.is_ok_and(|digest| digest.as_deref() == host_pod.annotation(marks::STEERING))
            && !translate::batch::is_held_in_group(host_pod)
}

/// Returns how much longer a host pod must stay if it has only just replaced another. Without this delay,
/// admission that strips our steering mark would have each host pod replaced at once.
pub(super) fn replacement_delay(
    snapshot: &Snapshot,
    virtual_pod: &Pod,
    host_pod: &Pod,
) -> Option<Duration> {
    virtual_pod.annotation(marks::REPLACING)?;
    let age = snapshot
        .now
        .duration_since(host_pod.metadata().creation_timestamp()?);
    Some(MIN_AGE_TO_REPLACE.saturating_sub(age.unsigned_abs())).filter(|left| !left.is_zero())
}

/// Says why the host's scheduler would not have put this new host pod on the node that it names. Only the
/// host's node counts, since the tenant can edit the mirrored node.
pub(super) fn untolerated_taint(
    snapshot: &Snapshot,
    host_pod: &Pod,
    plan: &mut Plan,
) -> Option<String> {
    let is_checked = snapshot.planner.options.scheduler == Scheduler::Virtual;
    let name = node_name(host_pod).filter(|_| is_checked)?;
    let node = Node::from_json(snapshot.cluster.host_object(Resource::NODE, name)?);
    let cordon = (node.spec().unschedulable() == Some(true)).then(cordon_taint);
    let tolerations = host_pod.spec().tolerations();
    let taint = (node.spec().taints().iter().chain(&cordon))
        .filter(|taint| taint.effect() != "PreferNoSchedule")
        .find(|taint| !tolerations.iter().any(|it| tolerates(it, taint)))?;
    plan.waits.push(Address::on_host(Resource::NODE, name));
    Some(format!(
        "On the host, node {name} has the taint {}:{}, which the pod does not tolerate.",
        taint.key(),
        taint.effect()
    ))
}

/// Returns how much longer a pod may wait for its node, or `None` if no controller would replace it.
pub(super) fn time_left_on_closed_node(snapshot: &Snapshot, virtual_pod: &Pod) -> Option<Duration> {
    controller_of(virtual_pod)?;
    let conditions = virtual_pod.status().conditions();
    let bound = (conditions.find(PodCondition::TYPE, super::conditions::POD_SCHEDULED))
        .and_then(PodCondition::last_transition_time)
        .or(virtual_pod.metadata().creation_timestamp())?;
    let waited = Duration::try_from(snapshot.now.duration_since(bound));
    Some(CLOSED_NODE_TIMEOUT.saturating_sub(waited.unwrap_or_default()))
}

/// Says whether a kubelet has refused to admit the pod, as with `OutOfcpu`.
pub(super) fn is_rejected(host_pod: &Pod) -> bool {
    let status = host_pod.status();
    let mut containers = status.container_statuses().iter();
    status.phase() == "Failed"
        && !status.reason().is_empty()
        && containers.all(|container| container.image_id().is_empty())
}

#[cfg(test)]
mod tests;
