//! Checks the work that both vcluster and the syncer can do, and that only one of them may.

use pod_syncer::SyncedKind;

use super::Settings;
use crate::report::Finding;

pub fn disruption_budgets(settings: &Settings, path: &str) -> Vec<Finding> {
    let detail = "vcluster and the syncer would each copy every budget, and the host refuses to evict a pod that two budgets select";
    let flag = "--sync disruption-budgets, which is sync.disruptionBudgets";
    let both = syncs(settings, SyncedKind::DisruptionBudgets) && settings.config.is_set(path);
    conflict(both, path, detail, flag)
}

pub fn network_policies(settings: &Settings, path: &str) -> Vec<Finding> {
    let detail =
        "vcluster and the syncer would each rewrite the other's copy of every NetworkPolicy";
    let flag = "--sync network-policies, which is sync.networkPolicies";
    let both = syncs(settings, SyncedKind::NetworkPolicies) && settings.config.is_set(path);
    conflict(both, path, detail, flag)
}

/// vcluster syncs Services unless its config says otherwise.
pub fn services(settings: &Settings, path: &str) -> Vec<Finding> {
    let detail = "vcluster and the syncer would each rewrite the other's copy of every Service, and vcluster deletes a Service whose copy has gone";
    let flag = "--sync services, which is sync.services";
    let both = syncs(settings, SyncedKind::Services) && !settings.config.is_off(path);
    conflict(both, path, detail, flag)
}

/// vcluster syncs claims unless its config says otherwise.
pub fn claims(settings: &Settings, path: &str) -> Vec<Finding> {
    let detail = "vcluster and the syncer would both sync every claim, and vcluster deletes a claim whose volume it did not name";
    let flag = "--sync claims, which is sync.claims";
    let both = syncs(settings, SyncedKind::Claims) && !settings.config.is_off(path);
    conflict(both, path, detail, flag)
}

pub fn endpoints(settings: &Settings, path: &str) -> Vec<Finding> {
    let detail =
        "vcluster would copy the endpoints that the syncer copies, and those that it refuses too";
    let flag = "--sync services, which is sync.services";
    let both = syncs(settings, SyncedKind::Services) && settings.config.is_set(path);
    conflict(both, path, detail, flag)
}

pub fn kubelet_api(settings: &Settings, path: &str) -> Vec<Finding> {
    let detail = "vcluster's kubelet proxy and the syncer would both serve the kubelet's API, and nodes lead only to the syncer's";
    let flag = "--tls-listen, which is kubeletApi.enabled";
    conflict(settings.config.is_set(path), path, detail, flag)
}

fn syncs(settings: &Settings, kind: SyncedKind) -> bool {
    settings.options().sync.contains(&kind)
}

/// The finding has no change for `migrate` to apply, because only the operator can choose between the two.
fn conflict(both_do_it: bool, path: &str, detail: &str, flag: &str) -> Vec<Finding> {
    let fix = format!("Switch it off in vcluster's values, or leave out {flag}.");
    Vec::from_iter(both_do_it.then(|| Finding::fail(path, detail, fix)))
}
