//! Limits the bytes that runs hold while their requests are in flight.
//!
//! The [queue](super::queue) limits the number of requests, which is enough while they are small. A larger
//! run claims its bytes here. If the claim fails, the run ends so that it does not block its lane, and its
//! item is requeued when the bytes are available.

use std::collections::{HashMap, VecDeque};

use serde_json::Value;

use super::queue::{Item, Priority};

/// A run that holds at most this many bytes needs no claim.
const SMALL: usize = 256 << 10;
/// The runs of one share may hold this many bytes in total. A run that needs more runs alone.
const MOST_BYTES: usize = 8 << 20;

/// Statuses and deletions have their own share, so that they never wait for a create, an edit or a copy.
#[derive(Default)]
pub(super) struct InFlight([Share; 2]);

#[derive(Default)]
struct Share {
    claims: HashMap<Item, usize>,
    /// Holds the bytes that each item in `line` waits for. A forgotten item stays in `line` but not here.
    wanted: HashMap<Item, usize>,
    line: VecDeque<Item>,
}

impl Share {
    fn has_room_for(&self, bytes: usize) -> bool {
        self.claims.is_empty() || self.claims.values().sum::<usize>() + bytes <= MOST_BYTES
    }

    fn admit_next(&mut self) -> Option<Item> {
        loop {
            let bytes = self.wanted.get(self.line.front()?).copied();
            if bytes.is_some_and(|bytes| !self.has_room_for(bytes)) {
                return None;
            }
            let item = self.line.pop_front()?;
            if let Some(bytes) = self.wanted.remove(&item) {
                self.claims.insert(item.clone(), bytes);
                return Some(item);
            }
        }
    }
}

impl InFlight {
    /// Says whether the item may hold this many bytes in total. If not, the item waits in line.
    pub fn claim(&mut self, item: &Item, priority: Priority, bytes: usize) -> bool {
        let share = &mut self.0[usize::from(priority > Priority::Start)];
        if bytes <= SMALL || share.claims.get(item).is_some_and(|own| *own >= bytes) {
            return true;
        }
        let has_turn = share.claims.remove(item).is_some() || share.wanted.is_empty();
        let is_granted = has_turn && share.has_room_for(bytes);
        if is_granted {
            share.claims.insert(item.clone(), bytes);
        } else if share.wanted.insert(item.clone(), bytes).is_none() {
            share.line.push_back(item.clone());
        }
        is_granted
    }

    /// Returns the next waiting item that fits, and reserves its bytes until it has run.
    pub fn admit_next(&mut self) -> Option<Item> {
        self.0.iter_mut().find_map(Share::admit_next)
    }

    pub fn is_awaited(&self) -> bool {
        self.0.iter().any(|share| !share.line.is_empty())
    }

    pub fn release(&mut self, item: &Item) {
        for share in &mut self.0 {
            share.claims.remove(item);
        }
    }

    pub fn forget(&mut self, item: &Item) {
        self.release(item);
        for share in &mut self.0 {
            share.wanted.remove(item);
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        let of_share = |it: &Share| it.claims.len() + it.wanted.len() + it.line.len();
        self.0.iter().map(of_share).sum()
    }
}

/// Estimates the memory of a write: the parsed body, its text, and the reply.
pub(super) fn size_of_body(body: &Value) -> usize {
    match body {
        Value::Object(fields) => {
            let sizes = fields
                .iter()
                .map(|(key, it)| 3 * key.len() + size_of_body(it));
            640 + sizes.sum::<usize>()
        }
        Value::Array(items) => items.iter().map(size_of_body).sum(),
        other => 64 + 3 * other.as_str().map_or(0, str::len),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{Address, Resource};

    #[test]
    fn large_runs_take_turns_and_keep_no_small_one_or_status_waiting() {
        let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| Item {
            key: Address::on_host(Resource::LEASE, name),
            controller: 0,
        });
        let mut in_flight = InFlight::default();
        let mut create = |item, bytes| in_flight.claim(item, Priority::Create, bytes);
        assert!(create(&a, MOST_BYTES / 2));
        assert!(!create(&b, 2 * MOST_BYTES));
        assert!(!create(&c, 2 * SMALL), "it would overtake");
        assert!(create(&d, SMALL));
        assert!(in_flight.claim(&d, Priority::Status, MOST_BYTES));
        assert_eq!(in_flight.admit_next(), None);

        in_flight.release(&a);
        assert_eq!(in_flight.admit_next(), Some(b.clone()));
        assert_eq!(in_flight.admit_next(), None);
        assert!(in_flight.claim(&b, Priority::Create, 2 * MOST_BYTES));
        for item in [&b, &c, &d] {
            in_flight.forget(item);
        }
        assert_eq!((in_flight.admit_next(), in_flight.len()), (None, 0));
    }
}
