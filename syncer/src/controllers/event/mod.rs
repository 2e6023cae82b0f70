//! Shows the host's events, and the syncer's own, in the virtual cluster.

mod deleted_pods;
mod hold;
mod host;
pub(crate) mod mirror;
mod own;
mod watches;

use std::time::Duration;

use tokio::time::Instant;
use tracing::Level;

pub(crate) use self::hold::announce_holds;
use self::{host::HostEventController, own::OwnEventController};
use crate::{
    Planner,
    api::{Address, Resource, Side},
    client::ErrorClass,
    cluster::{
        Setup,
        watches::{host_pod_events, unlabelled_pods},
    },
    plan::Write,
    runtime::{Context, ControllerOptions, Line, Outcome, Watch, WriteResult, log_line},
};

pub(super) fn register(setup: &mut Setup) {
    setup.watch(host_pod_events());
    setup.watch(watches::shown(&setup.planner));
    setup.watch(unlabelled_pods());
    setup.watch(Watch::of_metadata(Side::Virtual, Resource::NAMESPACE));
    setup.allow(Side::Virtual, Resource::EVENT, &["create", "patch"]);
    // Events on the host tell the operator why writes are held.
    setup.allow(Side::Host, Resource::EVENT, &["create"]);
    let options = |name| ControllerOptions {
        log: log_quietly,
        ..ControllerOptions::new(name)
    };
    setup.add(options("host-event"), HostEventController::default());
    setup.add(options("own-event"), OwnEventController::default());
}

/// Says whether an event's write has succeeded or is not worth a retry. vcluster may have created the same
/// event, and a terminating namespace accepts no events.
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

/// The runtime logs a refusal only if the write is still wanted. So a refused event is occasionally retried,
/// or else a server that refuses every event would never show in the log.
#[derive(Default)]
struct RefusalLog {
    logged_at: Option<Instant>,
}

impl RefusalLog {
    const INTERVAL: Duration = Duration::from_secs(600);

    /// Says whether this result is a refusal that should be logged, in which case the event must be retried.
    fn wants(&mut self, result: &WriteResult, context: &Context) -> bool {
        let is_refused = matches!(
            result.outcome,
            Outcome::Failed {
                class: ErrorClass::Refused,
                ..
            }
        );
        let namespace = result.action.target.key.namespace();
        let namespace = context.in_virtual(Resource::NAMESPACE, namespace);
        let is_wanted = is_refused
            && namespace.is_some_and(|namespace| !namespace.is_terminating)
            && (self.logged_at).is_none_or(|at| at.elapsed() >= Self::INTERVAL);
        if is_wanted {
            self.logged_at = Some(Instant::now());
        }
        is_wanted
    }
}

/// Logs only failures, since events are numerous.
fn log_quietly(_: &Address, line: &Line, _: &Planner) {
    if line.why.is_some() || line.level == Level::WARN {
        log_line!(line);
    }
}
