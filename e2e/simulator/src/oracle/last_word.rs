//! Last word: a virtual pod gets its final status before the syncer removes it.

use serde_json::Value;

use super::{
    Verdict, Write, app_status, are_on_different_nodes, demand, exit_code,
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
    demand!(
        LastWord,
        !before.is_terminal() || after.phase() == before.phase(),
        "{} went from {} to {}",
        life.name(),
        before.phase(),
        after.phase()
    );
    demand!(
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
    demand!(
        LastWord,
        after.grace() != Some(0) || after.is_terminal(),
        "{} was removed while {}",
        life.name(),
        after.phase()
    );
    let host_began_it = life.host().is_some_and(|host| host.pod.is_terminating());
    demand!(
        LastWord,
        life.pod.is_terminating() || host_began_it,
        "{} was deleted, though nobody had deleted it or its host pod",
        life.name()
    );
    let runs = life
        .host()
        .is_some_and(|host| !host.is_over() && !host.pod.is_terminal());
    demand!(
        LastWord,
        after.grace() != Some(0) || !runs || !life.pod.is_terminating(),
        "{} was removed while its host pod still ran",
        life.name()
    );
    demand!(
        LastWord,
        life.pod.is_terminating() || after.is_terminal() || after.is_disrupted(),
        "{} was deleted with no DisruptionTarget",
        life.name()
    );
    Ok(())
}

fn check_real_outcome(write: &Write, life: &Life, host: &HostLife, after: &Value) -> Verdict {
    let told = write.sender.of_host_pod(&host.pod, write.sent);
    // The kubelet's final delete overwrites the time of the first. To a syncer that saw only the
    // final one, the pod looks as if it had ended by itself.
    let killed_by_host = told
        .deletion
        .is_some_and(|(_, asked)| Some(asked) == host.deletion_asked)
        && after.phase() == "Failed"
        && host.ended_by_itself.is_none()
        && !life.pod.is_terminating();
    // The exit code alone may have settled the phase, and the host forgotten all that came after it.
    let is_unknowable =
        told.outcome.is_none() && told.disruption.is_none() && host.is_forgotten(write.world);
    demand!(
        LastWord,
        after.is_disrupted() || !(host.pod.is_disrupted() && !is_unknowable || killed_by_host),
        "{} was ended by the host, but has no DisruptionTarget",
        life.name()
    );
    // Times are in whole seconds, so within one nobody can tell which came first.
    let by_itself = told.outcome.is_some()
        && host
            .ended_by_itself
            .is_some_and(|ended| host.deletion_asked.is_none_or(|asked| ended < asked));
    let blamed = after.is_disrupted() && !life.pod.is_disrupted() && !host.pod.is_disrupted();
    demand!(
        LastWord,
        !(by_itself && blamed),
        "{} ended by itself, but got a DisruptionTarget",
        life.name()
    );
    Ok(())
}

/// The limit: a final status that nobody saw, and that the host has forgotten, becomes Failed with `DisruptionTarget`.
fn check_made_up_outcome(write: &Write, life: &Life, after: &Value) -> Verdict {
    let name = || life.name();
    demand!(
        LastWord,
        after.phase() == "Failed",
        "{} Succeeded, but not as its host pod did",
        name()
    );
    demand!(
        LastWord,
        exit_code(after).is_some(),
        "{} Failed with a container that has not terminated",
        name()
    );
    let never_started = !life.mirrored && life.pod.is_terminating();
    demand!(
        LastWord,
        after.is_disrupted() || never_started,
        "{} got a made-up status with no DisruptionTarget",
        name()
    );
    match life.host() {
        None => demand!(
            LastWord,
            life.pod.is_terminating(),
            "{} was failed before it had a host pod",
            name()
        ),
        Some(host) if are_on_different_nodes(after, &host.pod) => {}
        Some(host) => {
            demand!(
                LastWord,
                host.is_over(),
                "{} was failed while its host pod was there, {}",
                name(),
                host.pod.phase()
            );
            demand!(
                LastWord,
                exit_code(&host.pod).is_none()
                    || host.is_forgotten(write.world)
                    || host.ended_after_force_delete,
                "{} got a made-up status, though the host's history has its exit code",
                name()
            );
            let told = write.sender.of_host_pod(&host.pod, write.sent);
            demand!(
                LastWord,
                told.exit.is_none() || exit_code(after) == exit_code(&host.pod),
                "{} got a made-up exit code, though the syncer had seen the real one",
                name()
            );
            demand!(
                LastWord,
                told.outcome.is_none(),
                "{} got a made-up status, though the syncer had seen its host pod {}",
                name(),
                host.pod.phase()
            );
        }
    }
    Ok(())
}

/// By now the kubelets have ended every terminating host pod.
pub(super) fn check_at_rest(_: &World, ledger: &Ledger) -> Verdict {
    for life in ledger.present() {
        demand!(
            LastWord,
            !life.pod.is_terminating(),
            "{} stays terminating, {}",
            life.name(),
            life.pod.phase()
        );
        demand!(
            LastWord,
            !life.mirrored || life.pair().is_some(),
            "{} stays {}, though its host pod is gone",
            life.name(),
            life.pod.phase()
        );
    }
    Ok(())
}
