//! Decides what to hand back to vcluster, what to remove, and what to keep for the pods that still use it.

use std::collections::{BTreeMap, BTreeSet};

use patch_rules::Side;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    restart::{self, Restart},
    state::State,
};
use crate::object::{
    ADOPTED_AT, Address, CONTROLLED_BY, HOST_CLAIM, Kind, MANAGED_BY, OBJECT_NAME, Object, SENT,
    STAND_IN, items,
};

/// With `--tls-listen`, this annotation gives metrics-server a path that only the syncer serves.
const METRICS_PATH: &str = "metrics.k8s.io/resource-metrics-path";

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
    let in_use = BTreeMap::from_iter(unfinished.clone().flat_map(restart::references));
    // A pod that waits for a node could never get its devices without the copy of its resource claim.
    let claims = unfinished.flat_map(|pod| items(&pod.spec["resourceClaims"]));
    let claimed = BTreeSet::from_iter(claims.filter_map(|it| it["resourceClaimName"].as_str()));
    let stale = host.copies.iter().filter(|it| is_stale(state, it));
    let (claimed, stale): (Vec<_>, Vec<_>) = stale
        .partition(|it| it.kind == Kind::ResourceClaim && claimed.contains(&*it.metadata.name));
    let (used, unused): (Vec<_>, Vec<_>) =
        (host.mounts.iter()).partition(|it| in_use.contains_key(&(it.kind, &it.metadata.name)));

    let mut changes = Vec::from_iter(tenant.nodes.iter().map(|node| hand_back(state, node)));
    changes.extend(tenant.claims.iter().map(release));
    changes.extend(removals(Side::Virtual, &tenant.classes));
    // With no syncer behind it, the webhook refuses every new Service.
    changes.extend(removals(Side::Virtual, &tenant.webhook));
    changes.extend(removals(Side::Virtual, &tenant.pod_names));
    changes.extend(removals(Side::Host, stand_ins));
    changes.extend(removals(Side::Host, stale));
    changes.extend(removals(Side::Host, &host.authority));
    changes.extend(removals(Side::Host, unused.into_iter().chain(&host.lease)));

    let mut kept = Vec::from_iter(used.iter().chain(&claimed).map(|it| it.address(Side::Host)));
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
    let mut patch = json!({"metadata": {
        "uid": node.metadata.uid,
        "labels": {CONTROLLED_BY: null, MANAGED_BY: state.name},
        "annotations": {ADOPTED_AT: null},
    }});
    let own_path = format!("/nodes/{}/metrics/resource", node.metadata.name);
    if node.annotation(METRICS_PATH) == Some(&own_path) {
        patch["metadata"]["annotations"][METRICS_PATH] = Value::Null;
    }
    Change {
        action: Action::HandBack { patch },
        object: node.address(Side::Virtual),
    }
}

/// Nobody would remove the syncer's finalizer any more, so a deleted claim would stay for ever.
fn release(claim: &Object) -> Change {
    let others = claim
        .metadata
        .finalizers
        .iter()
        .filter(|it| *it != HOST_CLAIM);
    let patch = json!({"metadata": {
        "resourceVersion": claim.metadata.resource_version,
        "finalizers": Vec::from_iter(others),
    }});
    Change {
        action: Action::HandBack { patch },
        object: claim.address(Side::Virtual),
    }
}

/// A stand-in never starts, but takes room and quota for as long as its pod exists. vcluster passes a tenant's
/// labels on to the host, so a pod that stands for a virtual pod is never taken for one.
fn is_stand_in(state: &State, pod: &Object) -> bool {
    pod.label(MANAGED_BY) == Some(&state.name)
        && pod.label(STAND_IN).is_some()
        && pod.annotation(OBJECT_NAME).is_none()
}

/// A copy that nobody updates could block the host's drains or the tenant's traffic for ever. But if vcluster
/// syncs its kind, it has taken the copy over, and would answer a deletion by deleting the tenant's original.
fn is_stale(state: &State, copy: &Object) -> bool {
    let Some(config) = &state.config else {
        return false;
    };
    let is_vclusters = match copy.kind {
        Kind::PodDisruptionBudget => config.is_set("sync.toHost.podDisruptionBudgets.enabled"),
        Kind::NetworkPolicy => config.is_set("sync.toHost.networkPolicies.enabled"),
        Kind::ResourceClaim => config.is_set("sync.toHost.resourceClaims.enabled"),
        Kind::EndpointSlice => config.is_set("sync.toHost.endpointSlices.enabled"),
        _ => !config.is_off("sync.toHost.services.enabled"),
    };
    // Earlier releases gave a budget's copy no record.
    let is_ours = copy.annotation(SENT).is_some() || copy.kind == Kind::PodDisruptionBudget;
    !is_vclusters && is_ours && copy.annotation(OBJECT_NAME).is_some()
}

fn removals<'a>(side: Side, objects: impl IntoIterator<Item = &'a Object>) -> Vec<Change> {
    let remove = |object: &Object| Change {
        action: Action::Remove,
        object: object.address(side),
    };
    objects.into_iter().map(remove).collect()
}
