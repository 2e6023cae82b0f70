//! Defines the interface between the runtime and a controller.

use std::sync::Arc;

use super::{
    Signal,
    change::Change,
    context::Context,
    effects::Effects,
    log::{Line, log_line},
    queue::Lane,
    refused_fields::RefusedField,
    retry::RetryState,
};
use crate::{
    Action, Planner,
    api::{Address, Side},
    client::ErrorClass,
    object::Object,
    plan::{Notice, Plan},
};

/// Brings one kind of object to the state that it should have. It does no I/O.
///
/// Its work is divided by *keys*. A key is the address of the object that the work is about.
///
/// 1. [`on_change`](Self::on_change) sees each change of each watched object, and enqueues the keys
///    that may need work.
/// 2. A key waits for its turn in its [`lane`](Self::lane), and then until the stores show the
///    syncer's own last writes to its [`targets`](Self::targets).
/// 3. [`reconcile`](Self::reconcile) reads the stores, and returns a plan or asks for a live read.
///    The runtime makes the plan's writes, and retries those that fail.
///
/// The other three methods are optional. A key is never reconciled twice at once, and a panic in any
/// method stops only the object that it was about.
pub(crate) trait Controller: Send {
    /// Handles a change of a watched object. The stores and the shared indexes already show the change.
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects);

    /// Chooses the key's lane by the write that it most likely needs. Return `None` if nothing is left
    /// to act on: the runtime then drops all its state for the key. So enqueue a key when the last of
    /// its objects goes.
    fn lane(&self, key: &Address, context: &Context) -> Option<Lane>;

    /// Lists the objects that a plan for this key may write.
    fn targets(&self, key: &Address, context: &Context) -> Vec<Address>;

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step;

    /// The runtime calls this after it has tried one write of a plan.
    fn on_result(&mut self, _result: &WriteResult, _context: &Context, _effects: &mut Effects) {}

    /// The runtime calls this for all else that happens, such as new rules.
    fn on_signal(&mut self, _signal: Signal, _context: &Context, _effects: &mut Effects) {}

    /// Lists the virtual objects that get an event when this key has a problem.
    fn event_subjects(&self, key: &Address) -> Vec<Address> {
        vec![key.clone()]
    }
}

/// Configures how the runtime treats one controller.
#[derive(Clone, Copy)]
pub(crate) struct ControllerOptions {
    /// Metrics use this name as their `controller` label.
    pub name: &'static str,
    /// Gives the reason of the Warning event for a write that this server keeps refusing.
    pub refusal_reason: fn(Side) -> &'static str,
    /// Logs a line about one of the controller's keys.
    pub log: fn(&Address, &Line, &Planner),
    /// The controller makes live reads when [`Request::stores_may_be_stale`] is set, so it need not wait for a
    /// watch to show what became of a failed write.
    pub reads_live_when_stale: bool,
    /// The controller's plans omit [`Request::refused_fields`].
    pub leaves_out_refused_fields: bool,
}

impl ControllerOptions {
    pub const fn new(name: &'static str) -> Self {
        Self {
            name,
            refusal_reason: |side| match side {
                Side::Host => "HostRefused",
                Side::Virtual => "StatusRefused",
            },
            log: |_, line, _| log_line!(line),
            reads_live_when_stale: false,
            leaves_out_refused_fields: false,
        }
    }
}

pub(crate) type Controllers = Vec<(ControllerOptions, Box<dyn Controller>)>;

/// Asks a controller to reconcile one key.
pub(crate) struct Request<'a> {
    pub key: &'a Address,
    /// Holds the results of this run's earlier [`Step::Read`]s, in order.
    pub reads: &'a [Option<Arc<Object>>],
    /// The stores may be stale, because a failed write may have been stored or a watch is overdue.
    pub stores_may_be_stale: bool,
    /// The virtual server has refused these fields, for this object or for its whole kind.
    pub refused_fields: &'a [RefusedField],
    pub(super) retry: Option<&'a RetryState>,
}

impl Request<'_> {
    /// Returns why the action is backing off, if that is worth telling the tenant.
    pub fn problem_of(&self, action: &Action) -> Option<&Notice> {
        self.retry?.problem_of(action)
    }
}

pub(crate) enum Step {
    /// Read this object from its server, and reconcile again.
    Read(Address),
    /// Reads the object too. If it is missing, this also checks that the server is still the paired one,
    /// so use it before a write that cannot be undone.
    ReadToConfirm(Address),
    /// Read this object with a list by name, which needs only the watch's permissions, and reconcile again.
    List(Address),
    /// Read these abridged objects in full, and reconcile again with them in the stores.
    Borrow(Vec<Address>),
    Apply(Plan),
    /// The last plan still stands.
    Idle,
}

impl Step {
    /// Returns a step that reads in full those of the objects that are abridged, or `None` if none is.
    pub fn borrow(context: &Context, objects: impl IntoIterator<Item = Address>) -> Option<Self> {
        let is_abridged = |it: &Address| context.find(it).is_some_and(|it| it.is_abridged);
        let abridged = Vec::from_iter(objects.into_iter().filter(is_abridged));
        (!abridged.is_empty()).then_some(Self::Borrow(abridged))
    }
}

pub(crate) struct WriteResult<'a> {
    pub key: &'a Address,
    pub action: &'a Action,
    /// These rules contributed to the plan.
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
        /// The server may still have stored the write.
        may_be_stored: bool,
    },
}
