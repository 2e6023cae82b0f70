//! This module checks "Data is kept": a host claim goes only with its very claim, is never replaced
//! by an empty one, and is mounted for no other claim.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Verdict, Write,
    copies::{copy_of, namesake, source_of},
    ensure, has_warning,
    ledger::{Ledger, source_uid},
};
use crate::{
    actors::{LEFT_OVER, MANAGED_BY, has_claim, volume_of},
    object::Object,
    server::Resource::{self, Claim, Volume},
    world::{CLUSTER, Side, World},
};

const FINALIZER: &str = "pod-syncer/host-claim";

/// Returns every state that the tenant's claim with this UID has had.
fn states<'a>(world: &'a World, uid: &'a str) -> impl Iterator<Item = &'a Value> {
    let changes = world.tenant.store.since(0).iter();
    changes
        .filter(move |it| it.resource == Claim && it.after.uid() == uid)
        .map(|it| &*it.after)
}

fn is_marked(claim: &Value) -> bool {
    claim.meta("annotations")["pod-syncer/on-host"] == claim.uid()
}

fn says_not_on_host(claim: &Value) -> bool {
    claim.condition("pod-syncer/NotOnHost")["status"] == "True"
}

fn has_only_our_finalizer(claim: &Value) -> bool {
    claim.is_terminating() && claim.meta("finalizers").items() == [FINALIZER]
}

fn own_copy(world: &World, claim: &Value) -> Option<Arc<Value>> {
    copy_of(world, Claim, claim).filter(|it| source_uid(it) == claim.uid())
}

/// Returns whether a pod may use the claim that has its name.
pub(super) fn is_usable(world: &World, pod: &Value) -> bool {
    let claim = world.get(Side::Virtual, Claim, pod.namespace(), pod.name());
    claim.is_some_and(|it| {
        own_copy(world, &it).is_some() && !it.is_terminating() && !says_not_on_host(&it)
    })
}

pub(super) fn check_write(write: &Write) -> Verdict {
    let (world, change) = (write.world, write.change);
    if !world.setting.syncs_claims {
        return Ok(());
    }
    if let Some((before, after)) = write.changed(Side::Virtual, Claim) {
        let others = |claim: &Value| {
            Vec::from_iter(
                claim
                    .meta("finalizers")
                    .items()
                    .iter()
                    .filter(|it| *it != FINALIZER)
                    .cloned(),
            )
        };
        ensure!(
            DataIsKept,
            before.is_terminating() || !(change.removed || after.is_terminating()),
            "the syncer deleted the tenant's claim {}",
            before.uid()
        );
        ensure!(
            OneOwner,
            before["spec"] == after["spec"]
                && before.phase() == after.phase()
                && others(before) == others(after),
            "the syncer changed the spec, the phase or another's finalizer of the claim {}",
            before.uid()
        );
    }
    if let Some(copy) = write.created(Side::Host, Claim) {
        let uid = source_uid(copy);
        // A restore can take a claim back to before it had a host claim.
        ensure!(
            DataIsKept,
            world.restored.contains(uid) || !states(world, uid).any(is_marked),
            "the claim {uid} has had a host claim, and gets an empty one"
        );
    }
    if let Some((before, after)) = write.changed(Side::Host, Claim) {
        if change.removed || after.is_terminating() && !before.is_terminating() {
            check_deletion(world, before)?;
        }
        ensure!(
            DataIsKept,
            source_uid(before) == source_uid(after) || before.meta("labels")[LEFT_OVER] == "adopt",
            "the host claim {} is handed to another claim, and nobody asked for that",
            before.name()
        );
    }
    ensure!(
        DataIsKept,
        (write.side, change.resource) != (Side::Host, Claim)
            || change.after.meta("ownerReferences").is_null(),
        "the host claim {} has an owner, and would be deleted with it",
        change.after.name()
    );
    write
        .created(Side::Host, Resource::Pod)
        .map_or(Ok(()), |pod| check_mount(write, pod))
}

fn check_deletion(world: &World, copy: &Value) -> Verdict {
    let uid = source_uid(copy);
    ensure!(
        DataIsKept,
        states(world, uid).any(has_only_our_finalizer),
        "the host claim {} was deleted, although its claim {uid} was not, or is still in use",
        copy.name()
    );
    let deleted_at = states(world, uid)
        .find(|it| it.is_terminating())
        .map_or(0, super::revision);
    let volumes = world.tenant.store.all_at(Volume, deleted_at);
    let retains = |volume: &Arc<Value>| {
        volume["spec"]["claimRef"]["uid"] == uid
            && volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    };
    ensure!(
        DataIsKept,
        !volumes.iter().any(retains),
        "the host claim {} was deleted, although the tenant retains its volume",
        copy.name()
    );
    Ok(())
}

/// Checks that the pod's claim and the host claim belong together, in states that the sender's caches
/// can have had.
fn check_mount(write: &Write, host: &Value) -> Verdict {
    let (world, life) = (write.world, &write.ledger.lives[source_uid(host)]);
    let (pod, volume) = (&*life.pod, host["spec"]["volumes"].item("name", "claim"));
    let held = |side, holds: &dyn Fn(&Arc<Value>) -> bool| {
        let oldest = write.sender.oldest_input(pod, (side, Claim));
        (world.server(side).store).any_state_since(Claim, oldest, &|all| all.iter().any(holds))
    };
    let has_its_data = |claim: &Arc<Value>| {
        (claim.namespace(), claim.name()) == (pod.namespace(), pod.name())
            && is_marked(claim)
            && held(Side::Host, &|copy| {
                volume["persistentVolumeClaim"]["claimName"] == copy.name()
                    && source_uid(copy) == claim.uid()
            })
    };
    ensure!(
        DataIsKept,
        !has_claim(pod) || held(Side::Virtual, &has_its_data),
        "{} mounts a host claim that is not known to be its own claim's",
        life.name()
    );
    Ok(())
}

pub(super) fn check_at_rest(world: &World, ledger: &Ledger) -> Verdict {
    if !world.setting.syncs_claims {
        return Ok(());
    }
    for claim in world.all(Side::Virtual, Claim) {
        let (uid, copy) = (claim.uid(), own_copy(world, claim));
        ensure!(
            CrashOnly,
            !has_only_our_finalizer(claim),
            "the deleted claim {uid} is kept for ever"
        );
        if claim.is_terminating() {
            continue;
        }
        let Some(copy) = copy else {
            let has_cause = is_marked(claim)
                || !claim["spec"]["volumeName"].is_null()
                || namesake(world, Claim, claim).is_some();
            ensure!(
                StatusFlows,
                has_cause,
                "the claim {uid} has no host claim, for no reason"
            );
            let is_told = says_not_on_host(claim) || has_warning(world, claim, "HostNameTaken");
            let is_waiting = namesake(world, Claim, claim).is_some_and(|it| it.is_terminating());
            ensure!(
                StatusFlows,
                is_told || is_waiting,
                "the claim {uid} has no host claim, and does not say so"
            );
            continue;
        };
        ensure!(
            DataIsKept,
            is_marked(claim) && claim.meta("finalizers").items().contains(&FINALIZER.into()),
            "the claim {uid} has a host claim, but lacks its mark or its finalizer"
        );
        ensure!(
            StatusFlows,
            copy.phase() != "Bound"
                || volume_of(world, Side::Virtual, claim).is_some() && claim.phase() == "Bound",
            "the claim {uid} is not bound, although its host claim is"
        );
    }
    let copies = world.all(Side::Host, Claim).iter();
    for copy in copies.filter(|it| it.meta("labels")[MANAGED_BY] == CLUSTER && !it.is_terminating())
    {
        let source = source_of(world, Claim, copy).filter(|it| it.uid() == source_uid(copy));
        let is_labelled = !copy.meta("labels")[LEFT_OVER].is_null();
        ensure!(
            CrashOnly,
            source.map_or(is_labelled, |it| !is_labelled || it.is_terminating()),
            "the label {LEFT_OVER} of the host claim {} is wrong",
            copy.name()
        );
    }
    for volume in world
        .all(Side::Virtual, Volume)
        .iter()
        .filter(|it| ledger.is_ours(it))
    {
        ensure!(
            CrashOnly,
            volume.phase() != "Released"
                || volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain",
            "the volume {} is left behind",
            volume.name()
        );
    }
    Ok(())
}
