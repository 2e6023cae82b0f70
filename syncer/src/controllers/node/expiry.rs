//! The end of a tenant's Node or CSINode that an `expire` rule matches.

use std::time::Duration;

use patch_rules::Kind;
use serde_json::Value;

use super::Snapshot;
use crate::{
    Action, Purpose,
    object::{address::Address, json::Json},
    plan::Plan,
};

pub(super) fn plan(
    snapshot: &Snapshot,
    kind: Kind,
    address: Address,
    object: &Value,
    plan: &mut Plan,
) {
    let rule = snapshot
        .planner
        .rules
        .expiry(kind, object)
        .filter(|_| !object.is_terminating());
    let Some((rule, created)) = rule.zip(object["metadata"]["creationTimestamp"].time()) else {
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
        plan.actions
            .push(Action::delete(Purpose::Expire, address, object, None));
    }
}
