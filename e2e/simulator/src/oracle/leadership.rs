//! This module checks that, with leader election, only the Lease's holder begins writes. "At most
//! once" depends on that.

use serde_json::Value;

use super::{Verdict, Write, ensure, knowledge::Knowledge};
use crate::{
    object::Object,
    process::LEASE_DURATION,
    server::{Request, Resource, Verb},
    world::{Side, World},
};

/// The ConfigMaps that pair the two clusters have these names. Any replica may create them or give
/// them an owner.
const RECORDS: [&str; 2] = ["pod-syncer-vc", "pod-syncer"];

pub(super) fn holder_in(lease: &Value) -> Option<&str> {
    lease["spec"]["holderIdentity"].as_str()
}

pub(super) fn holder(world: &World) -> Option<&str> {
    holder_in(world.all(Side::Host, Resource::Lease).first()?)
}

/// Checks a write at the moment when it leaves its process.
pub(super) fn check_beginning(
    world: &World,
    sender: &Knowledge,
    side: Side,
    request: &Request,
) -> Verdict {
    let is_record = matches!(request.verb, Verb::Post | Verb::Put)
        && request.is_about(Resource::ConfigMap)
        && RECORDS.contains(&request.body.name());
    // A replica whose writes are held takes no Lease, but must still report the hold. Only a fault
    // holds writes for long enough.
    let reports_held_writes = world.had_faults
        && request.verb == Verb::Post
        && request.is_about(Resource::Event)
        && request.body["reason"] == "WritesHeld";
    ensure!(
        AtMostOnce,
        is_record
            || reports_held_writes
            || holder(world).is_some_and(|holder| sender.identity.as_deref() == Some(holder)),
        "a replica that does not hold the Lease began a {:?} of {side} {}",
        request.verb,
        request.path
    );
    Ok(())
}

pub(super) fn check_write(write: &Write) -> Verdict {
    if let Some((before, _)) = write.changed(Side::Host, Resource::Lease) {
        let age = write.world.host.now - write.ledger.lease_renewed;
        ensure!(
            AtMostOnce,
            holder_in(before).is_none_or(|holder| write.sender.identity.as_deref() == Some(holder))
                || age >= LEASE_DURATION.as_secs().cast_signed(),
            "a replica changed a Lease that another had renewed {age} s before"
        );
    }
    Ok(())
}
