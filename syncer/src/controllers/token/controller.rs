//! Keeps each pod's token Secret. A key is the virtual pod's address.

use patch_rules::Side;

use super::secret;
use crate::{
    Permission, Planner,
    controllers::pod::{self, Bare, Snapshot, host_pod},
    object::address::{Address, Resource},
    plan::Plan,
    runtime::{
        Change, Context, Controller, Effects, Lane, Operation, Priority, Request, Step, Traits,
        log::Line,
    },
};

/// It has no watch of its own: the host's Secrets are watched for the copies.
pub(crate) struct TokenController;

fn secret_of(pod: &Address, context: &Context) -> Option<Address> {
    let name = context
        .planner
        .names
        .token_secret_name(&context.stores.find(pod)?.uid);
    Some(Address::on_host(Resource::SECRET, &name))
}

impl Controller for TokenController {
    fn traits(&self) -> Traits {
        Traits::new("token", |_| "TokenFailed")
    }

    fn permissions(&self, _: &Planner) -> Vec<Permission> {
        vec![
            Permission::new(Side::Virtual, Resource::SERVICE_ACCOUNT, &["create"])
                .on_subresource("token"),
            // `get` is for the binary, which reads vcluster's config. It shows no more than `list`.
            Permission::new(
                Side::Host,
                Resource::SECRET,
                &["get", "list", "watch", "create", "update"],
            ),
        ]
    }

    fn on_change(&mut self, change: &Change, _: &Context, effects: &mut Effects) {
        match change.kind() {
            (Side::Virtual, Resource::POD) if change.is_another_object() => {
                effects.reset(change.address.clone());
                effects.enqueue(change.address.clone());
            }
            (Side::Host, Resource::POD) if !change.is_another_object() => {}
            (Side::Host, Resource::POD | Resource::SECRET) => {
                for pod in change.sources() {
                    effects.enqueue(Address::in_virtual(Resource::POD, pod.clone()));
                }
            }
            _ => {}
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        context
            .stores
            .find(key)
            .and_then(|_| host_pod(&key.key, context))?;
        let operation = Operation::new(Side::Host, Resource::SECRET, "create");
        Some(Lane::new(
            Priority::Prerequisite,
            operation,
            key.key.namespace(),
        ))
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        Vec::from_iter(secret_of(key, context))
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        let (key, now, mut plan) = (request.key, context.now(), Plan::default());
        let Some(pods) = context.stores.find(key).zip(host_pod(&key.key, context)) else {
            return Step::Apply(plan);
        };
        let stored = secret_of(key, context).and_then(|address| context.stores.find(&address));
        let stored = stored.map(|stored| stored.value());
        plan.again_after = stored
            .as_ref()
            .and_then(|stored| secret::fresh_for(stored, &pods.1.uid, now));
        if plan.again_after.is_none() {
            let [virtual_pod, host] =
                [pods.0, pods.1].map(|pod| pod.with_spec_fields(&secret::SPEC_FIELDS));
            let snapshot = Snapshot::new(
                context.planner,
                &Bare,
                &key.key,
                Some(&virtual_pod),
                Some(&host),
                now,
            );
            secret::plan(&snapshot, stored.as_ref(), &mut plan);
        }
        Step::Apply(plan)
    }

    fn log(&self, key: &Address, line: &Line, planner: &Planner) {
        pod::log(&key.key, line, planner);
    }
}
