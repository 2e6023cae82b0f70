//! Plans the final status of a pod whose host pod is gone, or is being deleted.

use super::{Lifecycle, has_run};
use crate::{
    api::*,
    cluster::pods::{is_restored, mirrored_from},
    controllers::pod::status::StatusUpdate,
};

const LOST: &str = "The pod's host pod is gone, and its outcome is unknown.";

impl<'a> Lifecycle<'a> {
    /// Says whether the host's history may show an end of this pod that we missed. `deleted` is the newest
    /// known state of the host pod that the pod had.
    pub(super) fn may_have_missed_an_end(&self, virtual_pod: &Pod, deleted: Option<&Pod>) -> bool {
        let snapshot = self.snapshot;
        if snapshot.is_history_searched || has_final_status(virtual_pod) || is_restored(virtual_pod)
        {
            return false;
        }
        let has_started = mirrored_from(virtual_pod).is_some() || has_run(virtual_pod);
        // The history is not complete while an earlier leader's create may still be stored.
        if !has_started && self.late_create_for(virtual_pod).is_some() {
            return false;
        }
        match deleted {
            Some(host_pod) => !snapshot.saw_deletion && !has_ended(host_pod),
            None => {
                let had_another_leader =
                    snapshot.planner.options.leader_elect && snapshot.predates_term(virtual_pod);
                (has_started || snapshot.may_have_been_sent || had_another_leader)
                    && !self.is_not_ours(virtual_pod)
            }
        }
    }

    /// Writes the final status, then deletes the virtual pod. `host_pod` is the host pod's last known state.
    pub(super) fn finish_and_delete(&mut self, virtual_pod: &Pod, host_pod: Option<&Pod>) {
        if let Some(host_pod) = host_pod
            && !self.bind(virtual_pod, host_pod)
        {
            return;
        }
        let unchanged = || StatusUpdate::unchanged(self.snapshot, virtual_pod);
        let phase = phase_by_exit_codes(virtual_pod, host_pod);
        let update = match (host_pod, phase) {
            (Some(host_pod), _) if has_ended(host_pod) => {
                self.status_of_deleted(virtual_pod, host_pod)
            }
            _ if has_ended(virtual_pod) => unchanged(),
            (Some(host_pod), Some(phase))
                if phase == "Succeeded" || self.finished_before_deletion(host_pod) =>
            {
                StatusUpdate::mirrored(self.snapshot, virtual_pod, host_pod).ended(phase, LOST)
            }
            (Some(host_pod), _) => (self.status_of_deleted(virtual_pod, host_pod))
                .disrupted(LOST)
                .failed(LOST),
            (None, Some(phase @ "Succeeded")) => unchanged().ended(phase, LOST),
            (None, _)
                if mirrored_from(virtual_pod).is_none()
                    && !virtual_pod.status().has(PodStatus::START_TIME)
                    && virtual_pod.is_terminating() =>
            {
                unchanged().failed("The pod was deleted before it started.")
            }
            (None, _) => unchanged().disrupted(LOST).failed(LOST),
        };
        update.send(host_pod, self.plan);
        if grace(virtual_pod) != Some(0) {
            self.delete_virtual_pod(virtual_pod, Some(0));
        }
    }

    /// Returns the status to mirror from a host pod that is being deleted, or has been deleted.
    pub(super) fn status_of_deleted<'t>(
        &self,
        virtual_pod: &'t Pod,
        host_pod: &Pod,
    ) -> StatusUpdate<'t>
    where
        'a: 't,
    {
        let update = StatusUpdate::mirrored(self.snapshot, virtual_pod, host_pod);
        // A Job that ignores disruptions must still count a pod that had failed by itself.
        let finished = has_ended(host_pod)
            && (self.snapshot.ended_before_deletion || self.finished_before_deletion(host_pod));
        // A deletion that the tenant asked for is no disruption.
        if finished
            || has_ended(virtual_pod)
            || virtual_pod.is_terminating()
            || host_pod.status().phase() == "Succeeded"
        {
            return update;
        }
        update.disrupted("The host deleted the pod.")
    }

    /// Says whether the timestamps show that the last container exited before the deletion was requested.
    fn finished_before_deletion(&self, host_pod: &Pod) -> bool {
        let status = host_pod.status();
        let finished = (status.init_container_statuses().iter())
            .chain(status.container_statuses().iter())
            .filter_map(|container| container.state().terminated().finished_at())
            .max();
        let asked = (self.snapshot.deletion_requested_at).or_else(|| terminating_since(host_pod));
        (finished.zip(asked)).is_some_and(|(finished, asked)| finished.as_second() < asked)
    }
}

/// Checks the containers' exits too, since a controller in the virtual cluster can fail a pod without them.
fn has_final_status(virtual_pod: &Pod) -> bool {
    let containers = virtual_pod.status().container_statuses();
    has_ended(virtual_pod)
        && !containers.is_empty()
        && (containers.iter()).all(|it| it.state().has(ContainerState::TERMINATED))
}

/// Returns the phase that the kubelet was about to report, if the exit codes decide it. A kubelet reports the
/// exits about a second before the phase, and the pod can be removed in between.
fn phase_by_exit_codes(virtual_pod: &Pod, host_pod: Option<&Pod>) -> Option<&'static str> {
    let (spec, reported) = (virtual_pod.spec(), host_pod.unwrap_or(virtual_pod).status());
    let statuses = reported.container_statuses().by(ContainerStatus::NAME);
    let mut has_failed = false;
    for container in spec.containers().iter() {
        // A container's own policy may restart it after any exit.
        if container.has(Container::RESTART_POLICY) {
            return None;
        }
        has_failed |= (statuses.get(container.name())?.state().terminated()).exit_code()? != 0;
    }
    match (spec.restart_policy(), has_failed) {
        ("Never" | "OnFailure", false) => Some("Succeeded"),
        // A kubelet restarts nothing in a pod that is being deleted.
        (_, false) if host_pod.is_some_and(Pod::is_terminating) => Some("Succeeded"),
        ("Never", true) => Some("Failed"),
        _ => None,
    }
}
