//! This module holds the messages in flight between the syncer and the servers, and the faults that
//! are waiting to hit them.

use std::{borrow::Cow, collections::BTreeSet, time::Duration};

use http::Response;
use tokio::time::Instant;

use crate::{
    process::{Call, Pid},
    schedule::{Fault, RequestFault},
    server::{Reply, Request, Resource, Route, Verb, Watch},
    wire::{Body, Events},
    world::{Side, World},
};

/// A watch with at most this timeout is one with which the syncer only reads a server's history.
const HISTORY_WATCH_TIMEOUT: Duration = Duration::from_secs(1);

/// A tick counts deliveries. It puts in order what the syncer received and what it sent.
pub(crate) type Tick = u64;

pub(crate) enum Transit {
    /// The request has not reached its server yet.
    Request(Call, Tick),
    /// The request has reached its server, whose admission holds it until this time.
    Slow(Call, Tick, Instant),
    Reply(Call, Reply),
    /// The webhook has allowed this write of the tenant's, which its server makes at this time or later.
    Admitted(Request, Instant),
}

pub(crate) struct OpenWatch {
    pub pid: Pid,
    pub side: Side,
    pub position: Watch,
    pub events: Events,
    /// This is true if the watch fills one of the process's stores, as [`is_for_a_store`] decides.
    pub is_for_a_store: bool,
    timeout: Duration,
    ends: Instant,
}

/// Returns whether the syncer stores what this read returns. Of the host's pods it stores only its
/// own, from its watch or from a read by name. Its other reads of pods are about other tenants'
/// pods, about pods that have lost their label, or about one pod's history.
pub(crate) fn is_for_a_store(side: Side, request: &Request) -> bool {
    let Some(route) = Route::parse(&request.path) else {
        return false;
    };
    let selects_ours = |selector: Cow<str>| !selector.starts_with('!');
    (side, route.resource) != (Side::Host, Resource::Pod)
        || !route.name.is_empty()
        || route.parameter("labelSelector").is_some_and(selects_ours)
}

/// An arrival is a message or a watch event that can be delivered next, given by its index.
#[derive(Clone, Copy)]
pub(crate) enum Arrival {
    Transit(usize),
    Event(usize),
}

#[derive(Default)]
pub(crate) struct Network {
    pub transit: Vec<Transit>,
    pub watches: Vec<OpenWatch>,
    /// These requests keep their connections open and never get a reply.
    pub silent: Vec<Call>,
    /// The syncer is killed after this many more writes.
    pub writes_until_crash: Option<u8>,
    /// These processes are frozen. Nothing is delivered to them, so that the oracle can assume that
    /// a process has read all that it was sent.
    pub frozen: BTreeSet<Pid>,
    /// Each of these processes is cut off from one side. Its requests to that side are lost, and
    /// messages from that side wait.
    pub partitioned: BTreeSet<(Pid, Side)>,
    request_faults: Vec<(Side, bool, RequestFault)>,
    stalled: BTreeSet<(Side, Resource)>,
    unreachable: BTreeSet<Side>,
}

impl Network {
    /// Sends a bookmark to each watch whose timeout has come, and returns whether there was any.
    pub fn time_out_watches(&mut self, world: &World) -> bool {
        let (now, mut any) = (Instant::now(), false);
        self.watches.retain_mut(|watch| {
            if watch.ends > now {
                return true;
            }
            any = true;
            watch.ends = now + watch.timeout;
            let is_heard = !self.partitioned.contains(&(watch.pid, watch.side));
            is_heard
                && watch.events.send("BOOKMARK", &watch.position.bookmark())
                && !world.setting.watches_end
        });
        any
    }

    pub fn arrivals(&mut self, world: &World) -> Vec<Arrival> {
        let listens =
            |pid, side| !self.frozen.contains(&pid) && !self.partitioned.contains(&(pid, side));
        let mut arrivals = Vec::new();
        for (index, transit) in self.transit.iter().enumerate() {
            let can_arrive = match transit {
                Transit::Request(..) => true,
                Transit::Slow(.., until) | Transit::Admitted(_, until) => *until <= Instant::now(),
                Transit::Reply(call, _) => listens(call.pid, call.side),
            };
            arrivals.extend(can_arrive.then_some(Arrival::Transit(index)));
        }
        for (index, watch) in self.watches.iter_mut().enumerate() {
            if watch.position.is_behind(world.server(watch.side))
                && !self
                    .stalled
                    .contains(&(watch.side, watch.position.resource()))
                && listens(watch.pid, watch.side)
                && !watch.events.is_closed()
            {
                arrivals.push(Arrival::Event(index));
            }
        }
        arrivals
    }

    /// Returns when the next watch times out or the next slow write is applied, whichever is first.
    pub fn next_timeout(&self) -> Option<Instant> {
        let slow = self.transit.iter().filter_map(|transit| match transit {
            Transit::Slow(.., until) | Transit::Admitted(_, until) => Some(*until),
            _ => None,
        });
        self.watches
            .iter()
            .map(|watch| watch.ends)
            .chain(slow)
            .min()
    }

    pub fn is_unreachable(&self, side: Side) -> bool {
        self.unreachable.contains(&side)
    }

    pub fn take_request_fault(&mut self, call: &Call) -> Option<RequestFault> {
        let is_write = call.request.verb != Verb::Get;
        let index = self
            .request_faults
            .iter()
            .position(|(side, write, request_fault)| {
                // A slow write matters most when the Lease is lost meanwhile, so this fault skips
                // requests for the Lease itself.
                let spared = matches!(request_fault, RequestFault::Slow(_))
                    && call.request.is_about(Resource::Lease);
                *side == call.side && (is_write || !write) && !spared
            })?;
        Some(self.request_faults.remove(index).2)
    }

    pub fn open_watch(&mut self, world: &World, call: &Call, timeout: Duration) -> Response<Body> {
        let server = world.server(call.side);
        let (events, response) = Events::open(server.now);
        match server.watch(&call.request.path) {
            Ok(mut position) => {
                // A real server sends a new watch its past events at once. A short watch would end
                // before they were delivered one by one, so it gets them here.
                while timeout <= HISTORY_WATCH_TIMEOUT
                    && let Some((kind, object)) = position.next(server)
                {
                    events.send(kind, &object);
                }
                self.watches.push(OpenWatch {
                    pid: call.pid,
                    side: call.side,
                    position,
                    events,
                    is_for_a_store: is_for_a_store(call.side, &call.request),
                    timeout,
                    ends: Instant::now() + timeout,
                });
            }
            Err(too_old) => drop(events.send("ERROR", &too_old.body)),
        }
        response
    }

    /// Closes a process's connections. With `keep_writes`, its writes in flight still arrive, as
    /// when a machine is lost and no server notices.
    pub fn disconnect(&mut self, pid: Pid, keep_writes: bool) {
        self.transit.retain(|transit| match transit {
            Transit::Request(call, _) | Transit::Slow(call, ..) => {
                call.pid != pid || (keep_writes && call.request.verb != Verb::Get)
            }
            Transit::Reply(call, _) => call.pid != pid,
            Transit::Admitted(..) => true,
        });
        self.watches.retain(|watch| watch.pid != pid);
        self.silent.retain(|call| call.pid != pid);
    }

    pub fn inject(&mut self, world: &mut World, fault: Fault) {
        match fault {
            Fault::CrashAfterWrites(writes) => self.writes_until_crash = Some(writes),
            Fault::Next {
                side,
                write,
                request_fault,
            } => self.request_faults.push((side, write, request_fault)),
            Fault::Stall(side, resource) => drop(self.stalled.insert((side, resource))),
            Fault::Compact(side) => {
                let server = world.server_mut(side);
                server.clear_watch_cache(true);
                self.watches.retain_mut(|watch| {
                    let lost = watch.side == side && watch.position.is_behind(server);
                    if lost {
                        let too_old = server.too_old(watch.position.revision());
                        watch.events.send("ERROR", &too_old.body);
                    }
                    !lost
                });
            }
            Fault::Restart(side) => {
                world.server_mut(side).clear_watch_cache(false);
                self.watches.retain(|watch| watch.side != side);
            }
            Fault::EndWatches(side) => self.watches.retain(|watch| watch.side != side),
            Fault::Outage(side) => {
                self.unreachable.insert(side);
                self.watches.retain(|watch| watch.side != side);
            }
            Fault::Recover(side) => {
                self.unreachable.remove(&side);
                self.stalled.retain(|(stalled, _)| *stalled != side);
            }
        }
    }

    /// Ends every outage and stall. Faults that are waiting for a request stay pending.
    pub fn recover(&mut self) {
        self.unreachable.clear();
        self.stalled.clear();
    }

    /// Drops the faults that are waiting for a request.
    pub fn clear_pending_faults(&mut self) {
        self.request_faults.clear();
        self.writes_until_crash = None;
    }
}
