//! Which side owns each of a pod's conditions.

use jiff::Timestamp;
use serde_json::Value;

use super::{has_container, sent::Sent, status::Generations};
use crate::object::{
    json::{Json, stamp},
    marks,
};

pub(super) const DISRUPTION_TARGET: &str = "DisruptionTarget";

/// The kubelet's and the scheduler's.
const HOST_OWNED: [&str; 8] = [
    "PodScheduled",
    "PodReadyToStartContainers",
    "Initialized",
    "ContainersReady",
    "Ready",
    "PodResizePending",
    "PodResizeInProgress",
    "AllContainersRestarting",
];

pub(super) struct Merged {
    pub conditions: Vec<Value>,
    /// The value of [`marks::HOST_CONDITIONS`].
    pub from_host: Option<String>,
}

fn find<'a>(pod: &'a Value, kind: &str) -> Option<&'a Value> {
    pod["status"]["conditions"].item("type", kind)
}

pub(crate) fn is_hosts_condition(kind: &str) -> bool {
    HOST_OWNED.contains(&kind)
}

fn is_custom(kind: &str) -> bool {
    kind != DISRUPTION_TARGET && !is_hosts_condition(kind)
}

fn came_from_host(tenant: &Value, kind: &str) -> bool {
    tenant
        .annotation(marks::HOST_CONDITIONS)
        .is_some_and(|list| list.lines().any(|listed| listed == kind))
}

/// The virtual pod's conditions, with the host's brought up to date and the tenant's kept.
pub(super) fn merge(tenant: &Value, host: &Value, generations: &Generations) -> Merged {
    let mut conditions = Vec::new();
    let mut from_host = Vec::new();
    for theirs in host["status"]["conditions"].items() {
        let kind = theirs["type"].text();
        let shown = find(tenant, kind);
        let goes_up = match kind {
            // A Binding or a gate makes the virtual server set this one too. Its time is not worth a write.
            "PodScheduled" => shown.is_none_or(|shown| {
                ["status", "reason", "message"]
                    .iter()
                    .any(|field| shown[field] != theirs[field])
            }),
            DISRUPTION_TARGET => {
                theirs["status"] == "True" && shown.is_none_or(|shown| shown["status"] != "True")
            }
            _ if !is_custom(kind) => true,
            _ => {
                (shown.is_none() || came_from_host(tenant, kind))
                    && !Sent::read(host).is_some_and(|sent| sent.conditions.contains(kind))
            }
        };
        if !goes_up {
            conditions.extend(shown.cloned());
            continue;
        }
        let mut condition = theirs.clone();
        generations.translate(&mut condition, shown.unwrap_or_default());
        if is_custom(kind) {
            from_host.push(kind);
        } else if let Some(message) = without_injected_containers(theirs["message"].text(), tenant)
        {
            condition.put("message", message);
        }
        conditions.push(condition);
    }
    let only_virtual =
        tenant["status"]["conditions"]
            .items()
            .iter()
            .filter(|own| match own["type"].text() {
                kind if find(host, kind).is_some() => false,
                "PodScheduled" | DISRUPTION_TARGET => true,
                kind => is_custom(kind) && !came_from_host(tenant, kind),
            });
    conditions.extend(only_virtual.cloned());
    // The order means nothing, so the virtual pod keeps its own and a reordering causes no write.
    let shown = tenant["status"]["conditions"].items();
    conditions.sort_by_key(|condition| {
        shown
            .iter()
            .position(|own| own["type"] == condition["type"])
            .unwrap_or(usize::MAX)
    });
    from_host.sort_unstable();
    Merged {
        conditions,
        from_host: (!from_host.is_empty()).then(|| from_host.join("\n")),
    }
}

/// A kubelet writes `containers with unready status: [app sidecar]`.
fn without_injected_containers(message: &str, tenant: &Value) -> Option<String> {
    const LEAD: &str = "status: [";
    let (head, rest) = message.split_once(LEAD)?;
    let (names, tail) = rest.split_once(']')?;
    let own: Vec<&str> = names
        .split(' ')
        .filter(|name| has_container(tenant, name))
        .collect();
    let tail = without_injected_containers(tail, tenant).unwrap_or_else(|| tail.into());
    Some(format!("{head}{LEAD}{}]{tail}", own.join(" ")))
}

/// The conditions that the tenant wrote for its readiness gates, which the host's kubelet must see.
pub(super) fn for_readiness_gates(tenant: &Value) -> impl Iterator<Item = &Value> {
    tenant["status"]["conditions"]
        .items()
        .iter()
        .filter(|condition| {
            let kind = condition["type"].text();
            is_custom(kind)
                && !came_from_host(tenant, kind)
                && tenant["spec"]["readinessGates"]
                    .item("conditionType", kind)
                    .is_some()
        })
}

/// Adds or replaces a condition, unless it already has that status.
pub(super) fn set(status: &mut Value, mut condition: Value, now: Timestamp) {
    condition.put("lastTransitionTime", stamp(now));
    let conditions = status.at("conditions").list();
    match conditions
        .iter_mut()
        .find(|known| known["type"] == condition["type"])
    {
        Some(known) if known["status"] == condition["status"] => {}
        Some(known) => *known = condition,
        None => conditions.push(condition),
    }
}
