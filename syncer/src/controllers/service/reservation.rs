//! Marks a copy that the webhook has written for a request that the virtual API server has yet to store.
//!
//! Until then the copy is ahead of its source, and the controller must not undo it. The server may also refuse
//! the request after the webhook, so the mark runs out.

use std::time::Duration;

use jiff::Timestamp;

use crate::{
    api::{json::Json, *},
    object::marks,
};

/// A server usually stores a request within milliseconds of its admission. If it takes longer than this, the
/// controller gives the addresses back, and asks for the same ones again when the Service appears.
const LIFE: Duration = Duration::from_secs(10);

/// `old` is the Service that the request edits, if it is no create.
pub(super) fn mark(copy: &mut Service, old: Option<&Service>, now: Timestamp) {
    let version = old.and_then(|old| old.json().resource_version());
    let version = version.map(|it| it.to_string()).unwrap_or_default();
    copy.annotate(marks::RESERVED, format!("{now:.3}/{version}"));
}

/// Says whether the webhook created this copy, and the controller has not written it since.
pub(super) fn is_for_create(copy: &Service) -> bool {
    (copy.annotation(marks::RESERVED)).is_some_and(|mark| mark.ends_with('/'))
}

/// Returns how much longer the copy must be left alone, if its request has not been stored.
pub(super) fn remaining(
    copy: &Service,
    source: Option<&Service>,
    now: Timestamp,
) -> Option<Duration> {
    let (time, version) = copy.annotation(marks::RESERVED)?.split_once('/')?;
    let is_pending = match version.parse::<u64>() {
        Ok(version) => source?.json().resource_version() <= Some(version),
        Err(_) => source.is_none_or(|it| it.spec().cluster_ip() != copy.spec().cluster_ip()),
    };
    // The two replicas' readings of the server's clock can differ a little, in either direction.
    let age = now.duration_since(time.parse().ok()?).unsigned_abs();
    LIFE.checked_sub(age)
        .filter(|left| is_pending && !left.is_zero())
}
