//! Slows down a write that another writer keeps undoing, so that no set-up makes the syncer loop.
//!
//! A write counts as undone when the same body is due again for the same object and purpose. Any other body
//! is sent at once, so a dispute about one field never delays news such as a pod's end.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use crate::{
    Action, Purpose,
    api::json::fingerprint,
    plan::{Notice, Write},
};

/// A write is repeated this many times without a pause.
const FREE_REPEATS: u32 = 3;
/// The pause starts at one second, and doubles up to this length.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// A write that has not been repeated for this long after its pause is forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(60);

/// Remembers the last successful write for each object and purpose. A burst makes several entries for each object,
/// so they are small.
pub(super) struct RecentWrites {
    last: BTreeMap<u64, LastWrite>,
    began: Instant,
}

struct LastWrite {
    digest: u32,
    repeats: u32,
    /// The same write may be sent again from this many nanoseconds after `began`.
    due: u64,
}

impl LastWrite {
    fn due(&self, began: Instant) -> Instant {
        began + Duration::from_nanos(self.due)
    }
}

/// A key is a hash of the object's address, with the purpose in place of these bits.
const PURPOSE: u64 = 0xff;

fn key(action: &Action, purpose: Purpose) -> u64 {
    fingerprint(&action.target) & !PURPOSE | purpose as u64
}

impl Default for RecentWrites {
    fn default() -> Self {
        Self {
            last: BTreeMap::new(),
            began: Instant::now(),
        }
    }
}

impl RecentWrites {
    fn same_as(&self, action: &Action) -> Option<&LastWrite> {
        (self.last.get(&key(action, action.purpose)))
            .filter(|last| last.digest == action.digest as u32)
    }

    /// Returns the time until which this write must wait, if it must.
    pub fn paused_until(&self, action: &Action) -> Option<Instant> {
        Some(self.same_as(action)?.due(self.began)).filter(|due| *due > Instant::now())
    }

    /// Records a successful write. Returns a warning if its next repetition will have to wait.
    pub fn record(&mut self, action: &Action) -> Option<Notice> {
        let own = key(action, action.purpose);
        let repeats = (self.same_as(action)).map_or(0, |last| last.repeats.saturating_add(1));
        // To create again what the syncer itself has deleted is no repetition, and nor is a write to the new object.
        if action.verb == Write::Delete {
            self.last.remove(&key(action, Purpose::Create));
        } else if action.purpose == Purpose::Create && !self.last.contains_key(&own) {
            let of_object = own & !PURPOSE..=own | PURPOSE;
            self.last.extract_if(of_object, |_, _| true).for_each(drop);
        }
        let pause = (repeats.checked_sub(FREE_REPEATS))
            .map(|doublings| Duration::from_secs(2u64.saturating_pow(doublings)));
        let due = self.began.elapsed() + pause.unwrap_or_default().min(LONGEST_PAUSE);
        let last = LastWrite {
            digest: action.digest as u32,
            repeats,
            due: due.as_nanos() as u64,
        };
        self.last.insert(own, last);
        let message = || {
            format!(
                "Something keeps undoing this write, so the syncer repeats it less and less often: {action}."
            )
        };
        pause.map(|_| Notice::new("WriteUndone", message()))
    }

    pub fn forget_old(&mut self) {
        let now = Instant::now();
        (self.last).retain(|_, last| now < last.due(self.began) + FORGET_AFTER);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::time::advance;

    use super::*;
    use crate::api::{Address, Resource};

    /// Returns a patch of a label. Each has another resource version, as it has in a real dispute.
    fn label(value: &str, version: usize) -> Action {
        let current = json!({"metadata": {"resourceVersion": version.to_string()}});
        let desired =
            json!({"metadata": {"resourceVersion": version.to_string(), "labels": {"a": value}}});
        Action::update(Address::on_host(Resource::NODE, "n1"), &current, &desired).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_same_write_waits_and_it_waits_longer_each_time() {
        let mut writes = RecentWrites::default();
        let mut pauses = Vec::new();
        for version in 0..18 {
            let is_warned = writes.record(&label("ours", version)).is_some();
            let until = writes.paused_until(&label("ours", version + 1));
            let pause = until.map_or(Duration::ZERO, |until| until - Instant::now());
            assert_eq!(is_warned, !pause.is_zero());
            assert_eq!(writes.paused_until(&label("news", version + 1)), None);
            pauses.push(pause.as_secs());
            advance(pause).await;
            writes.forget_old();
        }
        assert_eq!(pauses[..7], [0, 0, 0, 1, 2, 4, 8]);
        assert_eq!(pauses[14..], [2048, 3600, 3600, 3600]);

        advance(FORGET_AFTER).await;
        writes.forget_old();
        assert!(writes.last.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn to_follow_a_value_that_flaps_or_to_create_what_we_deleted_is_no_dispute() {
        let address = Address::on_host(Resource::SECRET, "copy");
        let create = Action::create(address.clone(), json!({}));
        let mut writes = RecentWrites::default();
        for round in 0..10 {
            let delete = Action::delete(
                address.clone(),
                &json!({"metadata": {"uid": format!("u{round}")}}),
            );
            let repair = Action::replace(address.clone(), &json!({}), json!({}));
            for action in [
                &label("on", round),
                &label("off", round),
                &create,
                &repair,
                &delete,
            ] {
                assert_eq!(writes.record(action), None, "{action}");
            }
        }
    }
}
