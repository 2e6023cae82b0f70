//! What a case asks for but neither side does. That the two then agree proves nothing.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Facts;
use super::normalise::steady_name;
use super::shown::{CONTAINER_LISTS, container_statuses, flatten, lives};
use super::side::Side;
use crate::object::{condition, holds, items, name, text, uid};

/// Says what the host itself did not run. The pods in `meant_to_wait` are never to start.
pub(super) fn of(direct: &Side, objects: &[Value], meant_to_wait: &[String]) -> Vec<String> {
    let (lives, events) = (lives(direct), direct.events.states(|_| true));
    let mut untried = direct.dropped.clone();
    for object in objects {
        let (kind, spec) = (text(&object["kind"]), &object["spec"]);
        // The name of a pod begins with that of its workload, which a server may cut.
        let prefix = name(object).get(..58).unwrap_or(name(object));
        let is_its = |pod: &Value| name(pod).starts_with(prefix);
        if spec.get("template").or(spec.get("jobTemplate")).is_some()
            && !lives.values().any(|life| is_its(life.last()))
        {
            untried.push(format!("{kind} {} made no pod", name(object)));
        }
    }
    if lives.is_empty() && untried.is_empty() {
        untried.push("it has no pod".into());
    }
    for life in lives.values().filter(|life| !life.is_gone) {
        if !meant_to_wait.contains(&steady_name(life.last())) {
            untried.extend(not_run(&life.states, &events));
        }
    }
    let pods = direct.pods.states(|_| true);
    untried.extend(without_endpoints(&direct.services.states(|_| true), &pods));
    untried.dedup();
    untried
}

/// Names each Service that selects pods, and never had one to send traffic to. Both twins would
/// refuse every connection to it, and every call of a webhook or an API behind it.
fn without_endpoints(service_states: &[Value], pod_states: &[Value]) -> BTreeSet<String> {
    let (mut selecting, mut served) = (BTreeSet::new(), BTreeSet::new());
    for service in service_states {
        let Some(selector) = service["spec"]["selector"].as_object() else {
            continue;
        };
        let is_endpoint = |pod: &Value| {
            let labels = &pod["metadata"]["labels"];
            selector.iter().all(|(key, value)| labels[key] == *value)
                && (holds(pod, "Ready") || service["spec"]["publishNotReadyAddresses"] == true)
        };
        selecting.insert(name(service));
        if pod_states.iter().any(is_endpoint) {
            served.insert(name(service));
        }
    }
    let say = |name| format!("Service {name} never had a ready pod");
    selecting.difference(&served).map(say).collect()
}

/// Names each field of an object's spec that its server did not store, as one does without a word
/// when the field's feature gate is off.
pub(super) fn dropped_fields(sent: &Value, stored: &Value) -> Vec<String> {
    let [sent, stored] = [sent, stored].map(|object| {
        let mut fields = Facts::new();
        flatten("spec", &object["spec"], &mut fields);
        fields
    });
    // A server leaves out most fields that are empty or false, but this one is true by default.
    let is_set = |(field, value): &(String, String)| {
        !["", "0", "false", "{}"].contains(&value.as_str()) || field.ends_with(".hostUsers")
    };
    let fields = sent.into_iter().filter(is_set).map(|(field, _)| field);
    fields.filter(|it| !stored.contains_key(it)).collect()
}

/// Says what of a pod never ran and why, given all its states.
fn not_run(states: &[Value], events: &[Value]) -> Option<String> {
    let pod = states.last()?;
    let has_run = |container: &str| {
        let statuses = states.iter().flat_map(container_statuses);
        statuses.filter(|it| it["name"] == container).any(|status| {
            let reason = status["state"]["terminated"]["reason"].as_str();
            status["state"]["running"].is_object()
                || reason.is_some_and(|it| !["StartError", "ContainerStatusUnknown"].contains(&it))
        })
    };
    let containers = (CONTAINER_LISTS.iter()).flat_map(|(list, _)| items(&pod["spec"][list]));
    let mut names = containers.map(|container| text(&container["name"]));
    let called = steady_name(pod);
    if let Some(container) = names.find(|container| !has_run(container)) {
        let is_warning = |event: &&Value| {
            event["type"] == "Warning" && event["involvedObject"]["uid"] == uid(pod)
        };
        let causes = events.iter().filter(is_warning);
        let mut causes = causes.chain([&pod["status"], condition(pod, "PodScheduled")]);
        let why = causes.find_map(|cause| cause["message"].as_str());
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        return Some(format!(
            "container {container} of pod {called} never started{why}"
        ));
    }
    // A runtime without SELinux starts the container all the same.
    (pod["spec"].to_string().contains("\"seLinuxOptions\":{\""))
        .then(|| format!("pod {called} has seLinuxOptions, and the node has no SELinux"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::{merged, pod};

    #[test]
    fn a_container_that_never_ran_was_not_tried() {
        let warning =
            json!({"type": "Warning", "involvedObject": {"uid": ""}, "message": "no such feature"});
        let never = Some("container app of pod web never started: no such feature");
        let ended = |reason| json!({"terminated": {"reason": reason}});
        for (states, expected) in [
            (vec![json!({"waiting": {}})], never),
            (vec![ended("StartError")], never),
            (vec![ended("Error")], None),
            (vec![json!({"running": {}}), json!({"waiting": {}})], None),
        ] {
            let with = |state| {
                let status = json!({"containerStatuses": [{"name": "app", "state": state}]});
                merged(pod("web"), &json!({"status": status}))
            };
            let pods: Vec<_> = states.iter().map(with).collect();
            let found = not_run(&pods, std::slice::from_ref(&warning));
            assert_eq!(found.as_deref(), expected, "{states:?}");
        }
    }

    #[test]
    fn a_service_that_never_had_a_ready_pod_was_not_tried() {
        let pod = |app, ready| {
            let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
            json!({"metadata": {"labels": {"app": app}}, "status": status})
        };
        let pods = [pod("web", "False"), pod("web", "True"), pod("db", "False")];
        let service =
            |name, selector| json!({"metadata": {"name": name}, "spec": {"selector": selector}});
        let services = [
            service("web", json!({"app": "other"})),
            service("web", json!({"app": "web"})),
            service("db", json!({"app": "db"})),
            service("manual", Value::Null),
        ];
        let untried = without_endpoints(&services, &pods);
        assert_eq!(untried, ["Service db never had a ready pod".into()].into());
    }

    #[test]
    fn a_field_that_the_server_dropped_was_not_tried() {
        let sent =
            json!({"spec": {"hostname": "a", "hostPID": false, "hostUsers": false, "new": "b"}});
        let stored = json!({"spec": {"hostname": "a", "priority": 0}});
        assert_eq!(
            dropped_fields(&sent, &stored),
            ["spec.hostUsers", "spec.new"]
        );
    }
}
