//! Runs a kind whose copy depends on nothing but its source.

use patch_rules::Kind;

use super::{Copies, Snapshot, merge::SPEC};
use crate::{
    Planner,
    api::{Address, Resource, Service, Side, View, json::Json},
    cluster::Setup,
    plan::Plan,
    runtime::*,
};

/// Holds all that is specific to one kind. `V` is the [view](crate::api::view) of its objects.
pub(crate) struct CopiedKind<V> {
    /// Metrics use this name in their label `controller`.
    pub name: &'static str,
    pub resource: Resource,
    /// The rules for this kind act on the copies.
    pub rules: Kind,
    /// The host may not add these fields of the spec to a copy, as it may others.
    pub exclusive_fields: &'static [&'static str],
    /// Takes the source, and fills in an empty copy. A field that the copy never gets stays as the host has
    /// set it. An error becomes a Warning event on the source, and the host's copy stays as it is.
    pub translate: fn(Translation, &V, &mut V) -> Result<(), String>,
}

/// Holds what a translation may use besides the source.
pub(crate) struct Translation<'a> {
    pub planner: &'a Planner,
    /// This is the host Service of the virtual API server, with the fields that some watch asks for.
    pub api_service: &'a Service,
    /// A translation warns here of anything that it leaves out.
    pub plan: &'a mut Plan,
}

impl<V: View> CopiedKind<V> {
    pub fn register(self, setup: &mut Setup) {
        for watch in self.copies().watches(&setup.planner) {
            setup.watch(watch);
        }
        self.copies().allow(setup);
        setup.add(Copies::options(self.name), self);
    }

    fn copies(&self) -> Copies {
        Copies {
            resource: self.resource,
            rules: self.rules,
        }
    }

    pub(super) fn plan(&self, snapshot: &Snapshot, api_service: &Service) -> Plan {
        let mut plan = Plan::default();
        self.copies().plan(snapshot, &mut plan, |source, plan| {
            let mut copy = V::from_json(self.resource.named(""));
            let translation = Translation {
                planner: snapshot.planner,
                api_service,
                plan,
            };
            (self.translate)(translation, V::of(source), &mut copy)?;
            let mut copy = copy.into_json();
            for field in self.exclusive_fields {
                copy.at(SPEC).at(field);
            }
            Ok(Some(copy))
        });
        plan
    }
}

impl<V: View> Controller for CopiedKind<V> {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        self.copies().on_change(change, context, effects);
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        self.copies().on_signal(signal, context, effects);
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        self.copies().lane(key, context)
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        self.copies().targets(key, context)
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        let name = &context.planner.names.cluster;
        let api_service = context.stores.value(Side::Host, Resource::SERVICE, name);
        let api_service = Service::from_json(api_service.unwrap_or_default());
        (self.copies()).reconcile(request, context, |snapshot| {
            self.plan(snapshot, &api_service)
        })
    }
}
