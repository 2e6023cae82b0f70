//! Runs the [plan](super::plan) of each Service. A key is the Service's address.

use super::{SERVICES, api_service_key, plan::plan, reservation};
use crate::{
    Permission,
    api::{Address, Resource, Service, Side, View},
    cluster::Setup,
    copied::Copies,
    plan::Plan,
    runtime::*,
};

pub(super) fn register(setup: &mut Setup) {
    for watch in SERVICES.watches(&setup.planner) {
        setup.watch(watch);
    }
    SERVICES.allow(setup);
    let status = Permission::new(Side::Virtual, Resource::SERVICE, &["patch"]);
    setup.allow_only(status.on_subresource("status"));
    setup.add(Copies::options("service"), ServiceController);
}

struct ServiceController;

impl Controller for ServiceController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        SERVICES.on_change(change, context, effects);
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        SERVICES.on_signal(signal, context, effects);
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        SERVICES
            .lane(key, context)
            .filter(|_| key.key != api_service_key())
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        SERVICES.targets(key, context)
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        // The copy of a Service that is just being created is no orphan, and needs no live read to show that.
        let copy = context.find(&SERVICES.address(&request.key.key, context.planner));
        if let Some(copy) =
            copy.filter(|_| request.reads.is_empty() && context.find(request.key).is_none())
            && let Some(left) =
                reservation::remaining(Service::of(&copy.value()), None, context.now())
        {
            return Step::Apply(Plan {
                again_after: Some(left),
                ..Plan::default()
            });
        }
        SERVICES.reconcile(request, context, |snapshot| plan(snapshot, context.now()))
    }
}
