//! This module checks the guarantees for resource claims and device classes.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Verdict, Write,
    copies::{copy_of, namesake, source_of},
    ensure, has_warning,
    ledger::{Ledger, source_uid},
};
use crate::{
    actors::{DEVICE_CLASS, claim_of, is_reserved_for, uses_devices},
    object::Object,
    schedule::Undo,
    server::Resource::{DeviceClass, Pod, ResourceClaim},
    world::{
        Side::{self, Host, Virtual},
        World,
    },
};

fn is_allowed(claim: &Value) -> bool {
    claim["spec"]["devices"]["requests"][0]["exactly"]["deviceClassName"] == DEVICE_CLASS
}

fn allocation(claim: &Value) -> &Value {
    &claim["status"]["allocation"]
}

fn is_served(world: &World) -> bool {
    world.setting.host_minor >= 34
}

fn own_copy(world: &World, claim: &Value) -> Option<Arc<Value>> {
    copy_of(world, ResourceClaim, claim).filter(|copy| source_uid(copy) == claim.uid())
}

/// Yields every state that a claim of this side has had. The syncer's caches may show any of them.
fn history(world: &World, side: Side) -> impl Iterator<Item = &Value> {
    let changes = world.server(side).store.since(0).iter();
    changes
        .filter(|it| it.resource == ResourceClaim)
        .map(|it| &*it.after)
}

pub(super) fn check_write(write: &Write) -> Verdict {
    if let Some(copy) = write.created(Host, ResourceClaim) {
        let is_source = |it: &Value| it.uid() == source_uid(copy) && it["spec"] == copy["spec"];
        ensure!(
            OnlyOurs,
            is_allowed(copy) && history(write.world, Virtual).any(is_source),
            "the host's claim {} is not what an allowed claim asks for",
            copy.name()
        );
    }
    if let Some((before, copy)) = write.changed(Host, ResourceClaim) {
        let is_deleted = write.change.removed || copy.is_terminating() && !before.is_terminating();
        let source = source_of(write.world, ResourceClaim, copy);
        ensure!(
            OnlyOurs,
            !is_deleted
                || source.is_none_or(|it| it.is_terminating() || it.uid() != source_uid(copy)),
            "the host's claim {} was deleted, although its source is there",
            copy.name()
        );
        ensure!(
            OneOwner,
            source_uid(before) == source_uid(copy)
                && before.meta("finalizers") == copy.meta("finalizers"),
            "the host's claim {} passed to another source, or lost its finalizer",
            copy.name()
        );
    }
    if let Some((before, claim)) = write.changed(Virtual, ResourceClaim) {
        check_status(write, before, claim)?;
    }
    if let Some((before, pod)) = write.changed(Virtual, Pod) {
        let [was, is] = [before, pod].map(|it| &it["status"]["resourceClaimStatuses"]);
        ensure!(
            OneOwner,
            was == is,
            "the syncer changed which claims {} has",
            pod.uid()
        );
    }
    if let Some(host) = write.created(Host, Pod).filter(|pod| uses_devices(pod)) {
        let tenant = &write.ledger.lives[source_uid(host)].pod;
        let name = &host["spec"]["resourceClaims"][0]["resourceClaimName"];
        let is_own_copy = |copy: &Value| {
            *name == copy.name()
                && copy.meta("labels")["vcluster.loft.sh/namespace"] == tenant.namespace()
        };
        ensure!(
            OnlyOurs,
            host.node().is_none() && history(write.world, Host).any(is_own_copy),
            "host pod {} skips the scheduler, or uses a claim that was never its namespace's",
            host.name()
        );
    }
    Ok(())
}

/// Checks that the tenant is shown only what the host has given to this very claim, and to its own pods.
fn check_status(write: &Write, before: &Value, claim: &Value) -> Verdict {
    let copies = || history(write.world, Host).filter(|copy| source_uid(copy) == claim.uid());
    ensure!(
        OnlyOurs,
        allocation(claim).is_null() || copies().any(|it| allocation(it) == allocation(claim)),
        "the claim {} shows an allocation that its copy never had",
        claim.name()
    );
    let known = before["status"]["reservedFor"].items();
    for user in claim["status"]["reservedFor"]
        .items()
        .iter()
        .filter(|it| !known.contains(it))
    {
        let life = write.ledger.lives.get(user["uid"].text());
        let host = life.and_then(|life| life.host());
        ensure!(
            OnlyOurs,
            host.is_some_and(|host| copies().any(|it| is_reserved_for(it, &host.pod))),
            "the claim {} is reserved for {user}, whose host pod never had its copy",
            claim.name()
        );
    }
    Ok(())
}

pub(super) fn check_at_rest(world: &World, ledger: &Ledger) -> Verdict {
    for copy in world
        .all(Host, ResourceClaim)
        .iter()
        .filter(|it| ledger.is_ours(it))
    {
        let source = source_of(world, ResourceClaim, copy);
        ensure!(
            CrashOnly,
            copy.is_terminating()
                || source.is_some_and(|it| it.uid() == source_uid(copy) && !it.is_terminating()),
            "the host's claim {} is left behind",
            copy.name()
        );
    }
    for claim in world.all(Virtual, ResourceClaim) {
        check_claim(world, ledger, claim)?;
    }
    for (tenant, host) in ledger.present().filter_map(|life| life.pair()) {
        let waits = host.node().is_none() && !host.is_terminating() && !tenant.is_terminal();
        let copy = claim_of(world, Virtual, tenant).and_then(|claim| own_copy(world, &claim));
        ensure!(
            OnlyOurs,
            !waits
                || !uses_devices(tenant)
                || copy.is_some() && copy == claim_of(world, Host, host),
            "the host pod of {} could be given another claim than its own",
            tenant.uid()
        );
    }
    let names = |side| Vec::from_iter(world.all(side, DeviceClass).iter().map(|it| it.name()));
    let mut allowed = names(Host);
    allowed.retain(|name| *name == DEVICE_CLASS);
    ensure!(
        OneOwner,
        names(Virtual) == allowed,
        "the tenant sees the classes {:?}",
        names(Virtual)
    );
    Ok(())
}

fn check_claim(world: &World, ledger: &Ledger, claim: &Value) -> Verdict {
    let what = format!("the claim {}/{}", claim.namespace(), claim.name());
    let Some(copy) = own_copy(world, claim) else {
        let is_told = match is_allowed(claim) && is_served(world) {
            true => {
                namesake(world, ResourceClaim, claim).is_some()
                    && has_warning(world, claim, "HostNameTaken")
            }
            false => has_warning(world, claim, "SyncRefused"),
        };
        ensure!(
            StatusFlows,
            is_told || claim.is_terminating(),
            "{what} has no copy, and no event says why"
        );
        return Ok(());
    };
    let is_protected = !claim.meta("finalizers").is_null();
    ensure!(
        StatusFlows,
        !allocation(&copy).is_null() || allocation(claim).is_null() && !is_protected,
        "{what} is still allocated or protected, though its device was given back"
    );
    // No new reservation is stored on a claim that is being deleted, and no watch shows an unlabelled pod.
    if claim.is_terminating() || world.is_contested(Undo::HostPodMark) {
        return Ok(());
    }
    for (tenant, host) in ledger.present().filter_map(|life| life.pair()) {
        let is_user =
            is_reserved_for(&copy, host) && tenant.node().is_some() && !tenant.is_terminal();
        ensure!(
            StatusFlows,
            !is_user
                || is_protected
                    && is_reserved_for(claim, tenant)
                    && allocation(claim) == allocation(&copy),
            "{what} does not show that {} uses its device",
            tenant.uid()
        );
    }
    Ok(())
}

/// Returns words that say why this pod's claim keeps it from the host, if it does.
pub(super) fn obstacle(world: &World, tenant: &Value) -> Option<&'static str> {
    match claim_of(world, Virtual, tenant) {
        _ if !uses_devices(tenant) => None,
        _ if !is_served(world) => Some("does not serve"),
        None => Some("does not exist"),
        Some(claim) if claim.is_terminating() => Some("is being deleted"),
        Some(claim) if !is_allowed(&claim) => Some("is refused"),
        Some(claim) => (own_copy(world, &claim).is_none_or(|copy| copy.is_terminating()))
            .then_some("to reach the host"),
    }
}
