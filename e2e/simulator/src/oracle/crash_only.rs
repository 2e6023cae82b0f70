//! This module checks "Crash-only": a crash leaves nothing behind, and does not change how any pod
//! ends.

use std::collections::BTreeMap;

use pod_syncer::NodeMode;
use serde_json::Value;

use super::{
    Verdict, ensure, exit_code,
    ledger::{Ledger, mirrors, reason_for_waiting},
};
use crate::{
    actors::{OWNER, TENANT_KEY, TEST_NODE},
    object::Object,
    schedule::Undo,
    server::{Change, Resource},
    world::{Side, World},
};

pub(super) fn check_at_rest(world: &World, ledger: &Ledger) -> Verdict {
    for life in ledger.lives.values().filter(|life| life.gone) {
        ensure!(
            CrashOnly,
            life.host().is_none_or(|host| host.gone),
            "the host pod of {} is left behind",
            life.name()
        );
    }
    let ours = |side, resource| {
        world
            .all(side, resource)
            .iter()
            .filter(|object| ledger.is_ours(object))
    };
    for (resource, volume) in [
        (Resource::ConfigMap, "config"),
        (Resource::Secret, "secret"),
    ] {
        let is_mounted = ledger
            .lives
            .values()
            .any(|life| !life.gone && !life.pod["spec"]["volumes"].item("name", volume).is_null());
        // No watch shows the syncer a copy from which another controller has taken its label.
        let is_hidden = |copy: &Value| {
            (world.gives_way || world.is_contested(Undo::CopyMark))
                && copy.meta("labels")[OWNER].is_null()
        };
        let mut copies = ours(Side::Host, resource)
            .filter(|copy| !copy["data"]["key"].is_null() && !is_hidden(copy));
        ensure!(
            CrashOnly,
            is_mounted || copies.next().is_none(),
            "the copy of a {} is left behind",
            resource.kind()
        );
    }
    for node in ours(Side::Virtual, Resource::Node) {
        let name = Some(node.name());
        let is_used = ledger.present().any(|life| {
            life.pod.node() == name || life.pair().is_some_and(|(_, host)| host.node() == name)
        });
        let is_shown = world.setting.node_mode == NodeMode::All
            && world.node(Side::Host, node.name()).is_some();
        let has_additions = node["spec"]["unschedulable"] == true
            || !node["spec"]["taints"].item("key", TENANT_KEY).is_null()
            || !node.meta("labels")[TENANT_KEY].is_null();
        // A syncer that shows placeholder nodes cannot tell when the host's node has gone.
        let may_be_on_host = world.setting.node_mode == NodeMode::Placeholder
            || world.node(Side::Host, node.name()).is_some();
        ensure!(
            CrashOnly,
            is_used || is_shown || has_additions && may_be_on_host,
            "{} is left behind",
            node.name()
        );
    }
    for node in ours(Side::Virtual, Resource::CsiNode) {
        ensure!(
            CrashOnly,
            world.node(Side::Virtual, node.name()).is_some() || world.is_contested(Undo::Node),
            "CSINode {} is left behind",
            node.name()
        );
    }
    ensure!(
        CrashOnly,
        world.node(Side::Virtual, TEST_NODE).is_none(),
        "{TEST_NODE} never expires"
    );
    Ok(())
}

/// Returns whether a change only reports something, which a restarted syncer may do even at rest. A
/// pod may be held back for two reasons, and the new syncer may find the other one first. A former
/// leader that leads again may still have to send the event for its last write.
pub(crate) fn is_only_a_reason(Change { before, after, .. }: &Change) -> bool {
    let has_another = |before: &Value| {
        let pods = [before, &**after];
        let [was, is] = pods.map(|pod| &pod.condition("PodScheduled")["message"]);
        pods.into_iter()
            .all(|pod| reason_for_waiting(pod).is_some())
            && was != is
            && !mirrors(before, after)
    };
    after["type"] == "Warning"
        || after["reason"] == "Expired"
        || before.as_deref().is_some_and(has_another)
}

/// Returns the UIDs of the pods that have a host pod. The others may win or lose a race for a name
/// or a node, so their final states cannot be compared.
pub(super) fn comparable_pods(ledger: &Ledger) -> Vec<String> {
    ledger
        .present()
        .filter(|life| life.pair().is_some())
        .map(|life| life.pod.uid().into())
        .collect()
}

/// This describes how each virtual pod ended up, by UID.
#[derive(Debug)]
pub(crate) struct FinalStates(BTreeMap<String, String>);

impl FinalStates {
    pub(super) fn of(ledger: &Ledger, open: &[String]) -> Self {
        let final_states = open.iter().filter_map(|uid| {
            let life = &ledger.lives[uid];
            life.host().filter(|host| !host.ended_after_force_delete)?;
            let (pod, hosts) = (&life.pod, life.hosts.len());
            let code = exit_code(pod);
            let there = if life.gone { "gone" } else { "there" };
            Some((
                uid.clone(),
                format!(
                    "{there}, {}, with exit code {code:?} and {hosts} host pods",
                    pod.phase()
                ),
            ))
        });
        Self(final_states.collect())
    }

    pub fn check_same_as(&self, undisturbed: &Self) -> Verdict {
        for (uid, state) in &self.0 {
            if let Some(expected) = undisturbed.0.get(uid) {
                ensure!(
                    CrashOnly,
                    state == expected,
                    "after the last crash {uid} ends up {state}, but without it {expected}"
                );
            }
        }
        Ok(())
    }
}
