//! Runs the plan of a pod's [edits](crate::controllers::pod::edits).

use std::sync::Arc;

use parking_lot::Mutex;
use patch_rules::Kind;

use super::{cluster_state::Stored, history::History, namespace_address};
use crate::{
    Planner,
    api::{Address, Key, Pod, Resource, Side},
    cluster::{
        Indexes,
        pods::{StoredPod, host_address, host_pod, virtual_address},
    },
    controllers::pod::{Snapshot, edits},
    object::Object,
    plan::Plan,
    runtime::*,
};

pub(super) struct EditController {
    pub indexes: Indexes,
    pub history: Arc<Mutex<History>>,
}

/// Plans the edits. `pods` holds the virtual pod, and whichever host pod has its host name.
pub(super) fn plan(
    indexes: &Indexes,
    key: &Key,
    pods: [Option<&Arc<Object>>; 2],
    context: &Context,
) -> Plan {
    let [virtual_pod, host] = pods.map(|pod| pod.map(|pod| pod.value()));
    let (cluster, mut plan) = (Stored { indexes, context }, Plan::default());
    let snapshot = Snapshot::new(
        context.planner,
        &cluster,
        key,
        virtual_pod.as_ref(),
        host.as_ref(),
        context.now(),
    );
    edits::plan(&snapshot, &mut plan);
    plan
}

fn enqueue_all(prefix: &str, context: &Context, effects: &mut Effects) {
    for pod in context
        .stores
        .with_prefix(Side::Virtual, Resource::POD, prefix)
    {
        effects.enqueue(virtual_address(&pod.key));
    }
}

/// Says whether a rule reads the status or the binding, which can change without an edit of the pod.
fn may_change_a_rules_input(change: &Change, planner: &Planner) -> bool {
    let target = planner.target(Kind::Pod, Side::Host);
    let reads = |field| planner.rules.reads_source(&target, field);
    change.old.zip(change.new).is_some_and(|(old, new)| {
        let is_newly_bound = old.node_name() != new.node_name();
        reads(Pod::STATUS.name()) || (is_newly_bound && reads(Pod::SPEC.name()))
    })
}

impl Controller for EditController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        // The conditions of readiness gates go to the host, so for such a pod a status change matters too.
        let has_readiness_gates = change.new.is_some_and(|pod| pod.has_readiness_gates());
        match change.kind() {
            (Side::Virtual, Resource::POD) => {
                if change.old_is_gone() {
                    effects.reset(change.address.clone());
                }
                if change.is_edit()
                    || has_readiness_gates
                    || may_change_a_rules_input(change, context.planner)
                {
                    effects.enqueue(change.address.clone());
                }
            }
            (Side::Host, Resource::POD) if has_readiness_gates || change.old_is_gone() => {
                // A pod may get another host pod, which starts without its debug containers.
                let is_live =
                    |pod: &Address| (context.find(pod)).is_some_and(|pod| !pod.is_terminating);
                for pod in change.sources().map(virtual_address) {
                    if has_readiness_gates || is_live(&pod) {
                        effects.enqueue(pod);
                    }
                }
            }
            (Side::Virtual, Resource::NAMESPACE) if change.is_edit() => {
                enqueue_all(&format!("{}/", change.address.key), context, effects);
            }
            _ => {}
        }
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        // A host pod that the watch announces was just made from its virtual pod, but a host pod that a list
        // finds may lack edits.
        if let Signal::Listed(_, Resource::POD) | Signal::SettingsChanged = signal {
            enqueue_all("", context, effects);
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        context.find(key)?;
        let operation = Operation::new(Side::Host, Resource::POD, "patch");
        Some(Lane::new(Priority::Edit, operation, key.key.namespace()))
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        vec![key.clone(), host_address(&key.key, context.planner)]
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        let key = &request.key.key;
        let host = match request.reads {
            // This read may be our only chance to see the host pod's exit codes.
            [read, ..] => {
                (read.as_ref()).inspect(|host| self.history.lock().host_pod_read(host, context))
            }
            // The stored pod may lack our last edit, which would then be sent again.
            [] if request.stores_may_be_stale => {
                return Step::Read(host_address(key, context.planner));
            }
            [] => host_pod(key, context),
        };
        let pods = [context.find(request.key), host];
        let on_host = (request.reads.is_empty()).then(|| host_address(key, context.planner));
        let read = [request.key.clone(), namespace_address(key)]
            .into_iter()
            .chain(on_host);
        if let Some(step) = Step::borrow(context, read.filter(|_| host.is_some())) {
            return step;
        }
        Step::Apply(plan(&self.indexes, key, pods, context))
    }
}
