//! Counts the memory that the stores and the indexes hold, against what they may.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use crate::api::address::{Address, ApiResource, Key, Resource};

/// Left for the program, its connections, the requests in flight, and the plan of the largest pod.
const RESERVE: usize = 128 << 20;

/// It is woken each second while the budget is not spent. No server has this kind.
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
    /// For a process that may take this many bytes.
    pub fn within(memory_limit: u64) -> Self {
        let limit = usize::try_from(memory_limit).unwrap_or(usize::MAX);
        Self(Arc::new(Account {
            // The allocator takes more than is asked of it.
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

    /// Whether an object of this size is kept whole when it arrives. A large one never is, so that
    /// few objects cannot take the room of many.
    pub fn admits_whole(&self, bytes: usize) -> bool {
        bytes <= self.size() / 1600 && self.held() <= self.percent(92)
    }

    /// How many bytes of stored objects to give up, so that the next ones can arrive whole.
    pub fn excess(&self) -> usize {
        self.held().saturating_sub(self.percent(85))
    }

    /// Whether even the bare existence of one more object is too much to keep.
    pub fn is_overrun(&self) -> bool {
        self.held() > self.size() / 8 * 9
    }

    /// How many pods may wait for a host pod. Each takes up to 8 KiB, of which only its object is charged.
    pub fn most_waiting(&self) -> usize {
        self.size() / (10 << 10)
    }

    /// Whether nothing new may be taken on. It stays so until there is room for a good deal, so that
    /// all who wait are not woken for each object that goes.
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

/// Its bytes count until it is dropped, so nothing that outlives its store goes uncounted.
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
