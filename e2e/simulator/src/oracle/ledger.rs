//! What the oracle remembers: who made each object, and each pod's past.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    actors::{MIRRORED, REPLACING},
    object::{Object, seconds},
    server::{Change, Resource},
    story::OWN_NODE,
    world::{Side, World},
};

/// One virtual UID.
pub(super) struct Life {
    /// Its present state, or its last.
    pub pod: Arc<Value>,
    pub gone: bool,
    /// Each host pod that was made for it.
    pub hosts: Vec<HostLife>,
    /// The syncer has bound it, or written a status to it, and has not let go of that host pod since.
    pub mirrored: bool,
    /// It was created on a node that the tenant made.
    pub on_own_node: bool,
    /// The revision at which its deletion was asked for.
    pub deleted_at: Option<usize>,
}

pub(super) struct HostLife {
    pub pod: Arc<Value>,
    pub gone: bool,
    /// The second in which its containers exited, if nobody had asked for its deletion by then.
    pub ended_by_itself: Option<i64>,
    /// The second in which its deletion was first asked for.
    pub deletion_asked: Option<i64>,
    /// It was force-deleted before it had ended, a finalizer kept it, and its kubelet then reported its
    /// end. No syncer can wait for that, since the kubelet of such a pod may be dead.
    pub ended_after_force_delete: bool,
}

impl HostLife {
    /// Whether no kubelet is waited for any more, though a finalizer may keep the object.
    pub fn is_over(&self) -> bool {
        self.gone || self.pod.grace() == Some(0)
    }

    /// Whether the host has compacted away even its last state.
    pub fn is_forgotten(&self, world: &World) -> bool {
        self.gone && world.host.store.compacted >= super::revision(&self.pod)
    }
}

impl Life {
    /// The latest host pod, be it gone.
    pub fn host(&self) -> Option<&HostLife> {
        self.hosts.last()
    }

    /// Both pods, if both exist.
    pub fn pair(&self) -> Option<(&Value, &Value)> {
        let host = self.host().filter(|host| !host.gone && !self.gone)?;
        Some((&self.pod, &host.pod))
    }

    pub fn name(&self) -> String {
        format!(
            "{}/{} ({})",
            self.pod.namespace(),
            self.pod.name(),
            self.pod.uid()
        )
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    pub lives: BTreeMap<String, Life>,
    /// The UIDs of what the syncer created.
    ours: BTreeSet<String>,
    /// The second in which the Lease was last written.
    pub lease_renewed: i64,
    /// The revisions of host and virtual up to which changes are entered.
    read: [usize; 2],
}

/// The virtual UID that a host pod says it stands for.
pub(super) fn source_uid(host: &Value) -> &str {
    host.meta("annotations")["vcluster.loft.sh/object-uid"].text()
}

/// The host UID that a virtual pod says it is mirrored from. One that ended with none has none.
pub(super) fn mirrored_from(tenant: &Value) -> Option<&str> {
    tenant.meta("annotations")[MIRRORED]
        .text()
        .strip_prefix(tenant.uid())?
        .strip_prefix('/')
        .filter(|uid| !uid.is_empty())
}

/// The host UID that a virtual pod has let go of.
pub(super) fn replacing(tenant: &Value) -> Option<&str> {
    tenant.meta("annotations")[REPLACING].as_str()
}

/// Whether the host has a taint on the pod's node that keeps a virtually scheduled pod off it.
pub(super) fn is_node_closed(world: &World, tenant: &Value) -> bool {
    let node = tenant.node().and_then(|node| world.node(Side::Host, node));
    world.setting.virtual_scheduler
        && node.is_some_and(|node| !node["spec"]["taints"].items().is_empty())
}

/// The reason that the syncer gives, in a virtual pod's status, for not sending it to the host.
pub(super) fn reason_for_waiting(tenant: &Value) -> Option<&str> {
    let condition = tenant.condition("PodScheduled");
    let reason = condition["reason"]
        .as_str()
        .filter(|_| condition["status"] == "False");
    reason.filter(|reason| !["Unschedulable", "SchedulingGated"].contains(reason))
}

/// Whether a write binds a virtual pod, or gives it more of a status than a reason for waiting.
pub(super) fn mirrors(before: &Value, after: &Value) -> bool {
    let waits = reason_for_waiting(after).is_some();
    let rest = |pod: &Value| {
        let mut status = pod["status"].clone();
        status["conditions"]
            .list()
            .retain(|condition| !(waits && condition["type"] == "PodScheduled"));
        status
    };
    after.node() != before.node() || rest(before) != rest(after)
}

impl Ledger {
    pub fn unread<'a>(&self, world: &'a World, side: Side) -> &'a [Change] {
        world.server(side).store.since(self.read[side as usize])
    }

    pub fn is_ours(&self, object: &Value) -> bool {
        self.ours.contains(object.uid())
    }

    /// The virtual pods that exist and are the syncer's business.
    pub fn present(&self) -> impl Iterator<Item = &Life> {
        self.lives
            .values()
            .filter(|life| !life.gone && !life.on_own_node)
    }

    pub fn enter(&mut self, side: Side, change: &Change, by_syncer: bool) {
        self.read[side as usize] += 1;
        let Change {
            resource,
            before,
            after,
            removed,
        } = change;
        if by_syncer && before.is_none() {
            self.ours.insert(after.uid().into());
        }
        match (resource, side) {
            (Resource::Pod, Side::Virtual) => {
                let life = self
                    .lives
                    .entry(after.uid().into())
                    .or_insert_with(|| Life {
                        pod: after.clone(),
                        gone: false,
                        hosts: Vec::new(),
                        mirrored: false,
                        on_own_node: after.node() == Some(OWN_NODE),
                        deleted_at: None,
                    });
                life.mirrored = life.mirrored || (by_syncer && mirrors(&life.pod, after));
                let is_marked = |pod: &Value| !pod.meta("annotations")[MIRRORED].is_null();
                life.mirrored |=
                    by_syncer && !is_marked(&life.pod) && mirrored_from(after).is_some();
                if by_syncer
                    && replacing(after) != replacing(&life.pod)
                    && replacing(after).is_some()
                {
                    life.mirrored = false;
                }
                life.deleted_at =
                    (life.deleted_at).or(after.grace().map(|_| super::revision(after)));
                (life.pod, life.gone) = (after.clone(), *removed);
            }
            (Resource::Pod, Side::Host) if self.is_ours(after) => self.enter_host_pod(change),
            _ => {}
        }
    }

    fn enter_host_pod(
        &mut self,
        Change {
            before,
            after,
            removed,
            ..
        }: &Change,
    ) {
        let Some(life) = self.lives.get_mut(source_uid(after)) else {
            return;
        };
        if before.is_none() {
            life.hosts.push(HostLife {
                pod: after.clone(),
                gone: false,
                ended_by_itself: None,
                deletion_asked: None,
                ended_after_force_delete: false,
            });
        }
        let Some(host) = life.hosts.last_mut() else {
            return;
        };
        let outcome = |pod: &Value| (pod.is_terminal(), super::exit_code(pod));
        host.ended_after_force_delete |=
            host.pod.grace() == Some(0) && outcome(&host.pod) != outcome(after);
        if let Some(grace) = after.grace() {
            host.deletion_asked
                .get_or_insert(seconds(after.meta("deletionTimestamp")) - grace);
        } else if super::exit_code(after).is_some() {
            host.ended_by_itself.get_or_insert(seconds(
                &super::app_status(after)["state"]["terminated"]["finishedAt"],
            ));
        }
        (host.pod, host.gone) = (after.clone(), *removed);
    }
}
