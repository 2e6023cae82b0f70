//! This module checks the part of "One owner" that is about `NoExecute` taints: the host decides
//! whether a pod may stay on its node, so no taint that the syncer mirrors evicts it sooner.

use pod_syncer::NodeMode;
use serde_json::Value;

use super::{Verdict, ensure, ledger::Ledger};
use crate::{
    actors::Eviction,
    object::Object,
    taints::{self, DEDICATED, tolerated_for},
    world::{Side, World},
};

pub(super) fn check_eviction(ledger: &Ledger, Eviction { pod, taint }: &Eviction) -> Verdict {
    let life = &ledger.lives[pod.uid()];
    let (node, key) = (pod.node().unwrap_or_default(), taint["key"].text());
    let Some(mirrored_at) = ledger.mirrored_taints.get(&(node.into(), key.into())) else {
        return Ok(());
    };
    let would_run = life.host().is_some_and(|host| {
        !host.gone
            && !host.pod.is_terminating()
            && host.pod.node() == pod.node()
            && tolerated_for(&host.pod, taint) > tolerated_for(pod, taint)
    });
    // If the tenant puts a pod on a node that shows the taint, the eviction may come before the
    // syncer can have seen what the host's admission adds.
    let was_known = life.bound_by_syncer || life.mirrored_at.is_some_and(|at| at < *mirrored_at);
    ensure!(
        OneOwner,
        !(would_run && was_known),
        "{} is evicted for the mirrored taint {key}, which its host pod tolerates",
        life.name()
    );
    Ok(())
}

/// Checks that a mirrored node hides the host's `NoExecute` taint if one of its pods needs that,
/// and shows it if no host pod has ever tolerated it.
pub(super) fn check_node(world: &World, ledger: &Ledger, tenant: &Value) -> Verdict {
    let (name, host) = (tenant.name(), world.node(Side::Host, tenant.name()));
    let dedicated = |node| taints::no_execute(node).find(|taint| taint["key"] == DEDICATED);
    let is_shown = dedicated(tenant).is_some();
    let on_host = host.as_deref().and_then(dedicated);
    let Some(taint) = on_host.filter(|_| world.setting.node_mode != NodeMode::Placeholder) else {
        ensure!(
            OneOwner,
            !is_shown,
            "{name} has a taint that the host's lacks"
        );
        return Ok(());
    };
    let stays_longer = |tenant, host| tolerated_for(host, taint) > tolerated_for(tenant, taint);
    let is_harmful = (ledger.present().filter_map(|life| life.pair()))
        .any(|(tenant, host)| host.node() == Some(name) && stays_longer(tenant, host));
    ensure!(
        OneOwner,
        !(is_shown && is_harmful),
        "{name} shows a NoExecute taint that a host pod on it tolerates"
    );
    let was_tolerated = (ledger.lives.values())
        .any(|life| (life.hosts.iter()).any(|host| stays_longer(&life.pod, &host.pod)));
    ensure!(
        OneOwner,
        is_shown || was_tolerated,
        "{name} lacks the host's NoExecute taint"
    );
    Ok(())
}
