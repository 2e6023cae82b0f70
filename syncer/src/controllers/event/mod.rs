//! Shows the host's events, and the syncer's own, in the virtual cluster.

mod departed;
mod host;
pub(crate) mod mirror;
mod own;

use tracing::Level;

pub(crate) use self::{host::HostEventController, own::OwnEventController};
use crate::{
    client::ErrorClass,
    plan::Write,
    runtime::{
        Outcome, WriteResult,
        log::{Line, log_line},
    },
};

/// Whether an event's write is done, or not worth another try: vcluster may have shown the same
/// event, and a namespace that is being deleted takes none.
fn is_final(result: &WriteResult) -> bool {
    match result.outcome {
        Outcome::Written { .. } | Outcome::DryRun => true,
        Outcome::Failed { class, denied } => match class {
            ErrorClass::Refused => !denied,
            ErrorClass::Conflict => result.action.verb == Write::Create,
            ErrorClass::Transient => false,
        },
    }
}

/// Events are many, so only their failures get a line.
fn log_quietly(line: &Line) {
    if line.why.is_some() || line.level == Level::WARN {
        log_line!(line);
    }
}
