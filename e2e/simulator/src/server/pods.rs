//! This module handles pods as an API server does: defaults, validation, subresources, and the
//! differences between versions.

use serde_json::{Value, json};

use super::{Reply, Resource, Server, check_precondition, drop_empty_lists};
use crate::object::{Object, timestamp, upsert};

const STATUS_LISTS: [&str; 3] = [
    "initContainerStatuses",
    "containerStatuses",
    "ephemeralContainerStatuses",
];

pub(super) fn prepare_creation(minor: u32, pod: &mut Value) -> Result<(), Reply> {
    let spec = &mut pod["spec"];
    for (field, default) in [
        ("dnsPolicy", json!("ClusterFirst")),
        ("restartPolicy", json!("Always")),
        ("schedulerName", json!("default-scheduler")),
        ("terminationGracePeriodSeconds", json!(30)),
    ] {
        if spec[field].is_null() {
            spec[field] = default;
        }
    }
    if !pod["spec"]["ephemeralContainers"].items().is_empty() {
        return Err(Reply::invalid(
            "spec.ephemeralContainers",
            "cannot be set on create",
        ));
    }
    pod["status"] = json!({"phase": "Pending", "qosClass": qos_class(pod)});
    if is_gated(pod) {
        if pod.node().is_some() {
            return Err(Reply::invalid(
                "spec.nodeName",
                "cannot be set until all schedulingGates have been cleared",
            ));
        }
        let message = "Scheduling is blocked due to non-empty scheduling gates";
        let mut gated = json!({
            "type": "PodScheduled",
            "status": "False",
            "reason": "SchedulingGated",
            "message": message,
            "lastProbeTime": null,
        });
        gated["lastTransitionTime"] = pod.meta("creationTimestamp").clone();
        pod["status"]["conditions"] = json!([gated]);
    }
    if minor >= 33 {
        pod["metadata"]["generation"] = 1.into();
    }
    Ok(())
}

fn is_gated(pod: &Value) -> bool {
    !pod["spec"]["schedulingGates"].items().is_empty()
}

/// Returns a pod's QoS class. No simulated pod has limits, so none is Guaranteed.
fn qos_class(pod: &Value) -> &'static str {
    let asks = |container: &Value| !container["resources"]["requests"].is_null();
    if pod["spec"]["containers"].items().iter().any(asks) {
        "Burstable"
    } else {
        "BestEffort"
    }
}

pub(super) fn prepare_update(
    minor: u32,
    subresource: &str,
    old: &Value,
    new: &mut Value,
) -> Result<(), Reply> {
    match subresource {
        "status" => {
            new["spec"] = old["spec"].clone();
            return prepare_status(minor, old, &mut new["status"]);
        }
        "" => {
            new["status"] = old["status"].clone();
            check_spec(old, new)?;
        }
        "ephemeralcontainers" => {
            let containers = new["spec"]["ephemeralContainers"].take();
            new.clone_from(old);
            new["spec"].put("ephemeralContainers", containers);
        }
        "resize" => {
            let resized = new["spec"]["containers"].take();
            new.clone_from(old);
            for container in new["spec"]["containers"].list() {
                container.put(
                    "resources",
                    resized.item("name", container["name"].text())["resources"].clone(),
                );
            }
            check_resize(old, new)?;
        }
        other => panic!("the model has no subresource {other:?}"),
    }
    drop_gated_fields(minor, &mut new["status"]);
    if let Some(generation) = old
        .meta("generation")
        .as_i64()
        .filter(|_| new["spec"] != old["spec"])
    {
        new["metadata"]["generation"] = (generation + 1).into();
    }
    Ok(())
}

fn check_spec(old: &Value, new: &Value) -> Result<(), Reply> {
    let (old, new) = (&old["spec"], &new["spec"]);
    if old == new {
        return Ok(());
    }
    let is_within = |list: &str, part: &Value, whole: &Value| {
        part[list]
            .items()
            .iter()
            .all(|item| whole[list].items().contains(item))
    };
    if !is_within("tolerations", old, new) {
        return Err(Reply::invalid(
            "spec.tolerations",
            "existing toleration can not be modified except its tolerationSeconds",
        ));
    }
    if !is_within("schedulingGates", new, old) {
        return Err(Reply::invalid(
            "spec.schedulingGates",
            "only deletion is allowed",
        ));
    }
    let deadline = |spec: &Value| spec["activeDeadlineSeconds"].as_i64().unwrap_or(i64::MAX);
    if deadline(new) > deadline(old) {
        return Err(Reply::invalid(
            "spec.activeDeadlineSeconds",
            "must be less than or equal to previous value",
        ));
    }
    let immutable = |spec: &Value| {
        let mut spec = spec.clone();
        for field in ["tolerations", "schedulingGates", "activeDeadlineSeconds"] {
            spec.unset(field);
        }
        spec["containers"]
            .list()
            .iter_mut()
            .for_each(|container| container.unset("image"));
        spec
    };
    if immutable(old) != immutable(new) {
        return Err(Reply::invalid(
            "spec",
            "pod updates may not change fields other than the image and a few more",
        ));
    }
    Ok(())
}

fn check_resize(old: &Value, new: &Value) -> Result<(), Reply> {
    if qos_class(new) != old["status"]["qosClass"] {
        return Err(Reply::invalid(
            "spec",
            "Pod QOS Class may not change as a result of resizing",
        ));
    }
    let running = old["status"]["containerStatuses"]
        .items()
        .iter()
        .find(|status| !status["state"]["running"].is_null());
    if running.is_some_and(|status| status["resources"].is_null()) {
        return Err(Reply::invalid(
            "spec",
            "Pod running on node without support for resize",
        ));
    }
    Ok(())
}

fn prepare_status(minor: u32, old: &Value, status: &mut Value) -> Result<(), Reply> {
    let stored = &old["status"];
    if minor >= 32 && status["qosClass"].is_null() {
        status.put("qosClass", stored["qosClass"].clone());
    }
    if minor >= 32 && status["qosClass"] != stored["qosClass"] {
        return Err(Reply::invalid("status.qosClass", "field is immutable"));
    }
    if minor < 34 {
        status.unset("observedGeneration");
    } else if status["observedGeneration"].is_null() {
        status.put("observedGeneration", stored["observedGeneration"].clone());
    }
    for condition in status["conditions"].list() {
        // Indexing a missing field inserts null, which is how a server writes a time that is not
        // set.
        let _ = &mut condition["lastProbeTime"];
        let _ = &mut condition["lastTransitionTime"];
        if minor < 34 {
            condition.unset("observedGeneration");
        } else if condition["observedGeneration"].is_null() {
            let known = old.condition(condition["type"].text());
            condition.put("observedGeneration", known["observedGeneration"].clone());
        }
    }
    for list in STATUS_LISTS {
        for (index, container) in status[list].list().iter_mut().enumerate() {
            normalise_container(minor, container);
            let had_ended =
                !stored[list].item("name", container["name"].text())["state"]["terminated"]
                    .is_null();
            let restarts =
                old["spec"]["restartPolicy"] == "Always" && list != "ephemeralContainerStatuses";
            if had_ended && !restarts && container["state"].get("terminated").is_none() {
                return Err(Reply::invalid(
                    &format!("status.{list}[{index}].state"),
                    "may not be transitioned to non-terminated state",
                ));
            }
        }
    }
    drop_empty_lists(status);
    Ok(())
}

fn normalise_container(minor: u32, status: &mut Value) {
    if status["lastState"].is_null() {
        status["lastState"] = json!({});
    }
    if let Some(terminated) = status["state"].get_mut("terminated") {
        let _ = &mut terminated["startedAt"];
    }
    if minor < 30 {
        status.unset("volumeMounts");
    }
}

/// Drops the status fields whose feature gate is off in this version. A real server stores them on
/// a status write, and drops them on the next edit of the pod.
fn drop_gated_fields(minor: u32, status: &mut Value) {
    for container in status
        .get_mut("containerStatuses")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if minor < 31 {
            container.unset("volumeMounts");
        }
        if minor < 33 {
            container.unset("resources");
        }
    }
}

/// Merges containers by name, which is the only way in which a strategic merge differs from a JSON
/// merge here.
pub(super) fn merge_containers(old: &Value, patch: &Value, new: &mut Value) {
    for list in ["containers", "ephemeralContainers"] {
        let mut merged = old["spec"][list].clone();
        for (index, change) in patch["spec"][list].items().iter().enumerate() {
            match merged
                .list()
                .iter_mut()
                .find(|known| known["name"] == change["name"])
            {
                Some(known) => json_patch::merge(known, change),
                None => merged.list().insert(index, change.clone()),
            }
        }
        new["spec"].put(list, merged);
    }
}

impl Server {
    pub(super) fn bind(&mut self, old: &Value, binding: &Value) -> Result<Reply, Reply> {
        for field in ["uid", "resourceVersion"] {
            check_precondition(old, field, binding.meta(field))?;
        }
        if old.is_terminating() || old.node().is_some() || is_gated(old) {
            return Err(Reply::conflict(
                "the pod is being deleted, is already assigned to a node, or has scheduling gates",
            ));
        }
        let mut pod = old.clone();
        pod["spec"]["nodeName"] = binding["target"]["name"].clone();
        if !binding.meta("annotations").is_null() {
            json_patch::merge(
                &mut pod["metadata"]["annotations"],
                binding.meta("annotations"),
            );
        }
        let scheduled = json!({
            "type": "PodScheduled",
            "status": "True",
            "lastProbeTime": null,
            "lastTransitionTime": timestamp(self.now),
        });
        upsert(&mut pod["status"]["conditions"], "type", scheduled);
        self.store.put(Resource::Pod, pod);
        Ok(Reply::new(
            201,
            json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "code": 201}),
        ))
    }
}
