//! This module checks "Only ours": the syncer changes nothing that is not its own, and no mark can
//! be forged.

use serde_json::Value;

use super::{Verdict, Write, are_on_different_nodes, ensure, ledger::source_uid};
use crate::{
    actors::{MANAGED_BY, MOUNTED, TEST_NODE},
    object::{Object, seconds},
    process::NODE_GRACE,
    server::Resource,
    world::{CLUSTER, Side, host_name},
};

pub(super) fn check_write(write: &Write) -> Verdict {
    let (side, resource, object) = (write.side, write.change.resource, &*write.change.after);
    let allowed = match (side, resource) {
        (Side::Virtual, Resource::Service) => super::addresses::may_change(write),
        // "Data is kept" says which changes of a claim are the syncer's to make.
        (Side::Virtual, Resource::Claim) => {
            write.world.setting.syncs_claims && write.change.before.is_some()
        }
        (Side::Virtual, Resource::ResourceClaim) => {
            (write.change.before.as_ref()).is_some_and(|it| {
                it.is_terminating() == object.is_terminating()
                    && (!write.change.removed || it.is_terminating())
            })
        }
        _ if write.change.before.is_none() || write.ledger.is_ours(object) => true,
        (Side::Virtual, Resource::Pod) => {
            let life = &write.ledger.lives[object.uid()];
            // A deleted pod whose node does not exist has no kubelet to end it. The node can still be made
            // between the syncer's read and its write, or after the write that failed the pod.
            let had_no_node = life.deleted_at.is_some_and(|deleted| {
                life.mirrored || write.sender.found_own_node_missing(deleted, write.sent)
            });
            !life.on_own_node || had_no_node
        }
        (Side::Virtual, Resource::Node) if object.name() == TEST_NODE && write.change.removed => {
            write.world.tenant.now - seconds(object.meta("creationTimestamp"))
                >= NODE_GRACE.as_secs().cast_signed()
        }
        _ => false,
    };
    ensure!(
        OnlyOurs,
        allowed,
        "the syncer changed the {side} {} {} ({}), which is not its own",
        resource.kind(),
        object.name(),
        object.uid()
    );
    if (side, resource) == (Side::Host, Resource::Pod) {
        check_marks(write, object)?;
    }
    match write.changed(Side::Host, Resource::Pod) {
        Some((before, after)) if after.grace() != before.grace() => check_deletion(write, after),
        _ => Ok(()),
    }
}

fn check_marks(write: &Write, host: &Value) -> Verdict {
    let life = write.ledger.lives.get(source_uid(host));
    let (labels, annotations) = (host.meta("labels"), host.meta("annotations"));
    // A deletion does not repair the labels, so a deleted pod may still lack the one that someone
    // removed.
    let is_only_deleted = (write.change.before.as_ref())
        .is_some_and(|it| it.meta("labels") == labels && host.is_terminating());
    let are_true = life.is_some_and(|life| {
        let (namespace, name) = (life.pod.namespace(), life.pod.name());
        host.name() == host_name(namespace, name)
            && annotations["vcluster.loft.sh/object-name"] == name
            && annotations["vcluster.loft.sh/object-namespace"] == namespace
            && labels["vcluster.loft.sh/namespace"] == namespace
            && (labels[MANAGED_BY] == CLUSTER || is_only_deleted && labels[MANAGED_BY].is_null())
            && labels["release"].is_null()
    });
    ensure!(
        OnlyOurs,
        are_true,
        "host pod {} has forged marks",
        host.name()
    );
    ensure!(
        OnlyOurs,
        life.is_none_or(|life| !life.on_own_node),
        "host pod {} stands for a pod on the tenant's own node",
        host.name()
    );
    let mounts_ours = host["spec"]["volumes"]
        .items()
        .iter()
        .all(|volume| volume["secret"]["secretName"] != MOUNTED);
    ensure!(
        OnlyOurs,
        mounts_ours,
        "host pod {} mounts the host's own Secret",
        host.name()
    );
    Ok(())
}

/// Checks that the syncer deletes a host pod only for a cause, and with the grace period that the
/// tenant gave.
fn check_deletion(write: &Write, host: &Value) -> Verdict {
    let life = &write.ledger.lives[source_uid(host)];
    let tenant = &*life.pod;
    let has_cause = life.gone
        || tenant.is_terminating()
        || tenant.is_terminal()
        || are_on_different_nodes(tenant, host)
        || host.node().is_none() && super::ledger::replacing(tenant) == Some(host.uid());
    ensure!(
        OnlyOurs,
        has_cause,
        "the host pod of {} was deleted for no reason",
        life.name()
    );
    let has_containers = host.node().is_some() && !host.is_terminal();
    let owed = tenant
        .grace()
        .or(tenant["spec"]["terminationGracePeriodSeconds"].as_i64());
    // If a shortened grace period has already run out, an API server stores it as 1.
    let is_enough = host.grace() >= owed || host.grace() == Some(1);
    ensure!(
        OnlyOurs,
        is_enough || !has_containers,
        "the host pod of {} got a grace of {:?}, not {owed:?}",
        life.name(),
        host.grace()
    );
    Ok(())
}
