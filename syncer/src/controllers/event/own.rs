//! Writes the syncer's own events. A key is the virtual event's address.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;
use tracing::info;

use super::{RefusalLog, is_final, mirror};
use crate::{
    Planner,
    api::{Address, Resource, json::fingerprint},
    cluster::pods::messages::message_for_tenant,
    plan::{Notice, Plan},
    runtime::*,
};

/// An object has at most this many events of one reason. A pod can have thousands of failing mounts.
const MOST_PER_REASON: usize = 8;
/// An event that the watch has not shown this long after its write is assumed to have expired.
const SHOWN_WITHIN: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct OwnEventController {
    /// These events have not been written yet.
    due: BTreeMap<Address, Report>,
    /// Remembers the warnings about each existing object, so that a repeated warning costs no write.
    warned: BTreeMap<Address, Vec<Warned>>,
    refusals: RefusalLog,
}

struct Warned {
    reason: &'static str,
    topic: u64,
    message: u64,
    event: Address,
    written: Option<Instant>,
}

impl OwnEventController {
    /// Says whether the subject already has this warning, or has reached the limit for its reason.
    fn is_redundant(&mut self, report: &Report, context: &Context) -> bool {
        let (subject, notice) = (&report.subject, &report.notice);
        let Some(warned) = self.warned.get_mut(subject) else {
            return false;
        };
        // A warning whose event has expired on the server is forgotten, so that it can be shown again. What a
        // rule would deny is told once for each object, however many rules there are.
        warned.retain(|it| {
            it.reason == Notice::WOULD_BE_DENIED
                || self.due.contains_key(&it.event)
                || it.written.is_some_and(|at| at.elapsed() < SHOWN_WITHIN)
                || context.find(&it.event).is_some()
        });
        let topic = fingerprint(notice.topic());
        let mut of_reason = warned.iter().filter(|it| it.reason == notice.reason);
        let count = of_reason.clone().count();
        match of_reason.find(|it| it.topic == topic) {
            known if notice.reason == Notice::WOULD_BE_DENIED => known.is_some(),
            Some(known) => known.message == fingerprint(&notice.message),
            None => count >= MOST_PER_REASON,
        }
    }

    /// Records the warning, and returns whether the subject had no event on this topic.
    fn remember(&mut self, report: &Report, event: &Address) -> bool {
        let (subject, notice) = (&report.subject, &report.notice);
        let warned = self.warned.entry(subject.clone()).or_default();
        let known = warned.extract_if(.., |it| it.event == *event).next();
        warned.push(Warned {
            reason: notice.reason,
            topic: fingerprint(notice.topic()),
            message: fingerprint(&notice.message),
            event: event.clone(),
            written: known.as_ref().and_then(|known| known.written),
        });
        known.is_none()
    }
}

fn log_warning(report: &Report, planner: &Planner) {
    let (subject, notice) = (&report.subject, &report.notice);
    let (reason, text) = (notice.reason, &notice.message);
    if subject.resource == Resource::POD {
        let (pod, host_pod) = (subject.key.as_str(), planner.names.host_name(&subject.key));
        info!(pod, host_pod, reason, text, "warning for the tenant");
    } else {
        info!(reason, text, "warning for the tenant on {subject}");
    }
}

impl Controller for OwnEventController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        if !change.old_is_gone() {
            return;
        }
        let warned = self.warned.remove(change.address).unwrap_or_default();
        for Warned { event, written, .. } in warned {
            // A written event leaves the store with its pod, and so can no longer be updated. Failing events
            // would pile up for as long as the server accepts none.
            if written.is_some() || context.is_failing(&event) {
                self.due.remove(&event);
                effects.enqueue(event);
            }
        }
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        let Signal::Reported(report) = signal else {
            return;
        };
        if report.is_warning && self.is_redundant(report, context) {
            return;
        }
        let mut event = report.clone();
        if let Some(stored) = context
            .find(&event.subject)
            .filter(|_| event.subject.resource == Resource::POD)
        {
            event.notice.message =
                message_for_tenant(context.planner, &event.notice, &stored.value());
        }
        let address = event.event_address();
        // Only a stored subject gets a record, since the subject's deletion is what removes the record.
        if report.is_warning
            && context.find(&report.subject).is_some()
            && self.remember(report, &address)
            && context.find(&address).is_none()
        {
            log_warning(&event, context.planner);
            // The event outlives this process, so a restart counts no object again.
            if event.notice.reason == Notice::WOULD_BE_DENIED {
                effects.count_rule_warning(event.notice.topic());
            }
        }
        self.due.insert(address.clone(), event);
        effects.enqueue(address);
    }

    fn lane(&self, key: &Address, _: &Context) -> Option<Lane> {
        let lane = || Lane::on(Priority::Background, key, "create");
        self.due.contains_key(key).then(lane)
    }

    fn targets(&self, key: &Address, _: &Context) -> Vec<Address> {
        vec![key.clone()]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        if let Some(step) = Step::borrow(context, [request.key.clone()]) {
            return step;
        }
        let shown = context.find(request.key).map(|shown| shown.value());
        let event = self.due.get(request.key);
        let action = event
            .and_then(|event| mirror::own(context.planner, event, shown.as_ref(), context.now()));
        if action.is_none() {
            self.due.remove(request.key);
        }
        Step::Apply(Plan {
            actions: Vec::from_iter(action),
            ..Plan::default()
        })
    }

    fn on_result(&mut self, result: &WriteResult, context: &Context, _: &mut Effects) {
        let is_over = is_final(result) && !self.refusals.wants(result, context);
        let Some(event) = self.due.get(result.key).filter(|_| is_over) else {
            return;
        };
        let mut of_subject = self.warned.get_mut(&event.subject).into_iter().flatten();
        let warned = of_subject.find(|it| it.event == *result.key);
        let subject_is_gone = warned.is_none();
        if let (Some(warned), Outcome::Written { .. }) = (warned, result.outcome) {
            warned.written = Some(Instant::now());
        }
        // The event stays due if its text changed while the write was in flight.
        if subject_is_gone || event.is_shown_by(&result.action.body) {
            self.due.remove(result.key);
        }
    }

    /// Reports no failures as events, since such an event would fail in the same way.
    fn event_subjects(&self, _: &Address) -> Vec<Address> {
        Vec::new()
    }
}
