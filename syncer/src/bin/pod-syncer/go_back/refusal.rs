//! Decides whether it is safe to change anything yet.

use super::state::State;
use crate::{
    object::Object,
    vcluster::{NODE_LABELS, SWITCHED_POD},
};

const ROLL_BACK: &str = "roll vcluster back to its values from before the switch";
const MANIFESTS: &str = "experimental.deploy.vcluster.manifests";
const KEEP_NODES: &str = "pod-syncer-keep-nodes";

/// Returns the reason to change nothing, if there is one.
pub fn check(state: &State, accepts_new_cluster: bool) -> Result<(), String> {
    vcluster_has_taken_over(state)?;
    syncer_has_stopped(state)?;
    clusters_are_paired(state, accepts_new_cluster)
}

fn vcluster_has_taken_over(state: &State) -> Result<(), String> {
    let (name, namespace) = (&state.name, &state.host_namespace);
    let Some(config) = &state.config else {
        return Err(format!(
            "the host namespace {namespace} has no vcluster named {name}, so nothing would sync its pods"
        ));
    };
    if !config.syncs_pods() {
        return Err(format!(
            "vcluster's own pod syncer is still off: {ROLL_BACK}"
        ));
    }
    if config.is_switched() {
        return Err(format!(
            "{NODE_LABELS} still matches no node, so vcluster would delete the nodes: {ROLL_BACK}"
        ));
    }
    if (config.text(MANIFESTS)).is_some_and(|manifests| manifests.contains(KEEP_NODES)) {
        return Err(format!(
            "{MANIFESTS} still has the webhook {KEEP_NODES}, so vcluster could never delete a node: {ROLL_BACK}"
        ));
    }
    // The config changes before vcluster's pods are replaced, and each keeps the config that it started with.
    let is_switched = |pod: &&Object| {
        pod.label("release") == Some(name) && pod.annotation(SWITCHED_POD).is_some()
    };
    match pods_of_releases(state).find(is_switched) {
        Some(pod) => Err(format!(
            "vcluster's pod {} is from before the rollback, and syncs no pods: wait until it has been replaced",
            pod.metadata.name
        )),
        None => Ok(()),
    }
}

fn syncer_has_stopped(state: &State) -> Result<(), String> {
    let runs_syncer = |pod: &&Object| {
        pod.syncer_flags(&state.name, &state.host_namespace)
            .is_some()
    };
    if let Some(pod) = pods_of_releases(state).find(runs_syncer) {
        return Err(format!(
            "the syncer still runs in the pod {}: uninstall it, and wait until that pod has gone",
            pod.metadata.name
        ));
    }
    // A syncer that runs anywhere else shows only in its Lease.
    let expiry = state.host.lease.as_ref().and_then(Object::held_until);
    match expiry.filter(|expiry| *expiry > state.now) {
        Some(expiry) => Err(format!(
            "a syncer holds its Lease until {expiry:.0}, so it may still be writing: stop it, and try again after that"
        )),
        None => Ok(()),
    }
}

/// Returns the unfinished pods that Helm installed. No tenant's pod can have the label `release` on the host.
fn pods_of_releases(state: &State) -> impl Iterator<Item = &Object> {
    (state.host.pods.iter()).filter(|pod| pod.label("release").is_some() && !pod.is_finished())
}

/// The label on a node does not name its virtual cluster. So only the pairing records keep a wrong kubeconfig
/// from handing back the nodes of another tenant.
fn clusters_are_paired(state: &State, accepts_new_cluster: bool) -> Result<(), String> {
    const FIX: &str = "check both kubeconfigs, --name and --host-namespace";
    let (host, tenant) = (&state.host, &state.tenant);
    let mut is_recorded = false;
    for record in host.record.iter().chain(&tenant.record) {
        let has = |key: &str, value: &String| record.data.get(key) == Some(value);
        if !has("name", &state.name) || !has("hostUID", &host.uid) {
            return Err(format!(
                "the pairing record {} names another host namespace or name: {FIX}",
                record.metadata.name
            ));
        }
        if has("virtualUID", &tenant.uid) {
            is_recorded = true;
        } else if !accepts_new_cluster {
            return Err(format!(
                "this is not the virtual cluster that the host namespace was paired with: {FIX}, \
                 or pass --accept-new-cluster if vcluster has no persistent store"
            ));
        }
    }
    let has_objects = [
        &tenant.nodes,
        &tenant.pod_names,
        &tenant.claims,
        &tenant.classes,
    ]
    .iter()
    .any(|it| !it.is_empty())
        || tenant.webhook.is_some();
    if has_objects && !is_recorded {
        return Err(format!(
            "the virtual cluster has a syncer's objects, but no record pairs it with this host namespace: {FIX}"
        ));
    }
    Ok(())
}
