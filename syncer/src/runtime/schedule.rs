//! Holds all the runtime's state for each item in one place, so that forgetting an item removes all of it.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    in_flight::InFlight,
    queue::{Item, Lane, Priority, Queue},
    retry::{Retries, RetryState},
    undone::RecentWrites,
    wakeups::Wakeups,
};
use crate::plan::Plan;

/// An event expires after an hour, so a warning that still holds is given again well before that.
const WARN_AGAIN_AFTER: Duration = Duration::from_secs(600);
/// With this delay, an item that waits for many keys reconciles only once when they all fail together.
const TELL_WAITERS_AFTER: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Schedule {
    pub queue: Queue,
    pub wakeups: Wakeups,
    pub retries: Retries,
    pub in_flight: InFlight,
    /// These are kept by object, since they must outlive an item whose object is deleted again and again.
    pub recent_writes: RecentWrites,
}

impl Schedule {
    pub fn push(&mut self, item: Item, lane: Lane) {
        let failing = self
            .retries
            .get(&item)
            .is_some_and(RetryState::keeps_failing);
        self.queue.push(item, lane.failing(failing));
    }

    pub fn pop(&mut self, lowest: Priority) -> Option<(Item, Instant)> {
        let (item, since) = self.queue.pop(lowest)?;
        self.wakeups.cancel_timer(&item);
        Some((item, since))
    }

    /// Moves a new plan's waits into the wakeups, and updates the item's timer and retry state.
    pub fn planned(&mut self, item: &Item, plan: &mut Plan) {
        let (any, all) = (
            std::mem::take(&mut plan.waits),
            std::mem::take(&mut plan.needs),
        );
        self.wakeups.wait(item, any, all);
        let warn_again = plan.warnings.first().map(|_| WARN_AGAIN_AFTER);
        let delay = plan.again_after.into_iter().chain(warn_again).min();
        if let Some(at) = delay.and_then(|delay| Instant::now().checked_add(delay)) {
            self.wakeups.at(item, at);
        }
        let had_problem = self
            .retries
            .get(item)
            .is_some_and(|state| state.problem().is_some());
        if !plan.warnings.is_empty() || self.retries.get(item).is_some() {
            self.retries.entry(item).planned(plan);
        }
        if !plan.warnings.is_empty() && !had_problem {
            self.tell_waiters(item);
        }
    }

    /// Wakes the items that wait for this item's key, because the key has a problem.
    pub fn tell_waiters(&mut self, item: &Item) {
        (self.wakeups).interrupt(&item.key, Instant::now() + TELL_WAITERS_AFTER);
    }

    /// Says whether this running item may hold so many bytes. If not, it is requeued when they are free.
    pub fn claim(&mut self, item: &Item, bytes: usize) -> bool {
        let priority = self.queue.priority_of(item);
        priority.is_none_or(|priority| self.in_flight.claim(item, priority, bytes))
    }

    pub fn finish(&mut self, item: &Item) {
        self.in_flight.release(item);
        self.retries.remove_if_empty(item);
        self.queue.finish(item);
    }

    /// Drops expired records, and frees the room that a burst has left in the hash maps.
    pub fn tidy(&mut self) {
        self.recent_writes.forget_old();
        self.queue.shrink();
        self.wakeups.shrink();
    }

    pub fn forget(&mut self, item: &Item) {
        self.in_flight.forget(item);
        self.queue.remove(item);
        self.wakeups.forget(item);
        self.retries.remove(item);
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.queue.len() + self.wakeups.len() + self.retries.len() + self.in_flight.len()
    }
}
