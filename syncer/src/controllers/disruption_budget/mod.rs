//! Copies the tenant's PodDisruptionBudgets to the host, so that a drain there keeps to them.
//!
//! The host cannot work out `maxUnavailable` or a percentage, since it knows no Deployment behind the
//! tenant's pods. The virtual cluster's disruption controller does that, and the copy gets its result as
//! a plain `minAvailable`. That number does not fall while a pod is being replaced.

use patch_rules::Kind;

use crate::{
    SyncedKind,
    api::{view::views, *},
    cluster::Setup,
    copied::{CopiedKind, Translation},
    object::{Names, marks},
};

views! {
    Budget { metadata: ObjectMeta, spec: BudgetSpec, status: BudgetStatus }
    BudgetSpec { min_available: Any, max_unavailable: Any, selector: LabelSelector }
    BudgetStatus {
        observed_generation: Int, current_healthy: Int, desired_healthy: Int, expected_pods: Int,
        conditions: List<BudgetCondition>,
    }
    BudgetCondition { r#type: Text, reason: Text }
}

const BUDGETS: CopiedKind<Budget> = CopiedKind {
    name: "disruption-budget",
    resource: Resource(&ApiResource::namespaced(
        "policy/v1",
        "PodDisruptionBudget",
        "poddisruptionbudgets",
    )),
    rules: Kind::PodDisruptionBudget,
    // A server refuses a budget that has this beside `minAvailable`.
    exclusive_fields: &[BudgetSpec::MAX_UNAVAILABLE.name()],
    translate,
};

/// No budget has this many pods, so this value of `minAvailable` allows no eviction.
const ALL_PODS: i64 = i32::MAX as i64;

pub(super) fn register(setup: &mut Setup) {
    if setup
        .planner
        .options
        .sync
        .contains(&SyncedKind::DisruptionBudgets)
    {
        BUDGETS.register(setup);
    }
}

fn translate(with: Translation, source: &Budget, copy: &mut Budget) -> Result<(), String> {
    let mut spec = source.spec().clone();
    spec.take(BudgetSpec::MAX_UNAVAILABLE);
    spec.set_min_available(Any::from_json(min_available(source).into()));
    spec.set_selector(host_selector(&with.planner.names, source));
    copy.set_spec(spec);
    Ok(())
}

/// Works out how many of the budget's pods must stay healthy. Where the virtual cluster would refuse
/// every eviction, because it does not know that number, so must the host.
fn min_available(budget: &Budget) -> i64 {
    if let Some(count) = budget.spec().min_available().json().as_i64() {
        return count;
    }
    let status = budget.status();
    let allowed = status
        .conditions()
        .find(BudgetCondition::TYPE, "DisruptionAllowed");
    let is_current = status.observed_generation() >= budget.metadata().generation()
        && allowed.is_none_or(|condition| condition.reason() != "SyncFailed");
    // The disruption controller reports `expectedPods: 0` when the budget's pods have no controller.
    let has_only_bare_pods =
        status.expected_pods() <= Some(0) && status.current_healthy() > Some(0);
    let desired = status
        .desired_healthy()
        .filter(|_| is_current && !has_only_bare_pods);
    desired.unwrap_or(ALL_PODS)
}

/// All of the tenant's pods share one host namespace, so the selector must also name their marks.
/// A budget with no selector selects no pod, on the host too.
fn host_selector(names: &Names, budget: &Budget) -> Option<LabelSelector> {
    let selector = Some(budget.spec().selector()).filter(|it| !it.is_absent())?;
    let mut all = requirements(selector);
    for requirement in &mut all {
        requirement.set_key(names.host_label(requirement.key()).to_owned());
    }
    all.push(one_of(marks::NAMESPACE, [budget.metadata().namespace()]));
    all.push(one_of(marks::MANAGED_BY, [names.cluster.as_str()]));
    Some(build!(LabelSelector {
        match_expressions: all
    }))
}

#[cfg(test)]
mod tests;
