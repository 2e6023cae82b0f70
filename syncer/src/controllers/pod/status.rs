//! Works out the status that a virtual pod should show.

use jiff::Timestamp;
use patch_rules::Kind;

use super::{
    Snapshot,
    conditions::{self, CONTAINERS_READY, DISRUPTION_TARGET, READY},
    edits, injected, limits, rule_inputs,
};
use crate::{
    Action, Purpose,
    api::{json::Json, *},
    cluster::pods::{messages::VirtualNames, mirrored_from, mirrored_mark},
    object::marks,
    plan::{Plan, Write},
    runtime::refused_fields,
};

/// Holds a virtual pod and the status that it is about to get.
pub(super) struct StatusUpdate<'a> {
    snapshot: &'a Snapshot<'a>,
    virtual_pod: &'a Pod,
    status: PodStatus,
    /// These annotations change in the same write. `None` removes an annotation.
    annotations: Vec<(&'a str, Option<String>)>,
    purpose: Purpose,
    is_from_host: bool,
}

impl<'a> StatusUpdate<'a> {
    pub fn unchanged(snapshot: &'a Snapshot<'a>, virtual_pod: &'a Pod) -> Self {
        Self {
            snapshot,
            virtual_pod,
            status: virtual_pod.status().clone(),
            annotations: Vec::new(),
            purpose: Purpose::Status,
            is_from_host: false,
        }
    }

    /// Starts from the host pod's status, without injected containers and with the tenant's own conditions.
    pub fn mirrored(snapshot: &'a Snapshot<'a>, virtual_pod: &'a Pod, host_pod: &Pod) -> Self {
        let (mut status, shown) = (
            injected::hidden(host_pod, virtual_pod.spec()),
            virtual_pod.status(),
        );
        reword_waiting(snapshot, virtual_pod, &mut status);
        // The virtual cluster's own controller records there which claims it has made from templates.
        status.copy(PodStatus::RESOURCE_CLAIM_STATUSES, shown);
        // A drain also evicts finished pods. Their Job must not take that as a reason to run them again.
        if has_ended(host_pod) && (snapshot.ended_before_deletion || !host_pod.is_terminating()) {
            (status.conditions_mut()).retain(|it| !conditions::announces_deletion(it));
        }
        let generations = Generations::of(snapshot, virtual_pod, host_pod);
        status.set_observed_generation(
            generations.translate(status.observed_generation(), shown.observed_generation()),
        );
        let merged = conditions::merge(virtual_pod, host_pod, status.conditions(), &generations);
        status.set_conditions(merged.conditions);
        if has_ended(virtual_pod) && shown.phase() != status.phase() {
            for field in [PodStatus::PHASE, PodStatus::REASON, PodStatus::MESSAGE] {
                status.copy(field, shown);
            }
        }
        let keys = &snapshot.planner.options.host_annotation;
        let mut annotations = limits::fitting_host_annotations(keys, virtual_pod, host_pod);
        annotations.extend([
            (marks::HOST_CONDITIONS, merged.from_host),
            (marks::REPLACING, None),
        ]);
        annotations.retain(|(key, value)| virtual_pod.annotation(key) != value.as_deref());
        limits::keep_fitting(virtual_pod, &mut annotations);
        Self {
            snapshot,
            virtual_pod,
            status,
            annotations,
            purpose: Purpose::Status,
            is_from_host: true,
        }
    }

    /// Adds the condition `DisruptionTarget`, which a Job's pod failure policy matches, if the pod lacks it.
    pub fn disrupted(mut self, why: &str) -> Self {
        let condition = build!(PodCondition {
            r#type: DISRUPTION_TARGET,
            status: "True",
            reason: "DeletionByHost",
            message: why
        });
        conditions::set(&mut self.status, condition, self.snapshot.now);
        self
    }

    /// Fails the pod, as a kubelet fails a pod whose containers it cannot find.
    pub fn failed(mut self, why: &str) -> Self {
        if !self.status.has(PodStatus::MESSAGE) {
            self.status.set_message(why);
        }
        self.purpose = Purpose::Fail;
        self.ended("Failed", why)
    }

    /// Gives the pod this terminal phase, and an unknown exit to each container that has none.
    pub fn ended(mut self, phase: &str, why: &str) -> Self {
        let (spec, now) = (self.virtual_pod.spec(), self.snapshot.now);
        let status = &mut self.status;
        status.set_phase(phase);
        let reason = match phase {
            "Succeeded" => "PodCompleted",
            _ => "PodFailed",
        };
        for kind in [READY, CONTAINERS_READY] {
            let condition = build!(PodCondition {
                r#type: kind,
                status: "False",
                reason: reason
            });
            conditions::set(status, condition, now);
        }
        for (spec_list, status_list) in CONTAINER_LISTS {
            let is_ephemeral = spec_list.name() == PodSpec::EPHEMERAL_CONTAINERS.name();
            let reported = status[status_list].by(ContainerStatus::NAME);
            let ended = spec[spec_list].iter().filter_map(|container| {
                let known = reported.get(container.name()).cloned();
                let known = known.or_else(|| (!is_ephemeral).then(|| never_reported(container)))?;
                Some(terminated(known, why, now))
            });
            let ended: Vec<ContainerStatus> = ended.collect();
            status.put(status_list, ended);
        }
        self
    }

    /// Plans the write, if there is anything to write. Later actions of the plan wait for this write.
    pub fn send(self, host_pod: Option<&Pod>, plan: &mut Plan) {
        let Self {
            snapshot,
            virtual_pod,
            status,
            mut annotations,
            purpose,
            is_from_host,
        } = self;
        let (planner, shown) = (snapshot.planner, virtual_pod.status());
        let target = planner
            .target(Kind::Pod, Side::Virtual)
            .subresource("status");
        // The rules have already been applied to the status that the virtual pod shows.
        let rules_may_add = is_from_host && planner.rules.may_change(&target);
        if annotations.is_empty() && !rules_may_add && status == *shown {
            return;
        }
        let mut desired = build!(Pod {
            metadata: virtual_pod.metadata(),
            spec: virtual_pod.spec(),
            status: status
        });
        rule_inputs::to_virtual(snapshot, host_pod, plan).apply_to_status(
            virtual_pod.json(),
            desired.json_mut(),
            plan,
        );
        refused_fields::leave_out(snapshot.refused, virtual_pod.json(), desired.json_mut());
        if annotations.is_empty() && desired.status() == shown {
            return;
        }

        // Only the status is written, even if a rule has changed other fields.
        let mut patch = Pod::default();
        let changes = patch_rules::merge_patch(shown.json(), desired.status().json());
        patch.set_status(changes.map(PodStatus::from_json));
        // The mark is written even with no host pod, so that after a restart we still delete the pod.
        if mirrored_from(virtual_pod).is_none() {
            let mark = mirrored_mark(virtual_pod, host_pod.unwrap_or(Pod::absent()));
            annotations.push((marks::MIRRORED, Some(mark)));
            limits::keep_fitting(virtual_pod, &mut annotations);
        }
        for (key, value) in &annotations {
            // A null must stay here, since that is how a merge patch removes a key.
            *patch.metadata_mut().annotations_mut().json_mut().at(key) = value.clone().into();
        }
        let aim = (
            desired.status(),
            host_pod.map(|pod| hosts_annotations(snapshot, pod)),
        );
        let action = Action::guarded(
            purpose,
            snapshot.virtual_address(),
            Write::Merge(Some("status")),
            virtual_pod.json(),
            patch.into_json(),
        );
        plan.push(action.with_intent(&aim).blocking());
    }
}

/// Puts virtual names in the kubelet's waiting messages, which name the pod, a ConfigMap or a Secret.
fn reword_waiting(snapshot: &Snapshot, virtual_pod: &Pod, status: &mut PodStatus) {
    let names = VirtualNames::of(&snapshot.planner.names, virtual_pod);
    for (_, list) in CONTAINER_LISTS {
        for container in status.each(list) {
            let message = container.state().waiting().message();
            if !message.is_empty() {
                let message = names.translate(message);
                container.state_mut().waiting_mut().set_message(message);
            }
        }
    }
}

fn hosts_annotations<'a>(snapshot: &Snapshot, host_pod: &'a Pod) -> Vec<Option<&'a str>> {
    let keys = snapshot.planner.options.host_annotation.iter();
    keys.map(|key| host_pod.annotation(key)).collect()
}

fn never_reported(container: &Container) -> ContainerStatus {
    build!(ContainerStatus {
        name: container.name(),
        image: container.image(),
        image_id: "",
        restart_count: 0
    })
}

/// Returns the container's status with an unknown exit, unless the container has exited already.
fn terminated(mut container: ContainerStatus, why: &str, now: Timestamp) -> ContainerStatus {
    if !container.state().has(ContainerState::TERMINATED) {
        let terminated = build!(ContainerStateTerminated {
            exit_code: 137,
            reason: "ContainerStatusUnknown",
            message: why,
            started_at: &container.state().running()[ContainerStateRunning::STARTED_AT],
            finished_at: now,
        });
        container.set_state(build!(ContainerState {
            terminated: terminated
        }));
        container.set_ready(false);
        container.set_started(false);
    }
    container
}

/// Says whether a running virtual pod already shows a later state than this host pod has.
pub(super) fn shows_later_state(virtual_pod: &Pod, host_pod: &Pod) -> bool {
    let (shown, status) = (virtual_pod.status(), host_pod.status());
    let progress = |container: &ContainerStatus| {
        let has_exited = container.state().has(ContainerState::TERMINATED);
        (container.restart_count(), has_exited)
    };
    let reported = status.container_statuses().by(ContainerStatus::NAME);
    let ready_since = |status: &PodStatus| {
        (status.conditions().find(PodCondition::TYPE, READY))?.last_transition_time()
    };
    shown.phase() == "Running"
        && (status.phase() == "Pending"
            || ready_since(shown) > ready_since(status)
            || (shown.container_statuses().iter())
                .any(|it| Some(progress(it)) > reported.get(it.name()).map(progress)))
}

fn generation(pod: &Pod) -> i64 {
    pod.metadata().generation().unwrap_or(0)
}

pub(super) fn has_unobserved_edits(virtual_pod: &Pod) -> bool {
    // A deletion also raises the generation, but is no edit.
    generation(virtual_pod).saturating_sub(virtual_pod.is_terminating().into())
        > virtual_pod.status().observed_generation().unwrap_or(1)
}

/// Turns the host's `observedGeneration`, which counts the host pod's edits, into the virtual pod's.
pub(super) struct Generations {
    on_host: i64,
    in_virtual: i64,
    /// The host pod has every edit of the virtual pod's current generation.
    caught_up: bool,
}

impl Generations {
    fn of(snapshot: &Snapshot, virtual_pod: &Pod, host_pod: &Pod) -> Self {
        let deletion_sent = !virtual_pod.is_terminating() || host_pod.is_terminating();
        let caught_up = deletion_sent
            && !(has_unobserved_edits(virtual_pod)
                && edits::is_spec_behind(snapshot, virtual_pod, host_pod));
        Self {
            on_host: generation(host_pod),
            in_virtual: generation(virtual_pod),
            caught_up,
        }
    }

    /// Translates `observed`, from a host status or condition. `shown` is the virtual pod's current value.
    pub fn translate(&self, observed: Option<i64>, shown: Option<i64>) -> Option<i64> {
        let reached = observed.map(|observed| {
            if self.caught_up {
                self.in_virtual
                    .saturating_sub(self.on_host.saturating_sub(observed))
            } else {
                1
            }
        });
        // A server that stores this field refuses to clear it, so the value never goes below `shown`.
        let generation = reached.max(shown).filter(|_| self.in_virtual > 0)?;
        Some(generation.clamp(1, self.in_virtual))
    }
}
