//! The parts of a status that no two runs share, so that only the pod's own kubelet can vouch for them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Facts;
use super::compare::ABSENT;
use super::shown::{container_statuses, flatten};
use crate::object::{condition, text};

/// The conditions that only a kubelet sets.
const CONDITIONS: [&str; 4] = [
    "PodReadyToStartContainers",
    "Initialized",
    "ContainersReady",
    "Ready",
];

/// Returns a fact for each time, address, container ID or last state in which a pod differs from the
/// host pod that really runs. A direct pod is its own host pod, so it has none.
pub(super) fn misreported(pod: &Value, host_pod: &Value) -> Facts {
    let [shown, reported] = [pod, host_pod].map(|each| exact_parts(each, pod));
    let mut facts = Facts::new();
    for key in BTreeSet::from_iter(shown.keys().chain(reported.keys())) {
        let [shown, reported] = [&shown, &reported].map(|it| it.get(key).map_or(ABSENT, |it| it));
        if shown != reported {
            let value = format!("{shown}, where its kubelet reported {reported}");
            facts.insert(format!("misreports {key}"), value);
        }
    }
    facts
}

/// Containers that `tenants` lacks are left out, since the host's own are hidden.
fn exact_parts(pod: &Value, tenants: &Value) -> Facts {
    let mut facts = Facts::new();
    for field in ["startTime", "podIP", "podIPs"] {
        flatten(field, &pod["status"][field], &mut facts);
    }
    for kind in CONDITIONS {
        let time = &condition(pod, kind)["lastTransitionTime"];
        flatten(&format!("the time of {kind}"), time, &mut facts);
    }
    let is_own =
        |status: &&Value| container_statuses(tenants).any(|it| it["name"] == status["name"]);
    for status in container_statuses(pod).filter(is_own) {
        let exact = json!({
            "containerID": status["containerID"],
            "running": status["state"]["running"],
            "terminated": status["state"]["terminated"],
            "last": status["lastState"],
        });
        let container = format!("container {}", text(&status["name"]));
        flatten(&container, &exact, &mut facts);
    }
    facts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::merged;

    #[test]
    fn a_status_must_be_its_kubelets_to_the_second() {
        let (time, later) = ("2030-01-01T00:00:00Z", "2030-01-01T00:00:01Z");
        let app = json!({
            "name": "app",
            "containerID": "containerd://1",
            "state": {"running": {"startedAt": time}},
            "lastState": {"terminated": {"exitCode": 7}},
        });
        let pod = json!({"status": {
            "startTime": time,
            "conditions": [{"type": "Ready", "lastTransitionTime": time}],
            "containerStatuses": [app],
        }});
        let helper =
            json!({"status": {"initContainerStatuses": [{"name": "x", "containerID": "2"}]}});
        let host_pod = merged(pod.clone(), &helper);
        assert_eq!(misreported(&pod, &host_pod), Facts::new());

        let of_app = |change| json!({"containerStatuses": [merged(app.clone(), &change)]});
        for change in [
            json!({"startTime": later}),
            json!({"conditions": [{"type": "Ready", "lastTransitionTime": later}]}),
            of_app(json!({"state": {"running": {"startedAt": later}}})),
            of_app(json!({"containerID": "containerd://3"})),
            of_app(json!({"lastState": null})),
        ] {
            let changed = merged(pod.clone(), &json!({"status": change}));
            assert_eq!(misreported(&changed, &host_pod).len(), 1, "{change}");
        }
    }
}
