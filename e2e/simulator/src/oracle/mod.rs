//! The oracle checks the guarantees after each of the syncer's requests, and again at rest.
//!
//! It sees the servers' true state and what the syncer was sent. It shares no code with the syncer.
//! Each guarantee has one file, with its checks for both moments.

mod addresses;
mod at_most_once;
mod copies;
mod crash_only;
mod data_is_kept;
mod devices;
mod knowledge;
mod last_word;
mod leadership;
mod ledger;
mod node_taints;
mod one_owner;
mod only_ours;
mod quiet;
mod reasons;
mod repeats;
mod services;
mod status_flows;

use std::{fmt, slice, time::Duration};

use serde_json::Value;

pub(crate) use self::crash_only::{FinalStates, is_only_a_reason};
use self::{knowledge::Knowledge, ledger::Ledger, repeats::Repeats};
use crate::{
    actors::Eviction,
    network::{Tick, is_for_a_store},
    object::Object,
    process::Pid,
    schedule::Undo,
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
    DataIsKept,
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

/// `ensure!(LastWord, condition, "what is wrong")` returns a violation of that guarantee if the
/// condition is false.
macro_rules! ensure {
    ($guarantee:ident, $holds:expr, $($otherwise:tt)+) => {
        $crate::oracle::Guarantee::$guarantee.holds($holds, || format!($($otherwise)+))?
    };
}
use ensure;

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
            Guarantee::DataIsKept => "Data is kept",
        };
        write!(f, "\"{name}\": {}", self.what)
    }
}

pub(crate) type Verdict<T = ()> = Result<T, Violation>;

/// An exchange is one of the syncer's requests and the reply that the server has just given.
pub(crate) struct Exchange<'a> {
    pub pid: Pid,
    pub side: Side,
    pub request: &'a Request,
    pub reply: &'a Reply,
    /// The syncer made the request in order to answer the webhook.
    pub is_for_admission: bool,
    pub sent: Tick,
}

/// A write is one change that the syncer made, together with the ledger as it was before that
/// change.
struct Write<'a> {
    world: &'a World,
    ledger: &'a Ledger,
    sender: &'a Knowledge,
    side: Side,
    change: &'a Change,
    sent: Tick,
}

impl Write<'_> {
    /// Returns the states before and after, if this changed an object of that side and kind.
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
    /// This holds what each process has been sent, indexed by [`Pid`].
    processes: Vec<Knowledge>,
    repeats: Repeats,
}

impl Oracle {
    /// Records the changes that the actors have made.
    pub fn observe(&mut self, world: &World) {
        for side in [Side::Host, Side::Virtual] {
            for change in self.ledger.unread(world, side) {
                self.ledger.enter(side, change, false);
            }
        }
    }

    pub fn judge(&mut self, world: &World, exchange: &Exchange) -> Verdict {
        let Exchange {
            pid,
            side,
            request,
            sent,
            ..
        } = *exchange;
        if side == Side::Host && request.is_about(Resource::Service) && !exchange.is_for_admission {
            self.processes[pid].asked_for_host_services(request);
        }
        if request.verb == Verb::Get || request.is_dry_run() {
            return Ok(());
        }
        let sender = &self.processes[pid];
        let changes = self.ledger.unread(world, side);
        quiet::check_request(world, sender, exchange, changes)?;
        if let Some(change) = changes.first() {
            self.repeats.check_write(world, exchange, change)?;
        }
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
                copies::check_write,
                devices::check_write,
                addresses::check_write,
                data_is_kept::check_write,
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

    /// Records that something has happened that may give the syncer a new cause for an old write.
    pub fn provoke(&mut self) {
        self.repeats.provoke();
    }

    /// Returns how long the syncer may wait before it repeats a write that was undone.
    pub fn longest_pause(&self) -> Duration {
        self.repeats.longest_pause()
    }

    pub fn check_eviction(&self, eviction: &Eviction) -> Verdict {
        node_taints::check_eviction(&self.ledger, eviction)
    }

    pub fn check_admitted(&self, world: &World, service: &Value) -> Verdict {
        addresses::check_admitted(world, service)
    }

    pub fn started(&mut self, pid: Pid, world: &World) {
        self.processes.insert(pid, Knowledge::new(world));
    }

    /// Checks a request at the moment when it leaves a process.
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

    /// Returns the process that the Lease names, even if it is dead.
    pub fn lease_holder(&self, world: &World) -> Option<Pid> {
        let holder = leadership::holder(world)?;
        self.processes
            .iter()
            .position(|process| process.identity.as_deref() == Some(holder))
    }

    /// Records that a watch of that side and kind has sent a process this state of an object.
    pub fn watched(&mut self, pid: Pid, source: (Side, Resource), object: &Value, tick: Tick) {
        self.processes[pid].watched(source, object, tick);
    }

    /// Records that a process has been sent this reply.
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
            // A deletion is not recorded, since it does not wait for the edits that are in flight
            // and may overtake them.
            Verb::Get | Verb::Delete => {}
            _ if request.is_dry_run() => {}
            // The syncer asks for only the metadata in the reply to a write, so it learns nothing
            // of the status.
            _ => process.acknowledged(request, reply, tick),
        }
    }

    /// Checks what must hold within a second, as long as no fault has been injected.
    pub fn check_without_faults(&self, world: &World) -> Verdict {
        status_flows::check_statuses(world, &self.ledger)
    }

    /// Checks what must hold once nothing changes any more.
    pub fn check_at_rest(&self, world: &World) -> Verdict {
        let checks = [
            last_word::check_at_rest,
            status_flows::check_statuses,
            status_flows::check_at_rest,
            reasons::check_at_rest,
            one_owner::check_at_rest,
            services::check_at_rest,
            copies::check_at_rest,
            devices::check_at_rest,
            addresses::check_at_rest,
            data_is_kept::check_at_rest,
            crash_only::check_at_rest,
        ];
        checks
            .iter()
            .try_for_each(|check| check(world, &self.ledger))?;
        self.repeats.check_at_rest(world)
    }

    /// Checks the messages of stuck pods, which may take a minute longer to be correct.
    pub fn check_messages(&self, world: &World) -> Verdict {
        reasons::check_messages(world, &self.ledger)
    }

    /// Returns the UIDs of the virtual pods whose final state a crash from now on must not change.
    pub fn comparable_pods(&self) -> Vec<String> {
        crash_only::comparable_pods(&self.ledger)
    }

    pub fn final_states(&self, open: &[String]) -> FinalStates {
        FinalStates::of(&self.ledger, open)
    }
}

/// Returns the status of `app`, the one ordinary container of a tenant's pod.
fn app_status(pod: &Value) -> &Value {
    pod["status"]["containerStatuses"].item("name", "app")
}

/// Returns the revision of an object or a list.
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

/// Returns the Warning events that the tenant can see about this object.
fn warnings<'a>(world: &'a World, object: &'a Value) -> impl Iterator<Item = &'a Value> {
    all_warnings(world).filter(|event| event["involvedObject"]["uid"] == object.uid())
}

/// Returns the tenant's Warning events. If a controller deletes each event, the deleted ones count.
fn all_warnings(world: &World) -> impl Iterator<Item = &Value> {
    let changes = world.tenant.store.since(0).iter();
    let deleted = changes
        .filter(|it| {
            it.removed && it.resource == Resource::Event && world.is_contested(Undo::Event)
        })
        .map(|change| &change.after);
    (world
        .all(Side::Virtual, Resource::Event)
        .iter()
        .chain(deleted))
    .map(|event| &**event)
    .filter(|event| event["type"] == "Warning")
}

/// Returns whether a Warning event about this object has these words in its reason or its message.
fn has_warning(world: &World, object: &Value, words: &str) -> bool {
    warnings(world, object).any(|event| {
        ["reason", "message"]
            .iter()
            .any(|field| event[field].text().contains(words))
    })
}
