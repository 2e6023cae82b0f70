//! Gathers what the pod plans read, and tells the runtime when to run them.
//!
//! A pod's lifecycle and its edits have a controller each, so that a refused or slow edit delays no status.
//! Both controllers use the virtual pod's address as their key.

mod cluster_state;
mod edits;
mod history;
mod lifecycle;
mod prerequisites;
mod rejections;
mod searches;
mod snapshot;

use std::sync::Arc;

use parking_lot::Mutex;

use self::{
    edits::EditController,
    history::History,
    lifecycle::LifecycleController,
    snapshot::{Planning, Pods},
};
use super::rule_inputs::namespace_address;
use crate::{
    Permission,
    api::{Key, Resource, Side},
    cluster::{Indexes, Setup, pods::log, watches},
    object::Object,
    plan::{Notice, Plan},
    runtime::{Context, ControllerOptions, Watch},
};

pub(crate) fn register(setup: &mut Setup) -> PodPlans {
    prerequisites::register(setup);
    setup.watch(Watch::of_metadata(Side::Virtual, Resource::NAMESPACE));
    setup.watch(watches::unlabelled_pods());
    let on = |side, verbs| Permission::new(side, Resource::POD, verbs);
    setup.allow(
        Side::Host,
        Resource::POD,
        &["get", "create", "patch", "delete"],
    );
    for subresource in ["status", "resize", "ephemeralcontainers"] {
        setup.allow_only(on(Side::Host, &["patch"]).on_subresource(subresource));
    }
    setup.allow(Side::Virtual, Resource::POD, &["get", "delete"]);
    setup.allow_only(on(Side::Virtual, &["patch"]).on_subresource("status"));
    setup.allow_only(on(Side::Virtual, &["create"]).on_subresource("binding"));

    let plans = PodPlans {
        indexes: setup.indexes.clone(),
        history: Arc::default(),
    };
    let PodPlans { indexes, history } = plans.clone();
    let options = ControllerOptions {
        log,
        reads_live_when_stale: true,
        leaves_out_refused_fields: true,
        ..ControllerOptions::new("pod")
    };
    setup.add(
        options,
        LifecycleController::new(indexes.clone(), history.clone()),
    );
    let options = ControllerOptions {
        log,
        refusal_reason: |_| Notice::EDIT_REFUSED,
        ..ControllerOptions::new("pod-edit")
    };
    setup.add(options, EditController { indexes, history });
    plans
}

/// Plans a pod as its two controllers would, for callers that only show the plans.
#[derive(Clone)]
pub(crate) struct PodPlans {
    pub indexes: Indexes,
    history: Arc<Mutex<History>>,
}

impl PodPlans {
    /// Returns the plans of the lifecycle and of the edits. It assumes that both pods are current.
    pub fn of(
        &self,
        key: &Key,
        [virtual_pod, host]: [Option<&Arc<Object>>; 2],
        context: &Context,
    ) -> [Plan; 2] {
        let planning = Planning {
            indexes: &self.indexes,
            history: &self.history.lock(),
            context,
            key,
            refused: &[],
            may_search: false,
        };
        let pods = Pods {
            virtual_pod,
            host,
            are_live: true,
            is_on_tenants_node: Some(false),
        };
        [
            planning.lifecycle(pods, |_, _| ()),
            edits::plan(&self.indexes, key, [virtual_pod, host], context),
        ]
    }
}
