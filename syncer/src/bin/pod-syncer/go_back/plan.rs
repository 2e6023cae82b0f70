//! Decides what to hand back to vcluster, what to remove, and what to keep for the pods that still use it.

use std::collections::BTreeMap;

use patch_rules::Side;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    object::{ADOPTED_AT, Address, CONTROLLED_BY, MANAGED_BY, OBJECT_NAME, Object, STAND_IN},
    restart::{self, Restart},
    state::State,
};

pub struct Plan {
    pub changes: Vec<Change>,
    /// These remove the pairing records. Each run checks those, so they go only when nothing else is left.
    pub records: Vec<Change>,
    pub restarts: Vec<Restart>,
    pub kept: Vec<Address>,
}

#[derive(Debug, Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub action: Action,
    #[serde(flatten)]
    pub object: Address,
}

#[derive(Debug, Serialize)]
#[serde(tag = "action", rename_all = "camelCase")]
pub enum Action {
    HandBack {
        #[serde(skip)]
        patch: Value,
    },
    Remove,
}

pub fn plan(state: &State) -> Plan {
    let (host, tenant) = (&state.host, &state.tenant);
    let restarts = restart::restarts(state);
    let (stand_ins, pods): (Vec<_>, Vec<_>) =
        (host.pods.iter()).partition(|pod| is_stand_in(state, pod));
    // A pod of anyone else on the host may mount one of the objects too.
    let unfinished = pods.into_iter().filter(|pod| !pod.is_finished());
    let in_use = BTreeMap::from_iter(unfinished.flat_map(restart::references));
    let (used, unused): (Vec<_>, Vec<_>) =
        (host.mounts.iter()).partition(|it| in_use.contains_key(&(it.kind, &it.metadata.name)));

    let mut changes = Vec::from_iter(tenant.nodes.iter().map(|node| hand_back(state, node)));
    changes.extend(removals(Side::Virtual, &tenant.pod_names));
    changes.extend(removals(Side::Host, stand_ins));
    changes.extend(removals(Side::Host, stale_budgets(state)));
    changes.extend(removals(Side::Host, unused.into_iter().chain(&host.lease)));

    let mut kept = Vec::from_iter(used.iter().map(|it| it.address(Side::Host)));
    let mut records = removals(Side::Virtual, &tenant.record);
    records.extend(removals(Side::Host, &host.record));
    if !restarts.is_empty() || !kept.is_empty() {
        kept.extend(records.drain(..).map(|change| change.object));
    }
    Plan {
        changes,
        records,
        restarts,
        kept,
    }
}

/// vcluster ignores a node that has the syncer's label, and deletes one whose host node has gone only if it has
/// vcluster's own label. `pod-syncer/sent` stays, because a later switch recognises a mirrored node by it.
fn hand_back(state: &State, node: &Object) -> Change {
    let patch = json!({"metadata": {
        "uid": node.metadata.uid,
        "labels": {CONTROLLED_BY: null, MANAGED_BY: state.name},
        "annotations": {ADOPTED_AT: null},
    }});
    Change {
        action: Action::HandBack { patch },
        object: node.address(Side::Virtual),
    }
}

/// A stand-in never starts, but takes room and quota for as long as its pod exists. vcluster passes a tenant's
/// labels on to the host, so a pod that stands for a virtual pod is never taken for one.
fn is_stand_in(state: &State, pod: &Object) -> bool {
    pod.label(MANAGED_BY) == Some(&state.name)
        && pod.label(STAND_IN).is_some()
        && pod.annotation(OBJECT_NAME).is_none()
}

/// A copy of a budget that nobody updates could block the host's drains for ever. But if vcluster syncs budgets,
/// it has taken the copies over, and would answer a deletion by deleting the tenant's original.
fn stale_budgets(state: &State) -> impl Iterator<Item = &Object> {
    let setting = "sync.toHost.podDisruptionBudgets.enabled";
    let are_stale = state.config.as_ref().is_some_and(|it| !it.is_set(setting));
    (state.host.budgets.iter()).filter(move |it| are_stale && it.annotation(OBJECT_NAME).is_some())
}

fn removals<'a>(side: Side, objects: impl IntoIterator<Item = &'a Object>) -> Vec<Change> {
    let remove = |object: &Object| Change {
        action: Action::Remove,
        object: object.address(side),
    };
    objects.into_iter().map(remove).collect()
}
