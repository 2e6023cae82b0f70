//! Copies the EndpointSlices that the tenant writes itself, as for a Service with no selector. The virtual
//! cluster's mirroring controller turns Endpoints into such slices. A key is the slice's address.

mod pod_ips;
mod translate;

use self::{pod_ips::PodIps, translate::*};
use super::{SERVICES, SLICES, api_service_key};
use crate::{api::*, cluster::Setup, copied::Copies, plan::Plan, runtime::*};

pub(super) use self::translate::host_slice;

pub(super) fn register(setup: &mut Setup) {
    let [mut sources, copies] = SLICES.watches(&setup.planner);
    sources.selector = Some(Selector::OtherLabel(MANAGED_BY, FROM_SELECTOR));
    setup.watch(sources);
    setup.watch(copies);
    SLICES.allow(setup);
    setup.add(
        Copies::options("endpoint-slice"),
        SliceController::default(),
    );
}

#[derive(Default)]
struct SliceController {
    pod_ips: PodIps,
}

impl Controller for SliceController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        SLICES.on_change(change, context, effects);
        if change.kind() != (Side::Host, Resource::POD) {
            return;
        }
        // The address of a pod that has gone may soon be a neighbour's.
        for ip in self
            .pod_ips
            .update(&change.address.key, change.new.map(|it| &**it))
        {
            let slices = context.stores.all(Side::Virtual, Resource::ENDPOINT_SLICE);
            for slice in slices.filter(|it| it.is_abridged || it.mentions(&ip)) {
                effects.enqueue(Address::in_virtual(
                    Resource::ENDPOINT_SLICE,
                    slice.key.clone(),
                ));
            }
        }
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        SLICES.on_signal(signal, context, effects);
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        SLICES
            .lane(key, context)
            .filter(|_| key.key != api_service_key())
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        SLICES.targets(key, context)
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        SLICES.reconcile(request, context, |snapshot| {
            let mut plan = Plan::default();
            SLICES.plan(snapshot, &mut plan, |source, plan| {
                let (source, planner) = (EndpointSlice::of(source), context.planner);
                let Some(service) = service_of(source).filter(|it| *it != api_service_key()) else {
                    return Ok(None);
                };
                // A slice joins whichever host Service has the name, so that must be this Service's copy.
                let address = SERVICES.address(&service, planner);
                let has_copy = context
                    .find(&address)
                    .is_some_and(|it| it.source == Some(service));
                // The type of address cannot be changed, so a copy that has another one is deleted first.
                let copy = snapshot.copy().map(EndpointSlice::of);
                let fits = copy.is_none_or(|it| it.address_type() == source.address_type());
                let is_own = |ip: &str| self.pod_ips.contains(ip);
                let wanted = (has_copy && fits)
                    .then(|| translate(&planner.options, source, address.key.name(), is_own, plan));
                plan.waits.push(address);
                Ok(wanted.map(EndpointSlice::into_json))
            });
            plan
        })
    }
}
