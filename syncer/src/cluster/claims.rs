//! Says whether a host claim holds the data of a tenant's claim, which pods and clones must know before they
//! use it.

use serde_json::Value;

use crate::{
    api::{json::Json, *},
    object::{Names, marks},
};

/// A claim has this condition while the syncer keeps it off the host, or has lost its host claim.
pub(crate) const NOT_ON_HOST: &str = "pod-syncer/NotOnHost";

/// Says whether the host claim was made for this very claim, and not for an earlier one of the same name.
pub(crate) fn is_made_for(names: &Names, host: &Value, claim: &Claim) -> bool {
    let is_same = match host.annotation(marks::OBJECT_UID) {
        Some(uid) => uid == claim.uid(),
        // Old versions of vcluster recorded no UID, but gave the claim its host volume's name.
        None => Claim::of(host).spec().volume_name() == claim.spec().volume_name(),
    };
    is_same && names.was_made_for(host) == Some(claim.key())
}

/// Says whether the claim has had a host claim. The mark holds the claim's own UID, so that a claim that is
/// created from a saved manifest does not count.
pub(crate) fn has_been_on_host(claim: &Claim) -> bool {
    claim.annotation(marks::ON_HOST) == Some(claim.uid())
}

/// Nothing may write to a host claim before the claim has its mark. Otherwise the host claim could vanish
/// with data in it, and be replaced by an empty one.
pub(crate) fn is_usable(names: &Names, host: &Value, claim: &Claim) -> bool {
    let conditions = claim.status().conditions();
    is_made_for(names, host, claim)
        && has_been_on_host(claim)
        && conditions.find(ClaimCondition::TYPE, NOT_ON_HOST).is_none()
        && !claim.is_terminating()
}
