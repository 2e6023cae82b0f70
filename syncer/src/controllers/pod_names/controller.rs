//! Runs the plan of the [slices](super::slices). The only key is the address of their Service.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::slices::{self, NAMESPACE, service_address};
use crate::{
    Permission, Planner,
    api::{Address, Resource, Side},
    cluster::{
        Setup,
        pods::{Phase, StoredPod},
        watches,
    },
    object::{Object, marks},
    plan::Plan,
    runtime::*,
};

/// Two plans are at least this far apart, so that the pods of a burst share a slice. A kubelet takes longer
/// than this to collect the two samples of a pod that a rate needs.
const PAUSE: Duration = Duration::from_secs(10);
/// The syncer's own slices have less JSON than this. Labelled slices past the limit are deleted unread.
const MOST_READ: usize = 16 << 20;

pub(crate) fn register(setup: &mut Setup) {
    let Planner { options, names, .. } = &setup.planner;
    if !options.kubelet_proxy_by_hostname && !options.kubelet_proxy_by_ip {
        return;
    }
    setup.watch(Watch {
        selector: Some(Selector::Label(marks::OWNER, names.cluster.clone())),
        ..Watch::new(Side::Virtual, Resource::ENDPOINT_SLICE)
    });
    setup.watch(watches::service_addresses());
    let on =
        |resource, verbs| Permission::new(Side::Virtual, resource, verbs).in_namespace(NAMESPACE);
    setup.allow_only(on(Resource::SERVICE, &["create"]));
    setup.allow_only(on(Resource::ENDPOINT_SLICE, &["create", "delete"]));
    let options = ControllerOptions {
        refusal_reason: |_| "ProxyFailed",
        ..ControllerOptions::new("pod-names")
    };
    setup.add(options, PodNamesController::default());
}

#[derive(Default)]
struct PodNamesController {
    planned_at: Option<Instant>,
    /// The last plan was to write these objects.
    targets: Vec<Address>,
}

fn is_on_a_node(pod: &Arc<Object>) -> bool {
    pod.node_name().is_some() && pod.phase() != Phase::Terminal
}

impl Controller for PodNamesController {
    fn on_change(&mut self, change: &Change, _: &Context, effects: &mut Effects) {
        let matters = match change.kind() {
            (Side::Virtual, Resource::POD) => {
                change.old.is_some_and(is_on_a_node) != change.new.is_some_and(is_on_a_node)
            }
            (Side::Virtual, Resource::SERVICE) => *change.address == service_address(),
            kind => kind == (Side::Virtual, Resource::ENDPOINT_SLICE),
        };
        if matters {
            effects.enqueue(service_address());
        }
    }

    fn on_signal(&mut self, signal: Signal, _: &Context, effects: &mut Effects) {
        if let Signal::Listed(Side::Virtual, Resource::ENDPOINT_SLICE) = signal {
            effects.enqueue(service_address());
        }
    }

    fn lane(&self, _: &Address, _: &Context) -> Option<Lane> {
        let operation = Operation::new(Side::Virtual, Resource::ENDPOINT_SLICE, "create");
        Some(Lane::new(Priority::Edit, operation, NAMESPACE))
    }

    fn targets(&self, _: &Address, _: &Context) -> Vec<Address> {
        self.targets.clone()
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        // A failing write has its own backoff. An empty plan between its retries would make the runtime
        // forget the failures, and so never report them.
        let rest = (self.planned_at.filter(|_| !context.is_failing(request.key)))
            .and_then(|at| PAUSE.checked_sub(at.elapsed()));
        let mut plan = Plan {
            again_after: rest.filter(|rest| !rest.is_zero()),
            ..Plan::default()
        };
        if plan.again_after.is_some() {
            return Step::Apply(plan);
        }
        let stores = context.stores;
        let pods = (stores.all(Side::Virtual, Resource::POD)).filter(|pod| is_on_a_node(pod));
        let prefix = format!("{NAMESPACE}/");
        let stored = || stores.with_prefix(Side::Virtual, Resource::ENDPOINT_SLICE, &prefix);
        let mut bytes = 0;
        let read = stored().take_while(|slice| {
            bytes += slice.text_len();
            bytes <= MOST_READ
        });
        let read =
            read.map(|slice| Address::in_virtual(Resource::ENDPOINT_SLICE, slice.key.clone()));
        if let Some(step) = Step::borrow(context, read) {
            return step;
        }
        slices::plan(
            &context.planner.names.cluster,
            stores.find(request.key).map(|service| &*service.uid),
            stored().map(|slice| slice.value()),
            &BTreeSet::from_iter(pods.map(|pod| &pod.key)),
            &mut plan,
        );
        self.planned_at = Some(Instant::now());
        self.targets = Vec::from_iter(plan.actions.iter().map(|action| action.target.clone()));
        Step::Apply(plan)
    }
}
