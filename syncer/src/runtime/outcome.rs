//! Decides, from the result of a request, when an item runs again and who is told.

use std::time::Duration;

use parking_lot::MutexGuard;
use tokio::time::Instant;
use tracing::Level;

use super::{
    Runtime,
    controller::{Outcome, WriteResult},
    dispatcher::Dispatcher,
    log::Line,
    queue::{Item, Operation},
    retry::Failures,
};
use crate::{
    Action, Purpose,
    api::{Address, Side},
    client::{ErrorClass, RequestError},
    plan::{Notice, Write},
};

/// A transient error is reported after more than this many failures in a row, or after one slow failure.
const TOLERATED_FAILURES: u32 = 2;
const TOLERATED_DELAY: Duration = Duration::from_secs(5);

/// Says how a plan continues after one of its actions.
pub(super) enum Next {
    /// The target already is as the action wanted it.
    Proceed,
    /// The action succeeded, and gave the target a new resource version.
    ProceedPastChange,
    /// The action is not done, and will be retried later.
    Skip,
    /// The plan is stale, so its remaining actions are dropped.
    Stop,
}

pub(super) struct FailedWrite<'a> {
    pub action: &'a Action,
    pub rules: &'a [String],
    /// This is set if the request for one of the action's inputs failed, and not the write itself.
    pub input: Option<Operation>,
    pub error: RequestError,
    pub took: Duration,
}

/// Records the result of one request, and holds the runtime's lock while it does.
pub(super) struct Recorder<'a> {
    runtime: &'a Runtime,
    dispatcher: MutexGuard<'a, Dispatcher>,
    item: &'a Item,
}

impl<'a> Recorder<'a> {
    pub fn new(runtime: &'a Runtime, item: &'a Item) -> Self {
        Self {
            runtime,
            dispatcher: runtime.dispatcher(),
            item,
        }
    }

    pub fn logged_dry_run(mut self, action: &Action, rules: &[String]) -> Next {
        self.log(Level::INFO, format_args!("dry run: would {action}"), None);
        (self.dispatcher.schedule.retries.entry(self.item)).succeeded(action, Some(action.seen));
        self.tell_controller(action, rules, Outcome::DryRun);
        Next::Proceed
    }

    pub fn written(
        mut self,
        action: &Action,
        rules: &[String],
        resource_version: Option<u64>,
    ) -> Next {
        self.runtime.health.granted(Operation::of(action));
        (self.dispatcher.schedule.retries.entry(self.item)).succeeded(action, resource_version);
        self.dispatcher
            .stores
            .expect_write(action, resource_version);
        let level = match action.purpose {
            Purpose::Create | Purpose::Delete => Level::INFO,
            _ => Level::DEBUG,
        };
        self.log(level, format_args!("{action}"), None);
        if let Some(notice) = self.dispatcher.schedule.recent_writes.record(action) {
            self.warn(&notice);
        }
        self.tell_controller(action, rules, Outcome::Written { resource_version });
        if resource_version == Some(action.seen) {
            return Next::Proceed;
        }
        self.dispatcher.enqueue(self.item.clone());
        Next::ProceedPastChange
    }

    pub fn warn(&mut self, notice: &Notice) {
        self.log_notice(notice);
        self.dispatcher.warn(self.item, notice);
    }

    pub fn log_notice(&self, notice: &Notice) {
        self.log(
            Level::WARN,
            format_args!("{}", notice.reason),
            Some(&notice.message),
        );
    }

    pub fn write_failed(mut self, write: &FailedWrite) -> Next {
        let FailedWrite { action, error, .. } = write;
        let (operation, class) = match write.input {
            Some(operation) => (operation, error.class()),
            None => (Operation::of(action), error.class_for(action)),
        };
        let denied = self.runtime.health.record_denial(operation, error);
        self.obey_retry_after(error);
        if class == ErrorClass::Refused {
            (self.runtime.metrics).count_refusal(operation.side, operation.resource);
            if self.learn_refused_fields(action, error) {
                self.dispatcher.enqueue(self.item.clone());
                return Next::Stop;
            }
        }

        let options = self.dispatcher.options(self.item);
        let exists_already = class == ErrorClass::Conflict && action.verb == Write::Create;
        let retry = self.dispatcher.schedule.retries.entry(self.item);
        retry.outcome_unknown |= class == ErrorClass::Transient || exists_already;
        let failures = retry.failed(action, class, error.retry_after);
        let count = failures.count;
        let is_worth_telling = match class {
            ErrorClass::Refused => true,
            ErrorClass::Transient => count > TOLERATED_FAILURES || write.took > TOLERATED_DELAY,
            // If the name stays taken, the object is someone else's, and our watches will never show it.
            ErrorClass::Conflict if exists_already => !options.reads_live_when_stale && count > 1,
            ErrorClass::Conflict => count > TOLERATED_FAILURES,
        };
        let problem = is_worth_telling.then(|| {
            let topic = format!("{} {:?} {}", self.item.key, action.purpose, action.side());
            notice_of(
                (options.refusal_reason)(operation.side),
                operation.side,
                error,
                topic,
            )
        });
        let failure = Failure::note(failures, problem);
        let outcome = Outcome::Failed {
            class,
            denied,
            may_be_stored: write.input.is_none() && error.may_hide_a_write(),
        };
        self.tell_controller(action, write.rules, outcome);
        // The controller may have dropped the key in response to the failure.
        if !self.dispatcher.exists(self.item) {
            return Next::Stop;
        }
        self.report(
            failure,
            denied,
            format_args!("cannot {action}"),
            &error.to_string(),
        );

        if class != ErrorClass::Conflict {
            return Next::Skip;
        }
        if !(exists_already && options.reads_live_when_stale)
            && let Some(store) = self.dispatcher.stores.watching(&action.target)
        {
            store.expect_change(&action.target.key, action.seen);
        }
        if count == 1 {
            self.dispatcher.enqueue(self.item.clone());
        }
        Next::Stop
    }

    pub fn read_failed(mut self, address: &Address, error: &RequestError) {
        let denied = self
            .runtime
            .health
            .record_denial(Operation::on(address, "get"), error);
        self.obey_retry_after(error);
        let retry = self.dispatcher.schedule.retries.entry(self.item);
        let failures = retry.planning_failed(error.class(), error.retry_after);
        let problem = (error.class() == ErrorClass::Refused || failures.count > TOLERATED_FAILURES)
            .then(|| {
                let topic = format!("{} read", self.item.key);
                notice_of(Notice::SYNC_FAILED, address.side, error, topic)
            });
        let failure = Failure::note(failures, problem);
        let (side, kind) = (address.side, address.resource.kind());
        let message = format_args!("cannot read the {side} {kind} {:?}", address.key.as_str());
        self.report(failure, denied, message, &error.to_string());
    }

    /// Backs off after a panic, which the same object is likely to cause again. The caller counts the panic.
    pub fn panicked(mut self) {
        let retry = self.dispatcher.schedule.retries.entry(self.item);
        let failures = retry.planning_failed(ErrorClass::Refused, None);
        let failure = Failure::note(failures, Some(Notice::of_panic()));
        let key = self.item.key.to_string();
        self.report(
            failure,
            false,
            format_args!("cannot sync {key:?}"),
            "a bug was contained",
        );
    }

    /// Sets the item's retry timer, logs the failure, warns the tenant and wakes the items that wait for it.
    fn report(&mut self, failure: Failure, denied: bool, message: std::fmt::Arguments, why: &str) {
        let schedule = &mut self.dispatcher.schedule;
        schedule.wakeups.at(self.item, failure.retry_at);
        if failure.is_first || failure.has_new_reason {
            schedule.tell_waiters(self.item);
        }
        self.runtime.work_arrived.notify_one();
        // A missing permission has already been logged as a failing check.
        let level = if failure.has_new_reason && !denied {
            Level::WARN
        } else {
            Level::DEBUG
        };
        self.log(level, message, Some(why));
        if let Some(problem) = &failure.problem {
            self.dispatcher.warn(self.item, problem);
        }
    }

    fn obey_retry_after(&mut self, error: &RequestError) {
        if let Some(pause) = error.retry_after {
            (self.dispatcher.schedule.queue).pause_lane_of(self.item, Instant::now() + pause);
        }
    }

    /// Returns true if the patch should be sent again without the fields that the refusal names.
    fn learn_refused_fields(&mut self, action: &Action, error: &RequestError) -> bool {
        let options = self.dispatcher.options(self.item);
        let Dispatcher {
            stores,
            schedule,
            refusals,
            ..
        } = &mut *self.dispatcher;
        let Some(target) = stores
            .find(&action.target)
            .filter(|_| options.leaves_out_refused_fields)
        else {
            return false;
        };
        let retry = schedule.retries.entry(self.item);
        let refused = refusals.learn((action, target), error, retry);
        for advice in &refused.advice {
            self.log(Level::WARN, format_args!("{advice}"), Some(&error.message));
        }
        refused.retry
    }

    fn tell_controller(&mut self, action: &Action, rules: &[String], outcome: Outcome) {
        let result = WriteResult {
            key: &self.item.key,
            action,
            rules,
            outcome,
        };
        self.dispatcher
            .notify(self.item, |controller, context, effects| {
                controller.on_result(&result, context, effects);
            });
    }

    fn log(&self, level: Level, message: std::fmt::Arguments, why: Option<&str>) {
        self.dispatcher.log(
            self.item,
            &Line {
                level,
                message,
                why,
            },
        );
    }
}

/// Holds what must be reported about one failure.
struct Failure {
    retry_at: Instant,
    is_first: bool,
    problem: Option<Notice>,
    /// The problem has a different reason from the one last reported for this series of failures.
    has_new_reason: bool,
}

impl Failure {
    fn note(failures: &mut Failures, problem: Option<Notice>) -> Self {
        let known = failures.problem.as_ref().map(|known| known.reason);
        let has_new_reason = problem
            .as_ref()
            .is_some_and(|problem| Some(problem.reason) != known);
        if problem.is_some() {
            failures.problem.clone_from(&problem);
        }
        Self {
            retry_at: failures.retry_at,
            is_first: failures.count == 1,
            problem,
            has_new_reason,
        }
    }
}

/// Turns an error into a notice. `refusal_reason` applies only if the server refused the request.
fn notice_of(
    refusal_reason: &'static str,
    side: Side,
    error: &RequestError,
    topic: String,
) -> Notice {
    let (reason, message) = match error.class() {
        ErrorClass::Refused => (
            refusal_reason,
            format!("The {side} cluster refused: {}", error.message),
        ),
        // The cause may contain the host's address, which the tenant must not see.
        _ if error.code == 0 => (
            Notice::SYNC_FAILED,
            format!("The {side} cluster does not answer."),
        ),
        _ => (
            Notice::SYNC_FAILED,
            format!("The {side} cluster failed: {error}"),
        ),
    };
    Notice {
        reason,
        message,
        topic: Some(topic),
    }
}
