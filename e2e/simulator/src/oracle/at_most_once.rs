//! This module checks "At most once": a virtual UID gets one host pod, and shows no status but that
//! pod's.

use super::{
    Verdict, Write, app_status, ensure,
    ledger::{mirrored_from, source_uid},
};
use crate::{actors::uses_devices, object::Object, server::Resource, world::Side};

pub(super) fn check_write(write: &Write) -> Verdict {
    if let Some(host) = write.created(Side::Host, Resource::Pod) {
        let life = &write.ledger.lives[source_uid(host)];
        ensure!(
            AtMostOnce,
            life.host().is_none_or(|earlier| earlier.gone),
            "{} has two host pods",
            life.name()
        );
        ensure!(
            AtMostOnce,
            (life.hosts.iter()).all(|it| it.pod.node().is_none() || it.is_compacted(write.world)),
            "{} got a new host pod, though the host's history shows that one had a node",
            life.name()
        );
        ensure!(
            AtMostOnce,
            !life.mirrored,
            "{} got a new host pod after it was mirrored",
            life.name()
        );
        ensure!(
            AtMostOnce,
            !write.world.setting.virtual_scheduler
                || uses_devices(host)
                || host.node().is_some() && host.node() == life.pod.node(),
            "the host pod of {} is not on the node that its own scheduler chose",
            life.name()
        );
    }
    if let Some((before, after)) = write.changed(Side::Virtual, Resource::Pod) {
        let life = &write.ledger.lives[after.uid()];
        let host = life.host().map(|host| &*host.pod);
        for source in [
            mirrored_from(after),
            app_status(after)["containerID"].as_str(),
        ]
        .into_iter()
        .flatten()
        {
            ensure!(
                AtMostOnce,
                host.is_some_and(|host| host.uid() == source),
                "{} is mirrored from {source}, which is not its latest host pod",
                life.name()
            );
        }
        if after.node() != before.node() {
            ensure!(
                AtMostOnce,
                after.node() == host.and_then(Object::node),
                "{} was bound to a node that its host pod is not on",
                life.name()
            );
        }
    }
    Ok(())
}
