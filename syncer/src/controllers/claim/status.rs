//! Plans a claim's status. The virtual cluster's own controller writes the phase and the access modes.

use jiff::Timestamp;

use crate::{Action, api::*, cluster::claims::NOT_ON_HOST, plan::Plan};

/// These fields and the conditions say how an expansion goes.
const OF_EXPANSION: [Field<ClaimStatus, Map<Any>>; 3] = [
    ClaimStatus::CAPACITY,
    ClaimStatus::ALLOCATED_RESOURCES,
    ClaimStatus::ALLOCATED_RESOURCE_STATUSES,
];

pub(super) fn plan(
    source: &Claim,
    copy: Option<&Claim>,
    refusal: Option<String>,
    now: Timestamp,
    plan: &mut Plan,
) {
    let mut desired = source.clone();
    let status = desired.status_mut();
    let is_bound = |claim: &Claim| claim.status().phase() == "Bound";
    if let Some(copy) = copy.filter(|it| is_bound(it) && is_bound(source) && refusal.is_none()) {
        for field in OF_EXPANSION {
            status.copy(field, copy.status());
        }
        status.copy(ClaimStatus::CONDITIONS, copy.status());
    }
    let shown = status.conditions().find(ClaimCondition::TYPE, NOT_ON_HOST);
    if shown.map(ClaimCondition::message) != refusal.as_deref() {
        let mut conditions = status.take(ClaimStatus::CONDITIONS);
        conditions.retain(|it| it.r#type() != NOT_ON_HOST);
        if let Some(why) = refusal {
            conditions.push(build!(ClaimCondition {
                r#type: NOT_ON_HOST,
                status: "True",
                message: why,
                last_transition_time: now,
            }));
        }
        status.set_conditions(conditions);
    }
    let address = Address::in_virtual(Resource::CLAIM, source.key());
    (plan.actions).extend(Action::update_status(
        address,
        source.json(),
        desired.json(),
    ));
}
