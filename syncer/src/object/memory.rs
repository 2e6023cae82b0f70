//! Counts the memory that the stores and the indexes hold, against a budget.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use crate::api::{Address, ApiResource, Key, Resource};

/// This much is reserved for the program, its connections, requests in flight, and the largest pod's plan.
const RESERVE: usize = 128 << 20;

/// Returns an address that is woken each second while the budget has room. No server has this kind.
pub(crate) fn room_address() -> Address {
    const ROOM: Resource = Resource(&ApiResource::cluster_wide("", "Room", "room"));
    Address::in_virtual(ROOM, Key::named("*"))
}

/// Clones share one count.
#[derive(Clone, Debug)]
pub(crate) struct MemoryBudget(Arc<Account>);

#[derive(Debug)]
struct Account {
    size: usize,
    held: AtomicUsize,
    is_spent: AtomicBool,
}

impl MemoryBudget {
    /// Derives the budget for a process that may use `memory_limit` bytes.
    pub fn within(memory_limit: u64) -> Self {
        let limit = usize::try_from(memory_limit).unwrap_or(usize::MAX);
        Self(Arc::new(Account {
            // A fifth is left over, since the allocator uses more memory than is requested.
            size: (limit.saturating_sub(RESERVE) / 5 * 4).max(limit / 4),
            held: AtomicUsize::new(0),
            is_spent: AtomicBool::new(false),
        }))
    }

    pub fn size(&self) -> usize {
        self.0.size
    }

    fn percent(&self, percent: usize) -> usize {
        self.size() / 100 * percent
    }

    pub fn held(&self) -> usize {
        self.0.held.load(Relaxed)
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.0.held.fetch_add(bytes, Relaxed);
        Charge {
            budget: self.clone(),
            bytes,
        }
    }

    /// Says whether an arriving object of this size is stored whole. A large object never is, so that a few
    /// objects cannot take the room of many.
    pub fn admits_whole(&self, bytes: usize) -> bool {
        bytes <= self.size() / 1600 && self.held() <= self.percent(92)
    }

    /// Returns how many bytes of stored objects to free, so that new objects can be stored whole.
    pub fn excess(&self) -> usize {
        self.held().saturating_sub(self.percent(85))
    }

    /// Says whether there is no room for one more object, even an abridged one.
    pub fn is_overrun(&self) -> bool {
        self.held() > self.size() / 8 * 9
    }

    /// Returns how many pods may wait for a host pod. Each takes up to 8 KiB, but only its object is charged.
    pub fn most_waiting(&self) -> usize {
        self.size() / (10 << 10)
    }

    /// Says whether new work must wait. The answer stays true until 5% of the budget is free, so that the
    /// waiting keys are not all woken each time that an object is deleted.
    pub fn is_spent(&self) -> bool {
        let most = match self.0.is_spent.load(Relaxed) {
            true => self.percent(95),
            false => self.size(),
        };
        let is_spent = self.held() > most;
        self.0.is_spent.store(is_spent, Relaxed);
        is_spent
    }
}

/// Counts its bytes until it is dropped, so an object that outlives its store is still counted.
#[derive(Debug)]
pub(crate) struct Charge {
    budget: MemoryBudget,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.0.held.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_abridged_before_anything_waits() {
        let budget = MemoryBudget::within(256 << 20);
        assert_eq!(budget.size() >> 20, 102);
        for (percent, has_excess, admits_whole, is_spent) in [
            (84, false, true, false),
            (90, true, true, false),
            (97, true, false, false),
            (101, true, false, true),
            (97, true, false, true),
            (94, true, false, false),
        ] {
            let _charge = budget.charge(budget.size() / 100 * percent);
            assert_eq!(
                (
                    budget.excess() > 0,
                    budget.admits_whole(1),
                    budget.is_spent()
                ),
                (has_excess, admits_whole, is_spent),
                "{percent}"
            );
        }
        assert_eq!(budget.held(), 0);
        assert!(!budget.admits_whole(100 << 10));
    }
}
