//! Holds the parts of a controller that all copied kinds share.

use super::{Copies, Snapshot};
use crate::{
    Planner,
    api::{Address, ObjectMeta, Resource, Side},
    cluster::Setup,
    object::marks,
    plan::{Notice, Plan},
    runtime::*,
};

impl Copies {
    /// Returns the watches of the sources and of the copies.
    pub fn watches(self, planner: &Planner) -> [Watch; 2] {
        let cluster = planner.names.cluster.clone();
        let copies = Watch {
            selector: Some(Selector::Label(marks::MANAGED_BY, cluster)),
            may_abridge: true,
            // The server applies no selector to a watch that another controller shares.
            trims: vec![|planner, copy| {
                let labels = copy.user_metadata.inside(ObjectMeta::LABELS.name());
                labels.text(marks::MANAGED_BY) == planner.names.cluster
            }],
            sources: vec![|planner, copy| planner.names.stands_for(&copy.without_spec())],
            ..Watch::new(Side::Host, self.resource)
        };
        [Watch::new(Side::Virtual, self.resource), copies]
    }

    pub fn allow(self, setup: &mut Setup) {
        setup.allow(Side::Host, self.resource, &["create", "patch", "delete"]);
        setup.allow(Side::Virtual, self.resource, &["get"]);
    }

    pub const fn options(name: &'static str) -> ControllerOptions {
        ControllerOptions {
            reads_live_when_stale: true,
            ..ControllerOptions::new(name)
        }
    }

    pub fn on_change(self, change: &Change, context: &Context, effects: &mut Effects) {
        if change.kind() == (Side::Virtual, self.resource) {
            if change.old_is_gone() {
                effects.reset(change.address.clone());
            }
            effects.enqueue(change.address.clone());
        } else if change.kind() == (Side::Host, self.resource) {
            for key in change.sources() {
                effects.enqueue(Address::in_virtual(self.resource, key.clone()));
            }
        }
        // The virtual API server's Service owns every copy, and a translation may read it.
        if change.kind() == (Side::Host, Resource::SERVICE)
            && change.address.key.name() == context.planner.names.cluster
        {
            self.enqueue_all(context, effects);
        }
    }

    pub fn on_signal(self, signal: Signal, context: &Context, effects: &mut Effects) {
        if let Signal::SettingsChanged = signal {
            self.enqueue_all(context, effects);
        }
    }

    fn enqueue_all(self, context: &Context, effects: &mut Effects) {
        for source in context.stores.all(Side::Virtual, self.resource) {
            effects.enqueue(Address::in_virtual(self.resource, source.key.clone()));
        }
    }

    pub fn lane(self, key: &Address, context: &Context) -> Option<Lane> {
        let address = self.address(&key.key, context.planner);
        let copy = context
            .find(&address)
            .filter(|it| it.source.as_ref() == Some(&key.key));
        let state = [context.find(key), copy].map(|it| it.is_some());
        Lane::of_copy(Priority::Edit, &key.key, &address, state)
    }

    pub fn targets(self, key: &Address, context: &Context) -> Vec<Address> {
        vec![key.clone(), self.address(&key.key, context.planner)]
    }

    /// Calls `plan` with the stored objects, and again with live reads if that plan asks to confirm them.
    pub fn reconcile(
        self,
        request: &Request,
        context: &Context,
        plan: impl FnOnce(&Snapshot) -> Plan,
    ) -> Step {
        let (key, planner) = (request.key, context.planner);
        let address = self.address(&key.key, planner);
        let objects = match request.reads {
            [] => {
                let [source, on_host] = [key, &address].map(|it| context.find(it));
                let is_name_taken = context
                    .problem(key)
                    .is_some_and(|it| it.reason == Notice::HOST_NAME_TAKEN);
                if source.is_none()
                    || request.stores_may_be_stale
                    || is_name_taken && on_host.is_none()
                {
                    return Step::List(address);
                }
                if let Some(step) = Step::borrow(context, [key.clone(), address.clone()]) {
                    return step;
                }
                [source, on_host]
            }
            // The source is read after the copy, since a copy read later could belong to a new source.
            [_] => return Step::ReadToConfirm(key.clone()),
            [on_host, source, ..] => [source.as_ref(), on_host.as_ref()],
        };
        let [source, on_host] = objects.map(|it| it.map(|it| it.value()));
        let snapshot = Snapshot {
            planner,
            key: &key.key,
            source: source.as_ref(),
            on_host: on_host.as_ref(),
            is_live: !request.reads.is_empty(),
            owner: context.owner.reference(),
        };
        match plan(&snapshot) {
            plan if plan.confirm && !snapshot.is_live => Step::List(address),
            plan => Step::Apply(plan),
        }
    }
}
