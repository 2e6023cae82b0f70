//! Shows the host's events on the virtual pods. A key is the host event's address, and the event is
//! stored only until it has been shown.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::Instant;

use super::{RefusalLog, deleted_pods::DeletedPods, is_final, mirror};
use crate::{
    api::{Address, Event, Key, Resource, Side, View},
    cluster::{pods::stands_for, watches::UNLABELLED},
    object::Object,
    plan::Plan,
    runtime::*,
};

/// A host event waits this long for its pod to appear in the watch, or longer if the pod is known to be due.
const POD_WAIT: Duration = Duration::from_secs(5);
#[derive(Default)]
pub(super) struct HostEventController {
    /// A host event has an entry here from its first reconcile.
    progress: BTreeMap<Key, Progress>,
    deleted_pods: DeletedPods,
    refusals: RefusalLog,
    /// These host pods have lost their label, and will reappear in the pod watch once it is restored.
    unlabelled: BTreeSet<Key>,
}

struct Progress {
    since: Instant,
    /// The last plan was made from this resource version of the event.
    planned_from: u64,
}

impl HostEventController {
    fn is_gone(&self, pod: &Key, context: &Context) -> bool {
        !(context.stores).may_have(Side::Virtual, Resource::POD, pod.as_str())
            && !self.deleted_pods.has(pod)
    }

    fn finish(&mut self, event: &Address, effects: &mut Effects) {
        self.progress.remove(&event.key);
        effects.evict(event.clone());
    }
}

/// Returns the host pod that has the name in a stored host event's `involvedObject`.
fn host_pod_of<'a>(event: &Address, context: &Context<'a>) -> Option<&'a Arc<Object>> {
    let name = context.find(event)?.source.as_ref()?;
    context.on_host(Resource::POD, name)
}

/// Evicts the events of deleted pods, which the server keeps for an hour although nothing reads them.
fn evict_orphans<'a>(
    events: impl Iterator<Item = &'a Arc<Object>>,
    is_gone: impl Fn(&Key) -> bool,
    effects: &mut Effects,
) {
    for event in events.filter(|event| event.source.as_ref().is_some_and(&is_gone)) {
        effects.evict(Address::in_virtual(Resource::EVENT, event.key.clone()));
    }
}

impl Controller for HostEventController {
    fn on_change(&mut self, change: &Change, context: &Context, effects: &mut Effects) {
        let key = &change.address.key;
        match change.kind() {
            (Side::Host, Resource::EVENT) if change.old.or(change.new).is_some() => {
                if change.new.is_none() {
                    self.progress.remove(key);
                }
                effects.enqueue(change.address.clone());
            }
            (Side::Host, UNLABELLED) if change.new.is_some_and(|pod| pod.source.is_some()) => {
                self.unlabelled.insert(key.clone());
            }
            (Side::Host, UNLABELLED) => drop(self.unlabelled.remove(key)),
            (Side::Virtual, Resource::EVENT) => evict_orphans(
                change.new.into_iter(),
                |pod| self.is_gone(pod, context),
                effects,
            ),
            (Side::Virtual, Resource::POD) if change.old_is_gone() => {
                for pod in change
                    .old
                    .map(|pod| self.deleted_pods.add(pod))
                    .unwrap_or_default()
                {
                    let prefix =
                        Key::new(pod.key.namespace(), &mirror::name_prefix(pod.key.name()));
                    let events = (context.stores).with_prefix(
                        Side::Virtual,
                        Resource::EVENT,
                        prefix.as_str(),
                    );
                    // Another pod may have the deleted pod's name by now.
                    let is_about_pod = |event: &&Arc<Object>| {
                        *Event::of(&event.without_spec()).involved_object().uid() == *pod.uid
                    };
                    evict_orphans(events.filter(is_about_pod), |_| true, effects);
                }
            }
            _ => {}
        }
    }

    fn on_signal(&mut self, signal: Signal, context: &Context, effects: &mut Effects) {
        match signal {
            Signal::ListBegun(Side::Host, UNLABELLED) => self.unlabelled.clear(),
            Signal::Listed(Side::Virtual, Resource::POD) => {
                let events = context.stores.all(Side::Virtual, Resource::EVENT);
                evict_orphans(events, |pod| self.is_gone(pod, context), effects);
            }
            _ => {}
        }
    }

    fn lane(&self, key: &Address, context: &Context) -> Option<Lane> {
        context.find(key)?;
        let pod = host_pod_of(key, context).and_then(|host| host.source.as_ref());
        let operation = Operation::new(Side::Virtual, Resource::EVENT, "create");
        Some(Lane::new(
            Priority::Background,
            operation,
            pod.map_or("", Key::namespace),
        ))
    }

    fn targets(&self, key: &Address, context: &Context) -> Vec<Address> {
        let mirror = context.find(key).and_then(|event| {
            let about = Event::from_json(event.without_spec());
            let uid = about.involved_object().uid();
            // The host name may have passed to another virtual pod.
            let pod = host_pod_of(key, context)
                .filter(|host| *host.uid == *uid)
                .and_then(|host| host.source.as_ref())
                .or_else(|| Some(&self.deleted_pods.of_host_pod(uid)?.key));
            Some(mirror::mirror_address(
                key.key.name(),
                event.source.as_ref()?.as_str(),
                pod?,
            ))
        });
        Vec::from_iter(mirror)
    }

    fn reconcile(&mut self, request: &Request, context: &Context, effects: &mut Effects) -> Step {
        let (key, planner, mut plan) = (request.key, context.planner, Plan::default());
        let Some(stored) = context.find(key) else {
            return Step::Idle;
        };
        let progress = self.progress.entry(key.key.clone()).or_insert(Progress {
            since: Instant::now(),
            planned_from: 0,
        });
        progress.planned_from = stored.resource_version;
        let event = stored.value();
        let about = Event::of(&event).involved_object();
        let host = host_pod_of(key, context).filter(|host| *about.uid() == *host.uid);
        let pod = host.and_then(|host| {
            let pod = context.in_virtual(Resource::POD, host.source.as_ref()?);
            pod.filter(|pod| stands_for(host, pod))
        });
        if let Some(pod) = pod.or_else(|| self.deleted_pods.of_host_pod(about.uid())) {
            let mirror = self.targets(key, context).pop();
            let read = [
                key.clone(),
                Address::in_virtual(Resource::POD, pod.key.clone()),
            ];
            if let Some(step) = Step::borrow(context, read.into_iter().chain(mirror.clone())) {
                return step;
            }
            let shown = mirror.and_then(|mirror| context.find(&mirror));
            let shown = shown.map(|shown| shown.value());
            plan.actions.extend(mirror::mirror(
                planner,
                &event,
                &pod.value(),
                shown.as_ref(),
            ));
            // A pod's events are written in order. Their names end in a timestamp, so the store sorts them.
            let earlier = (context.stores.before(key))
                .filter(|earlier| earlier.source == stored.source && !plan.actions.is_empty())
                .map(|earlier| Address::on_host(Resource::EVENT, earlier.key.as_str()));
            if let Some(earlier) = earlier.filter(|earlier| !context.is_failing(earlier)) {
                return Step::Apply(Plan {
                    needs: vec![earlier],
                    ..Plan::default()
                });
            }
        } else {
            let host = Address::on_host(Resource::POD, about.name());
            if context.stores.is_behind(&host) || self.unlabelled.contains(&host.key) {
                progress.since = Instant::now();
            }
            plan.again_after = POD_WAIT
                .checked_sub(progress.since.elapsed())
                .filter(|left| !left.is_zero());
            plan.waits.push(host);
        }
        if plan.actions.is_empty() && plan.again_after.is_none() {
            self.finish(key, effects);
        }
        Step::Apply(plan)
    }

    fn on_result(&mut self, result: &WriteResult, context: &Context, effects: &mut Effects) {
        let planned_from = self.progress.get(&result.key.key).map(|it| it.planned_from);
        let stored = context.find(result.key).map(|event| event.resource_version);
        if is_final(result) && !self.refusals.wants(result, context) && planned_from == stored {
            self.finish(result.key, effects);
        }
    }
}
