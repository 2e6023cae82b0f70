//! A pod that is stuck says why, and what it says is still true.

use pod_syncer::NodeMode;
use serde_json::Value;

use super::{
    Verdict, demand,
    ledger::{Ledger, Life, is_node_closed, reason_for_waiting},
    services::{self, Claim},
    warnings,
};
use crate::{
    actors::awaits_scheduler,
    object::Object,
    server::Resource,
    story::Policy,
    world::{HOST_NAMESPACE, Side, World, host_name},
};

/// Something that keeps a pod from the host.
struct Obstacle {
    reason: &'static str,
    /// What a message about it contains.
    words: &'static str,
}

impl Obstacle {
    /// `notice` is an event or a condition.
    fn is_told_by(&self, notice: &Value) -> bool {
        notice["reason"] == self.reason && notice["message"].text().contains(self.words)
    }
}

pub(super) fn check_at_rest(world: &World, ledger: &Ledger) -> Verdict {
    for life in ledger.present().filter(|life| !life.pod.is_terminal()) {
        let (pod, shown) = (&*life.pod, reason_for_waiting(&life.pod));
        if life.pair().is_some() {
            demand!(
                StatusFlows,
                shown.is_none(),
                "{} has a host pod, but still says {shown:?}",
                life.name()
            );
            continue;
        }
        if awaits_scheduler(world, pod) {
            continue;
        }
        let obstacles = obstacles(world, ledger, pod);
        demand!(
            StatusFlows,
            !obstacles.is_empty(),
            "{} has no host pod, for no reason",
            life.name()
        );
        demand!(
            StatusFlows,
            warnings(world, pod).any(|event| obstacles.iter().any(|it| it.is_told_by(event))),
            "{} has no host pod, and no event gives a reason that still holds",
            life.name()
        );
        demand!(
            StatusFlows,
            !owes_condition(world, ledger, life)
                || obstacles.iter().any(|it| Some(it.reason) == shown),
            "{} has no host pod, and its condition gives the reason {shown:?}",
            life.name()
        );
    }
    Ok(())
}

/// Apart from the rest, since a new text for the same reason may take a minute.
pub(super) fn check_messages(world: &World, ledger: &Ledger) -> Verdict {
    for life in ledger
        .present()
        .filter(|life| owes_condition(world, ledger, life))
    {
        let condition = life.pod.condition("PodScheduled");
        demand!(
            StatusFlows,
            (obstacles(world, ledger, &life.pod).iter()).any(|it| it.is_told_by(condition)),
            "{} has no host pod, and its condition still says {}",
            life.name(),
            condition["message"]
        );
    }
    Ok(())
}

/// A gated pod has its server's reason, and one that the tenant has bound has its scheduler's word.
/// One on a node that the syncer does not know may be another kubelet's.
fn owes_condition(world: &World, ledger: &Ledger, life: &Life) -> bool {
    life.pair().is_none()
        && !awaits_scheduler(world, &life.pod)
        && (reason_for_waiting(&life.pod).is_some() || !is_node_hidden(world, ledger, &life.pod))
        && !life.pod.is_terminal()
        && life.pod["spec"]["schedulingGates"].is_null()
        && life.pod.condition("PodScheduled")["status"] != "True"
}

fn obstacles(world: &World, ledger: &Ledger, tenant: &Value) -> Vec<Obstacle> {
    let name = host_name(tenant.namespace(), tenant.name());
    let occupant = world.get(Side::Host, Resource::Pod, HOST_NAMESPACE, &name);
    let is_ours = occupant.map(|pod| ledger.is_ours(&pod));
    let has_copy = ["config", "secret"]
        .iter()
        .any(|name| !tenant["spec"]["volumes"].item("name", name).is_null());
    let refuses = |policy| world.policies.contains(&policy);
    let claim = services::claim_on_host(world, tenant);
    [
        (is_ours == Some(true), "HostNameTaken", "the same name"),
        (is_ours == Some(false), "HostNameTaken", "not this cluster"),
        (is_node_hidden(world, ledger, tenant), "PodRefused", "Node"),
        (is_node_closed(world, tenant), "PodRefused", "has the taint"),
        (services::waits_for_dns(world), "PodRefused", "DNS"),
        (services::waits_for_api(world), "PodRefused", "API server"),
        (claim == Claim::Missing, "PodRefused", "waits for claim"),
        (claim == Claim::Anothers, "PodRefused", "another claim"),
        (
            has_copy && refuses(Policy::RefuseCopies),
            "MountFailed",
            "RefuseCopies",
        ),
        (refuses(Policy::RefusePods), "HostRefused", "RefusePods"),
    ]
    .into_iter()
    .filter_map(|(holds, reason, words)| holds.then_some(Obstacle { reason, words }))
    .collect()
}

fn is_node_hidden(world: &World, ledger: &Ledger, tenant: &Value) -> bool {
    tenant.node().is_some_and(|node| {
        let is_used = ledger
            .present()
            .filter_map(|life| life.pair())
            .any(|(_, host)| host.node() == Some(node));
        match world.setting.node_mode {
            NodeMode::Placeholder => !is_used,
            mode => world.node(Side::Host, node).is_none() || (mode == NodeMode::Used && !is_used),
        }
    })
}
