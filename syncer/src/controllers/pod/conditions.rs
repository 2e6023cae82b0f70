//! Decides which cluster owns each of a pod's conditions.

use std::{cell::LazyCell, collections::BTreeSet};

use jiff::Timestamp;

use super::{sent::Sent, status::Generations, stuck};
use crate::{api::*, object::marks};

pub(super) const DISRUPTION_TARGET: &str = "DisruptionTarget";
pub(super) const POD_SCHEDULED: &str = "PodScheduled";
pub(super) const CONTAINERS_READY: &str = "ContainersReady";
pub(super) const READY: &str = "Ready";
/// Our own mark on a host pod. It is never shown to the tenant, and never taken from the tenant.
pub(super) const RESIZING: &str = "pod-syncer/resizing";

/// The host's kubelet and scheduler write these conditions.
const HOST_OWNED: [&str; 8] = [
    POD_SCHEDULED,
    "PodReadyToStartContainers",
    "Initialized",
    CONTAINERS_READY,
    READY,
    "PodResizePending",
    "PodResizeInProgress",
    "AllContainersRestarting",
];

/// A `DisruptionTarget` with one of these reasons is written just before a pod is deleted, even if the pod
/// has finished. The kubelet and the pod garbage collector use other reasons, as they fail a pod.
const BEFORE_DELETION: [&str; 3] = [
    "EvictionByEvictionAPI",
    "PreemptionByScheduler",
    "DeletionByTaintManager",
];

pub(super) struct Merged {
    pub conditions: Vec<PodCondition>,
    /// This becomes the value of the annotation [`marks::HOST_CONDITIONS`].
    pub from_host: Option<String>,
}

pub(crate) fn is_hosts_condition(kind: &str) -> bool {
    HOST_OWNED.contains(&kind)
}

pub(super) fn announces_deletion(condition: &PodCondition) -> bool {
    condition.r#type() == DISRUPTION_TARGET && BEFORE_DELETION.contains(&condition.reason())
}

fn is_custom(kind: &str) -> bool {
    kind != DISRUPTION_TARGET && !is_hosts_condition(kind)
}

/// Returns the types of the virtual pod's custom conditions that came from the host.
fn came_from_host(virtual_pod: &Pod) -> BTreeSet<&str> {
    let listed = virtual_pod.annotation(marks::HOST_CONDITIONS);
    listed.unwrap_or_default().lines().collect()
}

/// Returns the virtual pod's conditions, with the host's brought up to date and the tenant's kept.
pub(super) fn merge(
    virtual_pod: &Pod,
    host_pod: &Pod,
    host_list: &List<PodCondition>,
    generations: &Generations,
) -> Merged {
    let virtual_list = virtual_pod.status().conditions();
    let [in_virtual, on_host] = [virtual_list, host_list].map(|list| list.by(PodCondition::TYPE));
    let came_from_host = came_from_host(virtual_pod);
    let sent = LazyCell::new(|| Sent::read(host_pod).unwrap_or_default());
    let own_containers = LazyCell::new(|| {
        containers(virtual_pod.spec())
            .map(Container::name)
            .collect::<BTreeSet<_>>()
    });

    let has_started = virtual_pod.status().has(PodStatus::START_TIME);
    let mut conditions = Vec::new();
    let mut from_host = Vec::new();
    for theirs in host_list.iter() {
        let kind = theirs.r#type();
        let shown = in_virtual.get(kind);
        let is_mirrored = match kind {
            // After a Binding or with a scheduling gate, the virtual API server sets this condition itself. A
            // difference in its time alone is not worth a write.
            POD_SCHEDULED => shown.is_none_or(|shown| {
                [
                    PodCondition::STATUS,
                    PodCondition::REASON,
                    PodCondition::MESSAGE,
                ]
                .iter()
                .any(|field| shown[*field] != theirs[*field])
            }),
            DISRUPTION_TARGET => {
                theirs.status() == "True" && shown.is_none_or(|shown| shown.status() != "True")
            }
            RESIZING => false,
            _ if !is_custom(kind) => true,
            _ => {
                (shown.is_none() || came_from_host.contains(kind))
                    && !sent.conditions.contains(kind)
            }
        };
        let observed = generations.translate(
            theirs.observed_generation(),
            shown.and_then(PodCondition::observed_generation),
        );
        if !is_mirrored {
            conditions.extend(shown.cloned().map(|mut shown| {
                // The first status sets `observedGeneration`. Adding it later is not worth a write.
                if kind == POD_SCHEDULED && (!has_started || shown.observed_generation().is_some())
                {
                    shown.set_observed_generation(observed);
                }
                shown
            }));
            continue;
        }
        let mut condition = theirs.clone();
        condition.set_observed_generation(observed);
        if is_custom(kind) {
            from_host.push(kind);
        } else if theirs.message().contains(CONTAINER_LIST_START) {
            condition.set_message(without_injected_containers(
                theirs.message(),
                &own_containers,
            ));
        }
        conditions.push(condition);
    }
    let only_virtual = virtual_list.iter().filter(|own| match own.r#type() {
        kind if on_host.contains(kind) => false,
        // A kubelet that rejects a pod leaves it no conditions.
        POD_SCHEDULED => !(stuck::is_ours(own) || host_list.is_empty() && has_ended(host_pod)),
        DISRUPTION_TARGET => true,
        kind => is_custom(kind) && !came_from_host.contains(kind),
    });
    conditions.extend(only_virtual.cloned());
    // The order means nothing, so once started the virtual pod keeps its own, and a reordering
    // causes no write.
    if has_started || !host_pod.status().has(PodStatus::START_TIME) {
        let place = |condition: &PodCondition| in_virtual.position(condition.r#type());
        conditions.sort_by_key(|condition| place(condition).unwrap_or(usize::MAX));
    }
    from_host.sort_unstable();
    Merged {
        conditions,
        from_host: (!from_host.is_empty()).then(|| from_host.join("\n")),
    }
}

/// A kubelet lists containers in a message as in `containers with unready status: [app sidecar]`.
const CONTAINER_LIST_START: &str = "status: [";

/// A message can have any number of lists, since a kubelet also quotes readiness gates' free text in it.
fn without_injected_containers(message: &str, own_containers: &BTreeSet<&str>) -> String {
    let (mut cleaned, mut rest) = (String::new(), message);
    while let Some((head, list)) = rest.split_once(CONTAINER_LIST_START)
        && let Some((names, tail)) = list.split_once(']')
    {
        let own: Vec<&str> = names
            .split(' ')
            .filter(|name| own_containers.contains(name))
            .collect();
        cleaned.extend([head, CONTAINER_LIST_START, &own.join(" "), "]"]);
        rest = tail;
    }
    cleaned + rest
}

/// Returns the conditions that the tenant wrote for readiness gates, which the host's kubelet must see.
pub(super) fn for_readiness_gates(virtual_pod: &Pod) -> impl Iterator<Item = &PodCondition> {
    let came_from_host = came_from_host(virtual_pod);
    let gates = (virtual_pod.spec().readiness_gates()).by(PodReadinessGate::CONDITION_TYPE);
    virtual_pod
        .status()
        .conditions()
        .iter()
        .filter(move |condition| {
            let kind = condition.r#type();
            let is_tenants = is_custom(kind) && kind != RESIZING && !came_from_host.contains(kind);
            is_tenants && gates.contains(kind)
        })
}

/// Adds or replaces a condition, unless the pod already has that condition with the same status.
pub(super) fn set(status: &mut PodStatus, mut condition: PodCondition, now: Timestamp) {
    condition.set_last_transition_time(now);
    let known =
        (status.each(PodStatus::CONDITIONS)).find(|known| known.r#type() == condition.r#type());
    match known {
        Some(known) if known.status() == condition.status() => {}
        Some(known) => *known = condition,
        None => status.conditions_mut().push(condition),
    }
}
