//! The host's events, and our own.

use std::time::Duration;

use patch_rules::Side;
use tokio::time::Instant;

use super::Work;
use crate::{
    controllers::event::mirror as events,
    engine::{
        feed::{HOST_PODS, VIRTUAL_PODS},
        queue::Job,
        state::State,
    },
    object::{
        address::{Key, Resource},
        json::Json,
    },
    plan::Plan,
};

/// How long a host event waits for the pod watch to show its pod.
const PATIENCE: Duration = Duration::from_secs(5);

impl State {
    pub(super) fn host_event_work(&mut self, job: &Job, name: &Key) -> Option<Work> {
        let event = self
            .value(Side::Host, Resource::EVENT, name.as_str())
            .unwrap_or_default();
        let host = self
            .get(HOST_PODS, event["involvedObject"]["name"].text())
            .filter(|host| event["involvedObject"]["uid"] == *host.uid);
        let source = host.and_then(|host| self.planner.names.source(&host.outline()));
        let tenant = source.and_then(|source| {
            self.get(VIRTUAL_PODS, source.pod.as_str())
                .filter(|tenant| tenant.uid == source.uid)
                .cloned()
        });
        let mut work = Work::default();
        match tenant {
            Some(tenant) => {
                let mirror = events::mirror_address(&event, &tenant.key);
                if !self.has_caught_up(job, std::slice::from_ref(&mirror)) {
                    return None;
                }
                let shown = self.find(&mirror).map(|shown| shown.value());
                work.plan.actions.extend(events::mirror(
                    &self.planner,
                    &event,
                    &tenant.value(),
                    shown.as_ref(),
                ));
            }
            None if !event.is_null()
                && !std::mem::replace(&mut self.memory(job).in_doubt, true) =>
            {
                self.wait(
                    job,
                    vec![HOST_PODS.address(Key::named(event["involvedObject"]["name"].text()))],
                );
                self.queue.wake_at(job, Instant::now() + PATIENCE);
                return None;
            }
            None => {}
        }
        if work.plan.actions.is_empty() {
            self.drop_event(job);
            return None;
        }
        Some(self.settle(job, work))
    }

    pub(super) fn own_event_work(&mut self, job: &Job, key: &Key) -> Option<Work> {
        let action = self.own_events.get(key)?.clone();
        if !self.has_caught_up(job, std::slice::from_ref(&action.target)) {
            return None;
        }
        if self.find(&action.target).is_some() {
            self.drop_event(job);
            return None;
        }
        Some(self.settle(
            job,
            Work {
                plan: Plan {
                    actions: vec![action],
                    ..Plan::default()
                },
                ..Work::default()
            },
        ))
    }
}
