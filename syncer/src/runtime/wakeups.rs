//! Tracks when an idle item runs again: at a set time, or when an object that it waits for changes.

use std::collections::{BTreeSet, HashMap};

use tokio::time::Instant;

use super::queue::Item;
use crate::api::Address;

#[derive(Default)]
pub(super) struct Wakeups {
    due: HashMap<Item, Instant>,
    timers: BTreeSet<(Instant, Item)>,
    waits: HashMap<Item, Waits>,
    waiters: HashMap<Address, BTreeSet<Item>>,
}

#[derive(Default)]
struct Waits {
    any: Vec<Address>,
    /// The item wakes only when all of these have changed, since waking for each would be quadratic.
    all: BTreeSet<Address>,
}

impl Wakeups {
    /// Sets the item's timer, unless the timer is already set for an earlier time.
    pub fn at(&mut self, item: &Item, at: Instant) {
        if self.due.get(item).is_none_or(|known| at < *known) {
            self.cancel_timer(item);
            self.due.insert(item.clone(), at);
            self.timers.insert((at, item.clone()));
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn pop_timer(&mut self, now: Instant) -> Option<Item> {
        let (_, item) = self.timers.first().filter(|(at, _)| *at <= now)?.clone();
        self.cancel_timer(&item);
        Some(item)
    }

    pub fn cancel_timer(&mut self, item: &Item) {
        if let Some((item, at)) = self.due.remove_entry(item) {
            self.timers.remove(&(at, item));
        }
    }

    /// Replaces the item's waits. The item wakes when one of `any` has changed, or all of `all` have.
    pub fn wait(&mut self, item: &Item, any: Vec<Address>, all: Vec<Address>) {
        self.stop_waiting(item);
        if any.is_empty() && all.is_empty() {
            return;
        }
        for address in any.iter().chain(&all) {
            let waiters = self.waiters.entry(address.clone()).or_default();
            waiters.insert(item.clone());
        }
        let all = all.into_iter().collect();
        self.waits.insert(item.clone(), Waits { any, all });
    }

    /// The item also wakes when this address changes.
    pub fn also_wait(&mut self, item: &Item, address: &Address) {
        let waiters = self.waiters.entry(address.clone()).or_default();
        waiters.insert(item.clone());
        let any = &mut self.waits.entry(item.clone()).or_default().any;
        if !any.contains(address) {
            any.push(address.clone());
        }
    }

    pub fn stop_waiting(&mut self, item: &Item) {
        let Some(Waits { any, all }) = self.waits.remove(item) else {
            return;
        };
        for address in any.iter().chain(&all) {
            let waiters = self.waiters.get_mut(address);
            if waiters.is_some_and(|items| items.remove(item) && items.is_empty()) {
                self.waiters.remove(address);
            }
        }
    }

    /// Returns the items that this change wakes.
    pub fn changed(&mut self, address: &Address) -> BTreeSet<Item> {
        let mut woken = self.waiters.remove(address).unwrap_or_default();
        woken.retain(|item| {
            self.waits.get_mut(item).is_some_and(|waits| {
                !waits.all.remove(address) || waits.all.is_empty() || waits.any.contains(address)
            })
        });
        woken
    }

    /// Sets a timer for every item that waits for this address, whatever else the item waits for.
    pub fn interrupt(&mut self, address: &Address, at: Instant) {
        for item in self.waiters.get(address).cloned().unwrap_or_default() {
            self.at(&item, at);
        }
    }

    pub fn shrink(&mut self) {
        self.due.shrink_to(2 * self.due.len());
        self.waits.shrink_to(2 * self.waits.len());
        self.waiters.shrink_to(2 * self.waiters.len());
    }

    pub fn forget(&mut self, item: &Item) {
        self.cancel_timer(item);
        self.stop_waiting(item);
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.due.len() + self.timers.len() + self.waits.len() + self.waiters.len()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::api::Resource;

    fn address(name: &str) -> Address {
        Address::on_host(Resource::LEASE, name)
    }

    fn item() -> Item {
        Item {
            key: address("item"),
            controller: 0,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_earlier_timer_wins_and_fires_once() {
        let (mut wakeups, start) = (Wakeups::default(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        for seconds in [5, 2, 9] {
            wakeups.at(&item(), after(seconds));
        }
        assert_eq!(wakeups.pop_timer(after(1)), None);
        assert_eq!(wakeups.pop_timer(after(2)), Some(item()));
        assert_eq!(wakeups.len(), 0);
    }

    #[test]
    fn an_item_wakes_for_one_of_any_or_the_last_of_all() {
        for (changes, wakes) in [
            (&["any"][..], &[true][..]),
            (&["a", "a", "other", "b"], &[false, false, false, true]),
        ] {
            let mut wakeups = Wakeups::default();
            wakeups.wait(
                &item(),
                vec![address("any")],
                vec![address("a"), address("b")],
            );
            let woken = changes
                .iter()
                .map(|name| wakeups.changed(&address(name)).contains(&item()));
            assert_eq!(woken.collect::<Vec<_>>(), wakes);
            wakeups.forget(&item());
            assert_eq!(wakeups.len(), 0);
        }
    }
}
