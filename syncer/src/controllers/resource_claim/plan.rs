//! Plans the writes that one claim and its copy need.

use super::{CLAIMS, status};
use crate::{
    api::*,
    cluster::resource_claims::{Consumer, ResourceClaim, check},
    copied::Snapshot,
    object::marks,
    plan::{Notice, Plan},
};

/// Finds the virtual pod behind a host pod for which a copy is reserved.
pub(super) trait Pods {
    fn user(&self, on_host: &Consumer) -> User;
}

pub(super) enum User {
    /// This is the key and the UID of a virtual pod that has a node, and has not ended.
    Bound(Key, Box<str>),
    /// There may be such a pod once the object at this address changes.
    Pending(Address),
    Nobody,
}

pub(super) fn plan(snapshot: &Snapshot, pods: &impl Pods) -> Plan {
    let mut plan = Plan::default();
    let source = snapshot.source.map(ResourceClaim::of);
    let copy = snapshot.copy().map(ResourceClaim::of);
    // A claim's spec cannot change, so a claim that was made again cannot take over the earlier one's copy.
    let own_copy =
        copy.filter(|copy| copy.annotation(marks::OBJECT_UID) == source.map(|it| it.uid()));
    let is_superseded = copy.is_some() && own_copy.is_none();
    // The host keeps a deleted copy until its last pod has ended, and lets no other pod use it.
    let wanted = source.filter(|source| !source.is_terminating() && !is_superseded);
    let to_copy = Snapshot {
        source: wanted.map(View::json),
        owner: snapshot.owner.clone(),
        ..*snapshot
    };
    CLAIMS.plan(&to_copy, &mut plan, |source, _| {
        let source = ResourceClaim::of(source);
        check(&snapshot.planner.options, source)?;
        // A driver may obey a claim's labels and annotations, so the copy gets none of them.
        let mut copy = ResourceClaim::from_json(CLAIMS.resource.named(""));
        copy.set_spec(source.spec());
        Ok(Some(copy.into_json()))
    });
    let is_in_use = |copy: &ResourceClaim| !copy.status().reserved_for().is_empty();
    match (source, own_copy) {
        (Some(source), Some(copy)) => status::plan(snapshot, source, copy, pods, &mut plan),
        (Some(source), None) if copy.is_some_and(is_in_use) => {
            let taken = "A pod still uses the devices of an earlier claim of this name. This claim has no effect until that pod has ended.";
            match check(&snapshot.planner.options, source) {
                Ok(()) => plan.warn(Notice::HOST_NAME_TAKEN, taken.into()),
                Err(why) => plan.warn(Notice::SYNC_REFUSED, why),
            }
        }
        _ => {}
    }
    plan
}
