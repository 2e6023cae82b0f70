//! Shows the host's events, and the syncer's own, in the virtual cluster.

mod departed;
mod hold;
mod host;
pub(crate) mod mirror;
mod own;

use std::time::Duration;

use patch_rules::Side;
use tokio::time::Instant;
use tracing::Level;

pub(crate) use self::{hold::announce_holds, host::HostEventController, own::OwnEventController};
use crate::{
    client::ErrorClass,
    object::address::Resource,
    plan::Write,
    runtime::{
        Context, Outcome, WriteResult,
        log::{Line, log_line},
    },
};

/// Whether an event's write is done, or not worth another try: vcluster may have shown the same
/// event, and a namespace that is being deleted takes none.
fn is_final(result: &WriteResult) -> bool {
    match result.outcome {
        Outcome::Written { .. } | Outcome::DryRun => true,
        Outcome::Failed { class, denied, .. } => match class {
            ErrorClass::Refused => !denied,
            ErrorClass::Conflict => result.action.verb == Write::Create,
            ErrorClass::Transient => false,
        },
    }
}

/// The runtime logs a refusal only if the write is still wanted. So now and then a refused event is
/// kept for one more try, or a server that refuses them all would never show in the log.
#[derive(Default)]
struct RefusalLog {
    logged_at: Option<Instant>,
}

impl RefusalLog {
    const INTERVAL: Duration = Duration::from_secs(600);

    /// Whether this result is a refusal that should be logged, and so must not end the event's work.
    fn wants(&mut self, result: &WriteResult, context: &Context) -> bool {
        let is_refused = matches!(
            result.outcome,
            Outcome::Failed {
                class: ErrorClass::Refused,
                ..
            }
        );
        let namespace = result.action.target.key.namespace();
        let namespace = (context.stores).get(Side::Virtual, Resource::NAMESPACE, namespace);
        let is_wanted = is_refused
            && namespace.is_some_and(|namespace| !namespace.is_terminating)
            && (self.logged_at).is_none_or(|at| at.elapsed() >= Self::INTERVAL);
        if is_wanted {
            self.logged_at = Some(Instant::now());
        }
        is_wanted
    }
}

/// Events are many, so only their failures get a line.
fn log_quietly(line: &Line) {
    if line.why.is_some() || line.level == Level::WARN {
        log_line!(line);
    }
}
