//! Says in Warning events why the writes are held: to the operator on the host, and to the tenant in the
//! virtual cluster. These events are the only writes that a held syncer makes.
//!
//! This is not a controller, since controllers do not run while writes are held. It only creates events, and
//! needs no watch: two replicas give an event the same name, and the server keeps the first.

mod notices;

use std::{collections::BTreeMap, convert::Infallible, time::Duration};

use jiff::Timestamp;
use patch_rules::Side;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use self::notices::HoldEvent;
use crate::{
    FailingCheck,
    client::{ErrorClass, RequestError, serialized},
    runtime::{Leader, Runtime},
};

/// A held syncer looks for new events this often, and sends each server a limited number per round.
const ROUND: Duration = Duration::from_secs(3);
const MOST_IN_A_ROUND: usize = 20;
/// A server keeps an event for an hour, so a lasting hold is reported again well before then.
const REPEAT_AFTER: Duration = Duration::from_secs(1800);
/// A server that does not answer must not delay the other server's events for long.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);

/// Returns how long a hold must last before it is reported, since a server may just be restarting.
fn grace(hold: &FailingCheck) -> Duration {
    Duration::from_secs(if is_server_check(hold) { 30 } else { 10 })
}

fn is_server_check(hold: &FailingCheck) -> bool {
    let servers = [Side::Host, Side::Virtual].map(Side::as_str);
    servers.contains(&hold.name())
}

/// Runs beside the runtime, and does nothing until a fault holds the writes.
pub(crate) async fn announce_holds(runtime: &Runtime) -> Infallible {
    if runtime.dry_run {
        return std::future::pending().await;
    }
    let mut operator = Recorder::new(Side::Host, 10);
    let mut tenant = Recorder::new(Side::Virtual, 1000);
    let mut since = BTreeMap::new();
    loop {
        let holds = lasting(runtime.health.holds(), &mut since);
        if since.is_empty() {
            runtime.health.until_held().await;
            continue;
        }
        // The future is boxed, since it is large and rarely needed.
        Box::pin(announce(&holds, [&mut operator, &mut tenant], runtime)).await;
        sleep(ROUND).await;
    }
}

async fn announce(
    holds: &[FailingCheck],
    [operator, tenant]: [&mut Recorder; 2],
    runtime: &Runtime,
) {
    let Some(first) = holds.first() else {
        return;
    };
    let leader = (timeout(REQUEST_TIMEOUT, runtime.leader()).await).unwrap_or(Leader::Unknown);
    // Another replica is the leader, so this replica's hold delays nothing.
    if leader == Leader::Another {
        return;
    }
    let hold = notices::Hold {
        check: first.name(),
        is_leader_unknown: leader == Leader::Unknown,
        are_pods_current: !runtime.health.is_held_by(Side::Virtual.as_str()),
    };
    let (on_host, in_virtual) = runtime.inspect(|context| {
        (
            operator.due(notices::for_operator(holds, context.planner)),
            tenant.due(notices::for_tenant(hold, context)),
        )
    });
    tokio::join!(
        operator.record(on_host, runtime),
        tenant.record(in_virtual, runtime)
    );
}

/// Returns the holds that have outlasted their grace. `since` records when each hold was first seen.
fn lasting(
    mut holds: Vec<FailingCheck>,
    since: &mut BTreeMap<String, Instant>,
) -> Vec<FailingCheck> {
    // While a server is unreachable, the other checks fail only as a consequence.
    if holds.iter().any(is_server_check) {
        holds.retain(is_server_check);
    }
    since.retain(|check, _| holds.iter().any(|hold| hold.name() == check));
    holds.retain(|hold| {
        let began = since.entry(hold.name().into()).or_insert_with(Instant::now);
        began.elapsed() >= grace(hold)
    });
    holds
}

/// Creates the events of one server, each at most once per [`REPEAT_AFTER`].
struct Recorder {
    side: Side,
    /// At most this many events are created per [`REPEAT_AFTER`].
    most: usize,
    /// Records when each event was created, by its [identity](HoldEvent::identity).
    recorded: BTreeMap<u64, Instant>,
    paused_until: Instant,
    has_logged_failure: bool,
}

impl Recorder {
    fn new(side: Side, most: usize) -> Self {
        Self {
            side,
            most,
            recorded: BTreeMap::new(),
            paused_until: Instant::now(),
            has_logged_failure: false,
        }
    }

    fn due(&mut self, events: impl Iterator<Item = HoldEvent>) -> Vec<HoldEvent> {
        self.recorded.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        let room = match self.paused_until > Instant::now() {
            true => 0,
            false => self.most.saturating_sub(self.recorded.len()),
        };
        let new = events.filter(|event| !self.recorded.contains_key(&event.identity()));
        new.take(room.min(MOST_IN_A_ROUND)).collect()
    }

    async fn record(&mut self, events: Vec<HoldEvent>, runtime: &Runtime) {
        let client = runtime.clients.of(self.side);
        for event in events {
            if runtime.health.holds().is_empty() {
                return;
            }
            let now = client.clock.now();
            let action = runtime.inspect(|context| event.create(context.planner, period(now), now));
            let result = timeout(
                REQUEST_TIMEOUT,
                client.write(&action, serialized(&action.body)),
            )
            .await;
            let result = result.unwrap_or_else(|_| Err(RequestError::unanswered("timed out")));
            // A conflict means that another replica, or an earlier process, has created the event.
            if let Some(error) = result.err().filter(|error| error.code != 409) {
                self.log_failure(&error);
                if error.class() == ErrorClass::Transient || error.missing_permission().is_some() {
                    self.paused_until = Instant::now() + PAUSE_AFTER_FAILURE;
                    return;
                }
            }
            self.recorded.insert(event.identity(), Instant::now());
        }
    }

    /// Logs only the first refusal. An unhealthy server already has a failing check, which is logged.
    fn log_failure(&mut self, error: &RequestError) {
        if error.class() == ErrorClass::Refused && !self.has_logged_failure {
            self.has_logged_failure = true;
            warn!(side = %self.side, why = error.to_string(), "cannot say in an event why writes are held");
        }
    }
}

/// Numbers the current period. The number goes into an event's name, so that a repetition is a new event.
fn period(now: Timestamp) -> i64 {
    now.as_second() / REPEAT_AFTER.as_secs().cast_signed()
}

#[cfg(test)]
mod tests;
