//! Makes every call to a controller, and carries out what the controller asks for.

use std::{
    collections::{BTreeMap, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use tokio::{sync::Notify, time::Instant};
use tracing::error;

use super::{
    Controllers, HistoryQuery, Owner, Signal,
    change::Change,
    context::{Context, Term},
    controller::{Controller, ControllerOptions, Request, Step},
    effects::{Effect, Effects, Report},
    log::Line,
    queue::{Item, Lane},
    refusals::Refusals,
    schedule::Schedule,
    store::{Freshness, LONGEST_WAIT, Stores},
};
use crate::{
    Planner,
    api::{Address, Side},
    client::ServerClock,
    metrics::Metrics,
    object::{MemoryBudget, Object},
    plan::{Notice, Plan},
};

/// Only this many of a plan's warnings are reported, since more would not help the tenant.
const MOST_WARNINGS: usize = 8;
/// An object that caused a panic is likely to do so again, so its redelivery waits this long.
const REPEAT_AFTER_PANIC: Duration = Duration::from_secs(30);

/// Holds all of the syncer's state. It is behind the runtime's one lock, which is never held across an await.
pub(super) struct Dispatcher {
    pub planner: Planner,
    pub stores: Stores,
    pub schedule: Schedule,
    pub refusals: Refusals,
    /// Reconciles pause while a list is half applied, since the store then shows a state that never existed.
    pub lists_being_applied: usize,
    /// These history queries wait for a search, each with the item that made it.
    pub history_queries: Vec<(Item, HistoryQuery)>,
    pub query_added: Arc<Notify>,
    controllers: Controllers,
    /// Each effect comes with the index of the controller that asked for it.
    effects: VecDeque<(usize, Effect)>,
    /// A panic may have kept these objects' changes from a controller, so each is redelivered at its time.
    missed: BTreeMap<Address, Instant>,
    term: Term,
    clock: ServerClock,
    owner: Arc<Owner>,
    work_arrived: Arc<Notify>,
    metrics: Metrics,
}

impl Dispatcher {
    pub fn new(
        planner: Planner,
        controllers: Controllers,
        clock: ServerClock,
        owner: Arc<Owner>,
        work_arrived: Arc<Notify>,
        metrics: Metrics,
    ) -> Self {
        Self {
            stores: Stores::new(MemoryBudget::within(planner.options.memory_limit)),
            planner,
            schedule: Schedule::default(),
            refusals: Refusals::new(metrics.clone()),
            lists_being_applied: 0,
            history_queries: Vec::new(),
            query_added: Arc::default(),
            controllers,
            effects: VecDeque::new(),
            missed: BTreeMap::new(),
            term: Term {
                began: Instant::now(),
                began_at: Timestamp::MIN,
                late_writes_until: None,
            },
            clock,
            owner,
            work_arrived,
            metrics,
        }
    }

    pub fn context(&self) -> Context<'_> {
        Context {
            planner: &self.planner,
            stores: &self.stores,
            term: self.term,
            owner: &self.owner,
            clock: &self.clock,
            retries: &self.schedule.retries,
        }
    }

    pub fn options(&self, item: &Item) -> ControllerOptions {
        self.controllers[item.controller].0
    }

    pub fn log(&self, item: &Item, line: &Line) {
        (self.options(item).log)(&item.key, line, &self.planner);
    }

    /// Starts a term as the leader. Until now, another process may have been writing.
    pub fn begin_term(&mut self, late_writes_until: Option<Instant>) {
        self.term = Term {
            began: Instant::now(),
            // Our estimate of the server's clock may be a second behind.
            began_at: (self
                .clock
                .now()
                .checked_add(jiff::SignedDuration::from_secs(1)))
            .unwrap_or(Timestamp::MAX),
            late_writes_until,
        };
    }

    /// Stores `new`, or removes the object if `new` is `None`, and tells the controllers.
    pub fn store(
        &mut self,
        address: &Address,
        new: Option<Arc<Object>>,
        last: Option<Arc<Object>>,
    ) {
        let objects = &mut self.stores.of_address(address).objects;
        let old = match &new {
            Some(new) => objects.insert(new.clone()),
            None => objects.remove(&address.key),
        };
        self.pass_on(&Change {
            address,
            old: old.as_ref(),
            new: new.as_ref(),
            last: last.as_ref(),
        });
        self.wake(address);
    }

    pub fn pass_on(&mut self, change: &Change) {
        for index in 0..self.controllers.len() {
            self.call(
                index,
                Some(change.address),
                |controller, context, effects| {
                    controller.on_change(change, context, effects);
                },
            );
        }
        self.apply_effects();
    }

    /// Redelivers each object that caused a panic, as a change whose old and new states are equal.
    pub fn repeat_missed(&mut self) {
        let now = Instant::now();
        for (address, _) in Vec::from_iter(self.missed.extract_if(.., |_, at| *at <= now)) {
            if let Some(object) = self.stores.kept(&address).cloned() {
                self.store(&address, Some(object), None);
            }
        }
    }

    /// Makes the item wait until the watch shows the deletion of an object that the server no longer has.
    pub fn await_deletion(&mut self, item: &Item, address: &Address) {
        let Some(seen) = self.stores.kept(address).map(|it| it.resource_version) else {
            return self.enqueue(item.clone());
        };
        // Renewing the expectation would extend its deadline, and the watch would never become overdue.
        if !self.stores.is_behind(address) {
            (self.stores.of_address(address)).expect_change(&address.key, seen);
        }
        (self.schedule.wakeups).wait(item, vec![address.clone()], Vec::new());
        (self.schedule.wakeups).at(item, Instant::now() + LONGEST_WAIT);
    }

    pub fn wake(&mut self, address: &Address) {
        self.effects.push_back((0, Effect::Wake(address.clone())));
        self.apply_effects();
    }

    pub fn enqueue(&mut self, item: Item) {
        self.effects
            .push_back((item.controller, Effect::Enqueue(item.key)));
        self.apply_effects();
    }

    /// Queues the items that are due, and returns the time of the next timer.
    pub fn fire_timers(&mut self) -> Option<Instant> {
        let now = Instant::now();
        while let Some(item) = self.schedule.wakeups.pop_timer(now) {
            self.enqueue(item);
        }
        while let Some(item) = self.schedule.in_flight.admit_next() {
            self.enqueue(item);
        }
        let next_pause = self.schedule.queue.resume_lanes(now);
        next_pause
            .into_iter()
            .chain(self.schedule.wakeups.next_timer())
            .min()
    }

    /// Asks the controller for its next step, once the stores have caught up. Returns `None` after a panic.
    ///
    /// A plan is made and its waits are recorded under one lock, so no change can be missed in between.
    pub fn reconcile(&mut self, item: &Item, reads: &[Option<Arc<Object>>]) -> Option<Step> {
        let options = self.options(item);
        let retry = self.schedule.retries.get(item);
        let mut stores_may_be_stale =
            options.reads_live_when_stale && retry.is_some_and(|it| it.outcome_unknown);
        if reads.is_empty() && !stores_may_be_stale {
            for target in self.controllers[item.controller]
                .1
                .targets(&item.key, &self.context())
            {
                match self.stores.of_address(&target).freshness(&target.key) {
                    Freshness::Current => {}
                    Freshness::Overdue => stores_may_be_stale = true,
                    Freshness::Behind { until } => {
                        self.schedule.wakeups.wait(item, vec![target], Vec::new());
                        self.schedule.wakeups.at(item, until);
                        return Some(Step::Idle);
                    }
                }
            }
        }
        let refused_fields = self
            .refusals
            .of(item, self.schedule.retries.get(item), options);
        let mut step = self.call(item.controller, None, |controller, context, effects| {
            let request = Request {
                key: &item.key,
                reads,
                stores_may_be_stale,
                refused_fields: &refused_fields,
                retry: context.retries.get(item),
            };
            controller.reconcile(&request, context, effects)
        });
        match &mut step {
            Some(Step::Apply(plan)) => {
                let needs = plan.needs.clone();
                self.schedule.planned(item, plan);
                for address in &needs {
                    self.signal(Signal::Needed(address));
                }
                for warning in plan.warnings.iter().take(MOST_WARNINGS) {
                    self.warn(item, warning);
                }
                self.report_would_deny(item, plan);
            }
            Some(Step::Idle) => self.schedule.wakeups.stop_waiting(item),
            // The object may change between this read and the plan, so the item starts waiting now.
            Some(Step::Read(address) | Step::ReadToConfirm(address) | Step::List(address)) => {
                self.schedule.wakeups.also_wait(item, address)
            }
            Some(Step::Borrow(_)) | None => {}
        }
        self.apply_effects();
        step
    }

    /// Calls the item's own controller.
    pub fn notify(
        &mut self,
        item: &Item,
        call: impl FnOnce(&mut dyn Controller, &Context, &mut Effects),
    ) {
        self.call(item.controller, Some(&item.key), call);
        self.apply_effects();
    }

    /// Sends the signal to every controller, and carries out their effects.
    pub fn signal(&mut self, signal: Signal) {
        self.broadcast(signal);
        self.apply_effects();
    }

    fn broadcast(&mut self, signal: Signal) {
        for index in 0..self.controllers.len() {
            self.call(index, None, |controller, context, effects| {
                controller.on_signal(signal, context, effects);
            });
        }
    }

    /// Gives the tenant a Warning about this item.
    pub fn warn(&mut self, item: &Item, notice: &Notice) {
        for subject in self.controllers[item.controller]
            .1
            .event_subjects(&item.key)
        {
            self.report_warning(subject, notice);
        }
        self.apply_effects();
    }

    /// Reports what rules would deny among the plan's writes. If there is no object to take an event, as for a
    /// node that is yet to be mirrored, the notices stay in the plan, and the executor counts them.
    fn report_would_deny(&mut self, item: &Item, plan: &mut Plan) {
        if plan.would_deny.is_empty() || plan.actions.is_empty() {
            return;
        }
        let subjects = self.controllers[item.controller]
            .1
            .event_subjects(&item.key);
        if subjects.iter().any(|it| self.stores.find(it).is_some()) {
            for notice in std::mem::take(&mut plan.would_deny) {
                self.warn(item, &notice);
            }
        }
    }

    /// Tells the tenant why the stores do not have this object.
    pub fn warn_of_unstored(&mut self, subject: Address, object: &Object, notice: Notice) {
        let report = Report {
            subject,
            uid: object.uid.clone(),
            notice,
            is_warning: true,
        };
        self.effects.push_back((0, Effect::Report(report)));
        self.apply_effects();
    }

    /// Returns the keys whose last plan had a write or a problem, each with the objects that get its events.
    pub fn unfinished(&self) -> BTreeMap<Address, Vec<Address>> {
        let items = self
            .schedule
            .retries
            .all()
            .filter(|(_, state)| !state.is_empty());
        let subjects = |item: &Item| {
            self.controllers[item.controller]
                .1
                .event_subjects(&item.key)
        };
        items
            .map(|(item, _)| (item.key.clone(), subjects(item)))
            .collect()
    }

    /// Says whether the item has anything left to act on.
    pub fn exists(&mut self, item: &Item) -> bool {
        self.lane(item).is_some()
    }

    pub fn finish(&mut self, item: &Item) {
        if !self.exists(item) {
            self.schedule.forget(item);
            // Other items may wait for an object that this item will now never create.
            self.wake(&item.key);
        }
        self.schedule.finish(item);
    }

    fn lane(&mut self, item: &Item) -> Option<Lane> {
        let lane = |controller: &mut dyn Controller, context: &Context, _: &mut Effects| {
            controller.lane(&item.key, context)
        };
        self.call(item.controller, None, lane).flatten()
    }

    fn call<T>(
        &mut self,
        index: usize,
        about: Option<&Address>,
        call: impl FnOnce(&mut dyn Controller, &Context, &mut Effects) -> T,
    ) -> Option<T> {
        let context = Context {
            planner: &self.planner,
            stores: &self.stores,
            term: self.term,
            owner: &self.owner,
            clock: &self.clock,
            retries: &self.schedule.retries,
        };
        let (controller, mut effects) = (&mut *self.controllers[index].1, Effects::default());
        let result = catch_unwind(AssertUnwindSafe(|| {
            call(controller, &context, &mut effects)
        }));
        self.effects
            .extend(effects.0.into_iter().map(|effect| (index, effect)));
        if result.is_err() {
            self.panicked(self.controllers[index].0.name, about);
        }
        result.ok()
    }

    /// Counts a caught panic. The object `about` gets a Warning, and is redelivered later.
    pub fn panicked(&mut self, part: &str, about: Option<&Address>) {
        self.metrics.count_panic(part);
        if let Some(address) = about {
            error!(part, object = address.to_string(), "a bug was contained");
            self.report_warning(address.clone(), &Notice::of_panic());
            let again = Instant::now() + REPEAT_AFTER_PANIC;
            self.missed.entry(address.clone()).or_insert(again);
        }
    }

    fn report_warning(&mut self, subject: Address, notice: &Notice) {
        let object = self
            .stores
            .find(&subject)
            .filter(|_| subject.side == Side::Virtual);
        if let Some(uid) = object.map(|object| object.uid.clone()) {
            let report = Report {
                subject,
                uid,
                notice: notice.clone(),
                is_warning: true,
            };
            self.effects.push_back((0, Effect::Report(report)));
        }
    }

    fn apply_effects(&mut self) {
        while let Some((controller, effect)) = self.effects.pop_front() {
            match effect {
                Effect::Enqueue(key) => self.push(Item { key, controller }),
                Effect::Reset(key) => self.forget(&Item { key, controller }),
                Effect::Wake(address) => {
                    for item in self.schedule.wakeups.changed(&address) {
                        self.push(item);
                    }
                }
                Effect::Evict(address) => {
                    self.stores
                        .of_address(&address)
                        .objects
                        .remove(&address.key);
                }
                Effect::Want(address, is_wanted) => {
                    if let Some(store) = self.stores.watching(&address) {
                        store.want(&address.key, is_wanted);
                    }
                }
                Effect::Expect(address, resource_version) => {
                    (self.stores.of_address(&address)).expect(&address.key, resource_version);
                }
                Effect::ExpectChange(address, seen) => {
                    (self.stores.of_address(&address)).expect_change(&address.key, seen);
                }
                Effect::SearchHistory(key, query) => {
                    self.history_queries.push((Item { key, controller }, query));
                    self.query_added.notify_one();
                }
                Effect::Report(report) => self.broadcast(Signal::Reported(&report)),
                Effect::CountRuleWarning(rule) => self.metrics.count_rule_warning(&rule),
                Effect::Invalidate(key) => self.broadcast(Signal::Invalidated(&key)),
            }
        }
    }

    fn push(&mut self, item: Item) {
        match self.lane(&item) {
            Some(lane) => {
                self.schedule.push(item, lane);
                self.work_arrived.notify_one();
            }
            None => self.forget(&item),
        }
    }

    fn forget(&mut self, item: &Item) {
        self.schedule.forget(item);
        // The item may have held in-flight bytes that another item is waiting for.
        if self.schedule.in_flight.is_awaited() {
            self.work_arrived.notify_one();
        }
    }
}
