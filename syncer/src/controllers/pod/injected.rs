//! Hides the containers that only the host pod has, unless such a container keeps the pod from starting.

use crate::{api::*, object::marks::truncate};

const INITIALIZING: &str = "PodInitializing";
const CREATING: &str = "ContainerCreating";
const INITIALIZED: &str = "Initialized";

/// Returns the host pod's status as it would be with the tenant's containers alone.
pub(super) fn hidden(host_pod: &Pod, virtual_spec: &PodSpec) -> PodStatus {
    let mut status = host_pod.status().clone();
    let is_starting = status.phase() == "Pending";
    let (mut failure, mut has_injected_init) = (None, false);
    for (spec_list, status_list) in CONTAINER_LISTS {
        let is_init = spec_list.name() == PodSpec::INIT_CONTAINERS.name();
        let own_containers = virtual_spec[spec_list].by(Container::NAME);
        let mut containers = status.take(status_list);
        containers.retain(|container| {
            let Some(own) = own_containers.get(container.name()) else {
                has_injected_init |= is_init;
                if failure.is_none() && (is_starting || is_init && has_ended(host_pod)) {
                    failure = StartFailure::of(container);
                }
                return false;
            };
            let own_mounts = own.volume_mounts().by(VolumeMount::NAME);
            let mut mounts = container.take(ContainerStatus::VOLUME_MOUNTS);
            mounts.retain(|mount| own_mounts.contains(mount.name()));
            container.set_volume_mounts(mounts);
            true
        });
        status.put(status_list, containers);
    }
    if let Some(failure) = failure {
        failure.show(&mut status);
    }
    if has_injected_init && virtual_spec.init_containers().is_empty() {
        as_without_init_containers(&mut status);
    }
    status
}

/// Says why an injected container does not start.
struct StartFailure {
    reason: String,
    message: String,
}

impl StartFailure {
    fn of(container: &ContainerStatus) -> Option<Self> {
        let (waiting, ended) = (container.state().waiting(), container.state().terminated());
        let (reason, detail) = match (waiting.reason(), ended.exit_code()) {
            ("" | INITIALIZING | CREATING, None | Some(0)) => return None,
            (_, Some(code)) => (ended.reason(), format!("it exited with {code}")),
            (reason, None) => (reason, truncate(waiting.message(), 1024).into()),
        };
        let name = container.name();
        Some(Self {
            reason: reason.into(),
            message: format!(
                "The host's container {name} keeps the pod from starting: {reason}: {detail}"
            ),
        })
    }

    /// Puts the reason on waiting containers, where `kubectl get` prints it, and in the pod's message.
    fn show(&self, status: &mut PodStatus) {
        let mut is_shown = false;
        for waiting in waiting_for_init_containers(status) {
            *waiting = build!(ContainerStateWaiting {
                reason: self.reason.as_str(),
                message: self.message.as_str()
            });
            is_shown = true;
        }
        // A sidecar also exits with an error after the tenant's containers have run, which is no failure.
        let is_held_up = is_shown || status.phase() == "Pending";
        if is_held_up && !status.has(PodStatus::MESSAGE) {
            status.set_message(self.message.as_str());
        }
    }
}

fn waiting_for_init_containers(
    status: &mut PodStatus,
) -> impl Iterator<Item = &mut ContainerStateWaiting> {
    (status.each(PodStatus::CONTAINER_STATUSES))
        .filter_map(|container| container.existing(ContainerStatus::STATE))
        .filter_map(|state| state.existing(ContainerState::WAITING))
        .filter(|waiting| waiting.reason() == INITIALIZING)
}

/// Makes the status that of a pod without init containers, which is initialized from the start.
fn as_without_init_containers(status: &mut PodStatus) {
    for waiting in waiting_for_init_containers(status) {
        waiting.set_reason(CREATING);
    }
    let since = status[PodStatus::START_TIME].clone();
    for condition in status.each(PodStatus::CONDITIONS) {
        if condition.r#type() == INITIALIZED && condition.status() != "True" {
            condition.set_status("True");
            condition.take(PodCondition::REASON);
            condition.take(PodCondition::MESSAGE);
            if !since.is_absent() {
                condition.set_last_transition_time(&since);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_injected_container_shows_only_where_it_keeps_the_pod_from_starting() {
        let waits = |reason| json!({"waiting": {"reason": reason, "message": "no such image"}});
        let ended = |code| json!({"terminated": {"reason": "Error", "exitCode": code}});
        let runs = || json!({"running": {}});
        let held = || json!({"waiting": {"reason": INITIALIZING}});
        let pull =
            "The host's container mesh keeps the pod from starting: ErrImagePull: no such image";
        let exit = "The host's container mesh keeps the pod from starting: Error: it exited with 3";
        for (phase, list, injected, own, reason, message) in [
            (
                "Pending",
                "initContainerStatuses",
                runs(),
                held(),
                Some(CREATING),
                None,
            ),
            (
                "Pending",
                "initContainerStatuses",
                waits(INITIALIZING),
                held(),
                Some(CREATING),
                None,
            ),
            (
                "Pending",
                "initContainerStatuses",
                waits("ErrImagePull"),
                held(),
                Some("ErrImagePull"),
                Some(pull),
            ),
            (
                "Failed",
                "initContainerStatuses",
                ended(3),
                held(),
                Some("Error"),
                Some(exit),
            ),
            (
                "Failed",
                "initContainerStatuses",
                ended(3),
                ended(1),
                None,
                None,
            ),
            (
                "Pending",
                "containerStatuses",
                waits("ErrImagePull"),
                runs(),
                None,
                Some(pull),
            ),
            ("Running", "containerStatuses", ended(3), runs(), None, None),
        ] {
            let mut status = json!({
                "phase": phase,
                "conditions": [{"type": INITIALIZED, "status": "False", "reason": "ContainersNotInitialized"}],
                "initContainerStatuses": [],
                "containerStatuses": [{"name": "app", "state": own}],
            });
            let statuses = status[list].as_array_mut().unwrap();
            statuses.push(json!({"name": "mesh", "state": injected}));
            let spec = json!({"containers": [{"name": "app"}]});
            let shown: Value =
                hidden(Pod::of(&json!({"status": status})), PodSpec::of(&spec)).into_json();
            let state = &shown["containerStatuses"][0]["state"];
            assert_eq!(state["waiting"]["reason"].as_str(), reason, "{shown}");
            assert_eq!(shown["message"].as_str(), message, "{shown}");
            let is_initialized =
                shown["conditions"][0] == json!({"type": INITIALIZED, "status": "True"});
            assert_eq!(is_initialized, list == "initContainerStatuses");
            assert!(
                shown["initContainerStatuses"].is_null() && shown["containerStatuses"][1].is_null()
            );
        }
    }
}
