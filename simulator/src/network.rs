//! What is on its way between the syncer and the servers, and the faults that wait for it.

use std::{collections::BTreeSet, time::Duration};

use http::Response;
use tokio::time::Instant;

use crate::{
    process::Call,
    server::{Reply, Resource, Verb, Watch, expired},
    story::{Fault, Mishap},
    wire::{Body, Events},
    world::{Side, World},
};

/// Counts deliveries, which orders what the syncer was told and what it asked.
pub(crate) type Tick = u64;

pub(crate) enum Transit {
    /// It has yet to reach its server.
    Request(Call, Tick),
    Reply(Call, Reply),
}

pub(crate) struct OpenWatch {
    pub side: Side,
    pub position: Watch,
    pub events: Events,
    ends: Instant,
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
    mishaps: Vec<(Side, bool, Mishap)>,
    stalled: BTreeSet<(Side, Resource)>,
    unreachable: BTreeSet<Side>,
}

impl Network {
    pub fn arrivals(&mut self, world: &World) -> Vec<Arrival> {
        let now = Instant::now();
        self.watches.retain(|watch| {
            let timed_out = watch.ends <= now;
            if timed_out {
                watch.events.send("BOOKMARK", &watch.position.bookmark());
            }
            !timed_out && !watch.events.is_closed()
        });
        let mut arrivals: Vec<_> = (0..self.transit.len()).map(Arrival::Transit).collect();
        for (index, watch) in self.watches.iter_mut().enumerate() {
            if watch.position.is_behind(world.server(watch.side))
                && !self
                    .stalled
                    .contains(&(watch.side, watch.position.resource()))
            {
                arrivals.push(Arrival::Event(index));
            }
        }
        arrivals
    }

    /// When the next watch times out.
    pub fn next_timeout(&self) -> Option<Instant> {
        self.watches.iter().map(|watch| watch.ends).min()
    }

    pub fn is_unreachable(&self, side: Side) -> bool {
        self.unreachable.contains(&side)
    }

    pub fn take_mishap(&mut self, call: &Call) -> Option<Mishap> {
        let is_write = call.request.verb != Verb::Get;
        let index = self
            .mishaps
            .iter()
            .position(|(side, write, _)| *side == call.side && (is_write || !write))?;
        Some(self.mishaps.remove(index).2)
    }

    pub fn open_watch(&mut self, world: &World, call: &Call, timeout: Duration) -> Response<Body> {
        let server = world.server(call.side);
        let (events, response) = Events::open(server.now);
        let ends = Instant::now() + timeout;
        match server.watch(&call.request.path) {
            Some(position) => self.watches.push(OpenWatch {
                side: call.side,
                position,
                events,
                ends,
            }),
            None => drop(events.send("ERROR", &expired().body)),
        }
        response
    }

    pub fn inject(&mut self, world: &mut World, fault: Fault) {
        match fault {
            Fault::Crash => {
                self.transit.clear();
                self.watches.clear();
                self.silent.clear();
            }
            Fault::CrashAfterWrites(writes) => self.writes_to_live = Some(writes),
            Fault::Next {
                side,
                write,
                mishap,
            } => self.mishaps.push((side, write, mishap)),
            Fault::Stall(side, resource) => drop(self.stalled.insert((side, resource))),
            Fault::Compact(side) => {
                let server = world.server_mut(side);
                server.store.compacted = server.store.revision();
                self.watches.retain_mut(|watch| {
                    let lost = watch.side == side && watch.position.is_behind(server);
                    if lost {
                        watch.events.send("ERROR", &expired().body);
                    }
                    !lost
                });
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

    /// Ends every fault that lasts. Those that wait for one request still get it.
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
