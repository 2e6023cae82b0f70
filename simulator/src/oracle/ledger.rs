//! What the oracle remembers: who made each object, each pod's past, and what the syncer knows.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    actors::MIRRORED,
    network::Tick,
    object::{Object, seconds},
    server::{Change, Reply, Request, Resource},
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
    /// The syncer has bound it, or written a status to it.
    pub mirrored: bool,
    /// It was created on a node that the tenant made.
    pub on_own_node: bool,
    /// A crash came after its host pod had ended and before its last word. Both limits apply.
    pub forgotten: bool,
}

pub(super) struct HostLife {
    pub pod: Arc<Value>,
    pub gone: bool,
    /// When the running syncer was first sent its terminal status.
    pub outcome_told: Option<Tick>,
    /// Likewise for its exit code, which may come earlier.
    pub exit_told: Option<Tick>,
    /// The running syncer was sent a state that says when its deletion was first asked for.
    pub deletion_told: bool,
    /// The second in which its containers exited, if nobody had asked for its deletion by then.
    pub ended_by_itself: Option<i64>,
    /// The second in which its deletion was first asked for.
    pub deletion_asked: Option<i64>,
}

impl HostLife {
    /// Whether no kubelet is waited for any more, though a finalizer may keep the object.
    pub fn is_over(&self) -> bool {
        self.gone || self.pod.grace() == Some(0)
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
    /// By UID and resource version: when the running syncer learnt that it had written this.
    acknowledged: BTreeMap<(String, String), Tick>,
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
                        forgotten: false,
                    });
                life.mirrored |= by_syncer
                    && (after["status"] != life.pod["status"] || after.node() != life.pod.node());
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
                outcome_told: None,
                exit_told: None,
                deletion_told: false,
                ended_by_itself: None,
                deletion_asked: None,
            });
        }
        let Some(host) = life.hosts.last_mut() else {
            return;
        };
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

    pub fn told(&mut self, object: &Value, tick: Tick) {
        if let Some(life) = self.lives.get_mut(source_uid(object))
            && let Some(host) = life
                .hosts
                .iter_mut()
                .find(|host| host.pod.uid() == object.uid())
        {
            let asked = object
                .grace()
                .map(|grace| seconds(object.meta("deletionTimestamp")) - grace);
            host.deletion_told |= asked.is_some() && asked == host.deletion_asked;
            host.exit_told = host.exit_told.or(super::exit_code(object).map(|_| tick));
            host.outcome_told = host.outcome_told.or(object.is_terminal().then_some(tick));
        }
    }

    pub fn acknowledged(&mut self, request: &Request, reply: &Reply, tick: Tick) {
        // A Binding's reply has no version. The syncer knows only that the one it bound is stale.
        let written = if reply.body.uid().is_empty() {
            &request.body
        } else {
            &*reply.body
        };
        let version = if reply.body.uid().is_empty() {
            "bound"
        } else {
            written.meta("resourceVersion").text()
        };
        self.acknowledged
            .insert((written.uid().into(), version.into()), tick);
    }

    /// Whether by `tick` the syncer knew that it had written this very state.
    pub fn knew_own_write(&self, object: &Value, tick: Tick) -> bool {
        self.knew(object.uid(), object.meta("resourceVersion").text(), tick)
    }

    /// Whether by `tick` the syncer knew that it had bound this pod.
    pub fn knew_own_binding(&self, pod: &Value, tick: Tick) -> bool {
        self.knew(pod.uid(), "bound", tick)
    }

    fn knew(&self, uid: &str, version: &str, tick: Tick) -> bool {
        self.acknowledged
            .get(&(uid.into(), version.into()))
            .is_some_and(|since| *since <= tick)
    }

    pub fn crashed(&mut self) {
        self.acknowledged.clear();
        for life in self.lives.values_mut() {
            life.forgotten |=
                !life.gone && !life.pod.is_terminal() && life.host().is_some_and(|host| host.gone);
            life.hosts.iter_mut().for_each(|host| {
                (host.outcome_told, host.exit_told, host.deletion_told) = (None, None, false)
            });
        }
    }
}
