//! Reconciles one item: makes its reads, gets its plan, and sends the plan's writes.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use serde_json::Value;
use tokio::{task::yield_now, time::Instant};

use super::{
    Runtime,
    controller::Step,
    in_flight::size_of_body,
    leader::TermId,
    loans::Loans,
    outcome::{FailedWrite, Next, Recorder},
    queue::{Item, Operation},
    reclaim,
    retry::Verdict,
};
use crate::{
    Action,
    api::{Address, parse::Literal},
    client::{ErrorClass, Pool, Reply, RequestError, serialized},
    object::{Object, Raw},
    plan::{DryRun, Plan, Review, Write},
};

/// Parsed JSON takes about twenty times its text, so a larger body is kept only as text while in flight.
const LARGE_BODY: usize = 32 * 1024;

pub(super) struct Run<'a> {
    pub runtime: &'a Runtime,
    pub item: Item,
    /// The item was queued at this time.
    pub since: Instant,
    /// The run writes only in this term as leader, since its reads may be stale in a later term.
    pub term: TermId,
}

impl Run<'_> {
    pub async fn run(self) {
        let outcome = AssertUnwindSafe(self.reconcile()).catch_unwind().await;
        if outcome.is_err() {
            self.runtime.dispatcher().panicked("runtime", None);
            self.recorder().panicked();
        }
        self.runtime.dispatcher().finish(&self.item);
    }

    fn recorder(&self) -> Recorder<'_> {
        Recorder::new(self.runtime, &self.item)
    }

    async fn reconcile(&self) {
        let (mut reads, mut loans) = (Vec::new(), Loans::new(self.runtime));
        let mut bytes_read = 0;
        let plan = loop {
            while self.runtime.work_slice.is_spent() || self.runtime.is_applying_list() {
                yield_now().await;
            }
            let step = {
                let mut dispatcher = self.runtime.dispatcher();
                loans.lend(&mut dispatcher.stores);
                dispatcher.reconcile(&self.item, &reads)
            };
            // The futures of the reads are boxed, since they are large and rarely needed.
            let (read, address) = match step {
                Some(Step::Apply(plan)) => break plan,
                Some(Step::Idle) => return,
                Some(Step::Read(address)) => (Box::pin(self.read(&address, false)).await, address),
                Some(Step::ReadToConfirm(address)) => {
                    (Box::pin(self.read(&address, true)).await, address)
                }
                Some(Step::List(address)) => (Box::pin(self.list(&address)).await, address),
                Some(Step::Borrow(addresses)) => {
                    match Box::pin(self.borrow(&addresses, &mut loans, bytes_read)).await {
                        true => continue,
                        false => return,
                    }
                }
                None => return self.recorder().panicked(),
            };
            match read {
                Ok(object) => {
                    bytes_read += object.as_ref().map_or(0, Object::text_len);
                    reads.push(object.map(Arc::new));
                }
                Err(error) => return self.recorder().read_failed(&address, &error),
            }
            if !self.claim(loans.bytes() + bytes_read) {
                return;
            }
        };
        drop(reads);
        let bodies = plan.actions.iter().map(|action| size_of_body(&action.body));
        if plan.actions.is_empty() || self.claim(loans.bytes() + bodies.sum::<usize>()) {
            self.apply(plan).await;
        }
    }

    /// Says whether this run may hold so many bytes. If not, the run must end, and its item is requeued.
    fn claim(&self, bytes: usize) -> bool {
        self.runtime.dispatcher().schedule.claim(&self.item, bytes)
    }

    /// Reads these abridged objects in full. Returns false if the run must end and the item must wait.
    async fn borrow(
        &self,
        addresses: &[Address],
        loans: &mut Loans<'_>,
        bytes_read: usize,
    ) -> bool {
        let bytes: usize = {
            let stores = &self.runtime.dispatcher().stores;
            let objects = addresses.iter().filter_map(|address| stores.kept(address));
            objects.map(|object| object.text_len()).sum()
        };
        if !self.claim(loans.bytes() + bytes_read + bytes) {
            return false;
        }
        for address in addresses {
            match loans.borrow(address).await {
                Ok(true) => continue,
                Ok(false) => self
                    .runtime
                    .dispatcher()
                    .await_deletion(&self.item, address),
                Err(error) => self.recorder().read_failed(address, &error),
            }
            return false;
        }
        true
    }

    async fn read(
        &self,
        address: &Address,
        confirm_absence: bool,
    ) -> Result<Option<Object>, RequestError> {
        let turn = self.runtime.read_permit(address.side).await;
        let object = self.runtime.get(address).await?;
        drop(turn);
        self.runtime.health.granted(Operation::on(address, "get"));
        if object.is_none() && confirm_absence {
            self.runtime
                .pairing
                .identify(address.side, Pool::Writes)
                .await?;
        }
        Ok(object)
    }

    async fn list(&self, address: &Address) -> Result<Option<Object>, RequestError> {
        let (runtime, side) = (self.runtime, address.side);
        let strategy = runtime.strategy(side, address.resource);
        let read = |raw: Raw| Object::new(address.key.clone(), &raw, strategy, None);
        let _turn = runtime.read_permit(side).await;
        runtime.clients.of(side).find(address, false, read).await
    }

    async fn apply(
        &self,
        Plan {
            actions,
            rules,
            mut would_deny,
            ..
        }: Plan,
    ) {
        let (mut changed, mut replaces, mut has_sent) = (Vec::new(), false, false);
        for action in actions {
            if action.is_guarded() && changed.contains(&action.target) {
                return;
            }
            if has_sent && self.would_conflict(&action) {
                return self.runtime.dispatcher().enqueue(self.item.clone());
            }
            let (target, blocks) = (action.target.clone(), action.blocks);
            // After a blocking delete, the write that replaces the object must not wait for a full lane.
            let force = std::mem::replace(&mut replaces, blocks && action.verb == Write::Delete);
            let next = match self.admit(&action, force) {
                Some(next) => next,
                None if self.runtime.dry_run => self.recorder().logged_dry_run(&action, &rules),
                None => {
                    has_sent = true;
                    Box::pin(self.write(action, &rules)).await
                }
            };
            match next {
                Next::ProceedPastChange => {
                    changed.push(target);
                    for notice in would_deny.drain(..) {
                        self.runtime.metrics.count_rule_warning(notice.topic());
                        self.recorder().log_notice(&notice);
                    }
                }
                Next::Stop => return,
                Next::Skip if blocks => return,
                Next::Proceed | Next::Skip => {}
            }
        }
    }

    /// Says whether the target has changed, as it can while an earlier write of the plan is in flight.
    fn would_conflict(&self, action: &Action) -> bool {
        let dispatcher = self.runtime.dispatcher();
        let stored = dispatcher.stores.find(&action.target);
        action.is_guarded() && stored.is_some_and(|stored| stored.resource_version > action.seen)
    }

    /// Returns `None` if the action should be sent now, and otherwise how the plan continues without it.
    fn admit(&self, action: &Action, force: bool) -> Option<Next> {
        let schedule = &mut self.runtime.dispatcher().schedule;
        let retry = schedule.retries.get(&self.item);
        let mut verdict = retry.map_or(Verdict::Due, |retry| retry.verdict(action));
        if verdict == Verdict::Due
            && let Some(until) = schedule.recent_writes.paused_until(action)
        {
            schedule.retries.entry(&self.item).is_paused = true;
            schedule.tell_waiters(&self.item);
            verdict = Verdict::BackingOff { until };
        }
        match verdict {
            Verdict::Done => Some(Next::Proceed),
            Verdict::BackingOff { until } => {
                schedule.wakeups.at(&self.item, until);
                Some(Next::Skip)
            }
            Verdict::Due => {
                let has_room =
                    schedule
                        .queue
                        .change_lanes(&self.item, Operation::of(action), force);
                (!has_room).then_some(Next::Skip)
            }
        }
    }

    async fn write(&self, mut action: Action, rules: &[String]) -> Next {
        // The item may have changed lanes, which leaves room for another item in its old lane.
        self.runtime.work_arrived.notify_one();
        let began = Instant::now();
        let mut result = self.send(&mut action).await;
        if matches!(&result, Some(Err((None, error))) if reclaim::may_apply(&action, error))
            && let Ok(Some(current)) = Box::pin(self.read(&action.target, false)).await
            && let Some(replacement) = reclaim::replacement(&action, &current.value())
        {
            action = replacement;
            result = Box::pin(self.send(&mut action)).await;
        }
        match result {
            Some(Ok(reply)) => {
                (self.runtime.metrics).count_write(&action, self.since.elapsed(), rules);
                let next = self
                    .recorder()
                    .written(&action, rules, reply.resource_version);
                let review = |review: Review| (review.after)(&action.body, &reply.object());
                if let Some(notice) = action.review.and_then(review) {
                    self.recorder().warn(&notice);
                }
                self.runtime.publish(action);
                next
            }
            Some(Err((input, error))) => self.recorder().write_failed(&FailedWrite {
                action: &action,
                rules,
                input,
                error,
                took: began.elapsed(),
            }),
            None => {
                self.runtime.dispatcher().enqueue(self.item.clone());
                Next::Stop
            }
        }
    }

    /// Sends the action. If the request for an input fails, the error comes with that request's operation.
    ///
    /// Returns `None` if this process may not write. That is checked just before each request, since a frozen
    /// process can lose its Lease at any await.
    async fn send(
        &self,
        action: &mut Action,
    ) -> Option<Result<Reply, (Option<Operation>, RequestError)>> {
        let Runtime {
            clients, health, ..
        } = self.runtime;
        let may_write = || (self.runtime.writing_term() == Some(self.term)).then_some(());
        for (index, input) in std::mem::take(&mut action.inputs).iter().enumerate() {
            may_write()?;
            let operation = Operation::on(&input.target, input.subresource);
            let client = clients.of(input.target.side);
            let stored = client.request_input(input).await.and_then(|status| {
                (input.store)(&mut action.body, index, &status, client.clock.now())
                    .map_err(RequestError::unanswered)
            });
            if let Err(error) = stored {
                return Some(Err((Some(operation), error)));
            }
            health.granted(operation);
        }
        if let Some(adjust) = action.review.and_then(|review| review.adjust) {
            let mut is_due = adjust(&mut action.body, DryRun::NotYet);
            while is_due {
                may_write()?;
                let (client, body) = (clients.of(action.side()), serialized(&action.body));
                match Box::pin(client.dry_run(action, body)).await {
                    Ok(reply) => {
                        is_due = adjust(&mut action.body, DryRun::Admitted(&reply.object()))
                    }
                    Err(error)
                        if error.class() == ErrorClass::Refused
                            && adjust(&mut action.body, DryRun::Refused) => {}
                    Err(error) => return Some(Err((None, error))),
                }
            }
        }
        let body = serialized(&action.body);
        if let Some(validate) = action.review.and_then(|review| review.before) {
            may_write()?;
            // The future is boxed, since it is large and rarely needed.
            let reply = Box::pin(clients.of(action.side()).dry_run(action, body.clone())).await;
            let verdict = reply.and_then(|reply| {
                validate(&action.body, &reply.object())
                    .map_err(|why| RequestError::with_code(422, why))
            });
            if let Err(error) = verdict {
                return Some(Err((None, error)));
            }
        }
        let is_large = body.len() > LARGE_BODY;
        if is_large {
            action.body = Value::Null;
        }
        may_write()?;
        let result = clients.of(action.side()).write(action, body.clone()).await;
        if is_large {
            action.body = serde_json::from_slice::<Literal>(&body)
                .unwrap_or_default()
                .0;
        }
        Some(result.map_err(|error| (None, error)))
    }
}
