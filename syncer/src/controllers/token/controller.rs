//! Keeps each pod's token Secret. A key is the virtual pod's address.

use std::{sync::Arc, time::Duration};

use super::secret;
use crate::{
    Action, Permission,
    api::{Address, Key, Pod, Resource, Side, View},
    cluster::{
        Setup,
        nodes::{Nodes, VirtualNode},
        pods::{Phase, StoredPod, host_pod, log},
        watches,
    },
    object::Object,
    plan::Plan,
    runtime::*,
};

/// A failed Binding causes no watch event, so the controller polls this often.
const BINDING_POLL: Duration = Duration::from_secs(2);

pub(crate) fn register(setup: &mut Setup) {
    setup.watch(watches::own_objects(&setup.planner, Resource::SECRET));
    setup.allow_only(
        Permission::new(Side::Virtual, Resource::SERVICE_ACCOUNT, &["create"])
            .on_subresource("token"),
    );
    // The binary needs `get` to read vcluster's config. That verb reveals no more than `list` does.
    let verbs = ["get", "create", "update", "delete"];
    setup.allow(Side::Host, Resource::SECRET, &verbs);
    let options = ControllerOptions {
        log,
        refusal_reason: |_| "TokenFailed",
        ..ControllerOptions::new("token")
    };
    let nodes = setup.indexes.nodes.clone();
    setup.add(options, TokenController { nodes });
}

struct TokenController {
    nodes: Nodes,
}

impl TokenController {
    /// A token names its pod's node, so it waits for the Binding unless no Binding can be made.
    fn awaits_binding(&self, pod: &Address, node: &Key, context: &Context) -> bool {
        let is_unbound = |pod: &Arc<Object>| pod.node_name().is_none();
        context.find(pod).is_some_and(is_unbound)
            && !context.planner.options.dry_run
            && context.problem(pod).is_none()
            && self.nodes.virtual_node(node.as_str(), context) != VirtualNode::Missing
    }
}

/// Returns the facts about a pod, other than its identity, that its tokens depend on.
fn stage(pod: &Arc<Object>) -> (bool, bool) {
    (pod.node_name().is_some(), pod.phase() == Phase::Terminal)
}

fn secret_of(pod: &Address, context: &Context) -> Option<Address> {
    let name = context
        .planner
        .names
        .token_secret_name(&context.find(pod)?.uid);
    Some(Address::on_host(Resource::SECRET, &name))
}

impl Controller for TokenController {
    fn on_change(&mut self, change: &Change, _: &Context, effects: &mut Effects) {
        match change.kind() {
            (Side::Virtual, Resource::POD) if change.is_another_object() => {
                effects.reset(change.address.clone());
                effects.enqueue(change.address.clone());
            }
            (_, Resource::POD)
                if !change.is_another_object()
                    && change.old.map(stage) == change.new.map(stage) => {}
            (Side::Virtual, Resource::POD) => effects.enqueue(change.address.clone()),
            (Side::Host, Resource::POD | Resource::SECRET) => {
                for pod in change.sources() {
                    effects.enqueue(Address::in_virtual(Resource::POD, pod.clone()));
                }
            }
            _ => {}
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let host = (context.find(key)).and_then(|_| host_pod(&key.key, context))?;
        let verb = if host.phase() == Phase::Terminal {
            "delete"
        } else {
            "create"
        };
        let operation = Operation::new(Side::Host, Resource::SECRET, verb);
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
        let Some(pods) = context.find(key).zip(host_pod(&key.key, context)) else {
            return Step::Apply(plan);
        };
        let stored = secret_of(key, context).and_then(|address| context.find(&address));
        if pods.1.phase() == Phase::Terminal {
            // An ended pod's Secret only uses up quota. A terminating pod's Secret is garbage collected.
            let spent = secret_of(key, context)
                .zip(stored)
                .filter(|_| !pods.1.is_terminating);
            let delete =
                |(address, secret): (_, &Arc<Object>)| Action::delete(address, &secret.value());
            plan.actions.extend(spent.map(delete));
            return Step::Apply(plan);
        }
        let stored = stored.map(|stored| stored.value());
        let Some(node) = pods.1.node_name() else {
            return Step::Apply(plan);
        };
        if self.awaits_binding(key, node, context) {
            plan.again_after = Some(BINDING_POLL);
            return Step::Apply(plan);
        }
        plan.again_after = stored
            .as_ref()
            .and_then(|stored| secret::fresh_for(stored, &pods.1.uid, now));
        if plan.again_after.is_none() {
            let on_host = Address::on_host(Resource::POD, pods.1.key.as_str());
            if let Some(step) = Step::borrow(context, [key.clone(), on_host]) {
                return step;
            }
            let pods = [pods.0, pods.1].map(|pod| pod.with_spec_fields(&secret::SPEC_FIELDS));
            secret::plan(
                &context.planner.names,
                pods.each_ref().map(Pod::of),
                stored.as_ref(),
                &mut plan,
            );
        }
        Step::Apply(plan)
    }
}
