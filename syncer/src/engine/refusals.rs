//! What is learned from a refused request.

use patch_rules::Side;
use tracing::warn;

use super::{Engine, failure::Failure, jobs::Work, queue::Job, state::State};
use crate::{
    Action,
    object::{
        address::{Address, Resource},
        json::Json,
    },
    plan::{Notice, Verb},
    refused::RefusedField,
};

impl Engine {
    /// Notes the fields that a refusal names. True if the patch is worth sending again without them.
    pub(super) fn learn_refused_fields(
        &self,
        state: &mut State,
        job: &Job,
        work: &Work,
        action: &Action,
        failure: &Failure,
    ) -> bool {
        let Address { side, resource, .. } = action.target;
        let Verb::Merge(subresource) = action.verb else {
            return false;
        };
        let Some(current) = state.find(&action.target).filter(|_| {
            side == Side::Virtual && matches!(resource, Resource::POD | Resource::NODE)
        }) else {
            return false;
        };
        let mut desired = current.value();
        json_patch::merge(&mut desired, &action.body);
        let causes = failure.details["causes"]
            .items()
            .iter()
            .filter_map(|cause| RefusedField::from_cause(cause, &desired));
        let mut learned = false;
        for field in causes.filter(|field| !work.refused.contains(field)) {
            let (kind, path) = (resource.kind(), field.in_any_item());
            self.metrics.count_refused_field(kind, &path);
            if state.reported_fields.insert(format!("{kind} {path}")) {
                let subresource = subresource
                    .map(|name| format!(", subresource: {name}"))
                    .unwrap_or_default();
                let rule = format!(
                    "{{name: refused-field, kind: {kind}, to: virtual{subresource}, keep: ['{path}']}}"
                );
                let (pod, host_pod) = self.pod_names(job);
                warn!(
                    pod,
                    host_pod,
                    why = failure.message,
                    "the virtual server refuses {path}, so it is left out. This rule would settle it: {rule}"
                );
            }
            // A value that is another at each try must not make us spin.
            learned |= !work.refused.iter().any(|known| known.path == field.path);
            if field.values.is_some() {
                let known = &mut state.memory(job).refused;
                known.retain(|known| known.path != field.path);
                known.push(field);
            } else if !state.immutable.contains(&(resource, field.clone())) {
                state.immutable.push((resource, field));
            }
        }
        learned
    }

    /// Shows a missing permission in the checks. False for any other failure.
    pub(super) fn report_denial(&self, address: &Address, step: &str, failure: &Failure) -> bool {
        let denied = failure.missing_permission().is_some();
        if denied {
            self.checks.denied(address, step, failure.to_string());
        }
        denied
    }
}

pub(super) fn notice(job: &Job, address: &Address, failure: &Failure) -> Notice {
    let reason = match job {
        Job::Edits(_) => "EditRefused",
        Job::Tokens(_) => "TokenFailed",
        Job::Mount(_) => "MountFailed",
        _ if address.side == Side::Host => "HostRefused",
        _ => "StatusRefused",
    };
    Notice {
        reason,
        message: format!("The {} cluster refused: {}", address.side, failure.message),
    }
}
