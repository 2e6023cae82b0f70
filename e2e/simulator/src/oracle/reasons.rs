//! This module checks that a stuck pod says why it is stuck, and that the reason is still true.

use pod_syncer::NodeMode;
use serde_json::Value;

use super::{
    Verdict, devices, ensure,
    ledger::{Ledger, Life, is_node_closed, reason_for_waiting},
    services::{self, Claim},
    warnings,
};
use crate::{
    actors::{awaits_scheduler, has_claim},
    object::Object,
    schedule::{Policy, Undo},
    server::Resource,
    world::{HOST_NAMESPACE, Side, World, host_name},
};

/// A blocker is something that keeps a pod from being created on the host.
struct Blocker {
    reason: &'static str,
    /// A message about this blocker must contain these words.
    words: &'static str,
}

impl Blocker {
    /// Returns whether `notice`, which is an event or a condition, reports this blocker.
    fn is_reported_by(&self, notice: &Value) -> bool {
        notice["reason"] == self.reason && notice["message"].text().contains(self.words)
    }
}

pub(super) fn check_at_rest(world: &World, ledger: &Ledger) -> Verdict {
    for life in ledger.present().filter(|life| !life.pod.is_terminal()) {
        let (pod, shown) = (&*life.pod, reason_for_waiting(&life.pod));
        if life.pair().is_some() {
            ensure!(
                StatusFlows,
                shown.is_none(),
                "{} has a host pod, but still says {shown:?}",
                life.name()
            );
            continue;
        }
        // A pod whose copy or host pod is deleted each time waits for the syncer's next repeat.
        let is_paused = world
            .undo
            .is_some_and(|it| it.is_of_copies() || it == Undo::HostPod);
        if awaits_scheduler(world, pod) || is_paused {
            continue;
        }
        let blockers = blockers(world, ledger, pod);
        ensure!(
            StatusFlows,
            !blockers.is_empty(),
            "{} has no host pod, for no reason",
            life.name()
        );
        ensure!(
            StatusFlows,
            warnings(world, pod).any(|event| blockers.iter().any(|it| it.is_reported_by(event))),
            "{} has no host pod, and no event gives a reason that still holds",
            life.name()
        );
        ensure!(
            StatusFlows,
            !needs_condition(world, ledger, life)
                || blockers.iter().any(|it| Some(it.reason) == shown),
            "{} has no host pod, and its condition gives the reason {shown:?}",
            life.name()
        );
    }
    Ok(())
}

/// Checks the message of each stuck pod's condition. This is separate from the other checks, since
/// a new message for the same reason may take a minute.
pub(super) fn check_messages(world: &World, ledger: &Ledger) -> Verdict {
    for life in ledger
        .present()
        .filter(|life| needs_condition(world, ledger, life))
    {
        let condition = life.pod.condition("PodScheduled");
        ensure!(
            StatusFlows,
            (blockers(world, ledger, &life.pod).iter()).any(|it| it.is_reported_by(condition)),
            "{} has no host pod, and its condition still says {}",
            life.name(),
            condition["message"]
        );
    }
    Ok(())
}

/// Returns whether the syncer must give the pod a `PodScheduled` condition that says why it is
/// stuck. A gated pod already has that condition from its server, and a pod that the tenant bound
/// has it from its scheduler. A pod on a node that the syncer does not know may be another
/// kubelet's.
fn needs_condition(world: &World, ledger: &Ledger, life: &Life) -> bool {
    life.pair().is_none()
        && !awaits_scheduler(world, &life.pod)
        && (reason_for_waiting(&life.pod).is_some() || !is_node_hidden(world, ledger, &life.pod))
        && !life.pod.is_terminal()
        && life.pod["spec"]["schedulingGates"].is_null()
        && life.pod.condition("PodScheduled")["status"] != "True"
}

fn blockers(world: &World, ledger: &Ledger, tenant: &Value) -> Vec<Blocker> {
    let name = host_name(tenant.namespace(), tenant.name());
    let occupant = world.get(Side::Host, Resource::Pod, HOST_NAMESPACE, &name);
    let is_ours = occupant.map(|pod| ledger.is_ours(&pod));
    let has_copy = ["config", "secret"]
        .iter()
        .any(|name| !tenant["spec"]["volumes"].item("name", name).is_null());
    let refuses = |policy| world.policies.contains(&policy);
    let claim = services::claim_on_host(world, tenant);
    let obstacle = devices::obstacle(world, tenant);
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
            world.setting.syncs_claims
                && has_claim(tenant)
                && !super::data_is_kept::is_usable(world, tenant),
            "PodRefused",
            "is ready on the host",
        ),
        (
            has_copy && refuses(Policy::RefuseCopies),
            "MountFailed",
            "RefuseCopies",
        ),
        (
            obstacle.is_some(),
            "PodRefused",
            obstacle.unwrap_or_default(),
        ),
        (refuses(Policy::RefusePods), "HostRefused", "RefusePods"),
    ]
    .into_iter()
    .filter_map(|(holds, reason, words)| holds.then_some(Blocker { reason, words }))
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
