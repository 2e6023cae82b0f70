//! This module carries out a schedule's steps: the actors' actions, the faults, and each delivery
//! between the syncer and the servers.

use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    actors::{self, Competitors},
    network::{Arrival, Network, Tick, Transit},
    object::Object,
    oracle::{Exchange, Guarantee, Oracle, Verdict},
    process::{Call, Output, Pid},
    replicas::Replicas,
    schedule::{Fate, NodeOrMountAct, ProcessFault, RequestFault, Role, Setting, Step},
    server::{EPOCH, Reply, Request, Resource, Review, Route, Verb},
    transcript::Transcript,
    wire,
    world::{Side, World, host_name},
};

/// This is far more deliveries than any schedule needs, so more than this means that the syncer is
/// in a loop.
const MAX_DELIVERIES: Tick = 30_000;

/// The syncer waits at most this long for a reply, or for a write of an earlier leader to arrive.
const LONGEST_WAIT: Duration = Duration::from_secs(40);

pub(crate) struct Simulation {
    pub world: World,
    pub network: Network,
    pub oracle: Oracle,
    pub transcript: Transcript,
    /// This is when a write of the syncer last changed something, or when the last request fault is
    /// over, whichever is later.
    pub busy_until: Instant,
    competitors: Competitors,
    replicas: Replicas,
    /// The Services with these host names have requests that are neither stored nor refused yet.
    admitting: Vec<String>,
    began: Instant,
    tick: Tick,
}

impl Simulation {
    /// Creates a simulation. With `recorded`, it keeps a transcript and the servers' traffic.
    pub fn new(setting: Setting, recorded: bool) -> Self {
        let world = World::new(setting, EPOCH, recorded);
        let (now, mut oracle) = (Instant::now(), Oracle::default());
        oracle.observe(&world);
        Self {
            oracle,
            world,
            network: Network::default(),
            transcript: Transcript::new(recorded, setting.leader_elect),
            busy_until: now,
            competitors: Competitors::default(),
            replicas: Replicas::new(setting),
            admitting: Vec::new(),
            began: now,
            tick: 0,
        }
    }

    /// Carries out one step, and returns whether the step was possible.
    pub async fn take(&mut self, step: &Step) -> Verdict<bool> {
        self.transcript.heading(step);
        // A node's heartbeat is no news to the syncer, so it must not cut a pause short.
        if !matches!(
            step,
            Step::Run { .. }
                | Step::Deliver { .. }
                | Step::NodeOrMount(NodeOrMountAct::Heartbeat(_))
        ) {
            self.oracle.provoke();
        }
        match *step {
            Step::Fault(fault) => {
                self.world.had_faults = true;
                self.network.inject(&mut self.world, fault);
            }
            Step::Replica(role, process_fault) => {
                return Ok(self.inject_process_fault(role, process_fault));
            }
            Step::Resume => return self.resume().await,
            Step::Deliver { count, order } => {
                let mut order = Order::new(order);
                for _ in 0..count {
                    self.deliver_one(&mut order).await?;
                }
            }
            Step::Run { seconds, order } => {
                self.run_until(Instant::now() + Duration::from_secs(seconds.into()), order)
                    .await?;
                if seconds > 0 && !self.world.had_faults {
                    self.oracle.check_without_faults(&self.world)?;
                }
            }
            _ => {
                if let Step::Copy(Resource::Service, name, _) = step {
                    let host_name = host_name(name.namespace, name.name);
                    self.world.had_late_requests |= self.admitting.contains(&host_name);
                }
                let changed = actors::act(&mut self.world, step);
                self.call_webhook().await?;
                self.oracle.observe(&self.world);
                self.competitors.wake();
                self.let_competitors_react()?;
                return Ok(changed);
            }
        }
        Ok(true)
    }

    /// Sends the tenant's requests to the webhook. Its address may lead to any replica, and a request
    /// that reaches none is refused.
    async fn call_webhook(&mut self) -> Verdict {
        for (review, fate) in std::mem::take(&mut self.world.reviews) {
            let running = &self.replicas.running;
            let process = running.get(self.world.revision() % running.len().max(1));
            let partitioned = &self.network.partitioned;
            if let Some(process) =
                process.filter(|it| !partitioned.contains(&(it.pid, Side::Virtual)))
            {
                self.admitting.push(host_name_of(review.service()));
                process.review(review, fate);
                self.let_syncer_work().await?;
            }
        }
        Ok(())
    }

    fn take_answer(&mut self, pid: Pid, review: &Review, fate: Fate, answer: &Value) {
        let admitted = review.admitted(answer);
        let verdict = match admitted {
            Some(_) => "allows",
            None => "refuses",
        };
        let (name, why) = (
            review.service().name(),
            answer["response"]["status"]["message"].text(),
        );
        self.transcript
            .note(pid, &format!("the webhook {verdict} {name} {why}"));
        let delay = match fate {
            Fate::Slow(seconds) => Duration::from_secs(seconds.into()),
            _ => Duration::ZERO,
        };
        self.stay_busy(delay);
        match admitted.filter(|_| fate != Fate::Refused) {
            Some(write) => self
                .network
                .transit
                .push(Transit::Admitted(write, Instant::now() + delay)),
            None => self.end_admission(review.service()),
        }
        // The syncer keeps an address for 10 s.
        self.world.had_late_requests |= delay >= Duration::from_secs(10);
    }

    fn store_admitted(&mut self, mut write: Request) -> Verdict {
        let reply = self.world.send(Side::Virtual, &mut write);
        let (name, why) = (write.body.name(), reply.body["message"].text());
        (self.transcript).heading(format_args!(
            "the server answers {} for the Service {name} {why}",
            reply.code
        ));
        self.end_admission(&write.body);
        self.oracle.observe(&self.world);
        self.oracle.provoke();
        self.stay_busy(Duration::ZERO);
        match reply.is_success() {
            true => self.oracle.check_admitted(&self.world, &reply.body),
            false => Ok(()),
        }
    }

    fn end_admission(&mut self, service: &Value) {
        let host_name = host_name_of(service);
        (self.admitting.extract_if(.., |it| *it == host_name)).next();
    }

    /// Injects a fault into the process that has this role, and returns whether there is such a
    /// process.
    pub fn inject_process_fault(&mut self, role: Role, process_fault: ProcessFault) -> bool {
        let holder = self.oracle.lease_holder(&self.world);
        let Some(process) = self.replicas.get(role == Role::Leader, holder) else {
            return false;
        };
        let pid = process.pid;
        self.world.had_faults = true;
        match process_fault {
            ProcessFault::Crash => self.end_process(pid, self.world.setting.leader_elect),
            ProcessFault::Stop => process.stop(),
            ProcessFault::Freeze => {
                process.freeze(true);
                self.network.frozen.insert(pid);
            }
            ProcessFault::Partition(side) => drop(self.network.partitioned.insert((pid, side))),
        }
        true
    }

    /// Ends every freeze and partition, and returns whether there was any.
    pub async fn resume(&mut self) -> Verdict<bool> {
        if self.network.frozen.is_empty() && self.network.partitioned.is_empty() {
            return Ok(false);
        }
        self.network.frozen.clear();
        self.network.partitioned.clear();
        for process in &self.replicas.running {
            process.freeze(false);
        }
        self.stay_busy(LONGEST_WAIT);
        self.let_syncer_work().await?;
        Ok(true)
    }

    pub fn is_stopping(&self) -> bool {
        self.replicas
            .running
            .iter()
            .any(|process| process.is_stopping())
    }

    fn end_process(&mut self, pid: Pid, keep_writes: bool) {
        if self.replicas.kill(pid) {
            self.world.had_faults = true;
            self.network.disconnect(pid, keep_writes);
            self.stay_busy(Duration::ZERO);
        }
    }

    pub fn stay_busy(&mut self, duration: Duration) {
        self.busy_until = self.busy_until.max(Instant::now() + duration);
    }

    /// Delivers everything that can arrive, and keeps doing so until `deadline`.
    pub async fn run_until(&mut self, deadline: Instant, order: u8) -> Verdict {
        let mut order = Order::new(order);
        loop {
            while self.deliver_one(&mut order).await? {}
            if Instant::now() >= deadline {
                return Ok(());
            }
            let timers = [self.network.next_timeout(), self.competitors.next_pass()];
            let wake = timers.into_iter().flatten().fold(deadline, Instant::min);
            if let Ok(Some(output)) = timeout_at(wake, self.replicas.output.recv()).await {
                self.handle_output(output)?;
            }
            self.let_syncer_work().await?;
        }
    }

    /// Delivers one message or watch event, and returns whether there was any.
    async fn deliver_one(&mut self, order: &mut Order) -> Verdict<bool> {
        self.let_competitors_react()?;
        if self.network.time_out_watches(&self.world) {
            self.let_syncer_work().await?;
        }
        while let Some(pid) = self.replicas.start_missing() {
            self.oracle.started(pid, &self.world);
            self.let_syncer_work().await?;
        }
        let Some(arrival) = order.choose(&self.network.arrivals(&self.world)) else {
            return Ok(false);
        };
        self.tick += 1;
        Guarantee::Quiet.holds(self.tick < MAX_DELIVERIES, || {
            "the syncer never stops asking".into()
        })?;
        match arrival {
            Arrival::Event(index) => {
                let watch = &mut self.network.watches[index];
                if let Some((kind, object)) = watch.position.next(self.world.server(watch.side))
                    && watch.events.send(kind, &object)
                {
                    if watch.is_for_a_store {
                        let source = (watch.side, watch.position.resource());
                        self.oracle.watched(watch.pid, source, &object, self.tick);
                    }
                    self.transcript.event(watch.pid, watch.side, kind, &object);
                }
            }
            Arrival::Transit(index) => match self.network.transit.remove(index) {
                Transit::Request(call, sent) => self.receive(call, sent)?,
                Transit::Slow(call, sent, _) => self.serve(call, sent, None)?,
                Transit::Admitted(write, _) => self.store_admitted(write)?,
                Transit::Reply(call, reply) => {
                    let response = wire::whole(&reply, call.wants_metadata, self.world.host.now);
                    let shows_nothing = call.wants_metadata && call.request.verb == Verb::Get;
                    if call.reply.send(response).is_ok() && !shows_nothing {
                        self.oracle
                            .replied(call.pid, call.side, &call.request, &reply, self.tick);
                    }
                }
            },
        }
        self.let_syncer_work().await?;
        Ok(true)
    }

    fn let_competitors_react(&mut self) -> Verdict {
        let before = self.world.revision();
        let evictions = self.competitors.react(&mut self.world);
        if self.world.revision() > before {
            self.transcript.heading("the competing controllers react");
            self.oracle.observe(&self.world);
            self.stay_busy(Duration::ZERO);
        }
        (evictions.iter()).try_for_each(|eviction| self.oracle.check_eviction(eviction))
    }

    /// Runs the syncer until it is idle. A short sleep does that, since a paused clock moves only
    /// when every task waits.
    async fn let_syncer_work(&mut self) -> Verdict {
        sleep(Duration::from_millis(1)).await;
        let now = EPOCH + self.began.elapsed().as_secs().cast_signed();
        (self.world.host.now, self.world.tenant.now) = (now, now);
        while let Ok(output) = self.replicas.output.try_recv() {
            self.handle_output(output)?;
        }
        let is_alive = !self
            .replicas
            .running
            .iter()
            .any(|process| process.has_ended());
        Guarantee::StatusFlows.holds(is_alive, || "the syncer has panicked".into())
    }

    fn handle_output(&mut self, output: Output) -> Verdict {
        match output {
            Output::Call(call) => {
                // Any replica answers the webhook, and a dry run writes nothing.
                if !call.is_for_admission && !call.request.is_dry_run() {
                    (self.oracle).began(&self.world, call.pid, call.side, &call.request)?;
                }
                self.network.transit.push(Transit::Request(call, self.tick));
            }
            Output::Answer(pid, review, fate, answer) => {
                self.take_answer(pid, &review, fate, &answer)
            }
            Output::Exit(pid) => {
                let is_unasked = self
                    .replicas
                    .running
                    .iter()
                    .any(|process| process.pid == pid && !process.is_stopping());
                Guarantee::StatusFlows
                    .holds(!is_unasked, || "the syncer has ended by itself".into())?;
                self.transcript.note(pid, "the syncer exits");
                self.end_process(pid, false);
            }
        }
        Ok(())
    }

    /// Handles a request that has crossed the network: a fault hits it, or its server serves it.
    fn receive(&mut self, call: Call, sent: Tick) -> Verdict {
        if self.network.is_unreachable(call.side) {
            return Ok(());
        }
        if self.network.partitioned.contains(&(call.pid, call.side)) {
            self.network.silent.push(call);
            return Ok(());
        }
        let request_fault = self.network.take_request_fault(&call);
        if let Some(request_fault) = request_fault {
            self.transcript.request_fault(&call, request_fault);
            let lasts = match request_fault {
                RequestFault::Slow(seconds) => Duration::from_secs(seconds.into()),
                RequestFault::NoReply => LONGEST_WAIT,
                _ => Duration::ZERO,
            };
            self.stay_busy(lasts);
            if let RequestFault::Slow(_) = request_fault {
                self.network
                    .transit
                    .push(Transit::Slow(call, sent, Instant::now() + lasts));
                return Ok(());
            }
        } else if let Some(timeout) = Route::watch_timeout(&call.request.path) {
            let response = self.network.open_watch(&self.world, &call, timeout);
            // The send fails if the syncer has given up on the watch, which does not matter.
            let _ = call.reply.send(response);
            return Ok(());
        }
        self.serve(call, sent, request_fault)
    }

    fn serve(
        &mut self,
        mut call: Call,
        sent: Tick,
        request_fault: Option<RequestFault>,
    ) -> Verdict {
        let reply = match request_fault {
            Some(RequestFault::Refused(code)) => refusal(code),
            _ => self.apply(&mut call, sent)?,
        };
        // The syncer cannot count a write whose reply it does not get.
        if request_fault.is_some() {
            self.oracle.provoke();
        }
        if let Some(writes) = self.network.writes_until_crash
            && call.request.verb != Verb::Get
            && reply.is_success()
            && !call.request.is_about(Resource::Lease)
        {
            self.network.writes_until_crash = Some(writes - 1).filter(|left| *left > 0);
            if writes == 1 {
                self.transcript.note(call.pid, "the syncer is killed");
                self.end_process(call.pid, self.world.setting.leader_elect);
                return Ok(());
            }
        }
        match request_fault {
            Some(RequestFault::FailsLate) => self
                .network
                .transit
                .push(Transit::Reply(call, refusal(500))),
            Some(RequestFault::NoReply) => self.network.silent.push(call),
            Some(RequestFault::ReplyLost) => {}
            _ => self.network.transit.push(Transit::Reply(call, reply)),
        }
        Ok(())
    }

    fn apply(&mut self, call: &mut Call, sent: Tick) -> Verdict<Reply> {
        let (revision, holder) = (self.world.revision(), self.oracle.lease_holder(&self.world));
        let reply = self.world.send(call.side, &mut call.request);
        if self.world.revision() > revision {
            // A Lease is renewed even at rest, so it counts as activity only when its holder
            // changes.
            if !call.request.is_about(Resource::Lease) {
                self.stay_busy(Duration::ZERO);
            } else if self.oracle.lease_holder(&self.world) != holder {
                self.stay_busy(LONGEST_WAIT);
            }
        }
        let exchange = Exchange {
            pid: call.pid,
            side: call.side,
            request: &call.request,
            reply: &reply,
            is_for_admission: call.is_for_admission,
            sent,
        };
        self.transcript.exchange(&exchange, self.began);
        self.oracle.judge(&self.world, &exchange)?;
        Ok(reply)
    }
}

fn host_name_of(service: &Value) -> String {
    host_name(service.namespace(), service.name())
}

fn refusal(code: u16) -> Reply {
    match code {
        // A ResourceQuota causes such conflicts although the object itself has not changed.
        409 => Reply::conflict("Operation cannot be fulfilled"),
        429 => Reply::failure(
            code,
            "TooManyRequests",
            "Too many requests, please try again later.",
        ),
        _ => Reply::failure(code, "InternalError", "etcdserver: request timed out"),
    }
}

/// An order chooses which of several possible arrivals comes first.
struct Order(Option<Rng>);

impl Order {
    fn new(seed: u8) -> Self {
        Self((seed > 0).then(|| Rng::with_seed(seed.into())))
    }

    fn choose(&mut self, arrivals: &[Arrival]) -> Option<Arrival> {
        match &mut self.0 {
            Some(rng) => rng.choice(arrivals),
            None => arrivals.first(),
        }
        .copied()
    }
}
