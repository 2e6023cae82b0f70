//! This module checks the part of "Quiet" that is about competing controllers: writes come to rest.
//!
//! If one write changes an object twice, someone has undone it in between. Kubernetes' own
//! controllers must never make that go on. Against one that undoes every write, the pauses double.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use super::{Exchange, Verdict, all_warnings, ensure};
use crate::{
    object::Object,
    process::Pid,
    schedule::Undo,
    server::{Change, Request, Resource, Verb},
    world::{Side, World},
};

/// A write and its first three repeats need no pause.
const WITHOUT_PAUSE: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(super) struct Repeats(BTreeMap<Target, Series>);

/// A target is a process, and the side, path and object name that it writes to.
type Target = (Pid, Side, String, String);

/// A series is the same write, made again and again.
struct Series {
    body: Value,
    last: Instant,
    writes: u32,
    /// This counts the writes since the last step that may have given the syncer a new cause.
    unprovoked: u32,
}

/// Returns the pause that is due after this many equal writes.
fn pause_after(writes: u32) -> Duration {
    let doublings = writes.checked_sub(WITHOUT_PAUSE);
    let seconds = doublings.map_or(0, |doublings| 2_u64.saturating_pow(doublings));
    Duration::from_secs(seconds).min(LONGEST_PAUSE)
}

/// Returns a write's body without the parts that differ merely because it is sent later.
fn essence(request: &Request) -> Value {
    // A placeholder node's conditions hold the time of its creation.
    if request.verb == Verb::Post && request.is_about(Resource::Node) {
        return Value::Null;
    }
    let mut body = request.body.clone();
    body["metadata"].unset("resourceVersion");
    body["metadata"]["annotations"].unset("pod-syncer/renew-at");
    body
}

impl Repeats {
    pub fn provoke(&mut self) {
        self.0.values_mut().for_each(|series| series.unprovoked = 0);
    }

    pub fn check_write(&mut self, world: &World, exchange: &Exchange, change: &Change) -> Verdict {
        let Exchange {
            pid, side, request, ..
        } = *exchange;
        if change.resource == Resource::Lease {
            return Ok(());
        }
        let body = essence(request);
        let (name, now) = (change.after.name(), Instant::now());
        let target = (pid, side, request.path.clone(), name.into());
        let Some(series) = self.0.get_mut(&target).filter(|series| series.body == body) else {
            let first = Series {
                body,
                last: now,
                writes: 1,
                unprovoked: 1,
            };
            self.0.insert(target, first);
            return Ok(());
        };
        // A copy that has lost its label is replaced in place of a create. That looks just like an
        // update before it, which was another write.
        let updates = world.is_contested(Undo::CopyMark).into();
        let (kind, count) = (
            change.resource.kind(),
            series.unprovoked.saturating_sub(updates),
        );
        ensure!(
            Quiet,
            count < WITHOUT_PAUSE
                || world
                    .undo
                    .is_some_and(|it| it.disturbs(side, change.resource)),
            "the syncer fights an ordinary controller over the {side} {kind} {name}"
        );
        let (pause, due) = (now - series.last, pause_after(count));
        ensure!(
            Quiet,
            pause >= due,
            "a write to the {side} {kind} {name} was undone {count} times, and is repeated after {pause:?} and not {due:?}"
        );
        series.last = now;
        series.writes += 1;
        series.unprovoked += 1;
        Ok(())
    }

    /// Checks that the tenant is told of a write that has had to pause.
    pub fn check_at_rest(&self, world: &World) -> Verdict {
        // An event is about an object, and these kinds are deleted as soon as they are made. Once the
        // controller has given way, this check has been made already.
        if world.gives_way || matches!(world.undo, Some(Undo::Node | Undo::CsiNode)) {
            return Ok(());
        }
        let has_paused = self.0.values().any(|it| it.unprovoked > WITHOUT_PAUSE + 1);
        ensure!(
            StatusFlows,
            !has_paused || all_warnings(world).any(|it| it["reason"] == "WriteUndone"),
            "a write is undone again and again, and no event says so"
        );
        Ok(())
    }

    /// Returns how long the syncer may wait before it repeats any of its writes.
    pub fn longest_pause(&self) -> Duration {
        let pauses = self.0.values().map(|series| pause_after(series.writes));
        pauses.max().unwrap_or_default()
    }
}
