//! What a controller is to the runtime.
//!
//! A controller does no I/O. The runtime tells it of each change, and it answers with the keys that
//! need work. Later the runtime asks it to reconcile one key, and it answers with a read or a plan.

use std::sync::Arc;

use jiff::Timestamp;
use patch_rules::Side;
use tokio::time::Instant;

use super::{
    Answer, Owner, Question,
    log::{Line, log_line},
    queue::Lane,
    retry::{Retries, RetryState},
    store::Stores,
    watch::Watch,
};
use crate::{
    Action, Permission, Planner,
    client::{ErrorClass, ServerClock},
    notice::Notice,
    object::{
        address::{Address, Key, Resource},
        stored::Object,
    },
    plan::Plan,
    refused::RefusedField,
};

/// A key is the address of the object that the work is about. One key is never reconciled twice at
/// once by one controller. A panic in any method is contained to the object that it was about.
pub(crate) trait Controller: Send {
    fn traits(&self) -> Traits;

    /// The watches that this controller owns.
    fn watches(&self, _planner: &Planner) -> Vec<Watch> {
        Vec::new()
    }

    /// What it needs for its reads and writes. The runtime adds what its watches need.
    fn permissions(&self, planner: &Planner) -> Vec<Permission>;

    /// An object of any watch has changed. The stores already show it.
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects);

    /// A kind that is not stored is about to be listed. What the list does not pass on has gone.
    fn on_list_begun(&mut self, _kind: (Side, Resource)) {}

    /// A kind has been listed, and each difference has been passed to [`Self::on_change`].
    fn on_list(&mut self, _kind: (Side, Resource), _context: &Context, _effects: &mut Effects) {}

    /// The rules or a server's version have changed.
    fn on_settings(&mut self, _context: &Context, _effects: &mut Effects) {}

    /// This process is about to make its first write.
    fn on_start(&mut self, _context: &Context) {}

    /// Some controller's plan [needs](Plan::needs) this address.
    fn on_needed(&mut self, _address: &Address, _effects: &mut Effects) {}

    /// Some controller, or the runtime, has something to tell the tenant.
    fn on_report(&mut self, _report: &Report, _context: &Context, _effects: &mut Effects) {}

    /// Where the key waits for its turn, by the write that it most likely needs.
    ///
    /// `None` if nothing is left that it could act on. The runtime then drops the key and all its
    /// state, so enqueue a key when the last of its objects goes.
    fn lane(&self, key: &Address, context: &Context) -> Option<Lane>;

    /// The objects that it may write for this key. It is reconciled only once the stores show the
    /// syncer's own last writes to them.
    fn targets(&self, key: &Address, context: &Context) -> Vec<Address>;

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step;

    /// One write of the key's plan has been tried.
    fn on_result(&mut self, _result: &WriteResult, _context: &Context, _effects: &mut Effects) {}

    /// The server's history has been [searched](Effects::search_history) for this key.
    fn on_answer(&mut self, _key: &Address, _answer: Answer, _: &Context, _effects: &mut Effects) {}

    /// The virtual objects that are warned of this key's problems.
    fn subjects(&self, key: &Address) -> Vec<Address> {
        vec![key.clone()]
    }

    /// Logs a line about this key.
    fn log(&self, _key: &Address, line: &Line, _planner: &Planner) {
        log_line!(line);
    }
}

/// What never changes about a controller.
#[derive(Clone, Copy)]
pub(crate) struct Traits {
    /// A metric's label.
    pub name: &'static str,
    /// The reason of the Warning for a write that this server keeps refusing.
    pub refusal_reason: fn(Side) -> &'static str,
    /// It answers [`Request::stores_in_doubt`] with live reads, and so need not wait for a watch to
    /// show what became of a failed write.
    pub reads_when_in_doubt: bool,
    /// Its plans leave out [`Request::refused_fields`].
    pub leaves_out_refused_fields: bool,
    /// A permission that it lacks is a warning in the log, and leaves the syncer ready.
    pub is_optional: bool,
}

impl Traits {
    pub const fn new(name: &'static str, refusal_reason: fn(Side) -> &'static str) -> Self {
        Self {
            name,
            refusal_reason,
            reads_when_in_doubt: false,
            leaves_out_refused_fields: false,
            is_optional: false,
        }
    }

    /// The usual [`Self::refusal_reason`].
    pub fn status_or_host_refused(side: Side) -> &'static str {
        match side {
            Side::Host => "HostRefused",
            Side::Virtual => "StatusRefused",
        }
    }
}

/// One object before and after. Both are `None` for an object that its watch does not store.
pub(crate) struct Change<'a> {
    pub address: &'a Address,
    pub old: Option<&'a Arc<Object>>,
    pub new: Option<&'a Arc<Object>>,
    /// The object as its DELETED event showed it, which may be newer than `old`.
    pub last: Option<&'a Arc<Object>>,
}

impl Change<'_> {
    pub fn kind(&self) -> (Side, Resource) {
        (self.address.side, self.address.resource)
    }

    /// The object has come or gone, or another has taken its name.
    pub fn is_another_object(&self) -> bool {
        self.old.map(|old| &old.uid) != self.new.map(|new| &new.uid)
    }

    /// The stored object has gone, whether or not another has taken its name.
    pub fn old_is_gone(&self) -> bool {
        self.old.is_some() && self.is_another_object()
    }

    /// The [`Object::source`] of each of its states.
    pub fn sources(&self) -> impl Iterator<Item = &Key> {
        let [old, new] = [self.old, self.new.or(self.last)].map(|object| object?.source.as_ref());
        old.filter(|_| old != new).into_iter().chain(new)
    }

    /// Its spec, labels, annotations or owners have changed.
    pub fn is_edit(&self) -> bool {
        let both = self.old.zip(self.new);
        both.is_some_and(|(old, new)| old.definition.digest != new.definition.digest)
    }
}

/// All that a controller may read, besides its own indexes and other controllers' views.
pub(crate) struct Context<'a> {
    pub planner: &'a Planner,
    pub stores: &'a Stores,
    pub term: Term,
    pub owner: &'a Owner,
    pub(super) clock: &'a ServerClock,
    pub(super) retries: &'a Retries,
}

impl Context<'_> {
    /// By the virtual server's clock.
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// What to keep of an object that may have to outlast its server's copy.
    pub fn last_state(&self, object: &Object) -> Arc<Object> {
        object.last_state(&self.stores.budget, &self.planner.options.host_annotation)
    }

    /// Whether the last try at some write for this key has failed.
    pub fn is_failing(&self, key: &Address) -> bool {
        self.retries.of_key(key).any(RetryState::is_failing)
    }

    /// What keeps this key from making progress, once that is worth telling the tenant.
    pub fn problem(&self, key: &Address) -> Option<&Notice> {
        self.retries.of_key(key).find_map(RetryState::problem)
    }
}

/// The time for which this process has been the one that writes.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    pub began: Instant,
    /// The same by the virtual server's clock, and never earlier than the truth.
    pub began_at: Timestamp,
    /// Until then, a create that an earlier leader sent may still be stored.
    pub late_writes_until: Option<Instant>,
}

/// One key to reconcile.
pub(crate) struct Request<'a> {
    pub key: &'a Address,
    /// The answers to this run's earlier [`Step::Read`]s, in order.
    pub reads: &'a [Option<Arc<Object>>],
    /// A write may have been made though it failed, or a watch has not shown one in time.
    pub stores_in_doubt: bool,
    /// What the virtual server has refused of this object, or of all of its kind.
    pub refused_fields: &'a [RefusedField],
    pub(super) retry: Option<&'a RetryState>,
}

impl Request<'_> {
    /// Why the action would not be sent now, if that is worth telling the tenant.
    pub fn problem_of(&self, action: &Action) -> Option<&Notice> {
        self.retry?.problem_of(action)
    }
}

pub(crate) enum Step {
    /// Read this object from its server, and reconcile again.
    Read {
        address: Address,
        /// If it is missing, make sure that the server is still the one that we are paired with.
        confirm_absence: bool,
    },
    /// The same by a list of its name, which needs no permission but that of its kind's watch.
    List(Address),
    /// Read these abridged objects whole, and reconcile again with them in the stores.
    Borrow(Vec<Address>),
    Apply(Plan),
    /// The last plan still stands.
    Idle,
}

impl Step {
    /// For a plan that reads more of these objects than is kept of an abridged one. `None` if the
    /// stores have all of them whole, or not at all.
    pub fn borrow(context: &Context, objects: impl IntoIterator<Item = Address>) -> Option<Self> {
        let is_abridged = |it: &Address| context.stores.find(it).is_some_and(|it| it.is_abridged);
        let abridged = Vec::from_iter(objects.into_iter().filter(is_abridged));
        (!abridged.is_empty()).then_some(Self::Borrow(abridged))
    }
}

pub(crate) struct WriteResult<'a> {
    pub key: &'a Address,
    pub action: &'a Action,
    /// The rules that had a part in the plan.
    pub rules: &'a [String],
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Written {
        resource_version: Option<u64>,
    },
    DryRun,
    Failed {
        class: ErrorClass,
        /// The syncer lacks a permission, which an operator will grant.
        denied: bool,
        /// The server may have made the write all the same.
        may_be_stored: bool,
    },
}

/// Something for the tenant to see about a virtual object.
pub(crate) struct Report {
    pub subject: Address,
    pub uid: Box<str>,
    pub notice: Notice,
    pub is_warning: bool,
}

/// What a controller asks of the runtime. It is done once every controller has had its call.
#[derive(Default)]
pub(crate) struct Effects(pub(super) Vec<Effect>);

pub(super) enum Effect {
    Enqueue(Address),
    Reset(Address),
    Wake(Address),
    Evict(Address),
    Want(Address, bool),
    Expect(Address, u64),
    ExpectChange(Address, u64),
    Report(Report),
    SearchHistory(Address, Question),
}

impl Effects {
    /// Has this controller reconcile the key.
    pub fn enqueue(&mut self, key: Address) {
        self.0.push(Effect::Enqueue(key));
    }

    /// The key stands for another object now, so its retry state is void.
    pub fn reset(&mut self, key: Address) {
        self.0.push(Effect::Reset(key));
    }

    /// Tells the plans that wait for this address, as a change of its object would.
    pub fn wake(&mut self, address: Address) {
        self.0.push(Effect::Wake(address));
    }

    /// Drops an object of this controller's watch from its store, since nothing will read it again.
    pub fn evict(&mut self, address: Address) {
        self.0.push(Effect::Evict(address));
    }

    /// Says whether the store of a watch [by name](Watch::by_name) must hold this object. A key that
    /// has it as a target is reconciled only once it has been listed.
    pub fn want(&mut self, address: Address, is_wanted: bool) {
        self.0.push(Effect::Want(address, is_wanted));
    }

    /// A read has shown the object at this resource version, and the store must catch up with it.
    pub fn expect(&mut self, address: Address, resource_version: u64) {
        self.0.push(Effect::Expect(address, resource_version));
    }

    /// A read has shown that the object is no longer at this resource version.
    pub fn expect_change(&mut self, address: Address, seen: u64) {
        self.0.push(Effect::ExpectChange(address, seen));
    }

    /// Has the question answered for this key, through [`Controller::on_answer`].
    pub fn search_history(&mut self, key: Address, question: Question) {
        self.0.push(Effect::SearchHistory(key, question));
    }

    pub fn report(&mut self, report: Report) {
        self.0.push(Effect::Report(report));
    }
}
