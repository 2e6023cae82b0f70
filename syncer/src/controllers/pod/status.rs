//! The status that a virtual pod should show.

use std::time::Duration;

use patch_rules::{Kind, Side};
use serde_json::{Value, json};

use super::{
    CONTAINER_LISTS, Snapshot, conditions, edits, is_terminal, mirrored_from, mirrored_mark,
    terminating_since,
};
use crate::{
    Action, Purpose,
    object::{
        json::{Json, stamp},
        marks,
    },
    plan::{Plan, Verb},
    refused,
};

/// In seconds from the tenant's delete. It is a pod's default grace.
const GENERATION_PATIENCE: i64 = 30;

/// A virtual pod with the status that it is about to get.
pub(super) struct Report<'a> {
    snapshot: &'a Snapshot<'a>,
    tenant: &'a Value,
    status: Value,
    /// The value of [`marks::HOST_CONDITIONS`].
    host_conditions: Option<String>,
    purpose: Purpose,
}

impl<'a> Report<'a> {
    pub fn unchanged(snapshot: &'a Snapshot<'a>, tenant: &'a Value) -> Self {
        Self {
            snapshot,
            tenant,
            status: tenant["status"].clone(),
            host_conditions: tenant.annotation(marks::HOST_CONDITIONS).map(str::to_owned),
            purpose: Purpose::Status,
        }
    }

    /// The host's status, less what is the host's own business.
    pub fn mirrored(snapshot: &'a Snapshot<'a>, tenant: &'a Value, host: &Value) -> Self {
        let mut status = host["status"].clone();
        hide_injected_containers(&mut status, tenant);
        let generations = Generations::of(snapshot, tenant, host);
        generations.translate(&mut status, &tenant["status"]);
        let merged = conditions::merge(tenant, host, &generations);
        status.put("conditions", merged.conditions);
        if is_terminal(tenant) && tenant["status"]["phase"] != status["phase"] {
            for field in ["phase", "reason", "message"] {
                status.put(field, tenant["status"][field].clone());
            }
        }
        Self {
            snapshot,
            tenant,
            status,
            host_conditions: merged.from_host,
            purpose: Purpose::Status,
        }
    }

    /// Adds `DisruptionTarget`, which a Job's pod failure policy matches, unless it is there.
    pub fn disrupted(mut self, why: &str) -> Self {
        let condition = json!({"type": conditions::DISRUPTION_TARGET, "status": "True", "reason": "DeletionByHost", "message": why});
        conditions::set(&mut self.status, condition, self.snapshot.now);
        self
    }

    /// Ends the pod as a kubelet ends one whose containers it cannot find.
    pub fn failed(mut self, why: &str) -> Self {
        let (spec, now) = (&self.tenant["spec"], self.snapshot.now);
        let status = &mut self.status;
        status.put("phase", "Failed");
        if status["message"].is_null() {
            status.put("message", why);
        }
        for kind in ["Ready", "ContainersReady"] {
            conditions::set(
                status,
                json!({"type": kind, "status": "False", "reason": "PodFailed"}),
                now,
            );
        }
        for (spec_list, status_list) in CONTAINER_LISTS {
            let ended = spec[spec_list].items().iter().filter_map(|container| {
                let never_reported = || json!({"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0});
                let known = status[status_list].item("name", container["name"].text()).cloned();
                let mut ended = known.or_else(|| (spec_list != "ephemeralContainers").then(never_reported))?;
                if ended["state"]["terminated"].is_null() {
                    let mut terminated = json!({"exitCode": 137, "reason": "ContainerStatusUnknown", "message": why, "finishedAt": stamp(now)});
                    terminated.put("startedAt", ended["state"]["running"]["startedAt"].clone());
                    ended.put("state", json!({"terminated": terminated}));
                    ended.put("ready", false);
                    ended.put("started", false);
                }
                Some(ended)
            });
            let ended: Vec<Value> = ended.collect();
            status.put(status_list, ended);
        }
        self.purpose = Purpose::Fail;
        self
    }

    /// Plans the write, if there is anything to write. What is planned after it waits for it.
    pub fn send(self, host: Option<&Value>, plan: &mut Plan) {
        let Self {
            snapshot,
            tenant,
            status,
            host_conditions,
            purpose,
        } = self;
        let same_mark = host_conditions.as_deref() == tenant.annotation(marks::HOST_CONDITIONS);
        if same_mark && says_nothing_new(snapshot, tenant, &status, plan) {
            return;
        }
        let mut desired = Value::from_iter([
            ("metadata", tenant["metadata"].clone()),
            ("spec", tenant["spec"].clone()),
            ("status", status),
        ]);
        let target = snapshot
            .planner
            .target(Kind::Pod, Side::Virtual)
            .subresource("status");
        plan.note(
            &snapshot
                .planner
                .rules
                .apply(&target, Some(tenant), &mut desired),
        );
        refused::leave_out(snapshot.refused, tenant, &mut desired);
        if same_mark && says_nothing_new(snapshot, tenant, &desired["status"], plan) {
            return;
        }

        // Only the status is the host's, whatever a rule names.
        let mut patch = Value::Null;
        patch.put(
            "status",
            patch_rules::merge_patch(&tenant["status"], &desired["status"]),
        );
        // With no host pod the mark still says that the pod's end is ours to finish.
        if mirrored_from(tenant).is_none() {
            patch.annotate(
                marks::MIRRORED,
                mirrored_mark(tenant, host.unwrap_or_default()),
            );
        }
        if !same_mark {
            *patch
                .at("metadata")
                .at("annotations")
                .at(marks::HOST_CONDITIONS) = host_conditions.into();
        }
        let action = Action::guarded(
            purpose,
            snapshot.virtual_address(),
            Verb::Merge(Some("status")),
            tenant,
            patch,
        );
        plan.actions
            .push(action.aiming_at(&desired["status"]).blocking());
    }
}

/// From 1.34 a kubelet answers a deletion with a status whose only news is that it has seen it.
/// That one waits, so that the containers' end can bring it along.
fn says_nothing_new(snapshot: &Snapshot, tenant: &Value, status: &Value, plan: &mut Plan) -> bool {
    if *status == tenant["status"] {
        return true;
    }
    let wait = terminating_since(tenant)
        .map(|asked| asked.saturating_sub(snapshot.now.as_second()) + GENERATION_PATIENCE)
        .filter(|wait| *wait > 0);
    let Some(wait) = wait.filter(|_| {
        !has_unobserved_edits(tenant) && same_but_for_generations(status, &tenant["status"])
    }) else {
        return false;
    };
    plan.again_after = Some(Duration::from_secs(wait.unsigned_abs()));
    true
}

fn same_but_for_generations(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(left), Value::Object(right)) => (left
            .keys()
            .chain(right.keys().filter(|key| !left.contains_key(*key))))
        .all(|key| key == "observedGeneration" || same_but_for_generations(&a[key], &b[key])),
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len()
                && (left.iter().zip(right)).all(|(a, b)| same_but_for_generations(a, b))
        }
        _ => a == b,
    }
}

fn hide_injected_containers(status: &mut Value, tenant: &Value) {
    for (spec_list, status_list) in CONTAINER_LISTS {
        let mut containers = status.unset(status_list);
        containers.list().retain_mut(|container| {
            let Some(own) = tenant["spec"][spec_list].item("name", container["name"].text()) else {
                return false;
            };
            let mut mounts = container.unset("volumeMounts");
            mounts.list().retain(|mount| {
                own["volumeMounts"]
                    .item("name", mount["name"].text())
                    .is_some()
            });
            container.put("volumeMounts", mounts);
            true
        });
        status.put(status_list, containers);
    }
}

fn generation(pod: &Value) -> i64 {
    pod["metadata"]["generation"].as_i64().unwrap_or(0)
}

pub(super) fn has_unobserved_edits(tenant: &Value) -> bool {
    // A deletion counts as a generation too.
    generation(tenant) - i64::from(tenant.is_terminating())
        > tenant["status"]["observedGeneration"].as_i64().unwrap_or(1)
}

/// Turns the host's `observedGeneration`, which counts the host pod's edits, into the virtual pod's.
pub(super) struct Generations {
    host: i64,
    tenant: i64,
    /// The host pod has every edit of the virtual pod's current generation.
    caught_up: bool,
}

impl Generations {
    fn of(snapshot: &Snapshot, tenant: &Value, host: &Value) -> Self {
        let deletion_sent = !tenant.is_terminating() || host.is_terminating();
        let caught_up = deletion_sent
            && !(has_unobserved_edits(tenant) && edits::is_spec_behind(snapshot, tenant, host));
        Self {
            host: generation(host),
            tenant: generation(tenant),
            caught_up,
        }
    }

    /// `observer` is a host status or condition, and `shown` the virtual pod's counterpart.
    pub fn translate(&self, observer: &mut Value, shown: &Value) {
        let observed = observer.unset("observedGeneration").as_i64();
        let shown = shown["observedGeneration"].as_i64();
        let reached = observed.map(|observed| {
            if self.caught_up {
                self.tenant - (self.host - observed)
            } else {
                1
            }
        });
        // Servers that store it refuse to clear it, so what is shown stays.
        if let Some(generation) = reached.max(shown).filter(|_| self.tenant > 0) {
            observer.put("observedGeneration", generation.clamp(1, self.tenant));
        }
    }
}
