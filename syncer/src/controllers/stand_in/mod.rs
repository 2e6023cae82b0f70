//! Gets a new node from Karpenter for a pod that must avoid some nodes.
//!
//! The tenant's cordons and taints reach the host as node affinity by name, and Karpenter ignores a pod that
//! has any. Once it says so, the pod gets a *stand-in*: a host pod that needs the same room, names no node,
//! and can never start.
//!
//! - If the stand-in fits nowhere, Karpenter adds a node, which the real pod can use.
//! - If it lands on a node that the real pod must avoid, it stays, and keeps the next stand-in off that node.
//! - If it lands on any other node, it is deleted to leave that room to the real pod.

mod plan;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use crate::{
    api::*,
    cluster::{
        Setup,
        pods::{StoredPod, virtual_address},
        watches::host_pod_events,
    },
    object::{Object, marks},
    plan::Write,
    runtime::*,
};

/// After a stand-in has made way for its pod, the next one waits this long, and then twice as long each time.
const FIRST_PAUSE: Duration = Duration::from_secs(5);

pub(super) fn register(setup: &mut Setup) {
    setup.watch(host_pod_events());
    setup.allow(Side::Host, Resource::POD, &["create", "delete"]);
    setup.add(ControllerOptions::new("stand-in"), StandIns::default());
}

/// A key is the address of a host pod.
#[derive(Default)]
struct StandIns {
    /// Holds the unscheduled host pods that Karpenter ignores, by name.
    ignored: BTreeMap<Key, Ignored>,
}

#[derive(Default)]
struct Ignored {
    virtual_pod: Option<Key>,
    /// Counts the stand-ins that were deleted while the pod went on waiting.
    misses: u32,
    paused_until: Option<Instant>,
}

fn stand_ins<'a>(host_pod: &Key, context: &Context<'a>) -> Vec<&'a Arc<Object>> {
    let prefix = plan::name_prefix(host_pod.as_str());
    Vec::from_iter((context.stores).with_prefix(Side::Host, Resource::POD, &prefix))
}

/// Returns the host pod if it is the syncer's, and still waits for a node.
fn waiting<'a>(name: &Key, context: &Context<'a>) -> Option<&'a Arc<Object>> {
    let pod = context.on_host(Resource::POD, name);
    pod.filter(|pod| pod.source.is_some() && pod.node_name().is_none() && !pod.is_terminating)
}

fn address(name: &Key) -> Address {
    Address::on_host(Resource::POD, name.as_str())
}

impl StandIns {
    /// Notes that Karpenter ignores this pod, unless the pod is known to need no node any more.
    fn note(&mut self, name: &Key, context: &Context, effects: &mut Effects) {
        if waiting(name, context).is_some() || !context.stores.is_listed(Side::Host, Resource::POD)
        {
            self.ignored.entry(name.clone()).or_default();
        }
        effects.enqueue(address(name));
    }
}

impl Controller for StandIns {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let key = &change.address.key;
        match (change.kind(), change.new.or(change.old)) {
            ((Side::Host, Resource::EVENT), Some(event)) => {
                let is_placed = |pod: &&Key| {
                    (context.on_host(Resource::POD, pod)).is_some_and(|it| it.node_name().is_some())
                };
                if let Some(pod) = event.source.as_ref().filter(|pod| !is_placed(pod))
                    && plan::says_ignored(Event::of(&event.without_spec()))
                {
                    self.note(pod, context, effects);
                }
            }
            // After a restart, a stand-in shows that its pod is ignored.
            ((Side::Host, Resource::POD), Some(pod)) if pod.source.is_none() => {
                if let Some(name) = pod.definition.annotation(marks::STAND_IN_FOR) {
                    self.note(&Key::named(&name), context, effects);
                }
            }
            ((Side::Host, Resource::POD), _) if self.ignored.contains_key(key) => {
                if change.old_is_gone() || waiting(key, context).is_none() {
                    self.ignored.remove(key);
                }
                effects.enqueue(change.address.clone());
            }
            _ => {}
        }
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, _: &mut Effects) {
        if let Signal::Listed(Side::Host, Resource::POD) = signal {
            self.ignored
                .retain(|pod, _| waiting(pod, context).is_some());
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        let has_work =
            self.ignored.contains_key(&key.key) || !stand_ins(&key.key, context).is_empty();
        has_work.then(|| Lane::new(Priority::Background, Operation::on(key, "create"), ""))
    }

    fn targets(&self, key: &Address, _: &Context) -> Vec<Address> {
        let prefix = plan::name_prefix(key.key.as_str());
        Vec::from_iter(
            (0..plan::MOST_STAND_INS)
                .map(|index| Address::on_host(Resource::POD, &format!("{prefix}{index}"))),
        )
    }

    fn reconcile(&mut self, request: &Request, context: &Context, _: &mut Effects) -> Step {
        let (name, existing) = (&request.key.key, stand_ins(&request.key.key, context));
        let pod = waiting(name, context).zip(self.ignored.get_mut(name));
        let read = (existing.iter().map(|it| &it.key)).chain(pod.as_ref().map(|_| name));
        if let Some(step) = Step::borrow(context, read.map(address)) {
            return step;
        }
        let existing = Vec::from_iter(existing.iter().map(|it| Pod::from_json(it.value())));
        let Some((pod, state)) = pod else {
            return Step::Apply(plan::plan(context.planner, None, &existing));
        };
        state.virtual_pod.clone_from(&pod.source);
        let mut plan = plan::plan(context.planner, Some(Pod::of(&pod.value())), &existing);
        let pause = state
            .paused_until
            .map(|until| until.saturating_duration_since(Instant::now()));
        if pause.is_some_and(|pause| !pause.is_zero()) {
            plan.actions.retain(|action| action.verb != Write::Create);
            plan.again_within(pause);
        }
        if let Some(refusal) = plan.actions.iter().find_map(|it| request.problem_of(it)) {
            let why = format!(
                "The syncer cannot ask for a node in its place. {}",
                refusal.message
            );
            plan::warn(&mut plan, &why);
        }
        Step::Apply(plan)
    }

    fn on_result(&mut self, result: &WriteResult, context: &Context, effects: &mut Effects) {
        let Some(state) = self.ignored.get_mut(&result.key.key) else {
            return;
        };
        match result.outcome {
            Outcome::Written { .. } if result.action.verb == Write::Delete => {
                state.paused_until =
                    Some(Instant::now() + FIRST_PAUSE * (1 << state.misses.min(10)));
                state.misses += 1;
            }
            // The next plan tells the tenant what the refusal means for the pod.
            Outcome::Failed { .. } if context.problem(result.key).is_some() => {
                effects.enqueue(result.key.clone())
            }
            _ => {}
        }
    }

    fn event_subjects(&self, key: &Address) -> Vec<Address> {
        let pod = self
            .ignored
            .get(&key.key)
            .and_then(|it| it.virtual_pod.as_ref());
        Vec::from_iter(pod.map(virtual_address))
    }
}
