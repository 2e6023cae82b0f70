//! Queues the items that wait to be reconciled, and shares the requests in flight fairly among them.
//!
//! An item waits in a *lane*: one operation on one server, for one virtual namespace. A webhook or a quota
//! has about that scope, so a webhook that hangs fills only its own lanes. The lanes of one operation form a
//! *pool*, in which they take turns.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tokio::time::Instant;

use crate::{
    Action,
    api::{Address, Key, Resource, Side},
};

/// A lane with nothing in flight may begin a request until its pool has this many in flight.
const MOST_IN_FLIGHT: usize = 32;

/// Identifies one key of one controller.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Item {
    pub key: Address,
    pub controller: usize,
}

/// Work runs in the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Priority {
    /// The tenant's controllers are waiting to see this write.
    Status,
    /// The write is one of the first steps for an object that has reached the host.
    Start,
    /// A create depends on this write.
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

    /// Returns the value of the metrics' `priority` label.
    pub(super) fn label(self) -> &'static str {
        ["status", "start", "mount", "edit", "create", "event"][self as usize]
    }

    /// Once a pool has this many requests in flight, only a lane with none may begin another.
    fn usual_in_flight(self) -> usize {
        [8, 4, 4, 4, 4, 2][self as usize]
    }
}

/// Identifies a kind of request, in the way that admission and RBAC distinguish requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Operation {
    pub side: Side,
    pub resource: Resource,
    /// The name is the subresource if there is one, and otherwise the verb.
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
    /// Items that keep failing have their own pools, so that they do not delay healthy items.
    failing: bool,
    operation: Operation,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lane {
    pool: PoolKey,
    namespace: Key,
}

impl Lane {
    /// `namespace` is the virtual namespace that the work is for, or is empty.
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

    /// Returns the lane for a write to this virtual object itself.
    pub fn on(priority: Priority, target: &Address, verb: &'static str) -> Self {
        Self::new(
            priority,
            Operation::on(target, verb),
            target.key.namespace(),
        )
    }

    /// Returns the lane for the host's copy of `source`, or `None` if it neither exists nor is wanted.
    pub fn of_copy(
        priority: Priority,
        source: &Key,
        copy: &Address,
        [is_wanted, exists]: [bool; 2],
    ) -> Option<Self> {
        let verb = match (is_wanted, exists) {
            (true, false) => "create",
            (true, true) => "update",
            (false, true) => "delete",
            (false, false) => return None,
        };
        Some(Self::new(
            priority,
            Operation::on(copy, verb),
            source.namespace(),
        ))
    }

    pub(super) fn failing(mut self, failing: bool) -> Self {
        self.pool.failing = failing;
        self
    }
}

/// Records an item's place in line, which the item keeps when it changes lanes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    number: u64,
    since: Instant,
}

#[derive(Default)]
struct LaneState {
    waiting: BTreeMap<Ticket, Item>,
    in_flight: usize,
    /// The ticket counter had this value when the lane last began a request.
    last_turn: u64,
    /// A server's `Retry-After` has paused the lane.
    paused: bool,
}

#[derive(Default)]
struct Pool {
    lanes: BTreeMap<Key, LaneState>,
    /// Orders the lanes that have work by fewest requests in flight, and then by oldest turn.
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
    /// The item will wait in this lane next, because the lane had no room for one of its writes.
    deferred_to: Option<Lane>,
}

/// An item is queued once however often it is pushed, and never runs twice at once.
#[derive(Default)]
pub(super) struct Queue {
    pools: BTreeMap<PoolKey, Pool>,
    /// An item that is pushed while it runs enters its lane only when it finishes.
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
            running.deferred_to = None;
        }
    }

    /// Starts the next item that has room and at least the priority `lowest`, and returns it with the time at
    /// which it was queued. The item counts as running until [`Self::finish`].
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
            deferred_to: None,
        };
        self.running.insert(item.clone(), running);
        Some((item, since))
    }

    /// Returns `None` unless the item is running.
    pub fn priority_of(&self, item: &Item) -> Option<Priority> {
        Some(self.running.get(item)?.lane.pool.priority)
    }

    /// Moves a running item to the lane of the write that it turns out to need.
    ///
    /// Returns false if that lane is full and `force` is off. The item then waits there after its run.
    pub fn change_lanes(&mut self, item: &Item, operation: Operation, force: bool) -> bool {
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
        if !has_room && !force {
            running.deferred_to.get_or_insert(lane);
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
        let deferred = |lane| (lane, self.ticket(running.since));
        let deferred = running.deferred_to.map(deferred);
        if let Some((lane, ticket)) = self.pushed.remove(item).or(deferred) {
            self.enter(item.clone(), lane, ticket);
        }
    }

    /// Pauses the lane of this running item until the given time.
    pub fn pause_lane_of(&mut self, item: &Item, until: Instant) {
        if let Some(lane) = self.running.get(item).map(|running| running.lane.clone()) {
            self.update(&lane, |state| state.paused = true);
            self.pauses.insert(lane, until);
        }
    }

    /// Resumes the lanes whose pauses are over, and returns when the next pause ends.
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

    /// Returns how many items wait at this priority, and when the oldest head of a lane was queued.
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

    /// Changes a lane, updates its pool to match, and drops the lane if it is idle. All changes must use it.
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

    pub fn shrink(&mut self) {
        self.pushed.shrink_to(2 * self.pushed.len());
    }

    pub fn is_idle(&self) -> bool {
        self.pushed.is_empty() && self.running.is_empty()
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        let lanes = self.pools.values().map(|pool| pool.lanes.len());
        self.pushed.len() + self.running.len() + lanes.sum::<usize>()
    }
}

#[cfg(test)]
mod tests;
