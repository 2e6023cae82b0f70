//! Our own events. They are queued as jobs, so that writing one delays nothing else.

use serde_json::Value;
use tracing::info;

use super::{Engine, queue::Job, state::State};
use crate::{
    Action,
    controllers::event::mirror as events,
    object::{
        address::{Address, Resource},
        json::Json,
    },
    plan::Notice,
};

impl Engine {
    pub(super) fn warn_tenant(&self, state: &mut State, subjects: &[Address], notice: &Notice) {
        for subject in subjects {
            let Some(object) = state.find(subject).map(|object| object.value()) else {
                continue;
            };
            let mut notice = notice.clone();
            // That one is about the host name itself.
            if subject.resource == Resource::POD && notice.reason != "HostNameTaken" {
                notice.message = events::in_virtual_names(&state.planner, &notice.message, &object);
            }
            if !self.queue_event(state, subject.resource, &object, "Warning", &notice) {
                continue;
            }
            if subject.resource == Resource::POD {
                let (pod, host_pod) = self.pod_names(&Job::Life(subject.key.clone()));
                info!(
                    pod,
                    host_pod,
                    reason = notice.reason,
                    text = notice.message,
                    "warning for the tenant"
                );
            } else {
                info!(
                    reason = notice.reason,
                    text = notice.message,
                    "warning for the tenant on {subject}"
                );
            }
        }
    }

    pub(super) fn announce_expiry(&self, state: &mut State, deletion: &Action, rule: &str) {
        let target = &deletion.target;
        info!(rule, "expired {target}");
        let notice = Notice {
            reason: "Expired",
            message: format!("Deleted at the end of its grace period, by the rule {rule:?}."),
        };
        let mut expired = target.resource.named(target.key.name());
        expired
            .at("metadata")
            .put("uid", deletion.body["preconditions"]["uid"].clone());
        self.queue_event(state, target.resource, &expired, "Normal", &notice);
    }

    /// False if the tenant has been told this already.
    fn queue_event(
        &self,
        state: &mut State,
        resource: Resource,
        object: &Value,
        kind: &str,
        notice: &Notice,
    ) -> bool {
        let event = events::own(
            &state.planner,
            resource,
            object,
            kind,
            notice,
            self.tenant.now(),
        );
        let key = event.target.key.clone();
        let is_new = state.find(&event.target).is_none()
            && state.own_events.insert(key.clone(), event).is_none();
        if is_new {
            state.push(Job::OwnEvent(key));
        }
        is_new
    }
}
