//! Guards a node for the first minute after the syncer adopts it from vcluster.
//!
//! After a migration, vcluster tries to delete its nodes until it sees them adopted. The webhook that
//! `migrate` adds refuses those deletions. One may still be in flight at the adoption, so the webhook also
//! refuses to delete a node that has [`marks::ADOPTED_AT`].

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::{api::*, object::marks, plan::Plan};

/// No request to an API server lasts longer than this.
const GUARDED_FOR: SignedDuration = SignedDuration::from_secs(60);

pub(super) fn mark(current: &Node, desired: &mut Node, now: Timestamp, plan: &mut Plan) {
    if current.label(marks::CONTROLLED_BY).is_none() {
        return desired.annotate(marks::ADOPTED_AT, format!("{now:.0}"));
    }
    let at = current.annotation(marks::ADOPTED_AT);
    let age = at.and_then(|at| Some(now.duration_since(at.parse().ok()?)));
    match age.filter(|age| age.abs() < GUARDED_FOR) {
        Some(age) => {
            let left = Duration::try_from(GUARDED_FOR - age).ok();
            plan.again_within(left);
        }
        None => desired.annotate(marks::ADOPTED_AT, None::<&str>),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::now;

    #[test]
    fn the_mark_comes_with_the_adoption_and_goes_a_minute_later() {
        let (just_now, lately) = (Some("2030-01-01T00:10:00Z"), Some("2030-01-01T00:09:20Z"));
        for (is_ours, before, after, seconds) in [
            (false, None, just_now, None),
            (true, None, None, None),
            (true, lately, lately, Some(20)),
            (true, Some("2030-01-01T00:09:00Z"), None, None),
            (true, Some("2031-01-01T00:00:00Z"), None, None),
            (true, Some("no time"), None, None),
        ] {
            let labels = is_ours.then(|| json!({marks::CONTROLLED_BY: marks::CONTROLLER}));
            let mut node = Node::from_json(json!({"metadata": {"labels": labels}}));
            node.annotate(marks::ADOPTED_AT, before);
            let (mut desired, mut plan) = (node.clone(), Plan::default());

            mark(&node, &mut desired, now(), &mut plan);

            assert_eq!(desired.annotation(marks::ADOPTED_AT), after, "{before:?}");
            assert_eq!(plan.again_after, seconds.map(Duration::from_secs));
        }
    }
}
