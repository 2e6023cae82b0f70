//! Takes a story's steps: the actors', the faults, and each delivery between syncer and servers.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    actors,
    network::{Arrival, Network, Tick, Transit},
    oracle::{Exchange, Guarantee, Oracle, Verdict},
    process::{Call, Output, Pid},
    replicas::Replicas,
    server::{EPOCH, Reply, Resource, Route, Verb},
    story::{Mishap, Role, Setting, Step, Trouble},
    transcript::Transcript,
    wire,
    world::World,
};

/// Far more than any story needs, so that more is a loop.
const MOST_DELIVERIES: Tick = 30_000;

/// The longest that the syncer waits for a reply, or for a write of an earlier leader's.
const PATIENCE: Duration = Duration::from_secs(40);

pub(crate) struct Simulation {
    pub world: World,
    pub network: Network,
    pub oracle: Oracle,
    pub transcript: Transcript,
    /// When a write of the syncer's last changed something, or when the last mishap is over.
    pub busy_until: Instant,
    replicas: Replicas,
    began: Instant,
    tick: Tick,
}

impl Simulation {
    /// With `recorded`, it keeps a transcript and the servers' traffic.
    pub fn new(setting: Setting, recorded: bool) -> Self {
        let world = World::new(setting, EPOCH, recorded);
        let now = Instant::now();
        Self {
            oracle: Oracle::default(),
            world,
            network: Network::default(),
            transcript: Transcript::new(recorded, setting.leader_elect),
            busy_until: now,
            replicas: Replicas::new(setting),
            began: now,
            tick: 0,
        }
    }

    /// Returns whether the step was possible.
    pub async fn take(&mut self, step: &Step) -> Verdict<bool> {
        self.transcript.heading(step);
        match *step {
            Step::Fault(fault) => {
                self.world.had_faults = true;
                self.network.inject(&mut self.world, fault);
            }
            Step::Replica(role, trouble) => return Ok(self.afflict(role, trouble)),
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
                let changed = actors::act(&mut self.world, step);
                self.oracle.observe(&self.world);
                return Ok(changed);
            }
        }
        Ok(true)
    }

    /// Returns whether a process has that role.
    pub fn afflict(&mut self, role: Role, trouble: Trouble) -> bool {
        let holder = self.oracle.lease_holder(&self.world);
        let Some(process) = self.replicas.get(role == Role::Leader, holder) else {
            return false;
        };
        let pid = process.pid;
        self.world.had_faults = true;
        match trouble {
            Trouble::Crash => self.end_process(pid, self.world.setting.leader_elect),
            Trouble::Stop => process.stop(),
            Trouble::Freeze => {
                process.freeze(true);
                self.network.frozen.insert(pid);
            }
            Trouble::Partition(side) => drop(self.network.partitioned.insert((pid, side))),
        }
        true
    }

    /// Ends each freeze and partition. Returns whether there was one.
    pub async fn resume(&mut self) -> Verdict<bool> {
        if self.network.frozen.is_empty() && self.network.partitioned.is_empty() {
            return Ok(false);
        }
        self.network.frozen.clear();
        self.network.partitioned.clear();
        for process in &self.replicas.running {
            process.freeze(false);
        }
        self.stay_busy(PATIENCE);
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

    /// Delivers all that can arrive, and goes on doing so until `deadline`.
    pub async fn run_until(&mut self, deadline: Instant, order: u8) -> Verdict {
        let mut order = Order::new(order);
        loop {
            while self.deliver_one(&mut order).await? {}
            if Instant::now() >= deadline {
                return Ok(());
            }
            let wake = self
                .network
                .next_timeout()
                .map_or(deadline, |timeout| timeout.min(deadline));
            if let Ok(Some(output)) = timeout_at(wake, self.replicas.output.recv()).await {
                self.hear(output)?;
            }
            self.let_syncer_work().await?;
        }
    }

    /// Returns whether anything could arrive.
    async fn deliver_one(&mut self, order: &mut Order) -> Verdict<bool> {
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
        Guarantee::Quiet.holds(self.tick < MOST_DELIVERIES, || {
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

    /// A paused clock moves only when every task waits, so this returns when the syncer is idle.
    async fn let_syncer_work(&mut self) -> Verdict {
        sleep(Duration::from_millis(1)).await;
        let now = EPOCH + self.began.elapsed().as_secs().cast_signed();
        (self.world.host.now, self.world.tenant.now) = (now, now);
        while let Ok(output) = self.replicas.output.try_recv() {
            self.hear(output)?;
        }
        let is_alive = !self
            .replicas
            .running
            .iter()
            .any(|process| process.has_ended());
        Guarantee::StatusFlows.holds(is_alive, || "the syncer has panicked".into())
    }

    fn hear(&mut self, output: Output) -> Verdict {
        match output {
            Output::Call(call) => {
                self.oracle
                    .began(&self.world, call.pid, call.side, &call.request)?;
                self.network.transit.push(Transit::Request(call, self.tick));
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

    /// A request comes to the end of the network.
    fn receive(&mut self, call: Call, sent: Tick) -> Verdict {
        if self.network.is_unreachable(call.side) {
            return Ok(());
        }
        if self.network.partitioned.contains(&(call.pid, call.side)) {
            self.network.silent.push(call);
            return Ok(());
        }
        let mishap = self.network.take_mishap(&call);
        if let Some(mishap) = mishap {
            self.transcript.mishap(&call, mishap);
            let lasts = match mishap {
                Mishap::Slow(seconds) => Duration::from_secs(seconds.into()),
                Mishap::NoReply => PATIENCE,
                _ => Duration::ZERO,
            };
            self.stay_busy(lasts);
            if let Mishap::Slow(_) = mishap {
                self.network
                    .transit
                    .push(Transit::Slow(call, sent, Instant::now() + lasts));
                return Ok(());
            }
        } else if let Some(timeout) = Route::watch_timeout(&call.request.path) {
            let response = self.network.open_watch(&self.world, &call, timeout);
            // The syncer may have given up on it.
            let _ = call.reply.send(response);
            return Ok(());
        }
        self.serve(call, sent, mishap)
    }

    fn serve(&mut self, mut call: Call, sent: Tick, mishap: Option<Mishap>) -> Verdict {
        let reply = match mishap {
            Some(Mishap::Refused(code)) => refusal(code),
            _ => self.apply(&mut call, sent)?,
        };
        if let Some(writes) = self.network.writes_to_live
            && call.request.verb != Verb::Get
            && reply.is_success()
            && !call.request.is_about(Resource::Lease)
        {
            self.network.writes_to_live = Some(writes - 1).filter(|left| *left > 0);
            if writes == 1 {
                self.transcript.note(call.pid, "the syncer is killed");
                self.end_process(call.pid, self.world.setting.leader_elect);
                return Ok(());
            }
        }
        match mishap {
            Some(Mishap::FailsLate) => self
                .network
                .transit
                .push(Transit::Reply(call, refusal(500))),
            Some(Mishap::NoReply) => self.network.silent.push(call),
            Some(Mishap::ReplyLost) => {}
            _ => self.network.transit.push(Transit::Reply(call, reply)),
        }
        Ok(())
    }

    fn apply(&mut self, call: &mut Call, sent: Tick) -> Verdict<Reply> {
        let (revision, holder) = (self.world.revision(), self.oracle.lease_holder(&self.world));
        let reply = self.world.send(call.side, &mut call.request);
        if self.world.revision() > revision {
            // A Lease is renewed even at rest.
            if !call.request.is_about(Resource::Lease) {
                self.stay_busy(Duration::ZERO);
            } else if self.oracle.lease_holder(&self.world) != holder {
                self.stay_busy(PATIENCE);
            }
        }
        let exchange = Exchange {
            pid: call.pid,
            side: call.side,
            request: &call.request,
            reply: &reply,
            sent,
        };
        self.transcript.exchange(&exchange, self.began);
        self.oracle.judge(&self.world, &exchange)?;
        Ok(reply)
    }
}

fn refusal(code: u16) -> Reply {
    match code {
        // A ResourceQuota gives these although the object itself has not changed.
        409 => Reply::conflict("Operation cannot be fulfilled"),
        429 => Reply::failure(
            code,
            "TooManyRequests",
            "Too many requests, please try again later.",
        ),
        _ => Reply::failure(code, "InternalError", "etcdserver: request timed out"),
    }
}

/// Chooses which of several things arrives first.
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
