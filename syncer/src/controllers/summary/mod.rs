//! Tells the operator how this tenant is doing: in the metrics of waiting objects, and in a summary on the host
//! that `pod-syncer status` reads.
//!
//! This is not a controller, since it must go on while writes are held.

mod record;
pub(crate) mod waiting;

use std::{collections::BTreeSet, convert::Infallible, time::Duration};

use serde::Serialize;
use tokio::time::{Instant, sleep};

use self::{
    record::Publisher,
    waiting::{Group, Tally},
};
use crate::{FailingCheck, SyncedKind, runtime::Runtime};

/// A wait or a failing check counts only if two rounds in a row have seen it.
const ROUND: Duration = Duration::from_secs(5);

/// Later releases read this from users' clusters, so a field may be added but not changed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    version: &'static str,
    syncs_services: bool,
    leader_elect: bool,
    rules: String,
    rules_load_failed: bool,
    /// These checks hold the writes.
    held: BTreeSet<String>,
    /// These checks fail, and hold nothing.
    failing: BTreeSet<String>,
    waiting: Vec<Group>,
}

/// Runs beside the runtime.
pub(crate) async fn summarise(runtime: &Runtime) -> Infallible {
    let (mut tally, mut publisher) = (Tally::default(), Publisher::new());
    let [mut holds, mut failures] = [Lasting::default(), Lasting::default()];
    let mut earlier = Sight::None;
    loop {
        sleep(ROUND).await;
        let health = &runtime.health;
        let (held, failed) = (
            holds.among(health.holds()),
            failures.among(health.failing()),
        );
        let sight = Sight::of(runtime, !held.is_empty());
        let summary = runtime.inspect(|context| {
            let found = (sight != Sight::None).then(|| waiting::survey(context, !held.is_empty()));
            Summary {
                version: env!("CARGO_PKG_VERSION"),
                syncs_services: context.planner.options.sync.contains(&SyncedKind::Services),
                leader_elect: context.planner.options.leader_elect,
                rules: context.planner.rules.digest(),
                rules_load_failed: runtime.metrics().has_rules_load_failed(),
                waiting: tally.count(found.unwrap_or_default(), context.now()),
                failing: &failed - &held,
                held,
            }
        });
        let now = runtime.inspect(|context| context.now());
        runtime.metrics().forget_waiting();
        for group in &summary.waiting {
            let age = now.duration_since(group.since).as_secs_f64().max(0.0);
            (runtime.metrics()).set_waiting(group.kind, group.reason, group.count, age);
        }
        match (std::mem::replace(&mut earlier, sight), sight) {
            _ if runtime.dry_run => {}
            (_, Sight::None) => publisher.stand_by(),
            // A single round has nothing to compare with, so it would call any tenant well.
            (Sight::Whole, Sight::Whole) => publisher.publish(&summary, runtime).await,
            _ => tally.inherit(&publisher.recorded(runtime).await),
        }
    }
}

/// Says how much this process knows of why objects wait.
#[derive(Clone, Copy, PartialEq)]
enum Sight {
    /// A standby knows of no refusal, so it leaves the counting to the leader.
    None,
    /// A new leader leaves the waiting pods alone for a while, and so cannot yet say why they wait.
    Partial,
    Whole,
}

impl Sight {
    fn of(runtime: &Runtime, is_held: bool) -> Self {
        match runtime.inspect(|context| context.term.late_writes_until) {
            _ if is_held => Self::Whole,
            _ if !runtime.is_writing() => Self::None,
            Some(until) if Instant::now() < until => Self::Partial,
            _ => Self::Whole,
        }
    }
}

/// Remembers which checks failed in the last round.
#[derive(Default)]
struct Lasting(BTreeSet<String>);

impl Lasting {
    /// Returns the names of the checks that fail now, and failed in the last round too.
    fn among(&mut self, checks: Vec<FailingCheck>) -> BTreeSet<String> {
        let faults = checks.iter().filter(|check| !check.is_starting());
        let now = faults.map(|check| check.name().into()).collect();
        &std::mem::replace(&mut self.0, now) & &self.0
    }
}
