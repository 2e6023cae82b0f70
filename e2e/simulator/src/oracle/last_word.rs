//! This module checks "Last word": a virtual pod gets its final status before the syncer removes
//! it.

use serde_json::Value;

use super::{
    Verdict, Write, app_status, are_on_different_nodes, ensure, exit_code,
    ledger::{HostLife, Ledger, Life},
};
use crate::{
    object::Object,
    server::Resource,
    world::{Side, World},
};

pub(super) fn check_write(write: &Write) -> Verdict {
    let Some((before, after)) = write.changed(Side::Virtual, Resource::Pod) else {
        return Ok(());
    };
    let life = &write.ledger.lives[after.uid()];
    ensure!(
        LastWord,
        !before.is_terminal() || after.phase() == before.phase(),
        "{} went from {} to {}",
        life.name(),
        before.phase(),
        after.phase()
    );
    ensure!(
        LastWord,
        !before.is_disrupted() || after.is_disrupted(),
        "{} lost its DisruptionTarget",
        life.name()
    );
    if after.grace() != before.grace() {
        check_deletion(life, after)?;
    }
    if before.is_terminal() || !after.is_terminal() {
        return Ok(());
    }
    let is_real = |host: &&HostLife| {
        let Some(code) = exit_code(&host.pod).filter(|_| host.pod.is_terminal() || host.is_over())
        else {
            return false;
        };
        (code == 0) == (after.phase() == "Succeeded")
            && app_status(&host.pod)["state"] == app_status(after)["state"]
    };
    match life.host().filter(is_real) {
        Some(host) => check_real_outcome(write, life, host, after),
        None => check_made_up_outcome(write, life, after),
    }
}

fn check_deletion(life: &Life, after: &Value) -> Verdict {
    ensure!(
        LastWord,
        after.grace() != Some(0) || after.is_terminal(),
        "{} was removed while {}",
        life.name(),
        after.phase()
    );
    let host_began_it = life.host().is_some_and(|host| host.pod.is_terminating());
    ensure!(
        LastWord,
        life.pod.is_terminating() || host_began_it,
        "{} was deleted, though nobody had deleted it or its host pod",
        life.name()
    );
    let runs = life
        .host()
        .is_some_and(|host| !host.is_over() && !host.pod.is_terminal());
    ensure!(
        LastWord,
        after.grace() != Some(0) || !runs || !life.pod.is_terminating(),
        "{} was removed while its host pod still ran",
        life.name()
    );
    ensure!(
        LastWord,
        life.pod.is_terminating() || after.is_terminal() || after.is_disrupted(),
        "{} was deleted with no DisruptionTarget",
        life.name()
    );
    Ok(())
}

fn check_real_outcome(write: &Write, life: &Life, host: &HostLife, after: &Value) -> Verdict {
    let seen = write.sender.of_host_pod(&host.pod, write.sent);
    // The kubelet's final delete overwrites the time of the first delete. To a syncer that saw only
    // the final one, the pod looks as if it had ended by itself.
    let killed_by_host = seen
        .deletion
        .is_some_and(|(_, asked)| Some(asked) == host.deletion_asked)
        && after.phase() == "Failed"
        && host.ended_by_itself.is_none()
        && !life.pod.is_terminating();
    // The syncer may have derived the phase from the exit code alone, and the host may have
    // compacted all later states.
    let is_unknowable =
        seen.outcome.is_none() && seen.disruption.is_none() && host.is_compacted(write.world);
    ensure!(
        LastWord,
        after.is_disrupted() || !(host.pod.is_disrupted() && !is_unknowable || killed_by_host),
        "{} was ended by the host, but has no DisruptionTarget",
        life.name()
    );
    // Times are in whole seconds, so within one second nobody can tell whether the exit or the
    // deletion came first.
    let by_itself = seen.outcome.is_some()
        && host
            .ended_by_itself
            .is_some_and(|ended| host.deletion_asked.is_none_or(|asked| ended < asked));
    let blamed = after.is_disrupted() && !life.pod.is_disrupted() && !host.pod.is_disrupted();
    ensure!(
        LastWord,
        !(by_itself && blamed),
        "{} ended by itself, but got a DisruptionTarget",
        life.name()
    );
    Ok(())
}

/// Checks a final status that the syncer made up. That is allowed only if it never saw the real one
/// and the host has compacted it, and the pod must then be Failed with `DisruptionTarget`.
fn check_made_up_outcome(write: &Write, life: &Life, after: &Value) -> Verdict {
    let name = || life.name();
    ensure!(
        LastWord,
        after.phase() == "Failed",
        "{} Succeeded, but not as its host pod did",
        name()
    );
    ensure!(
        LastWord,
        exit_code(after).is_some(),
        "{} Failed with a container that has not terminated",
        name()
    );
    let never_started = !life.mirrored && life.pod.is_terminating();
    ensure!(
        LastWord,
        after.is_disrupted() || never_started,
        "{} got a made-up status with no DisruptionTarget",
        name()
    );
    match life.host() {
        None => ensure!(
            LastWord,
            life.pod.is_terminating(),
            "{} was failed before it had a host pod",
            name()
        ),
        Some(host) if are_on_different_nodes(after, &host.pod) => {}
        Some(host) => {
            ensure!(
                LastWord,
                host.is_over(),
                "{} was failed while its host pod was there, {}",
                name(),
                host.pod.phase()
            );
            ensure!(
                LastWord,
                exit_code(&host.pod).is_none()
                    || host.is_compacted(write.world)
                    || host.ended_after_force_delete,
                "{} got a made-up status, though the host's history has its exit code",
                name()
            );
            let seen = write.sender.of_host_pod(&host.pod, write.sent);
            ensure!(
                LastWord,
                seen.exit.is_none() || exit_code(after) == exit_code(&host.pod),
                "{} got a made-up exit code, though the syncer had seen the real one",
                name()
            );
            ensure!(
                LastWord,
                seen.outcome.is_none(),
                "{} got a made-up status, though the syncer had seen its host pod {}",
                name(),
                host.pod.phase()
            );
        }
    }
    Ok(())
}

/// Checks that no virtual pod is left terminating or without its host pod. By now the kubelets have
/// ended every terminating host pod.
pub(super) fn check_at_rest(_: &World, ledger: &Ledger) -> Verdict {
    for life in ledger.present() {
        ensure!(
            LastWord,
            !life.pod.is_terminating(),
            "{} stays terminating, {}",
            life.name(),
            life.pod.phase()
        );
        ensure!(
            LastWord,
            !life.mirrored || life.pair().is_some(),
            "{} stays {}, though its host pod is gone",
            life.name(),
            life.pod.phase()
        );
    }
    Ok(())
}
