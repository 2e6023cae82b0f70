//! A pod's status as a kubelet writes it: its containers' states, its phase and its conditions.

use std::net::Ipv4Addr;

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::script;
use crate::object::{condition, holds, is_terminating, items, phase, text, uid};

/// The node that a pod is on, and the time.
pub(super) struct Setting {
    pub minor: u32,
    pub host_ip: String,
    pub now: Timestamp,
}

/// The phase that a pod is bound for, once all its containers have ended for good. A kubelet
/// reports their ends first, and the phase only when the sandbox is down.
pub(super) fn outcome(pod: &Value) -> Option<&'static str> {
    let statuses = items(&pod["status"][MAIN.1]);
    let is_over = |status| is(status, "terminated") && !restarts(pod, status);
    let succeeded = |status: &Value| status["state"]["terminated"]["exitCode"] == 0;
    (!statuses.is_empty() && statuses.iter().all(is_over)).then(|| {
        if statuses.iter().all(succeeded) {
            "Succeeded"
        } else {
            "Failed"
        }
    })
}

/// Whether a container has ended, and will be started again.
fn restarts(pod: &Value, container: &Value) -> bool {
    let by_policy = match text(&pod["spec"]["restartPolicy"]) {
        "Never" => false,
        "OnFailure" => container["state"]["terminated"]["exitCode"] != 0,
        _ => true,
    };
    by_policy && is(container, "terminated") && !is_terminating(pod)
}

const INIT: (&str, &str) = ("initContainers", "initContainerStatuses");
const MAIN: (&str, &str) = ("containers", "containerStatuses");
const EPHEMERAL: (&str, &str) = ("ephemeralContainers", "ephemeralContainerStatuses");

/// A pod whose status is being changed.
pub(super) struct Draft<'a> {
    pod: Value,
    setting: &'a Setting,
    now: String,
    /// The kubelet is about to end the pod, and says first that it is not ready.
    pub failing: bool,
}

impl<'a> Draft<'a> {
    pub fn of(pod: &Value, setting: &'a Setting) -> Self {
        let mut draft = Self {
            pod: pod.clone(),
            setting,
            now: timestamp(setting.now),
            failing: false,
        };
        let status = &mut draft.pod["status"];
        if status["startTime"].is_null() {
            status["startTime"] = json!(draft.now);
            status["hostIP"] = json!(setting.host_ip);
            status["hostIPs"] = json!([{"ip": setting.host_ip}]);
        }
        draft
    }

    /// Calls `change` with each container's spec and status. A new status is that of a container
    /// which waits.
    fn each(&mut self, (specs, statuses): (&str, &str), change: impl Fn(&Value, &mut Value)) {
        let old = items(&self.pod["status"][statuses]);
        let mut new = Vec::new();
        for spec in items(&self.pod["spec"][specs]) {
            let known = old.iter().find(|status| status["name"] == spec["name"]);
            let mut status = known.cloned().unwrap_or_else(|| {
                json!({
                    "name": spec["name"], "image": spec["image"], "imageID": "", "restartCount": 0,
                    "ready": false, "started": false, "lastState": {}, "state": {"waiting": {}},
                })
            });
            change(spec, &mut status);
            new.push(status);
        }
        // A kubelet keeps init containers in their order, and sorts the others by name.
        if specs != INIT.0 {
            new.sort_by(|a, b| text(&a["name"]).cmp(text(&b["name"])));
        }
        if !new.is_empty() {
            self.pod["status"][statuses] = new.into();
        }
    }

    pub fn wait(&mut self, reason: Option<&str>) {
        let initializing = !self.pod["spec"][INIT.0].is_null();
        let usual = if initializing {
            "PodInitializing"
        } else {
            "ContainerCreating"
        };
        for list in [INIT, MAIN] {
            self.each(list, |_, status| {
                status["state"] = json!({"waiting": {"reason": reason.unwrap_or(usual)}})
            });
        }
    }

    /// Starts what waits, restarts what has exited or has a new image, and applies new resources.
    pub fn run(&mut self) {
        let (now, pod_uid) = (self.now.clone(), uid(&self.pod).to_owned());
        let before = self.pod.clone();
        let resizes = self.setting.minor >= 33;
        for list in [INIT, MAIN, EPHEMERAL] {
            self.each(list, |spec, status| {
                if is(status, "running") && status["image"] != spec["image"] {
                    terminate(status, 143, &now);
                    restart(status);
                } else if list == MAIN && restarts(&before, status) {
                    restart(status);
                }
                if is(status, "waiting") {
                    start(spec, status, &pod_uid, &now);
                    if list == INIT && spec["restartPolicy"] != "Always" {
                        terminate(status, 0, &now);
                        status["ready"] = true.into();
                    } else if list == EPHEMERAL {
                        status["ready"] = false.into();
                    }
                }
                if resizes && list != EPHEMERAL && is(status, "running") {
                    status["resources"] = spec["resources"].clone();
                    if let Some(requests) = spec["resources"].get("requests") {
                        status["allocatedResources"] = requests.clone();
                    }
                }
            });
        }
        let hash = Sha256::digest(&pod_uid);
        let ip = match self.pod["spec"]["hostNetwork"].as_bool() {
            Some(true) => self.setting.host_ip.clone(),
            _ => Ipv4Addr::new(10, 128 | hash[0], hash[1], hash[2]).to_string(),
        };
        let status = &mut self.pod["status"];
        status["phase"] = "Running".into();
        status["podIPs"] = json!([{"ip": ip}]);
        status["podIP"] = ip.into();
    }

    /// One container exits, or all do. The restart policy says what follows.
    pub fn exit(&mut self, container: Option<&str>, code: i32) {
        let now = self.now.clone();
        self.each(MAIN, |spec, status| {
            if is(status, "running") && container.is_none_or(|name| spec["name"] == name) {
                terminate(status, code, &now);
            }
        });
        // A kubelet that is stopping the pod reports nothing until it has.
        if is_terminating(&self.pod) && outcome(&self.pod).is_some() {
            self.stop(0);
        }
    }

    /// The readiness probes of running containers pass or fail.
    pub fn probe(&mut self, ready: bool) {
        self.each(MAIN, |_, status| {
            status["ready"] = (ready && is(status, "running")).into()
        });
    }

    /// Ends the pod for a reason of the kubelet's own.
    pub fn fail(&mut self, reason: &str, message: &str) {
        let on_stop = text(&self.pod["metadata"]["annotations"][script::ON_STOP]);
        self.stop(match on_stop {
            "ignore" => 137,
            code => code.parse().unwrap_or(143),
        });
        self.pod["status"]["phase"] = "Failed".into();
        self.pod["status"]["reason"] = reason.into();
        self.pod["status"]["message"] = message.into();
    }

    pub fn stop(&mut self, code: i32) {
        let now = self.now.clone();
        for list in [INIT, MAIN, EPHEMERAL] {
            self.each(list, |_, status| {
                if is(status, "running") {
                    terminate(status, code, &now);
                } else if is(status, "waiting") {
                    status["state"] = json!({"terminated": {
                        "exitCode": 137,
                        "reason": "ContainerStatusUnknown",
                        "startedAt": null,
                        "finishedAt": null,
                        "message": "The container could not be located when the pod was terminated",
                    }});
                }
            });
        }
        let statuses = items(&self.pod["status"][MAIN.1]);
        let succeeded = statuses
            .iter()
            .all(|status| status["state"]["terminated"]["exitCode"] == 0);
        self.pod["status"]["phase"] = if succeeded { "Succeeded" } else { "Failed" }.into();
    }

    /// Derives the kubelet's conditions, and gives the status.
    pub fn finish(mut self) -> Value {
        let pod = &self.pod;
        let running = phase(pod) == "Running";
        let unready = |list: &str| -> Vec<&str> {
            let statuses = items(&pod["status"][list]).iter();
            let unready = statuses.filter(|status| status["ready"] != true);
            unready.map(|status| text(&status["name"])).collect()
        };
        let ending = match phase(pod) {
            _ if self.failing => Some("Failed"),
            // The conditions of a pod that is deleted before it starts stay as they were.
            "Failed" if pod["status"]["podIP"].is_null() && is_terminating(pod) => None,
            "Succeeded" | "Failed" => Some(phase(pod)),
            _ => outcome(pod),
        };
        let lacking = |reason, problem, names: Vec<&str>| {
            let message = format!("containers with {problem} status: [{}]", names.join(" "));
            (!names.is_empty()).then_some((reason, Some(message)))
        };
        let uninitialized = lacking("ContainersNotInitialized", "incomplete", unready(INIT.1))
            .filter(|_| phase(pod) == "Pending");
        let unready = match ending {
            Some("Succeeded") => Some(("PodCompleted", None)),
            Some(_) => Some(("PodFailed", None)),
            None => lacking("ContainersNotReady", "unready", unready(MAIN.1)),
        };
        let gates = items(&pod["spec"]["readinessGates"]);
        let gated = gates
            .iter()
            .any(|gate| !holds(pod, text(&gate["conditionType"])));
        let ready = (unready.clone()).or(gated.then_some(("ReadinessGatesNotReady", None)));
        let completed = ending == Some("Succeeded");

        self.set("PodReadyToStartContainers", running, None);
        for (kind, lack) in [
            ("Initialized", uninitialized),
            ("Ready", ready),
            ("ContainersReady", unready),
        ] {
            let (reason, message) = lack.unzip();
            let shown = reason.or(completed.then_some("PodCompleted"));
            let condition = self.set(kind, reason.is_none(), shown);
            if let Some(message) = message.flatten() {
                condition["message"] = message.into();
            }
        }
        self.set("PodScheduled", true, None);
        if self.setting.minor >= 34 {
            self.pod["status"]["observedGeneration"] = self.pod["metadata"]["generation"].clone();
        }
        self.pod["status"].take()
    }

    /// Sets one condition. Others' conditions stay as they are.
    pub fn set(&mut self, kind: &str, value: bool, reason: Option<&str>) -> &mut Value {
        let status = if value { "True" } else { "False" };
        let old = condition(&self.pod, kind);
        let since = if old["status"] == status {
            old["lastTransitionTime"].clone()
        } else {
            json!(self.now)
        };
        let mut new = json!({
            "type": kind,
            "status": status,
            "lastProbeTime": null,
            "lastTransitionTime": since,
        });
        if let Some(reason) = reason {
            new["reason"] = reason.into();
        }
        if self.setting.minor >= 34 {
            new["observedGeneration"] = self.pod["metadata"]["generation"].clone();
        }
        let mut conditions = items(&self.pod["status"]["conditions"]).to_vec();
        let known = conditions.iter().position(|each| each["type"] == kind);
        let index = known.unwrap_or(conditions.len());
        match known {
            Some(index) => conditions[index] = new,
            None => conditions.push(new),
        }
        self.pod["status"]["conditions"] = conditions.into();
        &mut self.pod["status"]["conditions"][index]
    }
}

pub(super) fn is(container: &Value, state: &str) -> bool {
    !container["state"][state].is_null()
}

fn start(spec: &Value, status: &mut Value, pod_uid: &str, now: &str) {
    let id = format!(
        "scripted://{pod_uid}-{}-{}",
        text(&spec["name"]),
        status["restartCount"]
    );
    status["containerID"] = id.into();
    status["image"] = spec["image"].clone();
    status["imageID"] = format!(
        "sha256:{}",
        hex::encode(Sha256::digest(text(&spec["image"])))
    )
    .into();
    status["state"] = json!({"running": {"startedAt": now}});
    status["started"] = true.into();
    status["ready"] = true.into();
}

fn terminate(status: &mut Value, code: i32, now: &str) {
    status["state"] = json!({"terminated": {
        "exitCode": code,
        "reason": if code == 0 { "Completed" } else { "Error" },
        "startedAt": status["state"]["running"]["startedAt"],
        "finishedAt": now,
        "containerID": status["containerID"],
    }});
    status["started"] = false.into();
    status["ready"] = false.into();
}

fn restart(status: &mut Value) {
    status["lastState"] = status["state"].take();
    status["state"] = json!({"waiting": {}});
    status["restartCount"] = (status["restartCount"].as_i64().unwrap_or_default() + 1).into();
}

/// Servers store whole seconds.
pub(super) fn timestamp(time: Timestamp) -> String {
    format!("{time:.0}")
}
