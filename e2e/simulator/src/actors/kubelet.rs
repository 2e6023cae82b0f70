//! This module writes the pod statuses that a kubelet writes.

use serde_json::{Value, json};

use crate::{
    object::{Object, timestamp, upsert},
    server::Resource,
    world::{Side, World},
};

/// All containers of a simulated pod are in the same state, which is one of these.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum State {
    Waiting,
    Running {
        ready: bool,
    },
    /// The containers have exited, and the pod's phase will follow in the next write.
    Exited(i64),
    Ended(i64),
    Evicted,
}

pub(super) fn report(world: &mut World, pod: &Value, state: State) {
    let now = timestamp(world.host.now);
    let mut status = pod["status"].clone();
    status["phase"] = match state {
        State::Waiting => "Pending",
        State::Running { .. } | State::Exited(_) => "Running",
        State::Ended(0) => "Succeeded",
        State::Ended(_) | State::Evicted => "Failed",
    }
    .into();
    if status["startTime"].is_null() {
        status["startTime"] = now.clone();
    }
    if world.setting.syncs_services && state != State::Waiting && status["podIP"].is_null() {
        let number = world.revision();
        let ip = format!("10.244.{}.{}", number / 256, number % 256);
        (status["podIP"], status["podIPs"]) = (json!(ip), json!([{"ip": ip}]));
    }
    status.put("observedGeneration", pod.meta("generation").clone());
    let containers = pod["spec"]["containers"].items().iter();
    status["containerStatuses"] = containers
        .map(|container| container_status(world.host.minor, pod, container, state, &now))
        .collect();

    let ready = state == State::Running { ready: true };
    let gates_open = pod["spec"]["readinessGates"]
        .items()
        .iter()
        .all(|gate| pod.condition(gate["conditionType"].text())["status"] == "True");
    let mut conditions = vec![
        ("PodScheduled", true),
        ("ContainersReady", ready),
        ("Ready", ready && gates_open),
    ];
    if state == State::Evicted {
        status["reason"] = "Evicted".into();
        conditions.push(("DisruptionTarget", true));
    }
    for (kind, holds) in conditions {
        let holds = if holds { "True" } else { "False" };
        let known = pod.condition(kind);
        let since = if known["status"] == holds {
            &known["lastTransitionTime"]
        } else {
            &now
        };
        let mut condition = json!({"type": kind, "status": holds, "lastTransitionTime": since});
        condition.put("observedGeneration", pod.meta("generation").clone());
        upsert(&mut status["conditions"], "type", condition);
    }
    world.patch_status(Side::Host, Resource::Pod, pod, status);
}

/// Builds one container's status. Its `containerID` is the host pod's UID, so that the oracle can
/// trace any status to its source.
fn container_status(
    minor: u32,
    pod: &Value,
    container: &Value,
    state: State,
    now: &Value,
) -> Value {
    let known = pod["status"]["containerStatuses"].item("name", container["name"].text());
    let started = known["state"]["running"].get("startedAt").unwrap_or(now);
    let exited = |code: i64| json!({"terminated": {"exitCode": code, "startedAt": started, "finishedAt": now}});
    let mut status = json!({
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "containerID": pod.uid(),
        "restartCount": 0,
        "ready": state == State::Running { ready: true },
    });
    status["state"] = match state {
        _ if !known["state"]["terminated"].is_null() => known["state"].clone(),
        State::Waiting => json!({"waiting": {"reason": "ContainerCreating"}}),
        State::Running { .. } => json!({"running": {"startedAt": started}}),
        State::Exited(code) | State::Ended(code) => exited(code),
        State::Evicted => exited(137),
    };
    if minor >= 31 {
        status.put("volumeMounts", container["volumeMounts"].clone());
    }
    if minor >= 33 {
        status["resources"] = container.get("resources").cloned().unwrap_or(json!({}));
    }
    status
}
