//! Checks the kinds that both vcluster and `--sync` can sync.

use pod_syncer::SyncedKind;

use super::Settings;
use crate::report::Finding;

/// The finding has no change for `migrate` to apply, because only the operator can choose between the two.
pub fn disruption_budgets(settings: &Settings, path: &str) -> Vec<Finding> {
    let syncer_has_it = settings
        .options()
        .sync
        .contains(&SyncedKind::DisruptionBudgets);
    let detail = "vcluster and the syncer would each copy every budget, and the host refuses to evict a pod that two budgets select";
    let fix = "Switch it off in vcluster's values, or leave out --sync disruption-budgets, which is sync.disruptionBudgets.";
    Vec::from_iter(
        (syncer_has_it && settings.config.is_set(path)).then(|| Finding::fail(path, detail, fix)),
    )
}
