//! Makes every write of a plan, and decides what each answer means.

use serde_json::Value;
use tracing::{debug, info, warn};

use super::{
    Engine,
    failure::Failure,
    feed::Feed,
    jobs::{Failed, Work},
    memory::{Basis, Setback, Verdict},
    queue::{Job, Ticket},
    refusals,
};
use crate::{
    Action, Purpose,
    controllers::token::secret as tokens,
    object::address::{Address, Resource},
    plan::Verb,
};

/// What the rest of a plan does after one of its actions.
enum Next {
    /// The target is as the action wanted it.
    Proceed,
    /// Likewise, and the target has a new version.
    ProceedPastChange,
    /// The action is not done, and will be tried again.
    Skip,
    /// The plan was made from a state that has passed.
    Stop,
}

impl Engine {
    pub(super) async fn execute(&self, job: &Job, ticket: Ticket, mut work: Work) {
        for warning in std::mem::take(&mut work.plan.warnings) {
            self.warn_tenant(&mut self.state(), &work.subjects, &warning);
        }
        let mut changed = Vec::new();
        for action in std::mem::take(&mut work.plan.actions) {
            if action.is_guarded() && changed.contains(&action.target) {
                return;
            }
            let (target, blocks) = (action.target.clone(), action.blocks);
            let verdict = self
                .state()
                .memories
                .get(job)
                .map_or(Verdict::Due, |memory| memory.verdict(&action));
            let next = match verdict {
                Verdict::Done => Next::Proceed,
                Verdict::Held(until) => {
                    self.state().queue.wake_at(job, until);
                    Next::Skip
                }
                Verdict::Due if self.options.dry_run => self.pretend(job, &action),
                Verdict::Due => self.attempt(job, ticket, &work, action).await,
            };
            match next {
                Next::ProceedPastChange => changed.push(target),
                Next::Stop => return,
                Next::Skip if blocks => return,
                Next::Proceed | Next::Skip => {}
            }
        }
    }

    fn pretend(&self, job: &Job, action: &Action) -> Next {
        let (pod, host_pod) = self.pod_names(job);
        if action.target.resource != Resource::EVENT {
            info!(pod, host_pod, "dry run: would {action}");
        }
        let mut state = self.state();
        state.memory(job).succeeded(action, Some(action.seen));
        state.drop_event(job);
        Next::Proceed
    }

    async fn attempt(&self, job: &Job, ticket: Ticket, work: &Work, mut action: Action) -> Next {
        match self.send(&mut action).await {
            Some(Ok(version)) => self.succeeded(job, ticket, work, action, version),
            Some(Err((address, failure))) => self.failed(job, work, &action, &address, &failure),
            None => {
                self.state().push(job.clone());
                Next::Stop
            }
        }
    }

    /// `None` if writes are held. That is checked last of all, since a frozen process may lose its Lease at any await.
    async fn send(&self, action: &mut Action) -> Option<Result<Option<u64>, Failed>> {
        for order in std::mem::take(&mut action.tokens) {
            self.tenant.give_way().await;
            self.may_write().then_some(())?;
            match self
                .tenant
                .issue_token(&order.account, &order.request)
                .await
            {
                Ok(reply) => tokens::store(&mut action.body, &order, &reply, self.tenant.now()),
                Err(failure) => return Some(Err((order.account, failure))),
            }
            self.checks.granted(&order.account, action.verb.name());
        }
        let server = self.server(action.side());
        server.give_way().await;
        self.may_write().then_some(())?;
        Some(
            server
                .write(action)
                .await
                .map_err(|failure| (action.target.clone(), failure)),
        )
    }

    fn succeeded(
        &self,
        job: &Job,
        ticket: Ticket,
        work: &Work,
        mut action: Action,
        version: Option<u64>,
    ) -> Next {
        let mut state = self.state();
        let target = &action.target;
        let memory = state.memory(job);
        memory.succeeded(&action, version);
        memory.settled =
            (work.concludes.zip(version)).map(|(basis, tenant)| Basis { tenant, ..basis });
        let cache = state.cache(Feed::of(target));
        match version {
            Some(version) => cache.expect(&target.key, version),
            None => cache.expect_change(&target.key, action.seen),
        }
        self.checks.granted(target, action.verb.name());
        let changed = version != Some(action.seen);
        match job {
            Job::OwnEvent(_) => state.drop_event(job),
            _ if changed && work.concludes.is_none() => state.push(job.clone()),
            _ => {}
        }

        self.metrics
            .count_write(&action, ticket.since.elapsed(), &work.plan.rules);
        let (pod, host_pod) = self.pod_names(job);
        match action.purpose {
            Purpose::Fail => {
                warn!(pod, host_pod, why = %action.body["status"]["message"], "failed a pod whose outcome is unknown")
            }
            Purpose::Expire => self.announce_expiry(
                &mut state,
                &action,
                work.plan.rules.last().map_or("", String::as_str),
            ),
            _ if target.resource == Resource::EVENT => {}
            Purpose::Create | Purpose::Delete => {
                info!(pod, host_pod, "{action}")
            }
            _ => debug!(pod, host_pod, "{action}"),
        }
        drop(state);
        if self.done.receiver_count() > 0 {
            if matches!(target.resource, Resource::CONFIG_MAP | Resource::SECRET) {
                action.body = Value::Null;
            }
            // It fails only if the last subscriber has just gone.
            self.done.send(action).ok();
        }
        if changed {
            Next::ProceedPastChange
        } else {
            Next::Proceed
        }
    }

    /// `address` is what the failed request was about: the target, or a token's service account.
    fn failed(
        &self,
        job: &Job,
        work: &Work,
        action: &Action,
        address: &Address,
        failure: &Failure,
    ) -> Next {
        let mut state = self.state();
        let creates = action.verb == Verb::Create;
        let setback = match failure.code {
            // A subresource that the server lacks is a 404 too, but it names no object.
            404 if !creates && *address == action.target && !failure.details["name"].is_null() => {
                Setback::Stale
            }
            // Two creates can race for a quota.
            409 if creates && *address == action.target && failure.reason == "Conflict" => {
                Setback::Transient
            }
            409 if *address == action.target => Setback::Stale,
            400 | 402..=407 | 409..=428 => Setback::Refused,
            _ => Setback::Transient,
        };
        let denied = self.report_denial(address, action.verb.name(), failure);
        if setback == Setback::Refused {
            self.metrics.count_refusal(address);
            if self.learn_refused_fields(&mut state, job, work, action, failure) {
                state.push(job.clone());
                return Next::Stop;
            }
        }
        // vcluster may have shown the same event, and a namespace that is going takes none.
        if action.target.resource == Resource::EVENT
            && !denied
            && (setback == Setback::Refused || (setback == Setback::Stale && creates))
        {
            state.drop_event(job);
            return Next::Stop;
        }

        let (until, failures) = state.memory(job).failed(action, setback);
        state.queue.wake_at(job, until);
        let is_pod = action.target.resource == Resource::POD;
        // The write may have been made all the same, or someone else's pod has the name.
        state.memory(job).in_doubt |=
            is_pod && (setback == Setback::Transient || (setback == Setback::Stale && creates));
        if let Job::Node(_) = job {
            state.wake(&action.target);
        }
        // A copy's name that stays taken is not ours, and so no watch of ours will show it.
        let name_is_taken = setback == Setback::Stale && creates && !is_pod && failures > 1;
        let worth_telling = setback == Setback::Refused || name_is_taken;
        let (pod, host_pod) = self.pod_names(job);
        if !denied && failures == if setback == Setback::Refused { 1 } else { 3 } {
            warn!(pod, host_pod, why = failure.to_string(), "cannot {action}");
        } else {
            debug!(pod, host_pod, why = failure.to_string(), "cannot {action}");
        }
        if worth_telling {
            self.warn_tenant(
                &mut state,
                &work.subjects,
                &refusals::notice(job, address, failure),
            );
        }
        if setback != Setback::Stale {
            return Next::Skip;
        }
        if !(is_pod && creates) {
            state
                .cache(Feed::of(&action.target))
                .expect_change(&action.target.key, action.seen);
        }
        if failures == 1 {
            state.push(job.clone());
        }
        Next::Stop
    }

    /// For log lines: the job's pod in the virtual cluster and on the host.
    pub(super) fn pod_names(&self, job: &Job) -> (Option<String>, Option<String>) {
        match job {
            Job::Life(pod) | Job::Edits(pod) | Job::Tokens(pod) => {
                (Some(pod.to_string()), Some(self.names.host_name(pod)))
            }
            _ => (None, None),
        }
    }
}
