//! Runs controllers: watches fill the stores, changes queue keys, and one executor writes.
//!
//! It imports no controller, and names no kind but those of its own records: the Lease and the
//! pairing. All of it is one future, which spawns nothing.

mod at_once;
mod by_name;
mod change;
mod context;
mod controller;
mod dispatcher;
mod effects;
mod executor;
mod health;
mod history;
mod in_flight;
mod ingest;
mod leader;
mod loans;
pub(crate) mod log;
mod objects;
mod outcome;
mod overflow;
mod owner;
mod pairing;
mod queue;
mod reclaim;
mod reflector;
mod refusals;
pub(crate) mod refused_fields;
mod retry;
mod schedule;
mod store;
mod time_slice;
mod undone;
mod wakeups;
mod watch;

use std::{collections::BTreeMap, convert::Infallible, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use parking_lot::{Mutex, MutexGuard};
use patch_rules::{Rules, Version};
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit, broadcast},
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::{info, warn};

pub use self::health::FailingCheck;
pub(crate) use self::{
    change::{Change, Signal},
    context::Context,
    controller::{Controller, ControllerOptions, Controllers, Outcome, Request, Step, WriteResult},
    effects::{Effects, Report},
    history::{HistoryQuery, HistoryResult},
    leader::Leader,
    log::{Line, log_line},
    overflow::Need,
    owner::{Owner, lacks_owner},
    queue::{Lane, Operation, Priority},
    watch::{Selector, Watch},
};
use self::{
    dispatcher::Dispatcher,
    executor::Run,
    health::Health,
    leader::{LeaderElection, TermId},
    pairing::Pairing,
    time_slice::TimeSlice,
};
use crate::{
    Action, Cidr, Permission, Planner, TESTED_VERSIONS,
    api::{Address, Resource, Side},
    client::{Clients, Pool, RequestError},
    metrics::Metrics,
    object::{Object, Strategy, room_address},
};

/// A clean stop has this long to write pending statuses, and then `RELEASE_TIMEOUT` to release the Lease.
const DRAIN: Duration = Duration::from_secs(5);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
/// Concurrent reads of each server are limited by count, since a reply's size is not known in advance.
const MOST_READS: usize = 12;

pub(crate) struct Runtime {
    pub clients: Arc<Clients>,
    pub health: Arc<Health>,
    watches: Vec<Watch>,
    pairing: Pairing,
    /// Says whether the stores show that two clusters with no pairing record do not belong together.
    pub look_unrelated: fn(&Context) -> bool,
    election: Option<LeaderElection>,
    dispatcher: Mutex<Dispatcher>,
    /// Holds the version that each server last reported.
    versions: Mutex<[Option<Version>; 2]>,
    work_arrived: Arc<Notify>,
    reads: [Semaphore; 2],
    watch_slice: TimeSlice,
    work_slice: TimeSlice,
    writes: broadcast::Sender<Action>,
    metrics: Metrics,
    pub dry_run: bool,
}

impl Runtime {
    /// Returns the permissions for the runtime's watches, its pairing records and its Lease.
    pub fn permissions(planner: &Planner, watches: &[Watch]) -> Vec<Permission> {
        let mut all = Pairing::permissions(&planner.names);
        all.extend(LeaderElection::permissions(planner));
        all.extend(watches.iter().map(Watch::permission));
        all
    }

    /// There must be only one watch of each kind on each server.
    pub fn new(
        clients: Clients,
        planner: Planner,
        watches: Vec<Watch>,
        controllers: Controllers,
        metrics: Metrics,
    ) -> Self {
        let (clients, health) = (Arc::new(clients), Arc::new(Health::new(metrics.clone())));

        for name in controllers
            .iter()
            .map(|(options, _)| options.name)
            .chain(["runtime"])
        {
            metrics.add_controller(name);
        }
        metrics.set_rules(&planner);
        let (clock, work_arrived) = (
            clients.of(Side::Virtual).clock.clone(),
            Arc::new(Notify::new()),
        );
        let owner = Arc::new(Owner::new(health.clone()));
        let runtime = Self {
            pairing: Pairing::new(
                &planner,
                &watches,
                clients.clone(),
                health.clone(),
                owner.clone(),
            ),
            look_unrelated: |_| false,
            election: LeaderElection::new(&planner, clients.clone(), health.clone(), owner.clone()),
            dry_run: planner.options.dry_run,
            dispatcher: Mutex::new(Dispatcher::new(
                planner,
                controllers,
                clock,
                owner,
                work_arrived.clone(),
                metrics.clone(),
            )),
            clients,
            health,
            watches,
            versions: Mutex::default(),
            reads: [(); 2].map(|()| Semaphore::new(MOST_READS)),
            work_arrived,
            watch_slice: TimeSlice::new(),
            work_slice: TimeSlice::new(),
            writes: broadcast::Sender::new(256),
            metrics,
        };
        for watch in runtime.watches.iter().filter(|watch| watch.by_name) {
            let stores = &mut runtime.dispatcher().stores;
            stores.of(watch.side, watch.resource).wanted = Some(by_name::Wanted::default());
        }
        runtime
    }

    /// Calls `read` with the context that a controller would get.
    pub fn inspect<T>(&self, read: impl FnOnce(&Context) -> T) -> T {
        read(&self.dispatcher().context())
    }

    /// Reads the object from its server. `None` means that there is no such object.
    pub async fn get(&self, address: &Address) -> Result<Option<Object>, RequestError> {
        let strategy = self.strategy(address.side, address.resource);
        self.clients
            .get_through(Pool::Writes, address, strategy)
            .await
    }

    fn watch(&self, side: Side, resource: Resource) -> Option<&Watch> {
        (self.watches.iter()).find(|it| (it.side, it.resource) == (side, resource))
    }

    fn strategy(&self, side: Side, resource: Resource) -> &'static Strategy {
        self.watch(side, resource)
            .map_or(Strategy::PLAIN, Watch::strategy)
    }

    pub async fn leader(&self) -> Leader {
        match &self.election {
            Some(election) => election.leader().await,
            None => Leader::NoOther,
        }
    }

    /// Says whether this process leads, and nothing holds its writes.
    pub fn is_writing(&self) -> bool {
        self.writing_term().is_some()
    }

    /// Says whether no key is queued or being reconciled.
    pub fn is_idle(&self) -> bool {
        self.dispatcher().schedule.queue.is_idle()
    }

    /// Returns the keys that have [work left](Dispatcher::unfinished).
    pub fn unfinished(&self) -> BTreeMap<Address, Vec<Address>> {
        self.dispatcher().unfinished()
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// Receives each write once it is made.
    pub fn subscribe(&self) -> broadcast::Receiver<Action> {
        self.writes.subscribe()
    }

    pub fn set_rules(&self, rules: Rules) {
        self.metrics.set_rules_load_failed(false);
        self.change_settings(|dispatcher| {
            dispatcher.planner.rules = rules;
            self.metrics.set_rules(&dispatcher.planner);
        });
    }

    /// Tells the controllers which PEM text verifies the certificate of the TLS port.
    pub fn set_serving_authority(&self, pem: &str) {
        if self.dispatcher().planner.serving_authority.as_deref() != Some(pem) {
            self.change_settings(|it| it.planner.serving_authority = Some(pem.into()));
        }
    }

    /// Tells the controllers the host's Service ranges, or `None` if the virtual server's do not fit them.
    pub fn set_host_service_ranges(&self, ranges: Option<Vec<Cidr>>) {
        if self.dispatcher().planner.host_service_ranges != ranges {
            self.change_settings(|it| it.planner.host_service_ranges = ranges);
        }
    }

    pub async fn run(&self, cancelled: impl Future<Output = ()>) {
        let reflectors = self
            .watches
            .iter()
            .map(|watch| by_name::reflect(self, watch).boxed());
        let mut background: FuturesUnordered<BoxFuture<Infallible>> = reflectors.collect();
        background.extend([
            self.pairing
                .run(|| self.inspect(self.look_unrelated))
                .boxed(),
            history::run(self).boxed(),
            self.housekeeping().boxed(),
        ]);
        background.extend(
            self.election
                .iter()
                .map(|it| it.run(&self.work_arrived).boxed()),
        );
        let has_writes_in_flight = tokio::select! {
            biased;
            Some(never) = self.watch_slice.measure(background.next()) => match never {},
            abandoned = self.work_slice.measure(self.work(cancelled)) => abandoned > 0,
        };
        drop(background);
        if let Some(election) = &self.election
            && let Ok(Err(error)) =
                timeout(RELEASE_TIMEOUT, election.release(has_writes_in_flight)).await
        {
            warn!(why = error.to_string(), "cannot give up the Lease");
        }
        self.health.stopped();
    }

    /// Runs the items that are due while this process may write. Returns how many it had to abandon.
    async fn work(&self, cancelled: impl Future<Output = ()>) -> usize {
        let mut cancelled = pin!(cancelled);
        let mut health = self.health.subscribe();
        let mut running = FuturesUnordered::new();
        let mut timer = pin!(sleep(Duration::ZERO));
        let (mut last_term, mut stop_by) = (None, None);
        loop {
            let term = self.writing_term();
            if term.is_some() && term != last_term {
                self.begin_term(last_term.is_none());
                last_term = term;
            }
            let next_timer = {
                let mut dispatcher = self.dispatcher();
                let next_timer = dispatcher.fire_timers();
                let lowest = stop_by.map_or(Priority::Background, |_| Priority::Start);
                while let Some(term) = term
                    && let Some((item, since)) = dispatcher.schedule.pop(lowest)
                {
                    let runtime = self;
                    running.push(
                        Run {
                            runtime,
                            item,
                            since,
                            term,
                        }
                        .run(),
                    );
                }
                next_timer.into_iter().chain(stop_by).min()
            };
            if stop_by.is_some_and(|deadline| running.is_empty() || deadline <= Instant::now()) {
                return running.len();
            }
            // A timer that fires early costs one empty iteration, which is cheaper than always resetting it.
            if let Some(at) = next_timer.filter(|at| *at < timer.deadline() || timer.is_elapsed()) {
                timer.set(sleep_until(at));
            }
            tokio::select! {
                biased;
                () = &mut cancelled, if stop_by.is_none() => stop_by = Some(Instant::now() + DRAIN),
                Some(()) = running.next() => {}
                () = self.work_arrived.notified() => {}
                _ = health.changed() => {}
                () = &mut timer, if next_timer.is_some() => {}
            }
        }
    }

    fn begin_term(&self, is_first: bool) {
        let mut dispatcher = self.dispatcher();
        dispatcher.begin_term(
            self.election
                .as_ref()
                .and_then(LeaderElection::late_writes_until),
        );
        self.metrics.set_leader(true);
        if is_first {
            dispatcher.signal(Signal::Started);
            info!("syncing");
        }
    }

    /// Once a second, keeps the stores within their budget, drops expired state and updates the gauges.
    async fn housekeeping(&self) -> Infallible {
        loop {
            {
                let mut dispatcher = self.dispatcher();
                let abridgeable = self.watches.iter().filter(|watch| watch.may_abridge);
                (dispatcher.stores).make_room(abridgeable.map(|it| (it.side, it.resource)));
                if !dispatcher.stores.budget.is_spent() {
                    dispatcher.wake(&room_address());
                }
                dispatcher.repeat_missed();
                dispatcher.schedule.tidy();
                self.metrics.set_budget_used(&dispatcher.stores.budget);
                for priority in Priority::ALL {
                    let (depth, oldest) = dispatcher.schedule.queue.backlog(priority);
                    let waited = oldest.map(|since| since.elapsed()).unwrap_or_default();
                    self.metrics.set_backlog(priority.label(), depth, waited);
                }
                for (&(side, resource), store) in dispatcher.stores.iter_mut() {
                    self.metrics.set_stored(side, resource, store.objects.len());
                    store.drop_expired_expectations();
                }
            }
            self.metrics.set_leader(self.leading_term().is_some());
            self.health.forget_old_denials();
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn read_version(&self, side: Side) -> Result<(), RequestError> {
        let version = self.clients.of(side).version().await?;
        let version: Version = version.parse().map_err(RequestError::unanswered)?;
        if self.versions.lock()[usize::from(side == Side::Virtual)].replace(version)
            == Some(version)
        {
            return Ok(());
        }
        if TESTED_VERSIONS.contains(version) {
            info!(%side, %version, "connected");
        } else {
            warn!(%side, %version, "connected to an untested version of Kubernetes; {TESTED_VERSIONS} are tested");
        }
        self.change_settings(|dispatcher| {
            dispatcher.refusals.forget_immutable();
            match side {
                Side::Host => dispatcher.planner.host_version = version,
                Side::Virtual => dispatcher.planner.virtual_version = version,
            }
        });
        Ok(())
    }

    fn change_settings(&self, change: impl FnOnce(&mut Dispatcher)) {
        let mut dispatcher = self.dispatcher();
        change(&mut dispatcher);
        dispatcher.signal(Signal::SettingsChanged);
    }

    fn dispatcher(&self) -> MutexGuard<'_, Dispatcher> {
        self.dispatcher.lock()
    }

    async fn read_permit(&self, side: Side) -> Option<SemaphorePermit<'_>> {
        let reads = &self.reads[usize::from(side == Side::Virtual)];
        reads.acquire().await.ok()
    }

    fn is_applying_list(&self) -> bool {
        self.dispatcher().lists_being_applied > 0
    }

    fn leading_term(&self) -> Option<TermId> {
        (self.election.as_ref()).map_or(Some(TermId::default()), LeaderElection::term)
    }

    /// Returns `None` while this process may not write.
    fn writing_term(&self) -> Option<TermId> {
        self.leading_term().filter(|_| !self.health.holds_writes())
    }

    fn publish(&self, action: Action) {
        if self.writes.receiver_count() > 0 {
            // Sending fails only if the last subscriber has just gone.
            self.writes.send(action.without_secret_data()).ok();
        }
    }
}

#[cfg(test)]
mod tests;
