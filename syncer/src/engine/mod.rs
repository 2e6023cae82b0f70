//! The part that does I/O: watches fill the caches, changes queue jobs, and one executor writes.
//!
//! All of it is one future. It spawns nothing, and holds its one lock across no await.

mod cache;
mod changes;
mod checks;
mod executor;
mod explain;
mod failure;
mod feed;
mod jobs;
mod leader;
mod memory;
mod notices;
mod object;
mod pairing;
mod queue;
mod raw;
mod refusals;
mod server;
mod shape;
mod state;
mod view;
mod watch;

use std::{
    convert::Infallible,
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use patch_rules::{Rules, Side};
use tokio::{
    sync::{Notify, broadcast, watch::Sender},
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::{info, warn};

use self::{
    checks::Checks,
    feed::{Feed, HOST_PODS, VIRTUAL_PODS},
    queue::Priority,
    server::Server,
    state::State,
};
use crate::{
    Action, Options, Planner,
    metrics::Metrics,
    object::{address::Resource, marks::Names},
};

/// How long a clean stop may spend on statuses that only this process has seen, and then on the Lease.
const LAST_WORDS: Duration = Duration::from_secs(5);
const RESIGNATION: Duration = Duration::from_secs(2);

pub(crate) struct Engine {
    names: Names,
    options: Options,
    host: Server,
    tenant: Server,
    /// The UIDs that tell the host namespace and the virtual cluster from any other.
    identities: [Sender<Option<String>>; 2],
    state: Mutex<State>,
    work_arrived: Notify,
    holder: String,
    leads_until: Mutex<Option<Instant>>,
    metrics: Metrics,
    pub checks: Checks,
    pub done: broadcast::Sender<Action>,
}

/// A panic in an embedder's hook ends `run`, but a handle may still be read.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Engine {
    pub fn new(
        host: kube::Client,
        tenant: kube::Client,
        planner: Planner,
        metrics: Metrics,
    ) -> Self {
        let names = planner.names.clone();
        let engine = Self {
            host: Server::new(Side::Host, host, &names.host_namespace, metrics.clone()),
            tenant: Server::new(
                Side::Virtual,
                tenant,
                &names.host_namespace,
                metrics.clone(),
            ),
            names,
            options: planner.options.clone(),
            identities: Default::default(),
            state: Mutex::new(State::new(planner)),
            work_arrived: Notify::new(),
            holder: leader::new_identity(),
            leads_until: Mutex::default(),
            checks: Checks::new(metrics.clone()),
            metrics,
            done: broadcast::Sender::new(256),
        };
        engine.await_lists(Side::Host);
        engine.await_lists(Side::Virtual);
        engine
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    fn server(&self, side: Side) -> &Server {
        match side {
            Side::Host => &self.host,
            Side::Virtual => &self.tenant,
        }
    }

    fn identity(&self, side: Side) -> &Sender<Option<String>> {
        &self.identities[usize::from(side == Side::Virtual)]
    }

    fn may_write(&self) -> bool {
        self.is_leader() && !self.checks.hold_writes()
    }

    /// Holds the writes until this side is listed and the pairing is checked.
    fn await_lists(&self, side: Side) {
        let feeds = Feed::all(&self.state().planner);
        for Feed(_, resource) in feeds.into_iter().filter(|feed| feed.0 == side) {
            self.checks
                .pending(side.as_str(), resource.plural(), "not listed yet");
        }
        self.checks.pending(pairing::CHECK, "", "not checked yet");
    }

    pub fn set_rules(&self, rules: Rules) {
        let mut state = self.state();
        state.planner.rules = rules;
        state.push_everything();
        self.work_arrived.notify_one();
    }

    pub async fn run(&self, cancelled: impl Future<Output = ()>) {
        let feeds = Feed::all(&self.state().planner);
        let mut background: FuturesUnordered<BoxFuture<Infallible>> = feeds
            .into_iter()
            .map(|feed| self.follow(feed).boxed())
            .collect();
        background.extend([self.keep_paired().boxed(), self.keep_house().boxed()]);
        background.extend(self.elects().then(|| self.campaign().boxed()));
        tokio::select! {
            biased;
            _ = background.next() => {}
            () = self.work(cancelled) => {}
        }
        drop(background);
        if let Ok(Err(failure)) = timeout(RESIGNATION, self.resign()).await {
            warn!(why = failure.to_string(), "cannot give up the Lease");
        }
        self.checks.pending("running", "", "stopped");
    }

    async fn work(&self, cancelled: impl Future<Output = ()>) {
        let mut cancelled = pin!(cancelled);
        let mut checks = self.checks.subscribe();
        let mut running = FuturesUnordered::new();
        let mut timer = pin!(sleep(Duration::ZERO));
        let (mut started, mut stop_by) = (false, None);
        loop {
            let writing = self.may_write();
            if writing && !std::mem::replace(&mut started, true) {
                self.begin_writing();
                self.report_what_is_missing();
            }
            let next_timer = {
                let mut state = self.state();
                while let Some(job) = state.queue.pop_timer(Instant::now()) {
                    state.push(job);
                }
                let lowest = if stop_by.is_some() {
                    Priority::Start
                } else {
                    Priority::Event
                };
                while let Some((job, ticket)) = writing.then(|| state.queue.pop(lowest)).flatten() {
                    running.push(self.reconcile(job, ticket));
                }
                state.queue.next_timer().into_iter().chain(stop_by).min()
            };
            if stop_by.is_some_and(|deadline| running.is_empty() || deadline <= Instant::now()) {
                return;
            }
            // A timer that fires early costs one empty round, which is less than resetting it each time.
            if let Some(at) = next_timer.filter(|at| *at < timer.deadline() || timer.is_elapsed()) {
                timer.set(sleep_until(at));
            }
            tokio::select! {
                biased;
                () = &mut cancelled, if stop_by.is_none() => stop_by = Some(Instant::now() + LAST_WORDS),
                Some(()) = running.next() => {}
                () = self.work_arrived.notified() => {}
                _ = checks.changed() => {}
                () = &mut timer, if next_timer.is_some() => {}
            }
        }
    }

    /// Until now, another process may have been the writer.
    fn begin_writing(&self) {
        // Our reckoning of the server's clock may be a second behind.
        self.state().writing_since = (self.tenant.now() + Duration::from_secs(1), Instant::now());
    }

    fn report_what_is_missing(&self) {
        let (state, options, names) = (self.state(), &self.options, &self.names);
        let without_dns = if options.wait_for_dns {
            "pods that use cluster DNS wait for it"
        } else {
            "pods start with the host's DNS"
        };
        for (given, resource, name, consequence) in [
            (
                false,
                Resource::SERVICE_ACCOUNT,
                state.planner.workload_account(),
                "pods run as the namespace's default account, with no token of it",
            ),
            (
                options.api_address.is_some(),
                Resource::SERVICE,
                names.cluster.clone(),
                "pods start without the virtual API server's address",
            ),
            (
                options.dns_address.is_some(),
                Resource::SERVICE,
                names.dns_service(),
                without_dns,
            ),
        ] {
            if !given && state.get(Feed(Side::Host, resource), &name).is_none() {
                warn!(
                    "the host has no {} {name}: until it does, {consequence}",
                    resource.kind()
                );
            }
        }
        info!("syncing");
    }

    /// Updates the gauges, and drops what has outlived its use.
    async fn keep_house(&self) -> Infallible {
        let mut tidied = Instant::now();
        loop {
            {
                let mut state = self.state();
                for priority in Priority::ALL {
                    let (depth, oldest) = state.queue.backlog(priority);
                    self.metrics.set_backlog(
                        priority.name(),
                        depth,
                        oldest.map(|since| since.elapsed()).unwrap_or_default(),
                    );
                }
                for feed in [HOST_PODS, VIRTUAL_PODS] {
                    self.metrics
                        .set_pods(feed.0, state.cache(feed).objects.len());
                }
                if tidied.elapsed() > Duration::from_secs(60) && !self.may_write() {
                    state.forget_spent_jobs();
                    tidied = Instant::now();
                }
            }
            self.metrics.set_leader(self.is_leader());
            self.checks.forget_old_denials();
            sleep(Duration::from_secs(1)).await;
        }
    }
}
