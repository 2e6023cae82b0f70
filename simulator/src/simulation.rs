//! Takes a story's steps: the actors', the faults, and each delivery between syncer and servers.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    actors,
    network::{Arrival, Network, Tick, Transit},
    oracle::{Exchange, Guarantee, Oracle, Verdict},
    process::{Call, Process},
    server::{EPOCH, Reply, Route, Verb},
    story::{Fault, Mishap, Setting, Step},
    transcript::Transcript,
    wire,
    world::World,
};

/// Far more than any story needs, so that more is a loop.
const MOST_DELIVERIES: Tick = 30_000;

pub(crate) struct Simulation {
    pub world: World,
    pub network: Network,
    pub oracle: Oracle,
    pub transcript: Transcript,
    /// When a write of the syncer's last changed something, or a request met with a mishap.
    pub last_change: Instant,
    process: Option<Process>,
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
            transcript: Transcript::new(recorded),
            last_change: now,
            process: None,
            began: now,
            tick: 0,
        }
    }

    /// Returns whether the step was possible.
    pub async fn take(&mut self, step: &Step) -> Verdict<bool> {
        self.transcript.heading(step);
        match *step {
            Step::Fault(fault) => self.inject(fault),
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

    pub fn inject(&mut self, fault: Fault) {
        self.world.had_faults = true;
        self.network.inject(&mut self.world, fault);
        if fault == Fault::Crash {
            self.process = None;
            self.oracle.crashed();
        }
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
            if let Some(process) = &mut self.process
                && let Ok(Some(call)) = timeout_at(wake, process.calls.recv()).await
            {
                self.network.transit.push(Transit::Request(call, self.tick));
            }
            self.let_syncer_work().await?;
        }
    }

    /// Returns whether anything could arrive.
    async fn deliver_one(&mut self, order: &mut Order) -> Verdict<bool> {
        if self.process.is_none() {
            self.process = Some(Process::start(self.world.setting.node_mode));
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
                    self.oracle.told(&object, self.tick);
                    self.transcript.event(watch.side, kind, &object);
                }
            }
            Arrival::Transit(index) => match self.network.transit.remove(index) {
                Transit::Request(call, sent) => self.serve(call, sent)?,
                Transit::Reply(call, reply) => {
                    if call
                        .reply
                        .send(wire::whole(&reply, self.world.host.now))
                        .is_ok()
                    {
                        self.oracle.replied(&call.request, &reply, self.tick);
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
        if let Some(process) = &mut self.process {
            Guarantee::StatusFlows.holds(!process.has_ended(), || {
                "the syncer has ended or panicked".into()
            })?;
            while let Ok(call) = process.calls.try_recv() {
                self.network.transit.push(Transit::Request(call, self.tick));
            }
        }
        Ok(())
    }

    fn serve(&mut self, mut call: Call, sent: Tick) -> Verdict {
        if self.network.is_unreachable(call.side) {
            return Ok(());
        }
        let mishap = self.network.take_mishap(&call);
        let route = Route::parse(&call.request.path);
        let reply = match (mishap, route.and_then(|route| route.watch_timeout())) {
            (Some(Mishap::Refused(code)), _) => refusal(code),
            (None, Some(timeout)) => {
                let response = self.network.open_watch(&self.world, &call, timeout);
                // The syncer may have given up on it.
                let _ = call.reply.send(response);
                return Ok(());
            }
            _ => self.apply(&mut call, sent)?,
        };
        if let Some(mishap) = mishap {
            self.last_change = Instant::now();
            self.transcript.mishap(call.side, &call.request, mishap);
        }
        if call.request.verb != Verb::Get && reply.is_success() {
            self.network.writes_to_live = self.network.writes_to_live.map(|writes| writes - 1);
            if self
                .network
                .writes_to_live
                .take_if(|writes| *writes == 0)
                .is_some()
            {
                self.transcript.note("the syncer is killed");
                self.inject(Fault::Crash);
                return Ok(());
            }
        }
        match mishap {
            None | Some(Mishap::Refused(_)) => {
                self.network.transit.push(Transit::Reply(call, reply))
            }
            Some(Mishap::FailsLate) => self
                .network
                .transit
                .push(Transit::Reply(call, refusal(500))),
            Some(Mishap::NoReply) => self.network.silent.push(call),
            Some(Mishap::ReplyLost) => {}
        }
        Ok(())
    }

    fn apply(&mut self, call: &mut Call, sent: Tick) -> Verdict<Reply> {
        let before = self.world.revision();
        let reply = self.world.send(call.side, &mut call.request);
        if self.world.revision() > before {
            self.last_change = Instant::now();
        }
        let exchange = Exchange {
            side: call.side,
            request: &call.request,
            reply: &reply,
            sent,
        };
        self.transcript.exchange(&exchange, self.began.elapsed());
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
