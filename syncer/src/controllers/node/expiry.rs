//! Deletes a tenant's Node or CSINode that an `expire` rule matches, once it is old enough.

use std::time::Duration;

use patch_rules::Kind;

use super::Snapshot;
use crate::{Action, Purpose, api::*, plan::Plan};

pub(super) fn plan(
    snapshot: &Snapshot,
    kind: Kind,
    address: Address,
    object: &AnyObject,
    plan: &mut Plan,
) {
    let rule = snapshot
        .planner
        .rules
        .expiry(kind, object.json())
        .filter(|_| !object.is_terminating());
    let Some((rule, created)) = rule.zip(object.metadata().creation_timestamp()) else {
        return;
    };
    // `creationTimestamp` is cut to the second, so the object may be up to a second younger.
    let grace = rule
        .after()
        .unwrap_or(snapshot.planner.options.test_node_grace)
        .saturating_add(Duration::from_secs(1));
    let age = Duration::try_from(snapshot.now.duration_since(created)).unwrap_or_default();
    if age < grace {
        plan.again_after = Some(grace - age);
    } else {
        plan.rules.push(rule.name().into());
        plan.push(Action::delete(address, object.json()).with_purpose(Purpose::Expire));
    }
}
