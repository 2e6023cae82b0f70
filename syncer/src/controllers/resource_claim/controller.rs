//! Runs the [plan](super::plan) of each claim. A key is the virtual claim's address.

use super::{
    CLAIMS,
    plan::{Pods, User, plan},
};
use crate::{
    Permission,
    api::{Address, Resource, Side, View},
    cluster::{
        Setup,
        pods::{StoredPod, stands_for, virtual_address},
        resource_claims::{Consumer, FLAG, ResourceClaim, api_address, check, check_api},
    },
    copied::Copies,
    plan::{Notice, Plan},
    runtime::*,
};

pub(super) fn register(setup: &mut Setup) {
    let [mut sources, copies] = CLAIMS.watches(&setup.planner);
    sources.sources.push(|planner, claim| {
        let is_allowed = check(&planner.options, ResourceClaim::of(&claim.value())).is_ok();
        is_allowed.then(|| claim.key.clone())
    });
    for watch in [sources, copies] {
        setup.watch(Watch {
            optional_for: Some(FLAG),
            ..watch
        });
    }
    CLAIMS.allow(setup);
    let on_claims = |verbs| Permission::new(Side::Virtual, CLAIMS.resource, verbs);
    setup.allow_only(on_claims(&["patch"]));
    setup.allow_only(on_claims(&["patch"]).on_subresource("status"));
    // From 1.36, a server asks for these two as well when the allocation or a device's status is written.
    setup.allow_only(on_claims(&["patch"]).on_subresource("binding"));
    setup.allow_only(on_claims(&["arbitrary-node:patch"]).on_subresource("driver"));
    setup.add(Copies::options("resource-claim"), ClaimController);
}

struct ClaimController;

impl Controller for ClaimController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        CLAIMS.on_change(change, context, effects);
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        CLAIMS.on_signal(signal, context, effects);
        if let Signal::Listed(_, Resource::RESOURCE_CLAIM) = signal {
            effects.wake(api_address());
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        CLAIMS.lane(key, context)
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        CLAIMS.targets(key, context)
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        // A server without the API answers a read with 404, which must not pass for a deletion.
        if let Err(why) = check_api(context) {
            let mut plan = Plan::default();
            plan.warn(Notice::SYNC_REFUSED, why);
            plan.waits.push(api_address());
            return Step::Apply(plan);
        }
        CLAIMS.reconcile(request, context, |snapshot| plan(snapshot, context))
    }
}

impl Pods for Context<'_> {
    fn user(&self, on_host: &Consumer) -> User {
        let host_address = Address::on_host(Resource::POD, on_host.name());
        let host_pod = self.find(&host_address);
        let Some(host_pod) = host_pod.filter(|pod| *pod.uid == *on_host.uid()) else {
            return User::Pending(host_address);
        };
        let pod = (host_pod.source.as_ref()).and_then(|key| self.in_virtual(Resource::POD, key));
        match pod.filter(|pod| stands_for(host_pod, pod) && !pod.has_ended && !host_pod.has_ended) {
            None => User::Nobody,
            Some(pod) if pod.node_name().is_none() => User::Pending(virtual_address(&pod.key)),
            Some(pod) => User::Bound(pod.key.clone(), pod.uid.clone()),
        }
    }
}
