//! Runs the plan of the [slices](super::slices). Its one key is their Service's address.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use patch_rules::Side;
use tokio::time::Instant;

use super::slices::{self, ENDPOINT_SLICE, NAMESPACE, service_address};
use crate::{
    Permission, Planner,
    object::{
        address::{Address, Resource},
        marks,
        stored::{Object, Phase},
    },
    plan::Plan,
    runtime::{
        Change, Context, Controller, Effects, Lane, Operation, Priority, Request, Selector, Step,
        Traits, Watch,
    },
};

/// Between two plans, so that the pods of a burst share a slice. It is shorter than the time that a
/// kubelet takes for two samples of a pod, which a rate needs.
const PAUSE: Duration = Duration::from_secs(10);
/// Our slices have less JSON than this. A tenant's that have our label are deleted unread past it.
const MOST_READ: usize = 16 << 20;

#[derive(Default)]
pub(crate) struct PodNamesController {
    planned_at: Option<Instant>,
    /// What that plan was to write.
    targets: Vec<Address>,
}

fn is_on(planner: &Planner) -> bool {
    planner.options.kubelet_proxy_by_hostname || planner.options.kubelet_proxy_by_ip
}

fn is_on_a_node(pod: &Arc<Object>) -> bool {
    pod.definition.node_name.is_some() && pod.phase != Phase::Terminal
}

impl Controller for PodNamesController {
    fn traits(&self) -> Traits {
        Traits::new("pod-names", |_| "ProxyFailed")
    }

    fn watches(&self, planner: &Planner) -> Vec<Watch> {
        Vec::from_iter(is_on(planner).then(|| Watch {
            selector: Some(Selector::Label(marks::OWNER, planner.names.cluster.clone())),
            ..Watch::new(Side::Virtual, ENDPOINT_SLICE)
        }))
    }

    fn permissions(&self, planner: &Planner) -> Vec<Permission> {
        let all = [
            Permission::new(Side::Virtual, Resource::SERVICE, &["create"]),
            Permission::new(Side::Virtual, ENDPOINT_SLICE, &["create", "delete"]),
        ];
        let needed = all.into_iter().filter(|_| is_on(planner));
        Vec::from_iter(needed.map(|permission| permission.in_namespace(NAMESPACE)))
    }

    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let matters = || match change.kind() {
            (Side::Virtual, Resource::POD) => {
                change.old.is_some_and(is_on_a_node) != change.new.is_some_and(is_on_a_node)
            }
            (Side::Virtual, Resource::SERVICE) => *change.address == service_address(),
            kind => kind == (Side::Virtual, ENDPOINT_SLICE),
        };
        if is_on(context.planner) && matters() {
            effects.enqueue(service_address());
        }
    }

    fn on_list(&mut self, kind: (Side, Resource), _: &Context, effects: &mut Effects) {
        if kind == (Side::Virtual, ENDPOINT_SLICE) {
            effects.enqueue(service_address());
        }
    }

    fn lane(&self, _: &Address, _: &Context) -> Option<Lane> {
        let operation = Operation::new(Side::Virtual, ENDPOINT_SLICE, "create");
        Some(Lane::new(Priority::Edit, operation, NAMESPACE))
    }

    fn targets(&self, _: &Address, _: &Context) -> Vec<Address> {
        self.targets.clone()
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        // A write that fails has a backoff of its own. An empty plan between its tries would make the
        // runtime forget the failures, and so never report them.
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
        let stored = || stores.with_prefix(Side::Virtual, ENDPOINT_SLICE, &prefix);
        let mut bytes = 0;
        let read = stored().take_while(|slice| {
            bytes += slice.text_len();
            bytes <= MOST_READ
        });
        let read = read.map(|slice| Address::in_virtual(ENDPOINT_SLICE, slice.key.clone()));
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
