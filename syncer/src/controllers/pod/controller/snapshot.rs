//! Parses as much of two pods as their lifecycle reads, and runs its plan.

use std::sync::Arc;

use serde_json::Value;
use tokio::time::Instant;

use super::{cluster_state::Stored, history::History};
use crate::{
    api::{Key, Object as _, Pod, PodSpec, View, controller_of, node_name},
    cluster::{
        Indexes,
        pods::{StoredPod, host_pod},
    },
    controllers::pod::{Snapshot, lifecycle, reads},
    object::{Object, marks},
    plan::Plan,
    runtime::{Context, refused_fields::RefusedField},
};

/// Holds a virtual pod, and whichever host pod has its host name.
#[derive(Clone, Copy)]
pub(super) struct Pods<'a> {
    pub virtual_pod: Option<&'a Arc<Object>>,
    pub host: Option<&'a Arc<Object>>,
    /// Says whether both pods come from live reads, and not from the stores.
    pub are_live: bool,
    /// Says whether the tenant made the virtual pod's node. It is `None` until that node has been read.
    pub is_on_tenants_node: Option<bool>,
}

pub(super) struct Planning<'a> {
    pub indexes: &'a Indexes,
    pub history: &'a History,
    pub context: &'a Context<'a>,
    pub key: &'a Key,
    pub refused: &'a [RefusedField],
    /// This is false for a plan that is only shown, since no search of the host's history would follow.
    pub may_search: bool,
}

impl Planning<'_> {
    /// Plans the pod's lifecycle, then lets `complete` add to the plan.
    pub fn lifecycle(&self, pods: Pods, complete: impl FnOnce(&Snapshot, &mut Plan)) -> Plan {
        let Self {
            indexes,
            history,
            context,
            key,
            refused,
            may_search,
        } = *self;
        let virtual_pod = pods.virtual_pod.map(|pod| {
            let mut value = pod.without_spec();
            let is_whole = reads::whole_virtual_spec(context.planner, &value);
            pod.definition
                .add_spec(&mut value, (!is_whole).then_some(&reads::VIRTUAL_SPEC));
            value
        });
        let is_host_whole = reads::whole_host_spec(context.planner, virtual_pod.as_ref());
        let parse_host = |host: &Arc<Object>| match is_host_whole {
            true => host.value(),
            false => host.without_spec(),
        };
        let is_unbound = (virtual_pod.as_ref()).is_some_and(|it| node_name(Pod::of(it)).is_none());
        let host = pods.host.map(|host| {
            let mut value = parse_host(host);
            // A Binding waits for the node to hide the taints that only the host pod tolerates.
            if is_unbound && host.node_name().is_some() {
                (host.definition).add_spec(&mut value, Some(&[PodSpec::TOLERATIONS.name()]));
            }
            value
        });
        let is_absent = |uid: &str| pods.are_live && pods.host.is_none_or(|host| *host.uid != *uid);
        // Another pod may have the host name by now.
        let stored_host = host_pod(key, context).filter(|host| host.source.as_ref() == Some(key));
        let last_state = history.last_state(key, stored_host, is_absent);
        let deleted_host = last_state.map(|host| {
            let mut value = parse_host(host);
            // This state was kept without its status, so the mirrored status stands in for it.
            if host.lacks_status {
                let shown = virtual_pod.as_ref().map_or(Pod::absent(), Pod::of);
                Pod::of_mut(&mut value).set_status(shown.status());
            }
            value
        });
        // A live read gives only the latest state, so earlier facts come from the states that we kept.
        let virtual_uid = pods.virtual_pod.map(|pod| &*pod.uid);
        let is_own = |host: &Value| Pod::of(host).annotation(marks::OBJECT_UID) == virtual_uid;
        let own_host = pods.host.filter(|_| host.as_ref().is_some_and(is_own));
        let uid = own_host.or(last_state).map(|host| &host.uid);
        let followed = [stored_host, history.deleted(key)].into_iter().flatten();
        let followed = followed.filter(|host| Some(&host.uid) == uid);
        let late_writes_for = context
            .term
            .late_writes_until
            .map(|until| until - Instant::now());
        let paused_for = (virtual_pod.as_ref().map(Pod::of).filter(|_| host.is_none()))
            .and_then(|pod| (history.rejections).pause(node_name(pod)?, controller_of(pod)?));
        let saw_deletion = last_state.is_some_and(|host| history.saw_removal(key, host));
        let cluster = Stored { indexes, context };
        let snapshot = Snapshot {
            deleted_host: deleted_host.as_ref(),
            saw_deletion,
            may_have_been_sent: history.searches.is_unseen(key)
                || stored_host.is_some()
                || last_state.is_some() && !saw_deletion,
            is_history_searched: (pods.virtual_pod)
                .is_none_or(|pod| !may_search || history.searches.is_done(pod, context)),
            ended_before_deletion: followed.clone().any(|host| host.ended_before_deletion),
            deletion_requested_at: (followed.filter_map(|host| host.deletion_requested_at).min())
                .map(|second| second.get().into()),
            confirmed: pods.are_live,
            is_on_tenants_node: pods.is_on_tenants_node,
            writing_since: context.term.began_at,
            late_writes_for: late_writes_for.filter(|left| !left.is_zero()),
            paused_for,
            refused,
            ..Snapshot::new(
                context.planner,
                &cluster,
                key,
                virtual_pod.as_ref(),
                host.as_ref(),
                context.now(),
            )
        };
        let mut plan = Plan::default();
        lifecycle::plan(&snapshot, &mut plan);
        complete(&snapshot, &mut plan);
        plan
    }
}
