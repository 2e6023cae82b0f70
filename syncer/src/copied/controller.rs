//! Runs a copied kind's plan. A key is the source's address.

use super::{CopiedKind, plan::Snapshot};
use crate::{
    Permission,
    api::{Address, Side, View},
    cluster::{Setup, watches::is_new_owner},
    object::marks,
    plan::Notice,
    runtime::*,
};

impl<V: View> CopiedKind<V> {
    pub fn register(self, setup: &mut Setup) {
        let (resource, cluster) = (self.resource, setup.planner.names.cluster.clone());
        setup.watch(Watch::new(Side::Virtual, resource));
        setup.watch(Watch {
            selector: Some(Selector::Label(marks::MANAGED_BY, cluster)),
            may_abridge: true,
            sources: vec![|planner, copy| planner.names.stands_for(&copy.without_spec())],
            ..Watch::new(Side::Host, resource)
        });
        setup.allow(Side::Host, resource, &["create", "patch", "delete"]);
        setup.allow(Side::Virtual, resource, &["get"]);
        if self.status.is_some() {
            setup.allow_only(
                Permission::new(Side::Virtual, resource, &["patch"]).on_subresource("status"),
            );
        }
        setup.add(
            ControllerOptions {
                reads_live_when_stale: true,
                ..ControllerOptions::new(self.name)
            },
            self,
        );
    }
}

impl<V: View> Controller for CopiedKind<V> {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let source = |key| Address::in_virtual(self.resource, key);
        if change.kind() == (Side::Virtual, self.resource) {
            if change.old_is_gone() {
                effects.reset(change.address.clone());
            }
            effects.enqueue(change.address.clone());
        } else if change.kind() == (Side::Host, self.resource) {
            change
                .sources()
                .for_each(|key| effects.enqueue(source(key.clone())));
        } else if is_new_owner(change, context) {
            for object in context.stores.all(Side::Virtual, self.resource) {
                effects.enqueue(source(object.key.clone()));
            }
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let address = self.copy_address(&key.key, context.planner);
        let copy = context
            .find(&address)
            .filter(|it| it.source.as_ref() == Some(&key.key));
        let state = [context.find(key), copy].map(|it| it.is_some());
        Lane::of_copy(Priority::Edit, &key.key, &address, state)
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        vec![key.clone(), self.copy_address(&key.key, context.planner)]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        let (key, planner) = (request.key, context.planner);
        let address = self.copy_address(&key.key, planner);
        let objects = match request.reads {
            [] => {
                let [source, on_host] = [key, &address].map(|it| context.find(it));
                let is_name_taken = context
                    .problem(key)
                    .is_some_and(|it| it.reason == Notice::HOST_NAME_TAKEN);
                // A source that the store lacks may still exist, so only a live read allows a deletion.
                if source.is_none()
                    || request.stores_may_be_stale
                    || is_name_taken && on_host.is_none()
                {
                    return Step::List(address);
                }
                if let Some(step) = Step::borrow(context, [key.clone(), address]) {
                    return step;
                }
                [source, on_host]
            }
            // The source is read after the copy, since a copy read later could belong to a new source.
            [_] => {
                return Step::ReadToConfirm(key.clone());
            }
            [on_host, source, ..] => [source.as_ref(), on_host.as_ref()],
        };
        let [source, on_host] = objects.map(|it| it.map(|it| it.value()));
        Step::Apply(self.plan(&Snapshot {
            planner,
            key: &key.key,
            source: source.as_ref(),
            on_host: on_host.as_ref(),
            own: &|copy| {
                if context.owner.is_missing_from(copy) {
                    context.owner.own(copy);
                }
            },
        }))
    }
}
