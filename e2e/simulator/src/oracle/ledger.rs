//! The ledger is the oracle's memory of who created each object, and of each pod's past.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    actors::{MIRRORED, REPLACING, uses_devices},
    object::{Object, seconds},
    schedule::OWN_NODE,
    server::{Change, Resource},
    taints,
    world::{Side, World},
};

/// A life is all that the oracle knows about the virtual pod with one UID.
pub(super) struct Life {
    /// This is the pod's current state, or its last one if it is gone.
    pub pod: Arc<Value>,
    pub gone: bool,
    /// These are all the host pods that were created for it, oldest first.
    pub hosts: Vec<HostLife>,
    /// This is true once the syncer has bound the pod or written a status to it, until it starts to
    /// replace that host pod.
    pub mirrored: bool,
    /// The pod was first mirrored at this revision.
    pub mirrored_at: Option<usize>,
    pub bound_by_syncer: bool,
    /// This is true if the pod was created on a node that the tenant made.
    pub on_own_node: bool,
    /// The pod's deletion was requested at this revision.
    pub deleted_at: Option<usize>,
}

pub(super) struct HostLife {
    pub pod: Arc<Value>,
    pub gone: bool,
    /// The pod's containers exited in this second, before anybody had requested its deletion.
    pub ended_by_itself: Option<i64>,
    /// The pod's deletion was first requested in this second.
    pub deletion_asked: Option<i64>,
    /// This is true if the pod was force-deleted while it ran, a finalizer kept it, and its kubelet
    /// then reported its end. No syncer can wait for that, since the kubelet of such a pod may be
    /// dead.
    pub ended_after_force_delete: bool,
}

impl HostLife {
    /// Returns whether the pod is gone or force-deleted, so that nobody waits for its kubelet. A
    /// finalizer may still keep the object.
    pub fn is_over(&self) -> bool {
        self.gone || self.pod.grace() == Some(0)
    }

    /// Returns whether the host has compacted away even its last state.
    pub fn is_compacted(&self, world: &World) -> bool {
        self.gone && world.host.store.compacted >= super::revision(&self.pod)
    }
}

impl Life {
    /// Returns the latest host pod, even if it is gone.
    pub fn host(&self) -> Option<&HostLife> {
        self.hosts.last()
    }

    /// Returns the virtual pod and its host pod, if both exist.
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
    /// These are the UIDs of the objects that the syncer created.
    ours: BTreeSet<String>,
    /// The syncer put each of these `NoExecute` taints on a virtual node at this revision, and it
    /// is still there. A key is the node's name and the taint's key.
    pub mirrored_taints: BTreeMap<(String, String), usize>,
    /// The Lease was last written in this second.
    pub lease_renewed: i64,
    /// The ledger has recorded the changes up to these revisions of the host and of the virtual
    /// server.
    read: [usize; 2],
}

/// Returns the UID of the virtual pod that a host pod's annotation names.
pub(super) fn source_uid(host: &Value) -> &str {
    host.meta("annotations")["vcluster.loft.sh/object-uid"].text()
}

/// Returns the UID of the host pod that a virtual pod's mark names. A pod that ended without a host
/// pod names none.
pub(super) fn mirrored_from(tenant: &Value) -> Option<&str> {
    tenant.meta("annotations")[MIRRORED]
        .text()
        .strip_prefix(tenant.uid())?
        .strip_prefix('/')
        .filter(|uid| !uid.is_empty())
}

/// Returns the UID of the host pod that the syncer is replacing, from the virtual pod's mark.
pub(super) fn replacing(tenant: &Value) -> Option<&str> {
    tenant.meta("annotations")[REPLACING].as_str()
}

/// Returns whether the host has a taint or a cordon on the pod's node that keeps a virtually
/// scheduled pod off it.
pub(super) fn is_node_closed(world: &World, tenant: &Value) -> bool {
    let node = tenant.node().and_then(|node| world.node(Side::Host, node));
    world.setting.virtual_scheduler
        && !uses_devices(tenant)
        && node.is_some_and(|node| {
            !node["spec"]["taints"].items().is_empty() || node["spec"]["unschedulable"] == true
        })
}

/// Returns the reason that the syncer gives, in a virtual pod's status, for not sending it to the
/// host.
pub(super) fn reason_for_waiting(tenant: &Value) -> Option<&str> {
    let condition = tenant.condition("PodScheduled");
    let reason = condition["reason"]
        .as_str()
        .filter(|_| condition["status"] == "False");
    reason.filter(|reason| !["Unschedulable", "SchedulingGated"].contains(reason))
}

/// Returns whether a write binds a virtual pod, or gives it more of a status than a reason for
/// waiting.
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

    /// Returns the virtual pods that exist and that the syncer is responsible for.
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
                        mirrored_at: None,
                        bound_by_syncer: false,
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
                life.mirrored_at =
                    (life.mirrored_at).or(life.mirrored.then(|| super::revision(after)));
                life.bound_by_syncer |= by_syncer && after.node() != life.pod.node();
                life.deleted_at =
                    (life.deleted_at).or(after.grace().map(|_| super::revision(after)));
                (life.pod, life.gone) = (after.clone(), *removed);
            }
            (Resource::Pod, Side::Host) if self.is_ours(after) => self.enter_host_pod(change),
            (Resource::Node, Side::Virtual) => self.enter_virtual_node(change, by_syncer),
            _ => {}
        }
    }

    fn enter_virtual_node(&mut self, change: &Change, by_syncer: bool) {
        let has = |node: &Value, key: &str| taints::no_execute(node).any(|it| it["key"] == key);
        let node = &*change.after;
        self.mirrored_taints
            .retain(|(name, key), _| name != node.name() || !change.removed && has(node, key));
        for key in taints::no_execute(node).map(|taint| taint["key"].text()) {
            if by_syncer && !change.before.as_ref().is_some_and(|it| has(it, key)) {
                let taint = (node.name().into(), key.into());
                self.mirrored_taints.insert(taint, super::revision(node));
            }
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
