//! Crash-only: a crash leaves nothing behind, and changes no pod's fate.

use std::collections::BTreeMap;

use pod_syncer::NodeMode;
use serde_json::Value;

use super::{
    Verdict, demand, exit_code,
    ledger::{Ledger, mirrors, reason_for_waiting},
};
use crate::{
    actors::{TENANTS, TEST_NODE},
    object::Object,
    server::{Change, Resource},
    world::{Side, World},
};

pub(super) fn check_at_rest(world: &World, ledger: &Ledger) -> Verdict {
    for life in ledger.lives.values().filter(|life| life.gone) {
        demand!(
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
        let mut copies = ours(Side::Host, resource).filter(|copy| !copy["data"]["key"].is_null());
        demand!(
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
            || !node["spec"]["taints"].item("key", TENANTS).is_null()
            || !node.meta("labels")[TENANTS].is_null();
        // A syncer that shows placeholders cannot tell when the host's node has gone.
        let may_be_on_host = world.setting.node_mode == NodeMode::Placeholder
            || world.node(Side::Host, node.name()).is_some();
        demand!(
            CrashOnly,
            is_used || is_shown || has_additions && may_be_on_host,
            "{} is left behind",
            node.name()
        );
    }
    for node in ours(Side::Virtual, Resource::CsiNode) {
        demand!(
            CrashOnly,
            world.node(Side::Virtual, node.name()).is_some(),
            "CSINode {} is left behind",
            node.name()
        );
    }
    demand!(
        CrashOnly,
        world.node(Side::Virtual, TEST_NODE).is_none(),
        "{TEST_NODE} never expires"
    );
    Ok(())
}

/// A pod may be held back for two reasons, and a new syncer may come upon the other first.
/// A former leader that leads again may have yet to tell of its last deed.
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

/// A pod that has no host pod yet may win or lose a race for its name or its node.
pub(super) fn open_fates(ledger: &Ledger) -> Vec<String> {
    ledger
        .present()
        .filter(|life| life.pair().is_some())
        .map(|life| life.pod.uid().into())
        .collect()
}

/// How each virtual pod ended up, by UID.
#[derive(Debug)]
pub(crate) struct Fates(BTreeMap<String, String>);

impl Fates {
    pub(super) fn of(ledger: &Ledger, open: &[String]) -> Self {
        let fates = open.iter().filter_map(|uid| {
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
        Self(fates.collect())
    }

    pub fn check_same_as(&self, undisturbed: &Self) -> Verdict {
        for (uid, fate) in &self.0 {
            if let Some(expected) = undisturbed.0.get(uid) {
                demand!(
                    CrashOnly,
                    fate == expected,
                    "after the last crash {uid} ends up {fate}, but without it {expected}"
                );
            }
        }
        Ok(())
    }
}
