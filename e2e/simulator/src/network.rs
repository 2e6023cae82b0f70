//! What is on its way between the syncer and the servers, and the faults that wait for it.

use std::{borrow::Cow, collections::BTreeSet, time::Duration};

use http::Response;
use tokio::time::Instant;

use crate::{
    process::{Call, Pid},
    server::{Reply, Request, Resource, Route, Verb, Watch},
    story::{Fault, Mishap},
    wire::{Body, Events},
    world::{Side, World},
};

/// The longest timeout of a watch that is only after the past.
const BRIEF: Duration = Duration::from_secs(1);

/// Counts deliveries, which orders what the syncer was told and what it asked.
pub(crate) type Tick = u64;

pub(crate) enum Transit {
    /// It has yet to reach its server.
    Request(Call, Tick),
    /// It has reached its server, whose admission holds it until then.
    Slow(Call, Tick, Instant),
    Reply(Call, Reply),
}

pub(crate) struct OpenWatch {
    pub pid: Pid,
    pub side: Side,
    pub position: Watch,
    pub events: Events,
    /// It fills one of the process's stores, which [`is_for_a_store`] tells.
    pub is_for_a_store: bool,
    timeout: Duration,
    ends: Instant,
}

/// Whether the syncer keeps what this read shows. Of the host's pods it keeps its own, as its watch or a
/// read by name shows them. Its other reads of pods are about its neighbours, about pods that have lost
/// their label, or about one pod's history.
pub(crate) fn is_for_a_store(side: Side, request: &Request) -> bool {
    let Some(route) = Route::parse(&request.path) else {
        return false;
    };
    let selects_ours = |selector: Cow<str>| !selector.starts_with('!');
    (side, route.resource) != (Side::Host, Resource::Pod)
        || !route.name.is_empty()
        || route.parameter("labelSelector").is_some_and(selects_ours)
}

/// One thing that can arrive next, by its index.
#[derive(Clone, Copy)]
pub(crate) enum Arrival {
    Transit(usize),
    Event(usize),
}

#[derive(Default)]
pub(crate) struct Network {
    pub transit: Vec<Transit>,
    pub watches: Vec<OpenWatch>,
    /// Connections that stay open and say nothing.
    pub silent: Vec<Call>,
    /// How many more writes the syncer lives to make.
    pub writes_to_live: Option<u8>,
    /// Nothing is delivered to these processes, so they have read all that they were told.
    pub frozen: BTreeSet<Pid>,
    /// Their requests to that side are lost, and what it has for them waits.
    pub partitioned: BTreeSet<(Pid, Side)>,
    mishaps: Vec<(Side, bool, Mishap)>,
    stalled: BTreeSet<(Side, Resource)>,
    unreachable: BTreeSet<Side>,
}

impl Network {
    /// Returns whether a watch was due.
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
                Transit::Slow(.., until) => *until <= Instant::now(),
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

    /// When the next watch times out, or the next slow write is let through.
    pub fn next_timeout(&self) -> Option<Instant> {
        let slow = self.transit.iter().filter_map(|transit| match transit {
            Transit::Slow(.., until) => Some(*until),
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

    pub fn take_mishap(&mut self, call: &Call) -> Option<Mishap> {
        let is_write = call.request.verb != Verb::Get;
        let index = self.mishaps.iter().position(|(side, write, mishap)| {
            // A late write matters most when the Lease is lost meanwhile, so it waits for another.
            let spared =
                matches!(mishap, Mishap::Slow(_)) && call.request.is_about(Resource::Lease);
            *side == call.side && (is_write || !write) && !spared
        })?;
        Some(self.mishaps.remove(index).2)
    }

    pub fn open_watch(&mut self, world: &World, call: &Call, timeout: Duration) -> Response<Body> {
        let server = world.server(call.side);
        let (events, response) = Events::open(server.now);
        match server.watch(&call.request.path) {
            Ok(mut position) => {
                // A server sends a watch its past at once, which a brief one must get before it ends.
                while timeout <= BRIEF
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

    /// Closes a process's connections. With `keep_writes` no server notices, as when a machine is lost.
    pub fn disconnect(&mut self, pid: Pid, keep_writes: bool) {
        self.transit.retain(|transit| match transit {
            Transit::Request(call, _) | Transit::Slow(call, ..) => {
                call.pid != pid || (keep_writes && call.request.verb != Verb::Get)
            }
            Transit::Reply(call, _) => call.pid != pid,
        });
        self.watches.retain(|watch| watch.pid != pid);
        self.silent.retain(|call| call.pid != pid);
    }

    pub fn inject(&mut self, world: &mut World, fault: Fault) {
        match fault {
            Fault::CrashAfterWrites(writes) => self.writes_to_live = Some(writes),
            Fault::Next {
                side,
                write,
                mishap,
            } => self.mishaps.push((side, write, mishap)),
            Fault::Stall(side, resource) => drop(self.stalled.insert((side, resource))),
            Fault::Compact(side) => {
                let server = world.server_mut(side);
                server.forget(true);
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
                world.server_mut(side).forget(false);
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

    /// Ends every outage and stall. Faults that wait for one request still get it.
    pub fn recover(&mut self) {
        self.unreachable.clear();
        self.stalled.clear();
    }

    /// Forgets the faults that wait for a request.
    pub fn disarm(&mut self) {
        self.mishaps.clear();
        self.writes_to_live = None;
    }
}
