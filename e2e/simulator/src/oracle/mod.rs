//! The seven guarantees, checked after each of the syncer's requests and at rest.
//!
//! The oracle sees the servers' true state and what the syncer was told. It shares no code with the
//! syncer. Each guarantee's file has its checks of both kinds.

mod at_most_once;
mod crash_only;
mod knowledge;
mod last_word;
mod leadership;
mod ledger;
mod one_owner;
mod only_ours;
mod quiet;
mod reasons;
mod services;
mod status_flows;

use std::{fmt, slice};

use serde_json::Value;

pub(crate) use self::crash_only::{Fates, is_only_a_reason};
use self::{knowledge::Knowledge, ledger::Ledger};
use crate::{
    network::{Tick, is_for_a_store},
    object::Object,
    process::Pid,
    server::{Change, Reply, Request, Resource, Verb},
    world::{Side, World},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Guarantee {
    LastWord,
    AtMostOnce,
    StatusFlows,
    OneOwner,
    Quiet,
    OnlyOurs,
    CrashOnly,
}

impl Guarantee {
    pub fn holds(self, holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
        if holds {
            Ok(())
        } else {
            Err(Violation {
                guarantee: self,
                what: otherwise(),
            })
        }
    }
}

/// `demand!(LastWord, condition, "what is wrong if not")` returns a violation unless it holds.
macro_rules! demand {
    ($guarantee:ident, $holds:expr, $($otherwise:tt)+) => {
        $crate::oracle::Guarantee::$guarantee.holds($holds, || format!($($otherwise)+))?
    };
}
use demand;

#[derive(Clone, Debug)]
pub(crate) struct Violation {
    pub guarantee: Guarantee,
    what: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.guarantee {
            Guarantee::LastWord => "Last word",
            Guarantee::AtMostOnce => "At most once",
            Guarantee::StatusFlows => "Status flows",
            Guarantee::OneOwner => "One owner",
            Guarantee::Quiet => "Quiet",
            Guarantee::OnlyOurs => "Only ours",
            Guarantee::CrashOnly => "Crash-only",
        };
        write!(f, "\"{name}\": {}", self.what)
    }
}

pub(crate) type Verdict<T = ()> = Result<T, Violation>;

/// One of the syncer's requests, just served.
pub(crate) struct Exchange<'a> {
    pub pid: Pid,
    pub side: Side,
    pub request: &'a Request,
    pub reply: &'a Reply,
    pub sent: Tick,
}

/// One change that the syncer made, with the ledger as it was before.
struct Write<'a> {
    world: &'a World,
    ledger: &'a Ledger,
    sender: &'a Knowledge,
    side: Side,
    change: &'a Change,
    sent: Tick,
}

impl Write<'_> {
    /// The states before and after, if this changed an object of that side and kind.
    fn changed(&self, side: Side, resource: Resource) -> Option<(&Value, &Value)> {
        let before = self
            .change
            .before
            .as_deref()
            .filter(|_| self.side == side && self.change.resource == resource)?;
        Some((before, &self.change.after))
    }

    fn created(&self, side: Side, resource: Resource) -> Option<&Value> {
        (self.side == side && self.change.resource == resource && self.change.before.is_none())
            .then_some(&self.change.after)
    }
}

#[derive(Default)]
pub(crate) struct Oracle {
    ledger: Ledger,
    /// By [`Pid`].
    processes: Vec<Knowledge>,
}

impl Oracle {
    /// Takes note of what others have changed.
    pub fn observe(&mut self, world: &World) {
        for side in [Side::Host, Side::Virtual] {
            for change in self.ledger.unread(world, side) {
                self.ledger.enter(side, change, false);
            }
        }
    }

    pub fn judge(&mut self, world: &World, exchange: &Exchange) -> Verdict {
        if exchange.request.verb == Verb::Get {
            return Ok(());
        }
        let Exchange {
            pid, side, sent, ..
        } = *exchange;
        let sender = &self.processes[pid];
        let changes = self.ledger.unread(world, side);
        quiet::check_request(world, sender, exchange, changes)?;
        for change in changes {
            let write = Write {
                world,
                ledger: &self.ledger,
                sender,
                side,
                change,
                sent,
            };
            for check in [
                only_ours::check_write,
                at_most_once::check_write,
                last_word::check_write,
                one_owner::check_write,
                services::check_write,
                leadership::check_write,
            ] {
                check(&write)?;
            }
            self.ledger.enter(side, change, true);
            if change.resource == Resource::Lease {
                self.ledger.lease_renewed = world.host.now;
            }
        }
        Ok(())
    }

    pub fn started(&mut self, pid: Pid, world: &World) {
        self.processes.insert(pid, Knowledge::new(world));
    }

    /// A request is just leaving a process.
    pub fn began(&mut self, world: &World, pid: Pid, side: Side, request: &Request) -> Verdict {
        if !world.setting.leader_elect || request.verb == Verb::Get {
            return Ok(());
        }
        let sender = &mut self.processes[pid];
        if !request.is_about(Resource::Lease) {
            return leadership::check_beginning(world, sender, side, request);
        }
        if sender.identity.is_none() {
            sender.identity = leadership::holder_in(&request.body).map(String::from);
        }
        Ok(())
    }

    /// The process that the Lease names, be it dead.
    pub fn lease_holder(&self, world: &World) -> Option<Pid> {
        let holder = leadership::holder(world)?;
        self.processes
            .iter()
            .position(|process| process.identity.as_deref() == Some(holder))
    }

    /// A process has been sent this state of an object, by a watch of that side and kind.
    pub fn watched(&mut self, pid: Pid, source: (Side, Resource), object: &Value, tick: Tick) {
        self.processes[pid].watched(source, object, tick);
    }

    /// A process has been sent this reply.
    pub fn replied(&mut self, pid: Pid, side: Side, request: &Request, reply: &Reply, tick: Tick) {
        let process = &mut self.processes[pid];
        if !reply.is_success() {
            return;
        }
        match request.verb {
            Verb::Get if !is_for_a_store(side, request) => {}
            Verb::Get if request.is_about(Resource::Pod) => {
                let pods = reply
                    .body
                    .get("items")
                    .map_or(slice::from_ref(&*reply.body), Object::items);
                pods.iter().for_each(|pod| process.saw_pod(side, pod, tick));
            }
            Verb::Get if side == Side::Virtual && request.is_about(Resource::Node) => {
                process.listed_virtual_nodes(request, &reply.body, tick);
            }
            // A deletion does not wait for the edits that are under way, and may overtake them.
            Verb::Get | Verb::Delete => {}
            // In reply to a write, the syncer asks for metadata alone.
            _ => process.acknowledged(request, reply, tick),
        }
    }

    /// What must hold within a second, as long as nothing has gone wrong.
    pub fn check_without_faults(&self, world: &World) -> Verdict {
        status_flows::check_statuses(world, &self.ledger)
    }

    /// What must hold once nothing moves any more.
    pub fn check_at_rest(&self, world: &World) -> Verdict {
        let checks = [
            last_word::check_at_rest,
            status_flows::check_statuses,
            status_flows::check_at_rest,
            reasons::check_at_rest,
            one_owner::check_at_rest,
            services::check_at_rest,
            crash_only::check_at_rest,
        ];
        checks
            .iter()
            .try_for_each(|check| check(world, &self.ledger))
    }

    /// What must hold a minute after that.
    pub fn check_messages(&self, world: &World) -> Verdict {
        reasons::check_messages(world, &self.ledger)
    }

    /// The UIDs of the virtual pods whose fate a crash from now on must not change.
    pub fn open_fates(&self) -> Vec<String> {
        crash_only::open_fates(&self.ledger)
    }

    pub fn fates(&self, open: &[String]) -> Fates {
        Fates::of(&self.ledger, open)
    }
}

/// The status of the tenant's one ordinary container.
fn app_status(pod: &Value) -> &Value {
    pod["status"]["containerStatuses"].item("name", "app")
}

/// The revision of an object or a list.
fn revision(object: &Value) -> usize {
    object.meta("resourceVersion").text().parse().unwrap_or(0)
}

fn exit_code(pod: &Value) -> Option<i64> {
    app_status(pod)["state"]["terminated"]["exitCode"].as_i64()
}

fn are_on_different_nodes(tenant: &Value, host: &Value) -> bool {
    tenant
        .node()
        .zip(host.node())
        .is_some_and(|(here, there)| here != there)
}

/// The Warning events that the tenant can see about this object.
fn warnings<'a>(world: &'a World, object: &'a Value) -> impl Iterator<Item = &'a Value> {
    let events = world.all(Side::Virtual, Resource::Event).iter();
    events.map(|event| &**event).filter(|event| {
        event["type"] == "Warning" && event["involvedObject"]["uid"] == object.uid()
    })
}

/// Whether one of them has these words in its reason or its message.
fn has_warning(world: &World, object: &Value, words: &str) -> bool {
    warnings(world, object).any(|event| {
        ["reason", "message"]
            .iter()
            .any(|field| event[field].text().contains(words))
    })
}
