//! Items that wait to be reconciled, and the fair sharing of requests in flight among them.
//!
//! An item waits in a *lane*: one operation on one server, for one virtual namespace. A webhook or a
//! quota acts on about that much, so one that hangs fills only its own lanes. The lanes of one
//! operation form a *pool*, in which they take turns.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use patch_rules::Side;
use tokio::time::Instant;

use crate::{
    Action,
    api::address::{Address, Key, Resource},
};

/// A lane with nothing in flight may begin a request until its pool has this many.
const MOST_IN_FLIGHT: usize = 32;

/// One key of one controller.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Item {
    pub key: Address,
    pub controller: usize,
}

/// The order in which work gets the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// What the tenant's controllers are waiting to see.
    Status,
    /// The first steps of something that has reached the host.
    Start,
    /// What a create needs.
    Prerequisite,
    Edit,
    Create,
    Background,
}

impl Priority {
    pub(super) const ALL: [Self; 6] = [
        Self::Status,
        Self::Start,
        Self::Prerequisite,
        Self::Edit,
        Self::Create,
        Self::Background,
    ];

    /// Its value of the metrics' label `priority`.
    pub(super) fn label(self) -> &'static str {
        ["status", "start", "mount", "edit", "create", "event"][self as usize]
    }

    /// Past this many requests in a pool, only a lane that has none may begin one.
    fn usual_in_flight(self) -> usize {
        [8, 4, 4, 4, 4, 2][self as usize]
    }
}

/// A kind of request, as admission and RBAC tell them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Operation {
    pub side: Side,
    pub resource: Resource,
    /// The subresource, or else the verb.
    pub name: &'static str,
}

impl Operation {
    pub const fn new(side: Side, resource: Resource, name: &'static str) -> Self {
        Self {
            side,
            resource,
            name,
        }
    }

    pub fn on(address: &Address, name: &'static str) -> Self {
        Self::new(address.side, address.resource, name)
    }

    pub(super) fn of(action: &Action) -> Self {
        Self::on(&action.target, action.verb.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct PoolKey {
    priority: Priority,
    /// What keeps failing has pools of its own, where it delays nothing that works.
    failing: bool,
    operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lane {
    pool: PoolKey,
    namespace: Key,
}

impl Lane {
    /// `namespace` is the virtual one that the work is for, or empty.
    pub fn new(priority: Priority, operation: Operation, namespace: &str) -> Self {
        Self {
            pool: PoolKey {
                priority,
                failing: false,
                operation,
            },
            namespace: Key::named(namespace),
        }
    }

    pub(super) fn failing(mut self, failing: bool) -> Self {
        self.pool.failing = failing;
        self
    }
}

/// An item's place in line, which it keeps when it changes lanes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    number: u64,
    since: Instant,
}

#[derive(Default)]
struct LaneState {
    waiting: BTreeMap<Ticket, Item>,
    in_flight: usize,
    /// When it last got a request, on the count of tickets.
    last_turn: u64,
    /// By a server's `Retry-After`.
    paused: bool,
}

#[derive(Default)]
struct Pool {
    lanes: BTreeMap<Key, LaneState>,
    /// The lanes that have work: first those with the fewest in flight, then by turns.
    ready: BTreeSet<(usize, u64, Key)>,
    in_flight: usize,
}

impl Pool {
    fn has_room(&self, priority: Priority, in_flight_of_lane: usize) -> bool {
        self.in_flight < priority.usual_in_flight()
            || (in_flight_of_lane == 0 && self.in_flight < MOST_IN_FLIGHT)
    }
}

struct Running {
    lane: Lane,
    since: Instant,
    /// A lane that had no room for one of its writes.
    turned_away_from: Option<Lane>,
}

/// An item is queued once however often it is pushed, and never runs twice at once.
#[derive(Default)]
pub(super) struct Queue {
    pools: BTreeMap<PoolKey, Pool>,
    /// Those that are running enter their lanes when they finish.
    pushed: HashMap<Item, (Lane, Ticket)>,
    running: HashMap<Item, Running>,
    pauses: BTreeMap<Lane, Instant>,
    tickets: u64,
}

impl Queue {
    pub fn push(&mut self, item: Item, lane: Lane) {
        if self
            .pushed
            .get(&item)
            .is_some_and(|(known, _)| *known == lane)
        {
            return;
        }
        let ticket = self
            .withdraw(&item)
            .unwrap_or_else(|| self.ticket(Instant::now()));
        self.enter(item, lane, ticket);
    }

    fn ticket(&mut self, since: Instant) -> Ticket {
        self.tickets += 1;
        Ticket {
            number: self.tickets,
            since,
        }
    }

    fn enter(&mut self, item: Item, lane: Lane, ticket: Ticket) {
        if !self.running.contains_key(&item) {
            self.update(&lane, |state| state.waiting.insert(ticket, item.clone()));
        }
        self.pushed.insert(item, (lane, ticket));
    }

    fn withdraw(&mut self, item: &Item) -> Option<Ticket> {
        let (lane, ticket) = self.pushed.remove(item)?;
        self.update(&lane, |state| state.waiting.remove(&ticket));
        Some(ticket)
    }

    /// Drops an item that has nothing left to do.
    pub fn remove(&mut self, item: &Item) {
        self.withdraw(item);
        if let Some(running) = self.running.get_mut(item) {
            running.turned_away_from = None;
        }
    }

    /// The next item, down to `lowest`, that has room to run, and since when it has waited. It runs
    /// until [`Self::finish`].
    pub fn pop(&mut self, lowest: Priority) -> Option<(Item, Instant)> {
        let mut pools = self
            .pools
            .iter()
            .take_while(|(key, _)| key.priority <= lowest);
        let lane = pools.find_map(|(key, pool)| {
            let (in_flight, _, namespace) = pool.ready.first()?;
            pool.has_room(key.priority, *in_flight).then(|| Lane {
                pool: *key,
                namespace: namespace.clone(),
            })
        })?;
        self.tickets += 1;
        let turn = self.tickets;
        let (Ticket { since, .. }, item) = self.update(&lane, |state| {
            let first = state.waiting.pop_first()?;
            (state.in_flight, state.last_turn) = (state.in_flight + 1, turn);
            Some(first)
        })?;
        self.pushed.remove(&item);
        let running = Running {
            lane,
            since,
            turned_away_from: None,
        };
        self.running.insert(item.clone(), running);
        Some((item, since))
    }

    /// `None` unless the item is running.
    pub fn priority_of(&self, item: &Item) -> Option<Priority> {
        Some(self.running.get(item)?.lane.pool.priority)
    }

    /// Moves a running item to the lane of the write that it turns out to need.
    ///
    /// False if that lane has no room, and the item then waits in it once it has finished.
    pub fn change_lanes(&mut self, item: &Item, operation: Operation, insist: bool) -> bool {
        let Some(running) = self.running.get_mut(item) else {
            return true;
        };
        if running.lane.pool.operation == operation {
            return true;
        }
        let mut lane = running.lane.clone();
        lane.pool.operation = operation;
        let has_room = self.pools.get(&lane.pool).is_none_or(|pool| {
            let state = pool.lanes.get(&lane.namespace);
            !state.is_some_and(|state| state.paused)
                && pool.has_room(lane.pool.priority, state.map_or(0, |state| state.in_flight))
        });
        if !has_room && !insist {
            running.turned_away_from.get_or_insert(lane);
            return false;
        }
        let left = std::mem::replace(&mut running.lane, lane.clone());
        self.update(&left, |state| state.in_flight -= 1);
        self.update(&lane, |state| state.in_flight += 1);
        true
    }

    pub fn finish(&mut self, item: &Item) {
        let Some(running) = self.running.remove(item) else {
            return;
        };
        self.update(&running.lane, |state| state.in_flight -= 1);
        let turned_away = |lane| (lane, self.ticket(running.since));
        let turned_away = running.turned_away_from.map(turned_away);
        if let Some((lane, ticket)) = self.pushed.remove(item).or(turned_away) {
            self.enter(item.clone(), lane, ticket);
        }
    }

    /// Begins nothing more in this running item's lane until then.
    pub fn pause_lane_of(&mut self, item: &Item, until: Instant) {
        if let Some(lane) = self.running.get(item).map(|running| running.lane.clone()) {
            self.update(&lane, |state| state.paused = true);
            self.pauses.insert(lane, until);
        }
    }

    /// Ends the pauses that are over, and returns when the next one is.
    pub fn resume_lanes(&mut self, now: Instant) -> Option<Instant> {
        let over: Vec<_> = self
            .pauses
            .extract_if(.., |_, until| *until <= now)
            .collect();
        for (lane, _) in over {
            self.update(&lane, |state| state.paused = false);
        }
        self.pauses.values().min().copied()
    }

    /// How many items wait, and since when the first in a lane has.
    pub fn backlog(&self, priority: Priority) -> (usize, Option<Instant>) {
        let pools = self
            .pools
            .iter()
            .filter(|(key, _)| key.priority == priority);
        let lanes = pools.flat_map(|(_, pool)| pool.lanes.values());
        let firsts = lanes.clone().filter_map(|lane| lane.waiting.keys().next());
        let oldest = firsts.map(|ticket| ticket.since).min();
        (lanes.map(|lane| lane.waiting.len()).sum(), oldest)
    }

    /// Every change of a lane goes through here, which keeps its pool in step and drops it when idle.
    fn update<T>(&mut self, lane: &Lane, change: impl FnOnce(&mut LaneState) -> T) -> T {
        let pool = self.pools.entry(lane.pool).or_default();
        let state = pool.lanes.entry(lane.namespace.clone()).or_default();
        let rank = |state: &LaneState| (state.in_flight, state.last_turn, lane.namespace.clone());
        pool.ready.remove(&rank(state));
        pool.in_flight -= state.in_flight;
        let result = change(state);
        pool.in_flight += state.in_flight;
        match (state.waiting.is_empty(), state.paused) {
            (false, false) => drop(pool.ready.insert(rank(state))),
            (true, false) if state.in_flight == 0 => drop(pool.lanes.remove(&lane.namespace)),
            _ => {}
        }
        result
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        let lanes = self.pools.values().map(|pool| pool.lanes.len());
        self.pushed.len() + self.running.len() + lanes.sum::<usize>()
    }
}

#[cfg(test)]
mod tests;
