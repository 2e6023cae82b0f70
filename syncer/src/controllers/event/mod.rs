//! Shows the host's events, and the syncer's own, in the virtual cluster.

mod departed;
mod hold;
mod host;
pub(crate) mod mirror;
mod own;
mod watches;

use std::time::Duration;

use patch_rules::Side;
use tokio::time::Instant;
use tracing::Level;

pub(crate) use self::hold::announce_holds;
use self::{host::HostEventController, own::OwnEventController};
use crate::{
    Permission, Planner,
    api::address::{Address, Resource},
    client::ErrorClass,
    cluster::{Setup, watches::unlabelled_pods},
    plan::Write,
    runtime::{
        Context, ControllerOptions, Outcome, Watch, WriteResult,
        log::{Line, log_line},
    },
};

pub(super) fn register(setup: &mut Setup) {
    for watch in watches::all(&setup.planner) {
        setup.watch(watch);
    }
    setup.watch(unlabelled_pods());
    setup.watch(Watch::of_metadata(Side::Virtual, Resource::NAMESPACE));
    setup.allow(Permission::new(
        Side::Virtual,
        Resource::EVENT,
        &["create", "patch"],
    ));
    // The operator is told on the host why writes are held.
    setup.allow(Permission::new(Side::Host, Resource::EVENT, &["create"]));
    let options = |name| ControllerOptions {
        log: log_quietly,
        ..ControllerOptions::new(name)
    };
    setup.add(options("host-event"), HostEventController::default());
    setup.add(options("own-event"), OwnEventController::default());
}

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
fn log_quietly(_: &Address, line: &Line, _: &Planner) {
    if line.why.is_some() || line.level == Level::WARN {
        log_line!(line);
    }
}
